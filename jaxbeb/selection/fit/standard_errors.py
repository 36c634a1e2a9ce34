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


class _Measured(NamedTuple):
    kept: Flags  # [parameters]
    information: Floats  # [kept, kept]
    flat: float
    curvature: Curvature
    converged: bool = True


def parameter_estimates(optimum: Optimum, method: str) -> tuple[dict[str, ParameterEstimate], Curvature]:
    """With the best estimate of the curvature that this leaves. `method` is "hessian", "scores" or "none"."""
    curvature, converged = optimum.curvature, True
    objective, values = optimum.objective, optimum.estimate.values
    space = objective.space
    names = list(dict.fromkeys(["kappa", *space.proportions, *objective.model.parameters, *values]))
    moving = objective.value_jets(optimum.point)
    errors: list[float | None] = [None] * len(names)
    if method != "none" and len(space):
        measure = _by_hessian if method == "hessian" else _by_scores
        kept, information, flat, curvature, converged = measure(optimum)
        jacobian = jets.values_and_jacobian([moving[name] for name in names], len(space))[1]
        errors = standard_errors(information, jacobian[:, kept], flat)

    estimates = {}
    for name, error in zip(names, errors, strict=True):
        bound = space.bound_reached(name, values[name]) if isinstance(moving[name], jets.Jet) else None
        reason = (
            "fixed" if not isinstance(moving[name], jets.Jet)
            else f"on its {bound} bound" if bound
            else "not requested" if method == "none"
            else "not identified" if error is None
            else None
        )  # fmt: skip
        se = None if reason else error
        estimates[name] = ParameterEstimate(values[name], se, reason, bound, se_converged=converged or se is None)
    return estimates, curvature


def errors_of(
    figures: Callable[[Floats], Floats], point: Floats, upper: Floats, information: Floats, axes: Integers
) -> Floats:
    """Each figure's SE by the delta method, or -1 as in codeml. `information` is in the coordinates `axes`."""
    here = figures(point)
    jacobian = np.zeros((len(here), len(axes)))
    for column, axis in enumerate(axes):
        step = 1e-6 if point[axis] + 1e-6 < upper[axis] else -1e-6
        jacobian[:, column] = (figures(point + step * (np.arange(len(point)) == axis)) - here) / step
    sizes = np.sqrt(np.maximum(information.diagonal(), 1e-12))
    errors = standard_errors(information / np.outer(sizes, sizes), jacobian / sizes, flat=1e-9)
    return np.array([-1.0 if error is None else error for error in errors])


def _by_hessian(optimum: Optimum) -> _Measured:
    """Coordinates on a bound are held there: the likelihood has no peak in them."""
    objective, point = optimum.objective, optimum.point
    count, inside = len(objective.space), objective.is_inside(point)
    gradient, product = objective.derivatives(point)
    # On a flat but curved ridge, what is left of the gradient shows up as curvature.
    flat = _FLAT + 2 * np.abs(gradient[:count][inside[:count]]).max(initial=0.0)
    kept, guess = inside & (np.arange(len(point)) < count), optimum.curvature
    guesses = guess, guess_curvature(objective, point, None)
    profiled = profile_information(lambda step: -product(step), kept, inside & ~kept, guesses, flat)
    return _Measured(
        kept[:count], profiled.information, flat, corrected(guess, kept, profiled, flat), profiled.converged
    )


def _by_scores(optimum: Optimum) -> _Measured:
    """As in codeml, every parameter and branch enters, on a bound or not."""
    objective = optimum.objective
    count = len(objective.space)
    scores = objective.pattern_scores(optimum.point) * np.sqrt(objective.likelihood.counts)
    inside = objective.is_inside(optimum.point)[:count]
    information = profile_scores(scores[:count][inside], np.vstack([scores[:count][~inside], scores[count:]]))
    return _Measured(inside, information, _FLAT, optimum.curvature)
