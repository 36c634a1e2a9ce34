"""A local optimum of a model's exact likelihood, and the climb to one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize.ascent import Curvature, Evaluation, climb, follow
from jaxbeb.selection.fit.curvature import guess_curvature
from jaxbeb.selection.likelihood.mixture import Mixture
from jaxbeb.selection.likelihood.objective import Estimate, Objective

TOLERANCE = 2e-7  # in log-likelihood
SAME_FIT = 2e-6  # a model that gains less than this over one nested in it is reported at that one's estimates
_NEAR_BOUND = 1e-3  # in a coordinate
_PRESSING_SLOPE = 1e-3  # towards a bound; the likelihood is flat in a coordinate with less


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where a climb of an objective ended."""

    objective: Objective
    point: Floats
    lnL: float
    converged: bool
    gradient: Floats
    curvature: Curvature

    @cached_property
    def estimate(self) -> Estimate:
        return self.objective.estimate(self.point)

    @cached_property
    def mixture(self) -> Mixture:
        return self.objective.expand(self.point).mixture

    @cached_property
    def by_pattern(self) -> Floats:
        """Each pattern's log-likelihood."""
        return self.objective.likelihood.pattern_log_likelihoods(self.mixture)

    @cached_property
    def _shared_curvature(self) -> Curvature:
        return self.curvature.trailing(len(self.objective.model.space))

    def lesson_for(self, objective: Objective) -> Curvature | None:
        """What this climb learnt about the rates and lengths, if `objective` estimates the same ones."""
        return self._shared_curvature if objective.shared_coordinates == self.objective.shared_coordinates else None

    def or_better(self, challenger: "Optimum") -> "Optimum":
        """This fit, unless the challenger is clearly better."""
        return challenger if challenger.lnL > self.lnL + SAME_FIT else self


# Moves a start close to its optimum before `refine` climbs from it, given any information from the search.
WarmStart = Callable[[Objective, Estimate, Floats | None], Estimate]


def no_warm_start(objective: Objective, start: Estimate, searched: Floats | None) -> Estimate:
    return start


def evaluate(
    objective: Objective, point: Floats, searched: Floats | None = None, guide: Optimum | None = None
) -> Evaluation:
    """What a climb needs to know about a point. The other arguments are `refine`'s."""

    def curvature() -> Curvature:
        return guess_curvature(objective, point, searched, guide.lesson_for(objective) if guide else None)

    return Evaluation(*objective.value_and_gradient(point), curvature)


def refine(
    objective: Objective,
    start: Estimate,
    searched: Floats | None = None,
    to_beat: float = -np.inf,
    tolerance: float = TOLERANCE,
    warm_start: WarmStart = no_warm_start,
    guide: Optimum | None = None,
) -> Optimum:
    """Climb to the nearest optimum, in all parameters.

    `searched` is a candidate's information, and `guide` an earlier fit of the gene whose curvature is a start.
    """
    point = objective.coordinates(warm_start(objective, start, searched))
    ascent = climb(point, np.zeros_like(objective.upper), objective.upper, tolerance, to_beat)
    result = follow(ascent, partial(evaluate, objective, searched=searched, guide=guide))
    return _onto_bounds(Optimum(objective, *result))


def continued(optimum: Optimum, tolerance: float) -> Optimum:
    """The same climb taken on to a finer tolerance, with the curvature that it has learnt."""
    objective = optimum.objective

    def evaluated(point: Floats) -> Evaluation:
        if np.array_equal(point, optimum.point):
            return Evaluation(optimum.lnL, optimum.gradient, lambda: optimum.curvature)
        return evaluate(objective, point, guide=optimum)

    ascent = climb(optimum.point, np.zeros_like(objective.upper), objective.upper, tolerance)
    return Optimum(objective, *follow(ascent, evaluated))


def _onto_bounds(optimum: Optimum) -> Optimum:
    """The optimum with each parameter that stopped just short of a bound moved onto it, if that loses nothing.

    It would otherwise pass for one with a peak, and get a standard error.
    """
    objective = optimum.objective
    bounds = np.where(optimum.gradient > 0, objective.upper, 0.0)
    pressing = (np.abs(optimum.point - bounds) < _NEAR_BOUND) & (np.abs(optimum.gradient) > _PRESSING_SLOPE)
    pressing[len(objective.space) :] = False  # branch lengths have no standard errors
    point = np.where(pressing, bounds, optimum.point)
    if not optimum.converged or np.array_equal(point, optimum.point):
        return optimum
    there = evaluate(objective, point)
    if there.value >= optimum.lnL:
        return replace(optimum, point=point, lnL=there.value, gradient=there.gradient)
    return optimum
