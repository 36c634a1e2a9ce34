"""Standard errors of a fit's parameters, allowing for the branch lengths."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Flags, Floats, Integers
from jaxbeb.optimize import jets
from jaxbeb.optimize.ascent import Curvature
from jaxbeb.optimize.information import corrected, profile_information, profile_scores, standard_errors
from jaxbeb.selection.fit.curvature import guess_curvature
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.results import ParameterEstimate

# Coordinates are logarithms, so information below this means an uncertainty of many orders of magnitude.
_FLAT = 1e-3
# A site rate, or their variance, below this is 0 but for the floor under the ratios, whose error it would repeat.
_NEGLIGIBLE_RATE = 1e-4
# For `errors_of`
_STEP = 1e-6  # of the differences in a coordinate
_LEAST_INFORMATION = 1e-12  # so that each coordinate can be scaled to an information of 1
_FLAT_IF_SCALED = 1e-9


class _Measured(NamedTuple):
    kept: Flags  # [parameters]
    information: Floats  # [kept, kept]
    flat: float  # a direction with less information is not identified
    curvature: Curvature
    converged: bool = True


def parameter_estimates(optimum: Optimum, method: str) -> tuple[dict[str, ParameterEstimate], Curvature]:
    """Each parameter with its standard error, and the curvature as corrected on the way.

    `method` is "hessian", "scores" or "none".
    """
    curvature = optimum.curvature
    converged = True
    objective = optimum.objective
    space = objective.space
    model = objective.model
    modifiers = objective.likelihood.gene.modifiers
    derived = modifiers.derived(optimum.estimate.values)
    values = {**optimum.estimate.values, **derived}
    names = list(dict.fromkeys([*modifiers.exchange_names, *model.space.proportions, *model.parameters, *values]))
    moving = objective.value_jets(optimum.point)
    moving |= modifiers.derived(moving)
    errors: list[float | None] = [None] * len(names)
    if method != "none" and len(space):
        measure = _by_hessian if method == "hessian" else _by_scores
        kept, information, flat, curvature, converged = measure(optimum)
        jacobian = jets.values_and_jacobian([moving[name] for name in names], len(space))[1]
        errors = standard_errors(information, jacobian[:, kept], flat)

    estimates = {}
    for name, error in zip(names, errors, strict=True):
        is_free = isinstance(moving[name], jets.Jet)
        bound = space.bound_reached(name, values[name]) if is_free and name not in derived else None
        # A derived figure is not itself listed as on a bound, since the parameter that puts it there is.
        vanishes = name in derived and values[name] < _NEGLIGIBLE_RATE
        reason = _why_no_error(is_free, "lower" if vanishes else bound, method, error)
        se = None if reason else error
        estimates[name] = ParameterEstimate(values[name], se, reason, bound, se_converged=converged or se is None)
    return estimates, curvature


def _why_no_error(is_free: bool, bound: str | None, method: str, error: float | None) -> str | None:
    if not is_free:
        return "fixed"
    if bound:
        return f"on its {bound} bound"
    if method == "none":
        return "not requested"
    return "not identified" if error is None else None


def errors_of(
    figures: Callable[[Floats], Floats], point: Floats, upper: Floats, information: Floats, axes: Integers
) -> Floats:
    """Each figure's SE by the delta method, or -1 as in codeml. `information` is in the coordinates `axes`."""
    here = figures(point)
    jacobian = np.zeros((len(here), len(axes)))
    for column, axis in enumerate(axes):
        step = _STEP if point[axis] + _STEP < upper[axis] else -_STEP
        jacobian[:, column] = (figures(point + step * (np.arange(len(point)) == axis)) - here) / step
    sizes = np.sqrt(np.maximum(information.diagonal(), _LEAST_INFORMATION))
    errors = standard_errors(information / np.outer(sizes, sizes), jacobian / sizes, flat=_FLAT_IF_SCALED)
    return np.array([-1.0 if error is None else error for error in errors])


def _by_hessian(optimum: Optimum) -> _Measured:
    """The observed information. Coordinates on a bound are held there: the likelihood has no peak in them."""
    objective, point = optimum.objective, optimum.point
    count = len(objective.space)
    inside = objective.is_inside(point)
    gradient, product = objective.derivatives(point)
    # On a flat but curved ridge, what is left of the gradient shows up as curvature.
    flat = _FLAT + 2 * np.abs(gradient[:count][inside[:count]]).max(initial=0.0)
    kept = inside & (np.arange(len(point)) < count)
    guess = optimum.curvature
    guesses = guess, guess_curvature(objective, point, None)
    profiled = profile_information(lambda step: -product(step), kept, inside & ~kept, guesses, flat)
    return _Measured(
        kept[:count], profiled.information, flat, corrected(guess, kept, profiled, flat), profiled.converged
    )


def _by_scores(optimum: Optimum) -> _Measured:
    """The outer product of the sites' scores. As in codeml, every parameter and branch enters, on a bound or not."""
    objective = optimum.objective
    count = len(objective.space)
    scores = objective.pattern_scores(optimum.point) * np.sqrt(objective.likelihood.counts)
    inside = objective.is_inside(optimum.point)[:count]
    information = profile_scores(scores[:count][inside], np.vstack([scores[:count][~inside], scores[count:]]))
    return _Measured(inside, information, _FLAT, optimum.curvature)
