"""Find a mixture's local optima on the interpolated surface, from many starts at once."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize.ascent import AscentResult, Curvature, Evaluation, climb
from jaxbeb.selection.fit.surrogate import SCALE_RANGE, SurrogateTable
from jaxbeb.selection.likelihood.mixture import mix
from jaxbeb.selection.models.model import Beta, CodonModel
from jaxbeb.selection.models.parameters import ParameterSpace, Values
from jaxbeb.selection.models.priors import midpoints

DRAWS = 96  # points screened by their value alone
DRAWN_STARTS = 6  # of which so many are climbed
TOLERANCE = 1e-4
_STEP = 1e-6
_NEW_CLASS_OMEGAS = (0.0, 0.4, 2.2, 6.0, 40.0)
_NEW_CLASS_SHARES = (0.003, 0.03, 0.2)
_BATCH_CELLS = 2**20


class Candidate(NamedTuple):
    values: Values
    lengths: Floats  # the surface's, each label's stretched
    lnL: float
    information: Floats  # in the model's coordinates, then the logs of the stretches if lengths are free


def _quick_medians(beta: Beta) -> list[tuple[float, Any]]:
    from scipy.special import betaincinv

    shapes, which = np.unique(np.atleast_1d(beta.p + 1j * beta.q), return_inverse=True)
    medians = betaincinv(shapes.real, shapes.imag, midpoints(beta.classes)[:, None])
    return [(1 / beta.classes, omegas[which]) for omegas in medians]


def with_last_class(space: ParameterSpace, values: Values, omega: float, share: float, name: str) -> dict[str, float]:
    """The parameter `name` at `omega`, and the last class with `share` of the sites; the others keep their ratios."""
    shares = {}
    for simplex in space.simplexes[:1]:  # any others do not decide the omega
        rest = sum(values[key] for key in simplex.free)
        room = max(1 - share - sum(values[key] for key in simplex.parameters if key not in simplex.free), 0.0)
        shares = {key: room * (values[key] / rest if rest else 1 / len(simplex.free)) for key in simplex.free}
    return {**values, name: omega, **shares}


class Search:
    """The coordinates are the model's, then the log of each label's scale if branch lengths are free."""

    def __init__(self, surface: SurrogateTable, model: CodonModel, free_lengths: bool) -> None:
        self._surface, self._model, self._space, self._free_lengths = surface, model, model.space, free_lengths
        extra = np.log(SCALE_RANGE)[:, None] * np.ones(model.n_labels * free_lengths)
        self._lower = np.append(np.zeros(len(model.space)), extra[0])
        self._upper = np.append(model.space.upper, extra[1])

    def candidates(self, known: Sequence[Values], thorough: bool = True) -> list[Candidate]:
        """The separate optima, best first, from the `known` points and, if `thorough`, from many others."""
        return [self._candidate(summit) for summit in self._separate(self._summits(known, thorough))]

    def rivals(
        self, incumbent: Values, known: Sequence[Values], margin: float, thorough: bool = True
    ) -> list[Candidate]:
        """Those that are separate from the incumbent's, and at most `margin` below it on this surface."""
        own = self._summit_near(incumbent)
        close = [one for one in self._summits([*known, incumbent], thorough) if one.value > own.value - margin]
        return [self._candidate(summit) for summit in self._separate([own, *close])[1:]]

    def _summit_near(self, values: Values) -> AscentResult:
        return self._summits([values], thorough=False)[0]

    def _summits(self, known: Sequence[Values], thorough: bool = True) -> list[AscentResult]:
        starts = [self._space.coordinates(values) for values in known]
        if thorough:
            starts += self._with_new_class(starts[0]) if starts else []
            starts += self._with_rare_first_class()
            lower, upper = self._space.typical_box()
            drawn = lower + (upper - lower) * np.random.default_rng(0).random((DRAWS, len(lower)))
            starts += self._best_apart(drawn, DRAWN_STARTS)
        return sorted(self._climb_together(self._keeping_lengths(np.array(starts))), key=lambda summit: -summit.value)

    def _separate(self, summits: list[AscentResult]) -> list[AscentResult]:
        """Without those that predict the same as an earlier one, or reach it without crossing a valley."""
        by_pattern = self._by_pattern(np.array([summit.point for summit in summits]))
        kept: list[AscentResult] = []
        for summit in (summits[index] for index in self._distinct(by_pattern, 0.01)):
            ways = (np.linspace(summit.point, other.point, 8)[1:-1] for other in kept)
            lowest = ((self._by_pattern(way) @ self._surface.counts).min() for way in ways)
            if all(low < min(summit.value, other.value) - 0.001 for low, other in zip(lowest, kept, strict=True)):
                kept.append(summit)
        return kept

    def _with_new_class(self, point: Floats) -> list[Floats]:
        """The point with its last class put to other uses: at each of a few omegas, with the share that fits best."""
        if not self._space.omegas:
            return []
        values, name = self._space.settled_values(point), self._space.omegas[-1]
        kind, starts = self._space.free[name], []
        for omega in np.unique(np.clip(_NEW_CLASS_OMEGAS, kind.lower, kind.upper)):
            trials = (with_last_class(self._space, values, omega, share, name) for share in _NEW_CLASS_SHARES)
            starts += self._best_apart(np.array([self._space.coordinates(trial) for trial in trials]), 1)
        return starts

    def _with_rare_first_class(self) -> list[Floats]:
        """Where any class may be the fast one, a few sites in the first and the rest spread about the mean."""
        if not self._model.interchangeable:
            return []
        (share, omega), mean = self._model.interchangeable[0], self._surface.centre.mean_omegas[0]
        names = [name for name in self._space.omegas if name != omega]
        return [
            self._space.coordinates(
                self._model.central_values
                | {name: mean * spread ** (-1) ** index for index, name in enumerate(names)}
                | dict.fromkeys(self._space.simplexes[0].free, 0.4)
                | {share: 0.015, omega: fast}
            )
            for fast in (2.5, 100.0)
            for spread in (0.6, 1.7)
        ]

    def _best_apart(self, points: Floats, count: int) -> list[Floats]:
        """The best few, passing over those that lie close to a better one."""
        values = self._by_pattern(self._keeping_lengths(points)) @ self._surface.counts
        chosen: list[Floats] = []
        for point in points[np.argsort(-values, kind="stable")]:
            if len(chosen) < count and all(np.linalg.norm(point - other) > 2.5 for other in chosen):
                chosen.append(point)
        return chosen

    def _keeping_lengths(self, points: Floats) -> Floats:
        if not self._free_lengths:
            return points
        return np.clip(np.column_stack([points, -np.log(self._table(points)[2])]), self._lower, self._upper)

    def _table(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Proportions [points, classes], omegas [points, classes, labels], and the stretches at scales of 1."""
        table = self._model.table(self._space.values(points.T), _quick_medians)
        cells = np.empty((len(points), len(table.names), 1 + self._model.n_labels))
        for index, (proportion, row) in enumerate(zip(table.proportions, table.omegas, strict=True)):
            for column, entry in enumerate([proportion, *row]):
                cells[:, index, column] = entry
        return cells[..., 0], cells[..., 1:], self._surface.stretch((cells[..., :1] * cells[..., 1:]).sum(1))

    def _scales(self, points: Floats, stretches: Floats) -> Floats:
        return np.exp(points[:, len(self._space) :]) if self._free_lengths else 1 / stretches

    def _by_pattern(self, points: Floats) -> Floats:
        proportions, omegas, stretches = self._table(points)
        scales = self._scales(points, stretches)
        size = max(_BATCH_CELLS // (omegas.shape[1] * len(self._surface.counts)), 1)
        batches = (slice(start, start + size) for start in range(0, len(points), size))
        return np.concatenate(
            [mix(proportions[at], self._surface.class_log_likelihoods(omegas[at], scales[at])) for at in batches]
        )

    def _scores(self, points: Floats) -> tuple[Floats, Floats]:
        """Log-likelihoods [points, patterns] and their slopes [points, coordinates, patterns], by differences."""
        count, size = points.shape
        steps = np.where(points + _STEP > self._upper, -_STEP, _STEP)
        moved = points[:, None] + steps[:, None] * np.eye(size + 1, size, -1)
        values = self._by_pattern(moved.reshape(-1, size)).reshape(count, size + 1, -1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / steps[:, :, None]

    def _outer_product(self, scores: Floats) -> Curvature:
        matrix = scores * self._surface.counts @ scores.T
        return Curvature.of_matrix(matrix + np.diag(0.02 * matrix.diagonal() + 1e-3))

    def _climb_together(self, starts: Floats) -> list[AscentResult]:
        counts, summits = self._surface.counts, []
        climbs = [climb(start, self._lower, self._upper, TOLERANCE, limit=80) for start in starts]
        running = [(ascent, next(ascent)) for ascent in climbs]
        while running:
            by_pattern, scores = self._scores(np.array([point for _, point in running]))
            values = by_pattern @ counts
            order, still_running = np.argsort(-values, kind="stable"), []
            # Climbs that have met would only repeat each other's work.
            for index in order[self._distinct(by_pattern[order], 0.002)]:
                curvature = partial(self._outer_product, scores[index])
                try:
                    ascent = running[index][0]
                    still_running.append(
                        (ascent, ascent.send(Evaluation(values[index], scores[index] @ counts, curvature)))
                    )
                except StopIteration as finished:
                    summits.append(finished.value)
            running = still_running
        return summits

    def _distinct(self, by_pattern: Floats, threshold: float) -> list[int]:
        """Points are compared by what they predict, since a flat ridge has many parameter values for one fit."""
        kept: list[int] = []
        for index, row in enumerate(by_pattern):
            if ((by_pattern[kept] - row) ** 2 @ self._surface.counts > threshold).all():
                kept.append(index)
        return kept

    def _candidate(self, summit: AscentResult) -> Candidate:
        point, size = summit.point, len(summit.point)
        steps = np.where(point + 1e-3 > self._upper, -1e-3, 1e-3)
        moved = point + steps * np.eye(size + 1, size, -1)
        gradients = self._scores(moved)[1] @ self._surface.counts
        information = (gradients[0] - gradients[1:]) / steps[:, None]
        stretches = self._table(moved)[2]
        if self._free_lengths:  # the fit holds total lengths while it moves a parameter; here the scale was held
            change = np.eye(size)
            change[len(self._space) :] -= np.log(stretches[1:] / stretches[0]).T / steps
            information = change.T @ information @ change
        strengths, axes = np.linalg.eigh((information + information.T) / 2)
        information = axes * np.maximum(np.abs(strengths), 1e-3) @ axes.T
        values = self._space.settled_values(point[: len(self._space)])
        lengths = self._surface.centre.lengths * (self._scales(moved, stretches) * stretches)[0, self._surface.labels]
        return Candidate(values, lengths, summit.value, information)
