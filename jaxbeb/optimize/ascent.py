"""A quasi-Newton ascent within a box that starts from the caller's knowledge of the curvature.

One likelihood evaluation costs far more than anything done here. L-BFGS-B accepts only a diagonal scaling, and
spends most of its evaluations learning the correlations among mixture parameters, which the caller already knows.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Flags, Floats

LONGEST_STEP = 2.0  # in any one coordinate; they are logarithms, or like them
RESTART_AFTER = 40  # steps, after which the caller's curvature replaces what was learnt

# The curvature
_LEAST_BEND = 0.1  # an update believes no less than this share of the curvature that was predicted
_MOST_CORRECTIONS = 80  # that are handed from one climb to another
_LEAST_CORRECTION = 0.03  # in the log of the curvature; smaller ones are not handed on
_MOST_SOFTENING = 0.99  # of the diagonal, by a correction that is handed on
_RIDGE = 1e-9  # added to a block's diagonal, so that it can be inverted

# The line search
SUFFICIENT_GAIN = 1e-4  # Armijo's condition: this share of what the slope promises
SHRINK_RANGE = (0.1, 0.5)  # of a step that failed it
SHRINK_IF_IMPOSSIBLE = 0.3  # of a step to where the value is not finite
_MOST_TRIALS = 12

# When to stop, in tolerances
_SETTLED_GAIN = 30  # the last step must have gained less, since a quadratic model may promise too little
_ROUNDING_PROMISE = 1000  # a climb that stalls with less promised was stopped by rounding, and has converged

# When to give up on `to_beat`, in log-likelihood
_CRAWL = 2e-5  # a step's gain at which no deficit will be made up
_SMALL_DEFICIT = 0.5
_MOST_STEPS_BEHIND = 20  # at the present pace, for a larger deficit

# The step within the box
_ON_BOUND = 1e-12
_MOST_ACTIVE_SETS = 12
_MOST_NEWTON_STEPS = 6  # for one active set
_NEGLIGIBLE_GAIN = 1e-6  # as a share of the step's


class Curvature(NamedTuple):
    """diag(diagonal) + basis @ core @ basis.T: a positive definite estimate of minus the Hessian."""

    diagonal: Floats  # [coordinates]
    basis: Floats  # [coordinates, rank]
    core: Floats  # [rank, rank]

    @classmethod
    def of_diagonal(cls, diagonal: Floats) -> Self:
        return cls(diagonal, np.zeros((len(diagonal), 0)), np.zeros((0, 0)))

    @classmethod
    def of_matrix(cls, matrix: Floats) -> Self:
        diagonal = matrix.diagonal()
        return cls(diagonal, np.eye(len(matrix)), matrix - np.diag(diagonal))

    def times(self, vector: Floats) -> Floats:
        """The product with a vector, or with rows of them."""
        return self.diagonal * vector + (self.basis @ (self.core @ (vector @ self.basis).T)).T

    def solve(self, free: Flags, vector: Floats) -> Floats:
        """Solve for a vector, or for rows of them, within the `free` coordinates; the others come back as zero."""
        inverse = free / self.diagonal
        scaled = self.basis * inverse[:, None]
        system = np.eye(len(self.core)) + self.core @ (self.basis.T @ scaled)
        try:  # Woodbury's identity
            return inverse * vector - (scaled @ np.linalg.solve(system, self.core @ (vector @ scaled).T)).T
        except np.linalg.LinAlgError:  # rounding has flattened a direction; the diagonal alone still leads uphill
            return inverse * vector

    def updated(self, step: Floats, fall: Floats) -> "Curvature":
        """The BFGS update for a fall in gradient over a step, damped (Powell 1978) to stay positive definite."""
        expected = self.times(step)
        predicted = step @ expected
        observed = step @ fall
        if not predicted > 0:
            return self
        if observed < _LEAST_BEND * predicted:
            share = (1 - _LEAST_BEND) * predicted / (predicted - observed)
            fall = share * fall + (1 - share) * expected
            observed = _LEAST_BEND * predicted
        columns = np.column_stack([expected / np.sqrt(predicted), fall / np.sqrt(observed)])
        return self.plus(columns, np.diag([-1.0, 1.0]))

    def plus(self, columns: Floats, block: Floats | None = None) -> "Curvature":
        """This curvature with columns @ block @ columns.T added; by default `block` is the identity."""
        rank = len(self.core)
        core = np.eye(rank + columns.shape[1])
        core[:rank, :rank] = self.core
        if block is not None:
            core[rank:, rank:] = block
        basis = np.hstack([self.basis, columns])
        if len(core) > len(basis):  # the whole matrix is smaller
            return Curvature(self.diagonal, np.eye(len(basis)), basis @ core @ basis.T)
        return Curvature(self.diagonal, basis, core)

    def components(self, directions: Floats) -> tuple[Floats, Floats]:
        """The columns and block that account for all the curvature along the columns of `directions`."""
        images = self.times(directions.T).T
        block = directions.T @ images + _RIDGE * np.eye(directions.shape[1])
        return images @ np.linalg.inv(block), block

    def trailing(self, first: int) -> "Curvature":
        """The block from coordinate `first` on, without its weakest corrections to the diagonal."""
        scale = np.sqrt(self.diagonal[first:, None])
        axes, triangle = np.linalg.qr(self.basis[first:] / scale)
        changes, turn = np.linalg.eigh(triangle @ self.core @ triangle.T)
        changes = np.maximum(changes, -_MOST_SOFTENING)
        sizes = np.abs(np.log1p(changes))
        kept = np.argsort(-sizes)[: min((sizes > _LEAST_CORRECTION).sum(), _MOST_CORRECTIONS)]
        return Curvature(self.diagonal[first:], scale * (axes @ turn[:, kept]), np.diag(changes[kept]))

    def rescaled(self, diagonal: Floats) -> "Curvature":
        """The same correlations about another diagonal."""
        return Curvature(diagonal, self.basis * np.sqrt(diagonal / self.diagonal)[:, None], self.core)


class Evaluation(NamedTuple):
    """What a climb is told about a point."""

    value: float  # minus infinity where the data are impossible
    gradient: Floats
    curvature: Callable[[], Curvature]  # asked for only at the start and on restarts

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


class AscentResult(NamedTuple):
    """Where a climb ended."""

    point: Floats
    value: float
    converged: bool
    gradient: Floats
    curvature: Curvature  # as learnt on the way

    def promised(self, lower: Floats, upper: Floats) -> "AscentResult":
        """One step further, as the quadratic model expects it, without an evaluation."""
        step, gain = best_step(self.curvature, self.gradient, *_room(self.point, lower, upper))
        point = _onto_box(self.point + step, lower, upper)
        gradient = self.gradient - self.curvature.times(step)
        return self._replace(point=point, value=self.value + gain, gradient=gradient)


Climb = Generator[Floats, Evaluation, AscentResult]


def climb(
    start: Floats, lower: Floats, upper: Floats, tolerance: float, to_beat: float = -np.inf, limit: int = 1000
) -> Climb:
    """Climb to a maximum within the box. It yields points and is sent their evaluations, so climbs can be batched.

    The value never falls. The climb has converged when the quadratic model promises less than `tolerance`. It is
    given up early if it is plainly heading for a maximum no higher than `to_beat`.
    """
    point = np.clip(start, lower, upper)
    here = yield point
    curvature = here.curvature()
    age = 0  # of the curvature, in steps
    evaluations = 1
    last_gain = 0.0
    converged = False
    while here.is_finite and evaluations < limit:
        step, promise = best_step(curvature, here.gradient, *_room(point, lower, upper))
        converged = promise < tolerance and last_gain < _SETTLED_GAIN * tolerance
        if converged or (evaluations > 2 and _is_hopeless(to_beat - here.value, promise + last_gain)):
            break
        for _ in range(_MOST_TRIALS):
            trial = _onto_box(point + step, lower, upper)
            there = yield trial
            evaluations += 1
            gain = there.value - here.value if there.is_finite else -np.inf
            slope = float(here.gradient @ step)
            if gain > SUFFICIENT_GAIN * slope or slope < tolerance:
                break
            step = step * _shrinkage(slope, gain)
        last_gain = max(gain, 0.0)
        stalled = not gain > 0
        if not stalled:
            curvature = curvature.updated(trial - point, here.gradient - there.gradient)
            point, here = trial, there
        elif age == 0 or promise < tolerance:
            converged = promise < _ROUNDING_PROMISE * tolerance
            break
        age += 1
        if stalled or age == RESTART_AFTER:
            curvature = here.curvature()
            age = 0
    return AscentResult(point, here.value, converged, here.gradient, curvature)


def _shrinkage(slope: float, gain: float) -> float:
    """The share of a failed step to try next: to the top of the parabola that has this slope and gain over it."""
    if not np.isfinite(gain):
        return SHRINK_IF_IMPOSSIBLE
    return float(np.clip(slope / (2 * (slope - gain)), *SHRINK_RANGE))


def _room(point: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The bounds on a step from `point`."""
    return np.maximum(lower - point, -LONGEST_STEP), np.minimum(upper - point, LONGEST_STEP)


def _is_hopeless(deficit: float, pace: float) -> bool:
    """Whether a climb that gains `pace` in a step will not make up `deficit`.

    A small deficit can be made up along a flat ridge that the curvature has not yet learnt, so it gets longer.
    """
    return deficit > 0 and (pace < _CRAWL or (deficit > _SMALL_DEFICIT and _MOST_STEPS_BEHIND * pace < deficit))


def follow(ascent: Climb, evaluate: Callable[[Floats], Evaluation]) -> AscentResult:
    """Take one climb to its end."""
    return follow_together([ascent], lambda points: {0: evaluate(points[0])})[0]


def follow_together(
    ascents: Sequence[Climb], evaluate: Callable[[Mapping[int, Floats]], Mapping[int, Evaluation]]
) -> dict[int, AscentResult]:
    """Take climbs to their ends, with one call of `evaluate` for a step of them all.

    Points, evaluations and results are keyed by the climb's index. A climb that gets no evaluation is abandoned, and
    has no result.
    """
    points = {index: next(ascent) for index, ascent in enumerate(ascents)}
    results = {}
    while points:
        evaluations = evaluate(points)
        points = {}
        for index, evaluation in evaluations.items():
            try:
                points[index] = ascents[index].send(evaluation)
            except StopIteration as finished:
                results[index] = finished.value
    return results


def _onto_box(point: Floats, lower: Floats, upper: Floats) -> Floats:
    """Clip, and mend the rounding of a step that was meant to end on a bound."""
    return np.where(point < lower + _ON_BOUND, lower, np.where(point > upper - _ON_BOUND, upper, point))


def best_step(curvature: Curvature, gradient: Floats, lower: Floats, upper: Floats) -> tuple[Floats, float]:
    """The step within the box that the quadratic model likes best, by an active set, and the gain it promises."""

    def promise(step: Floats) -> float:
        return float(step @ (gradient - curvature.times(step) / 2))

    # Usually the coordinates that are pressed against a bound stay there, and no other reaches one.
    pressed = np.where(gradient > 0, upper, lower) == 0
    step = curvature.solve(~pressed, gradient)
    residual = gradient - curvature.times(step)
    if ((step >= lower) & (step <= upper) & ~(pressed & (residual * (upper + lower) > 0))).all():
        return step, float(step @ (gradient + residual) / 2)

    step = np.zeros_like(gradient)
    residual = gradient
    for _ in range(_MOST_ACTIVE_SETS):
        # A step up the scaled gradient always gains, and may both leave bounds and reach them.
        uphill = np.clip(step + residual / curvature.diagonal, lower, upper) - step
        bend = uphill @ curvature.times(uphill)
        if not bend > 0:
            break
        step = _onto_box(step + uphill * min(float(uphill @ residual / bend), 1.0), lower, upper)
        for _ in range(_MOST_NEWTON_STEPS):
            free = (step > lower) & (step < upper)
            newton = curvature.solve(free, gradient - curvature.times(step))
            clipped = np.clip(step + newton, lower, upper)
            if np.array_equal(clipped, step + newton):
                step = clipped
                break
            moving = newton != 0
            reach = float(np.min(np.where(newton > 0, upper - step, lower - step)[moving] / newton[moving]))
            shortened = _onto_box(step + reach * newton, lower, upper)
            step = clipped if promise(clipped) > promise(shortened) else shortened
        residual = gradient - curvature.times(step)
        remaining = np.clip(step + residual / curvature.diagonal, lower, upper) - step
        if remaining @ residual <= _NEGLIGIBLE_GAIN * abs(step @ gradient):
            break
    return step, promise(step)
