"""Compare clock and demographic models, from files to results."""

import hashlib
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.chain_store import ChainStore
from jaxbeb.dating.inputs import DatedInputs, evidence_bytes, read_dated_inputs
from jaxbeb.dating.prior_checks import prior_conflicts
from jaxbeb.dating.report import beast_files
from jaxbeb.dating.report.reports import EVIDENCE_REPORT
from jaxbeb.dating.results import EvidenceResults, SummaryTree
from jaxbeb.dating.settings import EvidenceOptions, EvidenceRequest, EvidenceSettings, file_stem
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.checkpoints import defaults_of
from jaxbeb.output.folder import OutputFolder
from jaxbeb.runner.mapping import Runner
from jaxbeb.runtime.memory import require_address_space, require_memory
from jaxbeb.runtime.threads import available_cores

if TYPE_CHECKING:
    from jaxbeb.dating.evidence.estimation import Finding

# The settings that may change when chains resume, and those that the identity has by way of the named models.
_NOT_IN_IDENTITY = {
    *("estimators", "target_ess", "target_se", "path_se", "path_steps", "max_sweeps", "share_trees", "batched"),
    *("clock", "coalescent", "use_dates", "models", "priors"),
}


class _Checked(NamedTuple):
    inputs: DatedInputs
    folder: OutputFolder
    store: ChainStore | None


def evidence(
    alignment: str | PathLike[str], dates: str | PathLike[str] | None = None, **settings: Unpack[EvidenceOptions]
) -> EvidenceResults:
    """Compare models of a dated tree by marginal likelihood. The keywords are the options of `jaxbeb evidence`."""
    return run_evidence(EvidenceRequest.checked({"alignment": alignment, "dates": dates, **settings}))


def check_evidence(request: EvidenceRequest) -> _Checked:
    inputs = read_dated_inputs(request)
    alignment = inputs.alignment
    needed = evidence_bytes(len(alignment.names), len(alignment.weights), request, available_cores())
    require_memory(needed, "The comparison", "Use fewer sequences or models, or fewer cores with JAXBEB_CORES.")
    store = ChainStore(request.out, _identity(request, alignment), defaults_of(request)) if request.out else None
    data = [file for name in request.named_models() for file in _file_names(name, request)]
    paths = [Path(file.path) for file in inputs.files.values()]
    return _Checked(inputs, OutputFolder(request, "evidence", paths, store, data), store)


def model_identity(settings: EvidenceSettings, span: float) -> dict[str, Any]:
    """What decides the chains' targets. How long they run, and what is reported, may change when they resume."""
    models = settings.named_models()
    return {
        "models": {name: one.kind for name, one in models.items()},
        "priors": {name: settings.priors_of(one, span) for name, one in models.items()},
        **settings.model_dump(mode="json", include=EvidenceSettings.model_fields.keys() - _NOT_IN_IDENTITY),
    }


def _identity(request: EvidenceRequest, alignment: DatedAlignment) -> dict[str, Any]:
    sequences = repr(alignment.names).encode() + alignment.patterns.tobytes() + alignment.weights.tobytes()
    return {
        "alignment": hashlib.sha256(sequences).hexdigest(),
        "dates": hashlib.sha256(alignment.heights.tobytes()).hexdigest(),
        "seed": request.seed,
        **model_identity(request, float(alignment.heights.max())),
    }


def _file_names(model: str, request: EvidenceRequest) -> list[str]:
    """The files of a model's chains, in BEAST's formats."""
    if not request.out or request.json_only:
        return []
    endings = ["log", "trees"]
    if request.needs_ladder:
        endings.append("mle.log")
    by_run = [f"run{run}.{ending}" for run in range(1, request.runs + 1) for ending in endings]
    return [f"chains/{file_stem(model)}.{ending}" for ending in (*by_run, "summary.tree")]


def run_evidence(request: EvidenceRequest, progress: Progress = silent) -> EvidenceResults:
    inputs, folder, store = check_evidence(request)
    with folder:
        progress("Starting the engine", 0.0)
        require_address_space()
        from jaxbeb.dating.evidence.families import estimate_families

        with Runner(request, request.batched, progress) as runner:
            findings = estimate_families(inputs.alignment, request, runner, store, progress)
            made_by = runner.versions()
            progress("Summarising", 1.0)
            results = _results(request, inputs, findings, made_by)
        folder.save(results, _chain_files(results, findings))
    return results


def _results(
    request: EvidenceRequest, inputs: DatedInputs, findings: Mapping[str, "Finding"], made_by: dict[str, str]
) -> EvidenceResults:
    from jaxbeb.dating.evidence.summaries import bayes_factors, model_evidence

    alignment, files, notices = inputs
    models = {name: model_evidence(name, findings, request.estimators, _file_names(name, request)) for name in findings}
    notices += prior_conflicts(models, request, float(alignment.heights.max()))
    for name, one in models.items():
        if one.unmet:
            notices.append(
                Notice(
                    "unmet-target",
                    f"{name} is not to be relied on yet: {'; '.join(one.unmet)}. Run again with a higher max_sweeps "
                    "and target_ess; with the same folder, the chains go on from where they stopped.",
                    "warning",
                    models=[name],
                )
            )
    return EvidenceResults(
        schema=1,
        analysis="evidence",
        versions=made_by,
        settings=request.recorded(),
        inputs=files,
        sequences=alignment.names,
        dates=alignment.dates,
        sites=int(alignment.weights.sum()),
        substitution=str(request.substitution),
        evidence=models,
        bayes_factors=tuple(bayes_factors(findings)),
        notices=tuple(notices),
    )


def _chain_files(results: EvidenceResults, findings: Mapping[str, "Finding"]) -> Iterator[tuple[str, str]]:
    for name, model in results.evidence.items():
        if model.files:
            yield from zip(model.files, _chain_texts(findings[name], model.tree, bool(model.path)), strict=True)


def _chain_texts(found: "Finding", summary: SummaryTree, with_ladder: bool) -> Iterator[str]:
    """In the order of `_file_names`."""
    from jaxbeb.dating.evidence.ladder import rung_samples
    from jaxbeb.dating.mcmc.columns import branch_rates, columns
    from jaxbeb.dating.mcmc.state import picked

    problem, samples = found.sampled()
    thinning = found.progress.thinning
    names = problem.alignment.names
    clock, coalescent, _ = problem.kind
    for run in range(found.progress.runs):
        states = picked(samples, run)
        series = columns(problem, states)
        yield beast_files.trace_log(beast_files.beast_columns(series, clock, coalescent, states.group_ends), thinning)
        trees = []
        for index, rates in enumerate(branch_rates(problem, states).tolist()):
            notes = [f"[&rate={rate:.6g}]" for rate in rates] if clock != "strict" else [""] * len(rates)
            newick = beast_files.numbered_newick(states.parents[index], states.heights[index, :-1], notes)
            trees.append((f"STATE_{index * thinning} [&lnP={series['log_joint'][index]:.12g}]", newick))
        yield beast_files.nexus_trees(names, trees)
        if with_ladder:
            powers, rungs = rung_samples(found.progress)
            falling = np.repeat(powers[::-1], rungs.shape[2]), rungs[::-1, run].ravel()
            path = dict(zip(("pathLikelihood.theta", "pathLikelihood.delta"), falling, strict=True))
            yield beast_files.trace_log(path, 1)
    notes = [
        f"[&height={height!r},height_95%_HPD={{{lower!r},{upper!r}}},posterior={support:.6g},rate={rate:.6g}]"
        for height, lower, upper, support, rate in np.column_stack(
            [summary.heights, summary.hpd_lower, summary.hpd_upper, summary.support, summary.rates]
        ).tolist()
    ]
    yield beast_files.nexus_trees(
        names, [("MCC", beast_files.numbered_newick(summary.parents, summary.heights, notes))]
    )


def _data_names(results: EvidenceResults) -> list[str]:
    return [file for model in results.evidence.values() for file in model.files]


EVIDENCE = Analysis(
    EvidenceRequest, check_evidence, run_evidence, EVIDENCE_REPORT, resumes=lambda request: True, data_names=_data_names
)
