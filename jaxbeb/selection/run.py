"""The analysis of one gene, from files to results."""

from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.folder import OutputFolder, open_folder, save
from jaxbeb.runtime.engine import engine, versions
from jaxbeb.selection.checks.doubts import doubts, narrow_priors
from jaxbeb.selection.inputs import Inputs, read_inputs
from jaxbeb.selection.likelihood.memory import estimated_bytes, gpu_suits
from jaxbeb.selection.report.page import REPORT
from jaxbeb.selection.results import Bootstrap, Branches, FitResults
from jaxbeb.selection.settings import FitOptions, FitRequest
from jaxbeb.selection.sites.site_names import site_names

if TYPE_CHECKING:
    from jaxbeb.selection.fit.analysis import Findings
    from jaxbeb.selection.fit.optimum import WarmStart
    from jaxbeb.selection.likelihood.gene import Gene


def fit(
    alignment: str | PathLike[str], tree: str | PathLike[str] | None = None, **options: Unpack[FitOptions]
) -> FitResults:
    """Fit codon models to one gene, test them, and find the sites under positive selection.

    The options are those of `jaxbeb fit`, with underscores. Nothing is written unless `out` is given.
    Bad input raises `jaxbeb.InputError`.
    """
    return run_fit(FitRequest.checked({"alignment": alignment, "tree": tree, **options}))


def check_fit(request: FitRequest) -> tuple[Inputs, OutputFolder | None]:
    inputs = read_inputs(request)
    return inputs, open_folder(request, "fit", [Path(file.path) for file in inputs.files.values()])


def run_fit(request: FitRequest, progress: Progress = silent) -> FitResults:
    inputs, folder = check_fit(request)
    progress("Starting the engine", 0.0)
    with engine(request.device, gpu_suits(inputs.alignment.cells.size, repeated=bool(request.bootstrap))):
        results = analyse_gene(inputs, request, progress)
    progress("Writing", 1.0)
    save(results, folder, request.json_only)
    return results


def analyse_gene(
    inputs: Inputs, request: FitRequest, progress: Progress = silent, warm_start: "WarmStart | None" = None
) -> FitResults:
    from jaxbeb.selection.checks.fixed_lengths import analyse_at_fixed_lengths
    from jaxbeb.selection.fit.analysis import analyse
    from jaxbeb.selection.fit.optimum import no_warm_start
    from jaxbeb.selection.likelihood.gene import Gene

    names = site_names(inputs.sites, by_reference=request.reference is not None)
    gene = Gene(inputs.alignment, inputs.tree, request.codon_freq, request.estimate_freq, names)
    checked_analyse = analyse_at_fixed_lengths if request.branch_lengths == "fixed" else analyse
    found = checked_analyse(gene, inputs.selection, request, progress, warm_start or no_warm_start)
    bootstraps, more = _bootstraps(gene, found, inputs, request, progress) if request.bootstrap else ([], [])
    per_branch = {f"{name} on branch {one.branch}": fit for one in found.each_branch for name, fit in one.fits.items()}
    every_fit = found.fits | per_branch
    return FitResults(
        schema=1,
        analysis="fit",
        versions=versions(),
        settings=request.recorded() | {"models": [model.name for model in inputs.selection.models]},
        inputs=inputs.files,
        sequences=inputs.alignment.names,
        sites=inputs.sites,
        branches=Branches(tuple(inputs.tree.branch_names()), inputs.tree.labels, inputs.label_names or None),
        fits=found.fits,
        tests=tuple(found.tests),
        each_branch=tuple(found.each_branch),
        notices=(*inputs.notices, *found.notices, *doubts(every_fit), *narrow_priors(every_fit, request), *more),
        bootstraps=tuple(bootstraps) or None,
    )


def _bootstraps(
    gene: "Gene", found: "Findings", inputs: Inputs, request: FitRequest, progress: Progress
) -> tuple[list[Bootstrap], list[Notice]]:
    """Of the tests of positive selection or, if there is none, of all the others."""
    from jaxbeb.runner.pool import Workers
    from jaxbeb.selection.study.bootstrap import bootstrap

    tests, done = [test for test in found.tests if test.of_selection] or found.tests, count(1)

    def finished() -> None:
        progress("Bootstrap", next(done) / (2 * request.bootstrap * len(tests)))

    with Workers(
        estimated_bytes(inputs.alignment.cells.shape, inputs.tree, inputs.selection.models, request)
    ) as workers:
        made = [bootstrap(test, gene, found.fits, inputs.selection, request, workers, finished) for test in tests]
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


FIT = Analysis(FitRequest, check_fit, run_fit, REPORT)
