"""Fit the selected models to one gene, and describe the fits and their tests."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from itertools import count
from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL
from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress
from jaxbeb.errors import InputError
from jaxbeb.runtime.threads import in_background, map_overlapping
from jaxbeb.selection.fit.description import describe, ratio_tests_of
from jaxbeb.selection.fit.each_branch import fit_each_branch
from jaxbeb.selection.fit.fitting import Fits, Fitter
from jaxbeb.selection.fit.optimum import Optimum, WarmStart, no_warm_start
from jaxbeb.selection.likelihood import beta
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.substitution import rate_parts
from jaxbeb.selection.likelihood.underflow import contradictions
from jaxbeb.selection.models.choice import Selection
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.results import BranchTests, ModelFit, RatioTest
from jaxbeb.selection.settings import FitRequest
from jaxbeb.selection.sites import grid

_SHORTEST_LENGTH = 1e-90  # on a shorter branch, the probability of three changes is below the smallest double


class Findings(NamedTuple):
    fits: dict[str, ModelFit]
    tests: list[RatioTest]
    each_branch: list[BranchTests]
    notices: list[Notice]
    one_ratio: Optimum
    optima: Fits
    optima_by_branch: list[Fits]  # empty for a branch that needs no check

    @property
    def every_fit(self) -> dict[str, ModelFit]:
        """Those of --each-branch too, by names such as "A on branch 3"."""
        by_branch = {
            f"{name} on branch {one.branch}": fit for one in self.each_branch for name, fit in one.fits.items()
        }
        return self.fits | by_branch


def analyse(
    gene: Gene, selection: Selection, request: FitRequest, progress: Progress, warm_start: WarmStart
) -> Findings:
    """Fit, summarise and test the selected models, and then each branch if that was asked for."""
    models = [model for model in selection.models if not (request.each_branch and model.needs_labels)]
    fitter = start_fitter(gene, selection, request, warm_start)
    stages = count()
    total = 2 * len(models)  # each is fitted, then summarised
    if request.each_branch:
        total += gene.tree.n_branches + 1

    def announce(stage: str) -> None:
        progress(stage, next(stages) / total)

    optima = fitter.fit_all(models, lambda model: announce(f"Fitting {model.name}"))
    for optimum in optima.values():
        require_possible(optimum, request)

    def summarise(optimum: Optimum) -> ModelFit:
        return describe(fitter.forked(fitter.labels), optimum, request)

    fits = {}
    summaries = map_overlapping(summarise, optima.values())
    for name in optima:
        announce(f"Summarising {name}")
        fits[name] = next(summaries)
    tests, notices = ratio_tests_of(optima.keys(), optima)
    each_branch: list[BranchTests] = []
    by_branch: list[Fits] = []
    if request.each_branch:
        announce("Testing branches")
        each_branch, by_branch, more = fit_each_branch(
            fitter, selection.models, optima, request, lambda: announce("Testing branches")
        )
        notices += more
    notices += uninformative(fitter, [model for model in models if model.needs_labels])
    return Findings(fits, tests, each_branch, list(dict.fromkeys(notices)), fitter.one_ratio(), optima, by_branch)


def start_fitter(
    gene: Gene, selection: Selection, request: FitRequest, warm_start: WarmStart = no_warm_start
) -> Fitter:
    """A fitter that has fitted M0. Meanwhile the programs that the other models need start to compile."""
    for model in selection.models:
        gene.require_parameters(model)
    fitter = Fitter(gene, request.branch_lengths, selection.base, warm_start)
    fitter.unlabelled.kernels[0].prepare(orders=1)
    _prepare_the_rest(fitter, selection.models, request.se)
    require_possible(fitter.one_ratio(), request)
    return fitter


def uninformative(fitter: Fitter, labelled: Sequence[CodonModel]) -> list[Notice]:
    """Warnings for a gene without changes, or for labels of the `labelled` models whose branches have none."""
    tree, alignment = fitter.gene.tree, fitter.gene.alignment
    lengths = fitter.one_ratio().estimate.lengths
    if not lengths.any():
        return [
            Notice(
                "no-variation",
                "The sequences do not differ, so they say nothing about selection; BEB only repeats its prior.",
                "warning",
            )
        ]
    # A branch tells nothing if it has no changes, or no data below it.
    known = (alignment.cells != UNKNOWN_CELL).any(1)
    has_data = tree.leading_to([tip for tip, row in tree.sequence_of_tip(alignment.names).items() if known[row]])
    return [
        Notice(
            "uninformative-label",
            f"The branches with label {label} have no changes or no data, so no test can detect anything on them.",
            "warning",
            models=[model.name for model in labelled],
        )
        for label in np.unique(tree.labels).tolist()
        if labelled and not (lengths * has_data[1:])[tree.labels == label].any()
    ]


def _prepare_the_rest(fitter: Fitter, models: Sequence[CodonModel], se: str) -> None:
    """Start loading what the models after M0 will need."""
    if len(models) > 1:  # a tenth of a second of Python, which can pass while programs load
        in_background(partial(import_module, "scipy.special"))
    if any(model.has_beta for model in models):
        in_background(beta.prepare)
    if any(model.prior for model in models):
        grid.prepare()
    if se == "hessian":
        fitter.unlabelled.kernels[0].prepare(orders=2)


def require_possible(optimum: Optimum, request: FitRequest) -> None:
    """Refuse a fit in which some site has probability zero, naming the site and the cause."""
    if np.isfinite(optimum.lnL):
        return
    gene = optimum.objective.likelihood.gene
    model = optimum.objective.model
    site = np.argmin(optimum.by_pattern[gene.patterns.of_site])
    place = f"{request.alignment}: codon {gene.alignment.columns[site]} has probability zero"
    if request.branch_lengths in ("fixed", "proportional"):
        lengths = gene.tree.lengths
        if (joined := np.flatnonzero(contradictions(gene, lengths, gene.alignment.cells[:, [site]]))).size:
            raise InputError(
                f"{place}: sequences that differ there are joined by branches of length 0 in the tree, "
                f"among them {gene.alignment.names[joined[0]]!r}.",
                "Give those branches a length, or let the lengths be estimated.",
            )
        if (shortest := lengths[lengths > 0].min(initial=np.inf)) < _SHORTEST_LENGTH:
            raise InputError(
                f"{place}: the tree has a branch of length {shortest:g}, too short for its changes to be computed.",
                "Give lengths in substitutions per codon, or let them be estimated.",
            )
    if at_zero := [name for name, value in model.fixed.items() if value == 0]:
        raise InputError(f"{place} under {model.name} with {' and '.join(at_zero)} fixed at 0.", "Fix it above 0.")
    frequencies = rate_parts(gene.substitution, gene.substitution.start, np)[2]
    if not frequencies[gene.alignment.code.sense].all():
        raise InputError(
            f"{place}: under {request.codon_freq}, every path between its codons passes through one of frequency zero.",
            "Use the codon frequencies F1x4 or Fequal.",
        )
    raise InputError(
        f"{place} under {model.name}: its changes are too unlikely to be computed.",
        "Check for fixed parameters or branch lengths that are nearly 0.",
    )
