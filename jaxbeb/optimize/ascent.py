"""A quasi-Newton ascent within a box that starts from the caller's knowledge of the curvature.

One likelihood evaluation costs far more than anything done here. L-BFGS-B accepts only a diagonal scaling, and
spends most of its evaluations learning the correlations among mixture parameters, which the caller already knows.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Flags, Floats

LONGEST_STEP = 2.0  # in any one coordinate; they are logarithms, or like them
RESTART_AFTER = 40
_MOST_CORRECTIONS = 80


class Curvature(NamedTuple):
    """diag(diagonal) + basis @ core @ basis.T: a positive definite estimate of minus the Hessian."""

    diagonal: Floats
    basis: Floats
    core: Floats

    @classmethod
    def of_diagonal(cls, diagonal: Floats) -> Self:
        return cls(diagonal, np.zeros((len(diagonal), 0)), np.zeros((0, 0)))

    @classmethod
    def of_matrix(cls, matrix: Floats) -> Self:
        diagonal = matrix.diagonal()
        return cls(diagonal, np.eye(len(matrix)), matrix - np.diag(diagonal))

    def times(self, vector: Floats) -> Floats:
        return self.diagonal * vector + self.basis @ (self.core @ (vector @ self.basis))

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
        predicted, observed = step @ expected, step @ fall
        if not predicted > 0:
            return self
        if observed < 0.1 * predicted:
            share = 0.9 * predicted / (predicted - observed)
            fall, observed = share * fall + (1 - share) * expected, 0.1 * predicted
        columns = np.column_stack([expected / np.sqrt(predicted), fall / np.sqrt(observed)])
        return self.plus(columns, np.diag([-1.0, 1.0]))

    def plus(self, columns: Floats, block: Floats | None = None) -> "Curvature":
        """With columns @ block @ columns.T added; by default `block` is the identity."""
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
        images = self.diagonal[:, None] * directions + self.basis @ (self.core @ (self.basis.T @ directions))
        block = directions.T @ images + 1e-9 * np.eye(directions.shape[1])
        return images @ np.linalg.inv(block), block

    def trailing(self, first: int) -> "Curvature":
        """The block from coordinate `first` on, without its weakest corrections to the diagonal."""
        scale = np.sqrt(self.diagonal[first:, None])
        axes, triangle = np.linalg.qr(self.basis[first:] / scale)
        changes, turn = np.linalg.eigh(triangle @ self.core @ triangle.T)
        changes = np.maximum(changes, -0.99)
        sizes = np.abs(np.log1p(changes))
        kept = np.argsort(-sizes)[: min((sizes > 0.03).sum(), _MOST_CORRECTIONS)]
        return Curvature(self.diagonal[first:], scale * (axes @ turn[:, kept]), np.diag(changes[kept]))

    def rescaled(self, diagonal: Floats) -> "Curvature":
        """The same correlations about another diagonal."""
        return Curvature(diagonal, self.basis * np.sqrt(diagonal / self.diagonal)[:, None], self.core)


class Evaluation(NamedTuple):
    value: float  # minus infinity where the data are impossible
    gradient: Floats
    curvature: Callable[[], Curvature]  # asked for only at the start and on restarts

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


class AscentResult(NamedTuple):
    point: Floats
    value: float
    converged: bool
    gradient: Floats
    curvature: Curvature  # as learnt on the way

    def promised(self, lower: Floats, upper: Floats) -> "AscentResult":
        """One step further, as the quadratic model expects it, without an evaluation."""
        step, gain = best_step(self.curvature, self.gradient, *_room(self.point, lower, upper))
        point, gradient = _onto_box(self.point + step, lower, upper), self.gradient - self.curvature.times(step)
        return self._replace(point=point, value=self.value + gain, gradient=gradient)


Climb = Generator[Floats, Evaluation, AscentResult]


def climb(
    start: Floats, lower: Floats, upper: Floats, tolerance: float, to_beat: float = -np.inf, limit: int = 1000
) -> Climb:
    """Yield points and receive their evaluations, so that a caller may batch several climbs.

    The value never falls. The climb has converged when the quadratic model promises less than `tolerance`. It is
    given up early if it is plainly heading for a summit no higher than `to_beat`.
    """
    point = np.clip(start, lower, upper)
    here = yield point
    curvature, age, evaluations, last_gain, converged = here.curvature(), 0, 1, 0.0, False
    while here.is_finite and evaluations < limit:
        step, promise = best_step(curvature, here.gradient, *_room(point, lower, upper))
        converged = promise < tolerance and last_gain < 30 * tolerance
        if converged or (evaluations > 2 and _is_hopeless(to_beat - here.value, promise + last_gain)):
            break
        for _ in range(12):
            trial = _onto_box(point + step, lower, upper)
            there = yield trial
            evaluations += 1
            gain, slope = there.value - here.value if there.is_finite else -np.inf, here.gradient @ step
            if gain > 1e-4 * slope or slope < tolerance:
                break
            step = step * (np.clip(slope / (2 * (slope - gain)), 0.1, 0.5) if np.isfinite(gain) else 0.3)
        last_gain, stalled = max(gain, 0.0), not gain > 0
        if not stalled:
            curvature = curvature.updated(trial - point, here.gradient - there.gradient)
            point, here = trial, there
        elif age == 0 or promise < tolerance:
            converged = promise < 1000 * tolerance  # rounding, not the slope, has stopped it
            break
        age += 1
        if stalled or age == RESTART_AFTER:
            curvature, age = here.curvature(), 0
    return AscentResult(point, here.value, converged, here.gradient, curvature)


def _room(point: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    return np.maximum(lower - point, -LONGEST_STEP), np.minimum(upper - point, LONGEST_STEP)


def _is_hopeless(deficit: float, pace: float) -> bool:
    """A small deficit can be made up along a flat ridge that the curvature has not yet learnt, so it gets longer."""
    return deficit > 0 and (pace < 2e-5 or (deficit > 0.5 and 20 * pace < deficit))


def follow(ascent: Climb, evaluate: Callable[[Floats], Evaluation]) -> AscentResult:
    point = next(ascent)
    while True:
        try:
            point = ascent.send(evaluate(point))
        except StopIteration as finished:
            return finished.value


def _onto_box(point: Floats, lower: Floats, upper: Floats) -> Floats:
    """Clip, and mend the rounding of a step that was meant to end on a bound."""
    return np.where(point < lower + 1e-12, lower, np.where(point > upper - 1e-12, upper, point))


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

    step, residual = np.zeros_like(gradient), gradient
    for _ in range(12):
        # A step up the scaled gradient always gains, and may both leave bounds and reach them.
        uphill = np.clip(step + residual / curvature.diagonal, lower, upper) - step
        bend = uphill @ curvature.times(uphill)
        if not bend > 0:
            break
        step = _onto_box(step + uphill * min(float(uphill @ residual / bend), 1.0), lower, upper)
        for _ in range(6):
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
        if remaining @ residual <= 1e-6 * abs(step @ gradient):
            break
    return step, promise(step)
