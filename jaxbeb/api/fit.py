"""The analysis of one gene, from files to results."""

import platform
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Unpack

import numpy as np

from jaxbeb._version import __version__
from jaxbeb.api.inputs import read_inputs
from jaxbeb.config.request import FitOptions, FitRequest
from jaxbeb.report.tables import TABLES
from jaxbeb.results.records import Branches, FitResults, ModelFit
from jaxbeb.results.storage import RESULTS_FILE, OutputFolder, to_json

_SATURATED_DS = 5.0


def fit(
    alignment: str | PathLike[str], tree: str | PathLike[str] | None = None, **options: Unpack[FitOptions]
) -> FitResults:
    """Fit codon models to one gene, test them, and find the sites under positive selection.

    The options are those of `jaxbeb fit`, with underscores. Nothing is written unless `out` is given.
    Bad input raises `jaxbeb.InputError`.
    """
    return run(FitRequest.checked({"alignment": alignment, "tree": tree, **options}))


def run(request: FitRequest, progress: Callable[[str, float], None] | None = None) -> FitResults:
    """Carry out a request. `progress` is told each stage, and the share of the work that is done."""
    progress = progress or (lambda stage, share: None)
    inputs = read_inputs(request)
    folder = OutputFolder(request.out, tuple(TABLES), request.overwrite) if request.out else None
    if folder:
        folder.check()

    progress("Starting the engine", 0.0)
    from threadpoolctl import threadpool_limits

    from jaxbeb.codon.analysis import analyse
    from jaxbeb.codon.gene import Gene
    from jaxbeb.runtime.programs import engine_versions

    with threadpool_limits(1, "blas"):  # its idle threads spin on the cores that the kernel needs
        gene = Gene(inputs.alignment, inputs.tree, request.codon_freq, request.estimate_freq)
        found = analyse(gene, inputs.selection, request, progress)
    models = [model.name for model in inputs.selection.models]
    per_branch = {f"{name} on branch {one.branch}": fit for one in found.each_branch for name, fit in one.fits.items()}
    results = FitResults(
        schema=1,
        analysis="fit",
        versions={
            "jaxbeb": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            **engine_versions(),
        },
        settings=request.model_dump(mode="json", exclude={"out", "overwrite", "json_only"}) | {"models": models},
        inputs=inputs.files,
        sequences=inputs.alignment.names,
        sites=inputs.sites,
        branches=Branches(tuple(inputs.tree.branch_names()), inputs.tree.labels),
        fits=found.fits,
        tests=tuple(found.tests),
        each_branch=tuple(found.each_branch),
        notices=(*inputs.notices, *found.notices, *doubts(found.fits | per_branch)),
    )
    if folder:
        tables = {} if request.json_only else {name: text for name, draw in TABLES.items() if (text := draw(results))}
        folder.write({RESULTS_FILE: to_json(results), **tables})
    return results


def doubts(fits: Mapping[str, ModelFit]) -> list[str]:
    found = []
    if stopped := [name for name, fit in fits.items() if not fit.converged]:
        found.append(f"The fit did not converge for {', '.join(stopped)}; do not rely on those estimates or tests.")
    # dS, not length: with omega at 999, a long branch is a sign of selection rather than of saturation.
    if saturated := [name for name, fit in fits.items() if fit.dS.max() > _SATURATED_DS]:
        found.append(
            f"A branch has dS above {_SATURATED_DS:g} under {', '.join(saturated[:8])}. Check the alignment, and the "
            "units of any fixed lengths; saturated synonymous changes make omega unreliable."
        )
    return found
