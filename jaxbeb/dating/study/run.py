"""A simulation study of how well each estimator tells two dated-tree models apart."""

from functools import partial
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
from jaxbeb.output.checkpoints import Store, defaults_of
from jaxbeb.output.folder import OutputFolder
from jaxbeb.runner.mapping import Runner, SmallItems
from jaxbeb.runner.replicates import COMPILER_BYTES, Series, gather_replicates, study_store
from jaxbeb.runtime.memory import require_memory

_FEWEST_FOR_WORKERS = 2  # replicates, each of which takes far longer than a worker's start


class _Checked(NamedTuple):
    bytes_each: float
    folder: OutputFolder
    store: Store | None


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
    defaults = defaults_of(request.evidence)
    defaults["scenarios"] = [(name, defaults_of(design)) for name, design in designs.items()]
    store = study_store(request.out, identity, defaults)
    return _Checked(each, OutputFolder(request, "evidence_study", store=store), store)


def run_evidence_study(request: EvidenceStudyRequest, progress: Progress = silent) -> EvidenceStudyResults:
    bytes_each, folder, store = check_evidence_study(request)
    series = Series(EvidenceReplicate, request.replicates * len(request.scenarios), partial(_run_replicate, request))
    items = SmallItems(bytes_each + COMPILER_BYTES, _FEWEST_FOR_WORKERS)
    with folder:
        with Runner(request, request.evidence.batched, progress, items) as runner:
            replicates = gather_replicates(series, runner, store, progress)
            made_by = runner.versions()
        results = _scored(replicates, request, made_by)
        folder.save(results)
    return results


def _run_replicate(request: EvidenceStudyRequest, number: int) -> EvidenceReplicate:
    from jaxbeb.dating.study.replicates import run_replicate  # here, so that only the process that runs it loads JAX

    return run_replicate(request, number)


def _scored(
    replicates: list[EvidenceReplicate], request: EvidenceStudyRequest, made_by: dict[str, str]
) -> EvidenceStudyResults:
    truths = {name: request.true_models(design)[0] for name, design in request.designs().items()}
    first, second = request.evidence.named_models()
    notices = []
    if short := [one for one in replicates if one.unmet]:
        notices.append(
            Notice(
                "unmet-target",
                f"In {len(short)} of {len(replicates)} replicates the budget ran out before a target was met, as in "
                f"{short[0].unmet[0]}. They were scored as they were.",
                "warning",
            )
        )
    return EvidenceStudyResults(
        schema=1,
        analysis="evidence_study",
        versions=made_by,
        settings=request.recorded(),
        models=(first, second),
        replicates=tuple(replicates),
        classifications=tuple(classifications(replicates, truths)),
        curves=tuple(roc_curves(replicates, truths)),
        notices=tuple(notices),
    )


EVIDENCE_STUDY = Analysis(
    EvidenceStudyRequest, check_evidence_study, run_evidence_study, STUDY_REPORT, resumes=lambda request: True
)
