"""95% profile-likelihood intervals for a fit's omegas."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize.ascent import AscentResult, Evaluation
from jaxbeb.optimize.profile import DEVIATIONS, ROUGHLY, interval_end
from jaxbeb.runtime.threads import map_overlapping
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import Optimum, evaluate, refine
from jaxbeb.selection.results import Interval

MAX_RIDGES = 5  # followed for one end
_FOUND_AT_ONCE = 2  # evaluations; such an end lies on a quadratic hill, from which no new ridge has forked
_NEAR_BOUND = 0.5  # in the coordinate; from an end so close, the bound itself is tried


class IntervalEnd(NamedTuple):
    value: float
    is_open: bool  # it lies on the parameter's bound
    converged: bool


def omega_intervals(fitter: Fitter, optimum: Optimum) -> dict[str, Interval]:
    """The interval of each free omega, by name."""
    names = optimum.objective.space.omegas
    ends = list(map_overlapping(lambda job: omega_end(fitter, optimum, *job), product(names, (-1, 1))))
    return {
        name: Interval(lower.value, upper.value, lower.is_open, upper.is_open, lower.converged, upper.converged)
        for name, lower, upper in zip(names, ends[::2], ends[1::2], strict=True)
    }


def _is_regular(optimum: Optimum) -> bool:
    """Whether each of the model's parameters is off its bounds, and known to within a factor of about e."""
    inside = optimum.objective.is_inside(optimum.point)
    own = len(optimum.objective.model.space)
    variances = optimum.curvature.solve(inside, np.eye(own, len(inside))).diagonal()
    return bool(inside[:own].all() and (variances < 1).all())


def omega_end(fitter: Fitter, optimum: Optimum, name: str, side: int) -> IntervalEnd:
    """The lower (side -1) or upper (1) end of an omega's interval."""
    objective = optimum.objective
    model = objective.model
    kind = objective.space.free[name]
    axis = list(objective.space.free).index(name)
    bound = float(kind.upper if side > 0 else kind.lower)
    floor = optimum.lnL - DEVIATIONS**2 / 2
    start = AscentResult(optimum.point, optimum.lnL, True, optimum.gradient, optimum.curvature)
    regular = _is_regular(optimum)
    evaluations = 0

    def evaluator(point: Floats) -> Evaluation:
        nonlocal evaluations
        evaluations += 1
        return evaluate(objective, point, guide=optimum)

    for _ in range(MAX_RIDGES):
        end = Optimum(objective, *interval_end(evaluator, start, optimum.lnL, objective.upper, axis, side, regular))
        rival = None
        # The profile was followed along one ridge; another may run on further. But classes that can trade places
        # would make every omega's interval cover all the others.
        if end.estimate.values[name] == bound or model.interchangeable:
            break
        if model.is_mixture and len(model.space) > 1:
            thorough = not regular or evaluations > _FOUND_AT_ONCE
            rival = fitter.explorer().held_rival(objective, name, end, bound, floor, thorough)
        elif abs(end.point[axis] - kind.coordinate(bound)) < _NEAR_BOUND:
            rival = refine(objective.holding(name, bound), optimum.estimate, None, floor, ROUGHLY, guide=optimum)
        if not rival or rival.lnL < floor:
            break
        point = objective.coordinates(rival.estimate)
        here = evaluator(point)
        start = AscentResult(point, here.value, True, here.gradient, here.curvature())
    else:  # the last rival shows that the interval runs further, and it was not followed
        end = replace(end, converged=False)
    value = end.estimate.values[name]
    return IntervalEnd(value, objective.space.bound_reached(name, value) is not None, end.converged)
