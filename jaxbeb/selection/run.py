"""The analysis of one gene, from files to results."""

from collections.abc import Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from jaxbeb.selection.inputs import Inputs, read_inputs
from jaxbeb.output.folder import Progress, engine, open_folder, save, silent, versions
from jaxbeb.selection.likelihood.memory import estimated_bytes, gpu_suits
from jaxbeb.selection.settings import FitOptions, FitRequest
from jaxbeb.selection.results import Bootstrap, Branches, FitResults, ModelFit
from jaxbeb.selection.sites.site_names import site_names
from jaxbeb.output.storage import OutputFolder

if TYPE_CHECKING:
    from jaxbeb.selection.fit.analysis import Findings
    from jaxbeb.selection.likelihood.gene import Gene
    from jaxbeb.selection.fit.optimum import Lift

_SATURATED_DS = 5.0
_MOST_NAMED = 8  # in one notice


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
    inputs: Inputs, request: FitRequest, progress: Progress = silent, lift: "Lift | None" = None
) -> FitResults:
    from jaxbeb.selection.fit.analysis import analyse
    from jaxbeb.selection.checks.fixed_lengths import analyse_at_fixed_lengths
    from jaxbeb.selection.likelihood.gene import Gene
    from jaxbeb.selection.fit.optimum import no_lift

    names = site_names(inputs.sites, by_reference=request.reference is not None)
    gene = Gene(inputs.alignment, inputs.tree, request.codon_freq, request.estimate_freq, names)
    checked_analyse = analyse_at_fixed_lengths if request.branch_lengths == "fixed" else analyse
    found = checked_analyse(gene, inputs.selection, request, progress, lift or no_lift)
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
        notices=(*inputs.notices, *found.notices, *doubts(every_fit), *_narrow_priors(every_fit, request), *more),
        bootstraps=tuple(bootstraps) or None,
    )


def _bootstraps(
    gene: "Gene", found: "Findings", inputs: Inputs, request: FitRequest, progress: Progress
) -> tuple[list[Bootstrap], list[str]]:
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
        f"{lost} bootstrap replicates of {one.null} v {one.alternative} could not be fitted, and were left out."
        for one in made
        if (lost := request.bootstrap - len(one.null_statistics))
    ]
    notices += [
        f"The power of {one.null} v {one.alternative} was not measured: {one.alternative}'s free parameters cannot "
        "give the stated effect."
        for one in made
        if not one.effect
    ]
    if not all(one.can_pass for one in made):
        notices.append("A bootstrap of fewer than 19 replicates cannot reach p = 0.05; use 99 or more.")
    return made, notices


def doubts(fits: Mapping[str, ModelFit]) -> list[str]:
    """A notice for each kind of number in these fits that should not be taken as it stands."""
    found = []
    if stopped := [name for name, fit in fits.items() if not fit.converged]:
        found.append(f"The fit did not converge for {', '.join(stopped)}; do not rely on those estimates or tests.")
    if stopped := [name for name, fit in fits.items() if fit.beb and fit.beb.held_converged is False]:
        found.append(
            f"The refit of branch lengths for the site probabilities did not converge for {_first_few(stopped)}; do "
            "not rely on those probabilities."
        )
    if rough := [name for name, fit in fits.items() if not all(one.se_converged for one in fit.parameters.values())]:
        found.append(
            f"The standard errors did not converge for {_first_few(rough)}, and may be too small. Use the omegas' "
            "intervals, or --se scores."
        )
    if short := [
        f"{parameter} in {name} ({' and '.join(one.interval.unconverged_ends)})"
        for name, fit in fits.items()
        for parameter, one in fit.parameters.items()
        if one.interval and one.interval.unconverged_ends
    ]:
        found.append(
            f"The search for an end of the 95% interval did not converge for {_first_few(short)}. The true interval "
            "may be wider; to check a value, refit with --fix and compare lnL."
        )
    # dS, not length: with omega at 999, a long branch is a sign of selection rather than of saturation.
    if saturated := [name for name, fit in fits.items() if fit.dS.max() > _SATURATED_DS]:
        found.append(
            f"A branch has dS above {_SATURATED_DS:g} under {_first_few(saturated)}. Check the alignment, and the "
            "units of any fixed lengths; saturated synonymous changes make omega unreliable."
        )
    return found


def _narrow_priors(fits: Mapping[str, ModelFit], request: FitRequest) -> list[str]:
    """A notice for each of the user's priors that leaves out an estimate."""
    notices = []
    for key in request.priors:
        if missed := [
            f"{axis.estimate_outside:.3g} in {name}"
            for name, fit in fits.items()
            if fit.beb and (axis := (fit.beb.grid or {}).get(key)) and axis.estimate_outside is not None
        ]:
            notices.append(
                f"Your prior for {key}, {request.priors[key]}, was used as given, but leaves out the estimate "
                f"({_first_few(missed)}), so BEB's probabilities may be far off. Widen it, or leave out --prior."
            )
    return notices


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else shown
