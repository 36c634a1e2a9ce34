"""Profile-likelihood intervals."""

from collections.abc import Callable

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize.ascent import AscentResult, Evaluation, climb, follow

DEVIATIONS = 1.959964  # the root of twice the fall in log-likelihood at the ends of a 95% interval
ROUGHLY = 2e-3  # the tolerance of a climb on the profile, in log-likelihood
MAX_STEPS = 40  # points of the profile for one end
_AS_FORESEEN = 0.02  # a start that is promised less than this needs no climb: the quadratic model has proved good
# In deviations: from so near, the last step is taken without an evaluation. A foreseen first point may be further.
_CLOSE = 0.08
_CLOSE_IF_FORESEEN = 0.25
_LONGEST_LAST_STRIDE = 0.2  # in the coordinate, of that last step
_MOST_DEPARTURE = 0.01  # in deviations, of the curve from its tangent over that step
_NARROWEST_BRACKET = 1e-3  # in the coordinate; an end that is held so closely lies on a cliff
_MOST_HALVINGS = 2  # in a row, before the point beyond the end is doubted
_LONGEST_STRIDE = 1.5  # longer ones would lose the ridge that the other parameters follow
_MOST_CARRIED = 240  # the rank at which a fresh guess at the curvature is cheaper
# Floors that keep quotients and roots finite
_LEAST_DEVIATIONS = 1e-3
_LEAST_STEEPNESS = 1e-9
_LEAST_SQUARED_STRIDE = 1e-18
_LEAST_VARIANCE = 1e-12

Evaluate = Callable[[Floats], Evaluation]


def interval_end(
    evaluate: Evaluate, start: AscentResult, peak: float, upper: Floats, axis: int, side: int, regular: bool = False
) -> AscentResult:
    """Follow the profile along `axis`, up (side 1) or down (-1), to the interval's end or the box's, 0 to `upper`.

    `start` lies within the interval, and `peak` is the greatest log-likelihood. The signed root of the fall in
    log-likelihood is nearly straight, and its slope comes free with each inner climb, so Newton's method needs few
    of them. If the peak is `regular`, its curvature is trusted while it proves right, and one evaluation may do.

    The result has not `converged` if the steps ran out, or if a climb that placed the end stopped short. The true end
    may then lie further out.
    """

    def deviations_at(result: AscentResult) -> float:
        return float(np.sqrt(2 * max(peak - result.value, 0.0)))

    limit = upper[axis] if side > 0 else 0.0
    here = start
    inside = start.point[axis]  # the furthest value known to lie within the interval
    outside = None  # and the nearest known to lie beyond it
    halvings = 0
    foreseen = regular
    target = inside + side * _first_stride(start, upper, axis, side)
    surely_outside = True  # a climb that stopped short may have left a point of the interval below its floor
    for _ in range(MAX_STEPS):
        target = min(max(target, 0.0), upper[axis])
        if inside == limit:
            break
        last = here
        here, foreseen = _climb_at(evaluate, here, upper, axis, target, foreseen)
        if not np.isfinite(here.value):
            here = last
            outside, surely_outside = target, True
            target = (inside + target) / 2
            continue
        deviations = deviations_at(here)
        if deviations < DEVIATIONS:
            inside = target
        else:
            outside, surely_outside = target, here.converged
        steepness = -side * here.gradient[axis] / max(deviations, _LEAST_DEVIATIONS)
        stride = (DEVIATIONS - deviations) / steepness if steepness > _LEAST_STEEPNESS else np.inf
        close = _CLOSE_IF_FORESEEN if foreseen and last is start else _CLOSE
        if abs(deviations - DEVIATIONS) < close and abs(stride) < _LONGEST_LAST_STRIDE:
            # The parabola through the last point too tells how far the curve leaves its tangent over that stride.
            back = side * (last.point[axis] - target)
            off_tangent = deviations_at(last) - deviations - steepness * back
            departure = off_tangent * stride**2 / max(back**2, _LEAST_SQUARED_STRIDE)
            if abs(departure) < _MOST_DEPARTURE:
                end = target + side * (stride - departure / steepness)
                return _moved(here, axis, min(max(end, 0.0), upper[axis]), here.converged)
        target += side * min(stride, _LONGEST_STRIDE)
        if outside is None or min(inside, outside) < target < max(inside, outside):
            halvings = 0
        elif halvings >= _MOST_HALVINGS and stride > 0:  # the point beyond was on a lower ridge than this one
            outside = None
            halvings = 0
        elif abs(outside - inside) < _NARROWEST_BRACKET:
            return _moved(here, axis, inside, surely_outside)
        else:
            target = (inside + outside) / 2
            halvings += 1
    return _moved(here, axis, inside, converged=inside == limit)


def _moved(result: AscentResult, axis: int, to: float, converged: bool) -> AscentResult:
    point = np.where(np.arange(len(result.point)) == axis, to, result.point)
    return result._replace(point=point, converged=bool(converged))


def _first_stride(peak: AscentResult, upper: Floats, axis: int, side: int) -> float:
    """The distance at which the quadratic model falls far enough; from a bound, the slope counts too."""
    unit = np.arange(len(upper)) == axis
    variance = peak.curvature.solve((peak.point > 0) & (peak.point < upper) | unit, 1.0 * unit)[axis]
    pull = max(-side * peak.gradient[axis], 0.0) * variance
    return min(np.sqrt(pull**2 + DEVIATIONS**2 * max(variance, _LEAST_VARIANCE)) - pull, _LONGEST_STRIDE)


def _climb_at(
    evaluate: Evaluate, last: AscentResult, upper: Floats, axis: int, target: float, trusted: bool
) -> tuple[AscentResult, bool]:
    """Hold one coordinate at `target`, and start the others where the curvature learnt so far expects them.

    If that is `trusted` and turns out right, there is no climb, and the second result says so.
    """
    held = np.arange(len(upper)) == axis
    lower = np.where(held, target, 0.0)
    upper = np.where(held, target, upper)
    move = held * (target - last.point[axis])
    moved = last._replace(point=np.where(held, target, last.point), gradient=last.gradient - last.curvature.times(move))
    start = moved.promised(lower, upper).point
    first = evaluate(start)
    if not first.is_finite:  # the step emptied a class or a branch that some site needs
        start = moved.point
        trusted = False
        first = evaluate(start)
    if first.is_finite and len(last.curvature.core) < _MOST_CARRIED:
        carried = last.curvature.updated(start - last.point, last.gradient - first.gradient)
        best = AscentResult(start, first.value, True, first.gradient, carried).promised(lower, upper)
        if trusted and best.value - first.value < _AS_FORESEEN:
            return best, True
        first = first._replace(curvature=lambda: carried)
    best = follow(climb(start, lower, upper, ROUGHLY), lambda at: first if (at == start).all() else evaluate(at))
    return best.promised(lower, upper) if best.converged else best, False
