"""A simulation study of how well each estimator tells two dated-tree models apart."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.dating.inputs import evidence_bytes
from jaxbeb.dating.prior_checks import require_representable
from jaxbeb.dating.report.reports import STUDY_REPORT
from jaxbeb.dating.run import model_identity
from jaxbeb.dating.study.classification import classifications, roc_curves
from jaxbeb.dating.study.results import EvidenceReplicate, EvidenceStudyResults
from jaxbeb.dating.study.settings import EvidenceStudyRequest
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.checkpoints import Checkpoints
from jaxbeb.output.folder import OutputFolder, begin_resumable, open_resumable_folder, save
from jaxbeb.runner.pool import Workers
from jaxbeb.runner.replicates import gather_replicates
from jaxbeb.runtime.engine import engine, versions
from jaxbeb.runtime.memory import require_memory


class _Checked(NamedTuple):
    bytes_each: float
    folder: OutputFolder | None
    checkpoints: Checkpoints[EvidenceReplicate] | None
    resumes: bool


def evidence_study(**settings: Any) -> EvidenceStudyResults:
    """The keywords are the settings of an `evidence_study` config, with dicts for those that are nested."""
    return run_evidence_study(EvidenceStudyRequest.checked(settings))


def check_evidence_study(request: EvidenceStudyRequest) -> _Checked:
    designs = request.designs()
    each = max(
        evidence_bytes(own.tips or len(own.tip_dates), own.sites, request.evidence, 1) for own in designs.values()
    )
    for own in designs.values():
        require_representable(request.evidence, float(np.ptp([*own.tip_dates, *(own.period or ())])))
    require_memory(each, "The study", "Use fewer tips or sites.")
    identity = {
        "seed": request.seed,
        "scenarios": [(name, design.model_dump(mode="json")) for name, design in designs.items()],
        **request.evidence.model_dump(mode="json"),
        **model_identity(request.evidence, 1.0),
    }
    checkpoints = Checkpoints(request.out, identity, EvidenceReplicate) if request.out else None
    folder, resumes = open_resumable_folder(request, "evidence_study", (), checkpoints)
    return _Checked(each, folder, checkpoints, resumes)


def run_evidence_study(request: EvidenceStudyRequest, progress: Progress = silent) -> EvidenceStudyResults:
    bytes_each, folder, checkpoints, resumes = check_evidence_study(request)

    def run(numbers: Sequence[int], workers: Workers) -> Iterator[EvidenceReplicate]:
        from jaxbeb.dating.study.replicates import run_replicate

        if len(numbers) < 2 or workers.count < 2 or request.evidence.batched:
            return (run_replicate(request, number) for number in numbers)
        return workers.map(run_replicate, request, numbers)

    with engine(request.device, gpu_suits=request.evidence.batched):
        begin_resumable(request, "evidence_study", folder, None if resumes else checkpoints)
        total, made_by = request.replicates * len(request.scenarios), versions()
        replicates = gather_replicates(run, total, bytes_each, checkpoints, progress)
    truths = {name: request.true_models(design)[0] for name, design in request.designs().items()}
    (first, second), short = request.evidence.named_models(), [one for one in replicates if one.unmet]
    results = EvidenceStudyResults(
        schema=1,
        analysis="evidence_study",
        versions=made_by,
        settings=request.recorded(),
        models=(first, second),
        replicates=tuple(replicates),
        classifications=tuple(classifications(replicates, truths)),
        curves=tuple(roc_curves(replicates, truths)),
        notices=tuple(
            Notice(
                "unmet-target",
                f"In {len(short)} of {len(replicates)} replicates the budget ran out before a target was met, as in "
                f"{one.unmet[0]}. They were scored as they were.",
                "warning",
            )
            for one in short[:1]
        ),
    )
    save(results, folder, request.json_only)
    return results


EVIDENCE_STUDY = Analysis(EvidenceStudyRequest, check_evidence_study, run_evidence_study, STUDY_REPORT, resumes=True)
