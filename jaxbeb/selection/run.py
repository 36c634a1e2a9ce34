"""The analysis of one gene, from files to results."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.output.analysis import Analysis, WholeJob
from jaxbeb.output.checkpoints import Store, defaults_of
from jaxbeb.output.folder import OutputFolder
from jaxbeb.runner.mapping import Runner, SmallItems, check_placement
from jaxbeb.runner.replicates import COMPILER_BYTES, REPLICATE_FILES
from jaxbeb.runtime.engine import engine, versions
from jaxbeb.selection.checks.doubts import doubts, narrow_priors
from jaxbeb.selection.inputs import Inputs, read_inputs
from jaxbeb.selection.likelihood.memory import estimated_bytes, gpu_suits
from jaxbeb.selection.report.page import REPORT
from jaxbeb.selection.results import Bootstrap, Branches, FitResults, ModelFit
from jaxbeb.selection.settings import FitOptions, FitRequest, identity_of
from jaxbeb.selection.spans import Span, recorded_spans, with_lengths

if TYPE_CHECKING:
    from jaxbeb.selection.fit.analysis import Findings
    from jaxbeb.selection.fit.optimum import WarmStart
    from jaxbeb.selection.likelihood.gene import Gene
    from jaxbeb.selection.study.job import Job
    from jaxbeb.selection.study.results import Replicate


class _Checked(NamedTuple):
    request: FitRequest
    inputs: Inputs
    folder: OutputFolder
    store: Store | None  # of the bootstrap's replicates


def fit(
    alignment: str | PathLike[str], tree: str | PathLike[str] | None = None, **options: Unpack[FitOptions]
) -> FitResults:
    """Fit codon models to one gene, test them, and find the sites under positive selection.

    The options are those of `jaxbeb fit`, with underscores. Nothing is written unless `out` is given.
    Bad input raises `jaxbeb.InputError`.
    """
    return run_fit(FitRequest.checked({"alignment": alignment, "tree": tree, **options}))


def check_fit(request: FitRequest) -> _Checked:
    check_placement(request)
    inputs = read_inputs(request)
    store = _bootstrap_store(request, inputs)
    asked = {"bootstrap.tsv": request.bootstrap, "each_branch.tsv": request.each_branch}
    unused_tables = [name for name, is_asked in asked.items() if not is_asked]
    paths = [Path(file.path) for file in inputs.files.values()]
    return _Checked(request, inputs, OutputFolder(request, "fit", paths, store, unused_tables=unused_tables), store)


def _bootstrap_store(request: FitRequest, inputs: Inputs) -> Store | None:
    if not (request.out and request.bootstrap):
        return None
    identity = identity_of(request) | {role: file.sha256 for role, file in inputs.files.items()}
    del identity["bootstrap"]  # a replicate does not depend on how many there are
    folder = request.out / "bootstrap-replicates"
    return Store(
        folder, "bootstrap", f"test*-{REPLICATE_FILES}", identity, defaults_of(request), outlasts_results=False
    )


def run_fit(request: FitRequest, progress: Progress = silent) -> FitResults:
    _, inputs, folder, store = check_fit(request)
    # With a scheduler, a GPU that was asked for is the workers'.
    device = "auto" if request.bootstrap and request.scheduler and request.device == "gpu" else request.device
    with folder:
        progress("Starting the engine", 0.0)
        with engine(device, gpu_suits(inputs.alignment.cells.size, repeated=bool(request.bootstrap))):
            results = analyse_gene(inputs, request, progress, store=store)
        progress("Writing", 1.0)
        folder.save(results)
        if store:
            store.remove()
    return results


def _whole_job(checked: _Checked) -> WholeJob:
    request, inputs, _, _ = checked

    def made(results: FitResults) -> bool:
        has_own_models = not all(isinstance(model, str) for model in request.models or ())  # known only by name
        same_models = results.settings["models"] == [model.name for model in inputs.selection.models]
        stored, read = ({role: file.sha256 for role, file in files.items()} for files in (results.inputs, inputs.files))
        return stored == read and same_models and not has_own_models

    return WholeJob(lambda: (analyse_gene(inputs, request), []), made, gpu_suits(inputs.alignment.cells.size))


def analyse_gene(
    inputs: Inputs,
    request: FitRequest,
    progress: Progress = silent,
    warm_start: "WarmStart | None" = None,
    store: Store | None = None,
) -> FitResults:
    """Fit and test the models. `store` keeps the replicates of a bootstrap as they finish."""
    from jaxbeb.selection.checks.conclusion import conclude
    from jaxbeb.selection.checks.fixed_lengths import analyse_at_fixed_lengths
    from jaxbeb.selection.fit.analysis import analyse
    from jaxbeb.selection.fit.optimum import no_warm_start
    from jaxbeb.selection.likelihood.gene import Gene

    gene = Gene.as_requested(inputs.fitted_alignment, inputs.tree, request)
    checked_analyse = analyse_at_fixed_lengths if request.branch_lengths == "fixed" else analyse
    found = checked_analyse(gene, inputs.selection, request, progress, warm_start or no_warm_start)
    bootstraps, more = _bootstraps(gene, found, inputs, request, store, progress) if request.bootstrap else ([], [])
    conclusion = conclude(found, bootstraps, inputs, request, progress)
    more += conclusion.notices
    every_fit = found.every_fit
    return FitResults(
        schema=1,
        analysis="fit",
        versions=versions(),
        settings=request.recorded() | {"models": [model.name for model in inputs.selection.models]},
        inputs=inputs.files,
        sequences=inputs.alignment.names,
        sites=inputs.sites,
        branches=Branches(tuple(inputs.tree.branch_names()), inputs.tree.labels, inputs.label_names or None),
        fits={name: _by_span(fit, inputs.spans) for name, fit in found.fits.items()},
        tests=conclusion.tests,
        each_branch=conclusion.each_branch,
        notices=(*inputs.notices, *found.notices, *doubts(every_fit), *narrow_priors(every_fit, request), *more),
        bootstraps=tuple(bootstraps) or None,
        verdicts=conclusion.verdicts,
        refits=conclusion.refits,
        spans=recorded_spans(inputs.spans, inputs.alignment) or None,
    )


def _by_span(fit: ModelFit, spans: Sequence[Span]) -> ModelFit:
    """The fit with each span's own tree, and with the length of tree that the average codon has."""
    if not spans:
        return fit
    fitted = with_lengths(spans, fit.branch_lengths)
    length = np.average([span.tree.lengths.sum() for span in fitted], weights=[len(span.sites) for span in fitted])
    return replace(fit, tree_length=float(length), span_trees={span.name: span.tree.newick() for span in fitted})


def _bootstraps(
    gene: "Gene", found: "Findings", inputs: Inputs, request: FitRequest, store: Store | None, progress: Progress
) -> tuple[list[Bootstrap], list[Notice]]:
    """Bootstrap the tests of positive selection or, if there is none, all the others."""
    from jaxbeb.runtime.devices import on_gpu
    from jaxbeb.selection.study.bootstrap import bootstrap
    from jaxbeb.selection.study.job import FEWEST_FOR_WORKERS
    from jaxbeb.selection.study.replicates import fit_replicates

    tests = [test for test in found.tests if test.of_selection] or found.tests
    bytes_each = estimated_bytes(inputs.fitted_alignment.cells.shape, inputs.tree, inputs.selection.models, request)
    items = SmallItems(bytes_each + COMPILER_BYTES, FEWEST_FOR_WORKERS)
    runner = Runner(request, on_gpu() or bool(request.scheduler), progress, items)

    def replicates_of(test: int, job: "Job") -> list["Replicate"]:
        stream = job.seed[-1]  # 0 under the null, and 1 under the effect

        def report(stage: str, share: float) -> None:
            progress("Bootstrap", (2 * test + stream + share) / (2 * len(tests)))

        prefix = f"test{test + 1}-{'effect' if stream else 'null'}-"
        return fit_replicates(job, request.bootstrap, None, runner, store, report, prefix)

    with runner:
        made = [
            bootstrap(test, gene, found.fits, inputs.selection, request, partial(replicates_of, index))
            for index, test in enumerate(tests)
        ]
    notices = [
        Notice(
            "failed-replicates",
            f"{lost} bootstrap replicates of {one.null} v {one.alternative} could not be fitted, and were left out.",
            "warning",
            models=[one.alternative],
        )
        for one in made
        if (lost := request.bootstrap - len(one.null_statistics))
    ]
    notices += [
        Notice(
            "no-power",
            f"The power of {one.null} v {one.alternative} was not measured: {one.alternative}'s free parameters cannot "
            "give the stated effect.",
            models=[one.alternative],
        )
        for one in made
        if not one.effect
    ]
    if not all(one.can_pass for one in made):
        notices.append(
            Notice(
                "few-replicates",
                "A bootstrap of fewer than 19 replicates cannot reach p = 0.05; use 99 or more.",
                "warning",
            )
        )
    return made, notices


FIT = Analysis(FitRequest, check_fit, run_fit, REPORT, lambda request: bool(request.bootstrap), _whole_job)
