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


@dataclass(frozen=True, eq=False)
class Optimum:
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
        """Log-likelihoods."""
        return self.objective.likelihood.pattern_log_likelihoods(self.mixture)

    @cached_property
    def _shared_curvature(self) -> Curvature:
        return self.curvature.trailing(len(self.objective.model.space))

    def lesson_for(self, objective: Objective) -> Curvature | None:
        """What this climb learnt about the rates and lengths, if `objective` estimates the same ones."""
        return self._shared_curvature if objective.shared_coordinates == self.objective.shared_coordinates else None

    def or_better(self, challenger: "Optimum") -> "Optimum":
        return challenger if challenger.lnL > self.lnL + SAME_FIT else self


# Takes a start, with any information that the search has about it, to its summit by some other means than `refine`.
WarmStart = Callable[[Objective, Estimate, Floats | None], Estimate]


def no_warm_start(objective: Objective, start: Estimate, searched: Floats | None) -> Estimate:
    return start


def evaluate(
    objective: Objective, point: Floats, searched: Floats | None = None, guide: Optimum | None = None
) -> Evaluation:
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
    summit = follow(ascent, partial(evaluate, objective, searched=searched, guide=guide))
    return _onto_bounds(Optimum(objective, *summit))


def _onto_bounds(top: Optimum) -> Optimum:
    """A parameter that stopped a hair short of the bound that it presses on would pass for one with a peak."""
    count, upper = len(top.objective.space), top.objective.upper
    bounds = np.where(top.gradient > 0, upper, 0.0)
    pressing = (np.abs(top.point - bounds) < 1e-3) & (np.abs(top.gradient) > 1e-3) & (np.arange(len(upper)) < count)
    if not top.converged or np.array_equal(point := np.where(pressing, bounds, top.point), top.point):
        return top
    there = evaluate(top.objective, point)
    return replace(top, point=point, lnL=there.value, gradient=there.gradient) if there.value >= top.lnL else top
