"""Fit one tree's models, with the extra figures that codeml prints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxbeb.codeml.results import CodemlFit, TreeFits
from jaxbeb.codeml.vector import CodemlVector
from jaxbeb.core.alignment import is_resolved
from jaxbeb.core.notices import Notice
from jaxbeb.errors import InputError
from jaxbeb.selection.checks.fixed_lengths import length_scale
from jaxbeb.selection.fit.analysis import require_possible, start_fitter, uninformative
from jaxbeb.selection.fit.description import describe
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import Optimum, evaluate, refine
from jaxbeb.selection.fit.standard_errors import errors_of
from jaxbeb.selection.fit.starting_lengths import parsimony_score
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.objective import Objective
from jaxbeb.selection.models.choice import Selection
from jaxbeb.selection.settings import FitRequest
from jaxbeb.selection.sites import empirical_bayes

# How far a value in in.codeml may lie outside its range, since codeml's bounds and printed digits differ from ours
_RELATIVE_SLACK = 1e-4
_ABSOLUTE_SLACK = 2e-4


@dataclass
class GivenValues:
    """What is left of in.codeml. Each fit takes its own numbers from the front."""

    path: Path
    numbers: list[float]
    are_final: bool  # rather than starts

    def optimum(self, objective: Objective) -> Optimum:
        """The fit at the next values, or from them if they are only starts."""
        layout = CodemlVector(objective)
        vector, self.numbers = np.array(self.numbers[: len(layout)]), self.numbers[len(layout) :]
        if len(vector) < len(layout):
            raise InputError(
                f"{self.path}: has {len(vector)} values left for a fit with {len(layout)} parameters.",
                "It is read whenever it is in the working directory: complete it, or remove it.",
            )
        given = layout.estimate(vector, as_start=not self.are_final)
        if not self.are_final:
            return refine(objective, given)
        point = objective.coordinates(given)
        usable = layout.of(objective.estimate(point))
        is_within = np.isclose(usable, vector, rtol=_RELATIVE_SLACK, atol=_ABSOLUTE_SLACK)
        if outside := np.flatnonzero(~is_within).tolist():
            raise InputError(
                f"{self.path}: parameter {outside[0] + 1} of a fit is {vector[outside[0]]:g}, outside its range.",
                "List the values in the order of the main file's parameter line.",
            )
        here = evaluate(objective, point)
        return Optimum(objective, point, here.value, True, here.gradient, here.curvature())


def fit_tree(
    gene: Gene,
    selection: Selection,
    reported: Sequence[tuple[int, str]],
    request: FitRequest,
    given: GivenValues | None,
) -> tuple[TreeFits, list[Notice]]:
    """The fits on one tree, and notices about them. `reported` has each NSsites with its model's name."""
    models = {model.name: model for model in selection.models}
    if given and given.are_final:
        fitter = Fitter(gene, request.branch_lengths, selection.base)
        notices = []
        found = [given.optimum(fitter.objective(models[name])) for _, name in reported]
        request = request.model_copy(update={"beb_lengths": "mle"})  # since nothing is to be optimised
    else:
        fitter = start_fitter(gene, selection, request)
        optima = fitter.fit_all(selection.models)
        found = [optima[name] for _, name in reported]
        found = [optimum.or_better(given.optimum(optimum.objective)) if given else optimum for optimum in found]
        notices = uninformative(fitter, [model for model in selection.models if model.needs_labels])
        if request.branch_lengths == "fixed" and length_scale(gene, selection.base).is_another_unit:
            notices.append(
                Notice(
                    "length-unit",
                    "The fixed branch lengths are far from this gene's substitutions per codon. They were used as "
                    "codeml uses them, which distorts omega and can pass as selection; fix_blength = 3 estimates their "
                    "scale.",
                    "warning",
                )
            )
    fits = [_described(fitter, optimum, sites, request) for (sites, _), optimum in zip(reported, found, strict=True)]
    score = parsimony_score(gene) if is_resolved(gene.alignment.cells).all() else -1
    return TreeFits(gene.tree, score, fits), notices


def _described(fitter: Fitter, optimum: Optimum, sites: int, request: FitRequest) -> CodemlFit:
    require_possible(optimum, request)
    objective = optimum.objective
    layout = CodemlVector(objective)
    fit = describe(fitter, optimum, request.model_copy(update={"se": "none"}))
    if objective.model.is_mixture and not fit.neb:
        fit = replace(fit, neb=empirical_bayes.naive(optimum))
    errors = None
    if request.se != "none":
        scores = objective.pattern_scores(optimum.point) * np.sqrt(objective.likelihood.counts)
        errors = errors_of(
            lambda point: layout.of(objective.estimate(point)),
            optimum.point,
            objective.upper,
            scores @ scores.T,
            np.arange(len(scores)),
        )
    return CodemlFit(
        site_model=sites,
        fit=fit,
        n_times=layout.n_times,
        vector=layout.of(optimum.estimate),
        errors=errors,
        synonymous_sites=fitter.gene.synonymous_sites(optimum.mixture.rates),
        by_pattern=optimum.by_pattern,
    )
