"""Compare clock and demographic models, from files to results."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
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
from jaxbeb.errors import InputError
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.folder import OutputFolder, begin_resumable, open_resumable_folder, save
from jaxbeb.output.storage import load_results, stored_analysis
from jaxbeb.runtime.engine import engine, versions
from jaxbeb.runtime.memory import require_memory
from jaxbeb.runtime.threads import available_cores

if TYPE_CHECKING:
    from jaxbeb.dating.evidence.estimation import Finding


class _Checked(NamedTuple):
    inputs: DatedInputs
    folder: OutputFolder | None
    store: ChainStore | None
    resumes: bool


def evidence(
    alignment: str | PathLike[str], dates: str | PathLike[str] | None = None, **settings: Unpack[EvidenceOptions]
) -> EvidenceResults:
    """Compare models of a dated tree by marginal likelihood. The keywords are the options of `jaxbeb evidence`."""
    return run_evidence(EvidenceRequest.checked({"alignment": alignment, "dates": dates, **settings}))


def check_evidence(request: EvidenceRequest) -> _Checked:
    inputs = read_dated_inputs(request)
    require_memory(
        evidence_bytes(len(inputs.alignment.names), len(inputs.alignment.weights), request, available_cores()),
        "The comparison",
        "Use fewer sequences or models, or fewer cores with JAXBEB_CORES.",
    )
    store = ChainStore(request.out, _identity(request, inputs.alignment)) if request.out else None
    owned = [file for name in request.named_models() for file in _file_names(name, request)]
    if request.out and stored_analysis(request.out) == "evidence":
        with suppress(InputError):
            earlier = (file for one in load_results(request.out).evidence.values() for file in one.files)
            owned += [f"chains/{Path(file).name}" for file in earlier]
    paths = [Path(file.path) for file in inputs.files.values()]
    folder, resumes = open_resumable_folder(request, "evidence", paths, store, owned)
    return _Checked(inputs, folder, store, resumes)


def model_identity(settings: EvidenceSettings, span: float) -> dict[str, Any]:
    """What decides the chains' targets. How long they run, and what is reported, may change when they resume."""
    models = settings.named_models()
    return {
        "models": {name: one.kind for name, one in models.items()},
        "priors": {name: settings.priors_of(one, span) for name, one in models.items()},
        **settings.model_dump(mode="json", include={"substitution", "skyline_groups", "runs"}),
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
    endings = ["log", "trees", *["mle.log"] * request.needs_ladder]
    by_run = [f"run{run}.{ending}" for run in range(1, request.runs + 1) for ending in endings]
    return [f"chains/{file_stem(model)}.{ending}" for ending in (*by_run, "summary.tree")]


def run_evidence(request: EvidenceRequest, progress: Progress = silent) -> EvidenceResults:
    (alignment, files, notices), folder, store, resumes = check_evidence(request)
    progress("Starting the engine", 0.0)
    from jaxbeb.dating.evidence.estimation import estimate_evidence
    from jaxbeb.dating.evidence.summaries import bayes_factors, model_evidence

    with engine(request.device, gpu_suits=request.batched):
        begin_resumable(request, "evidence", folder, None if resumes else store)
        made_by = versions()
        findings = estimate_evidence(alignment, request, (request.seed,), store, progress)
        progress("Summarising", 1.0)
        writes_chains = folder and not request.json_only
        models = {
            name: model_evidence(
                name, findings, request.estimators, _file_names(name, request) if writes_chains else ()
            )
            for name in findings
        }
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
    results = EvidenceResults(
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
    save(results, folder, request.json_only, _chain_files(results, findings))
    return results


def _chain_files(results: EvidenceResults, findings: Mapping[str, "Finding"]) -> Iterator[tuple[str, str]]:
    for name, model in results.evidence.items():
        if model.files:
            yield from zip(model.files, _chain_texts(findings[name], model.tree, bool(model.path)), strict=True)


def _chain_texts(found: "Finding", summary: SummaryTree, with_ladder: bool) -> Iterator[str]:
    """In the order of `_file_names`."""
    from jaxbeb.dating.evidence.ladder import rung_samples
    from jaxbeb.dating.mcmc.columns import branch_rates, columns
    from jaxbeb.dating.mcmc.state import picked

    (problem, samples), thinning = found.sampled(), found.progress.thinning
    names, (clock, coalescent, _) = problem.alignment.names, problem.kind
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


EVIDENCE = Analysis(EvidenceRequest, check_evidence, run_evidence, EVIDENCE_REPORT, resumes=True)
