"""Find a mixture's local optima on the surrogate table, from many starts at once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize.ascent import AscentResult, Curvature, Evaluation, climb, follow_together
from jaxbeb.selection.fit.surrogate import SCALE_RANGE, SurrogateTable
from jaxbeb.selection.likelihood.mixture import mix
from jaxbeb.selection.models.model import Beta, CodonModel
from jaxbeb.selection.models.parameters import ParameterSpace, Values
from jaxbeb.selection.models.priors import midpoints

# Starts
DRAWS = 96  # points screened by their value alone
DRAWN_STARTS = 6  # of which so many are climbed
_APART = 2.5  # the least distance between those, in coordinates
_NEW_CLASS_OMEGAS = (0.0, 0.4, 2.2, 6.0, 40.0)
_NEW_CLASS_SHARES = (0.003, 0.03, 0.2)
_RARE_CLASS_OMEGAS = (2.5, 100.0)
_RARE_CLASS_SHARE = 0.015
_COMMON_CLASS_SHARE = 0.4
_COMMON_CLASS_SPREADS = (0.6, 1.7)  # their omegas are the mean, multiplied and divided by one of these

# Climbs
TOLERANCE = 1e-4  # in log-likelihood
_MOST_EVALUATIONS = 80
_SCORE_STEP = 1e-6  # of the differences that give first derivatives
_INFORMATION_STEP = 1e-3  # and second
_DAMPING = 0.02  # the share of its diagonal that is added to the scores' outer product
_LEAST_INFORMATION = 1e-3  # in any direction
_BATCH_CELLS = 2**20  # classes times patterns, of the points that are evaluated at once

# Telling points apart, by the sum over sites of the squared differences in log-likelihood
_CLIMBS_HAVE_MET = 0.002
_SAME_OPTIMUM = 0.01
# and by whether the straight way between two optima dips
_VALLEY_POINTS = 6
_VALLEY_DEPTH = 0.001


class Candidate(NamedTuple):
    """An optimum on the surrogate table, from which an exact fit can start."""

    values: Values
    lengths: Floats  # [branches]; the table's, each label's stretched
    lnL: float
    information: Callable[[], Floats]  # in the search's coordinates; a function, since most candidates are never fitted


class _Classes(NamedTuple):
    """A model's classes at many points."""

    proportions: Floats  # [points, classes]
    omegas: Floats  # [points, classes, labels]
    stretches: Floats  # [points, labels]; total branch lengths relative to the table's, at scales of 1


def _quick_medians(beta: Beta) -> list[tuple[float, Any]]:
    """Equally likely classes at their medians, for arrays of shapes. Most repeat, and are computed once."""
    from scipy.special import betaincinv

    shapes, which = np.unique(np.atleast_1d(beta.p + 1j * beta.q), return_inverse=True)
    medians = betaincinv(shapes.real, shapes.imag, midpoints(beta.classes)[:, None])
    return [(1 / beta.classes, omegas[which]) for omegas in medians]


def with_last_class(space: ParameterSpace, values: Values, omega: float, share: float, name: str) -> dict[str, float]:
    """The values with parameter `name` at `omega`, and `share` of the sites in the first simplex's last class.

    That simplex's other classes keep their ratios.
    """
    if not space.simplexes:
        return {**values, name: omega}
    simplex = space.simplexes[0]
    rest = sum(values[key] for key in simplex.free)
    room = max(1 - share - sum(values[key] for key in simplex.parameters if key not in simplex.free), 0.0)
    shares = {key: room * (values[key] / rest if rest else 1 / len(simplex.free)) for key in simplex.free}
    return {**values, name: omega, **shares}


class Search:
    """One model on one table. Its coordinates are the model's, then each label's log scale if lengths are free."""

    def __init__(self, surrogate: SurrogateTable, model: CodonModel, free_lengths: bool) -> None:
        self._surrogate = surrogate
        self._model = model
        self._space = model.space
        self._free_lengths = free_lengths
        n_scales = model.n_labels if free_lengths else 0
        lowest_scale, highest_scale = np.log(SCALE_RANGE)
        self._lower = np.append(np.zeros(len(model.space)), np.full(n_scales, lowest_scale))
        self._upper = np.append(model.space.upper, np.full(n_scales, highest_scale))

    def candidates(self, known: Sequence[Values], thorough: bool = True) -> list[Candidate]:
        """The separate optima, best first, from the `known` points and, if `thorough`, from many others."""
        return [self._candidate(optimum) for optimum in self._separate(self._optima(known, thorough))]

    def rivals(
        self, incumbent: Values, known: Sequence[Values], margin: float, thorough: bool = True
    ) -> list[Candidate]:
        """The optima that are separate from the incumbent's, and at most `margin` below it on this table."""
        own = self._optima([incumbent], thorough=False)[0]
        close = [one for one in self._optima([*known, incumbent], thorough) if one.value > own.value - margin]
        return [self._candidate(optimum) for optimum in self._separate([own, *close])[1:]]

    def _optima(self, known: Sequence[Values], thorough: bool = True) -> list[AscentResult]:
        """Where the climbs from all the starts end, best first."""
        starts = [self._space.coordinates(values) for values in known]
        if thorough:
            if starts:
                starts += self._with_new_class(starts[0])
            starts += self._with_rare_first_class()
            starts += self._drawn_starts()
        climbs = [
            climb(start, self._lower, self._upper, TOLERANCE, limit=_MOST_EVALUATIONS)
            for start in self._keeping_lengths(np.array(starts))
        ]
        return sorted(follow_together(climbs, self._evaluate).values(), key=lambda optimum: -optimum.value)

    def _separate(self, optima: list[AscentResult]) -> list[AscentResult]:
        """The optima without those that predict the same as an earlier one, or reach it without crossing a valley."""
        by_pattern = self._by_pattern(np.array([optimum.point for optimum in optima]))
        kept: list[AscentResult] = []
        for index in self._distinct(by_pattern, _SAME_OPTIMUM):
            if all(self._has_valley_between(optima[index], other) for other in kept):
                kept.append(optima[index])
        return kept

    def _has_valley_between(self, one: AscentResult, other: AscentResult) -> bool:
        way = np.linspace(one.point, other.point, _VALLEY_POINTS + 2)[1:-1]
        lowest = (self._by_pattern(way) @ self._surrogate.counts).min()
        return bool(lowest < min(one.value, other.value) - _VALLEY_DEPTH)

    def _with_new_class(self, point: Floats) -> list[Floats]:
        """Starts that put the point's last class to other uses: at each of a few omegas, with its best share."""
        if not self._space.omegas:
            return []
        values = self._space.settled_values(point)
        name = self._space.omegas[-1]
        kind = self._space.free[name]
        starts = []
        for omega in np.unique(np.clip(_NEW_CLASS_OMEGAS, kind.lower, kind.upper)):
            trials = (with_last_class(self._space, values, omega, share, name) for share in _NEW_CLASS_SHARES)
            starts += self._best_apart(np.array([self._space.coordinates(trial) for trial in trials]), 1)
        return starts

    def _with_rare_first_class(self) -> list[Floats]:
        """Starts for when any class may be the fast one: a few sites in the first, and the rest about the mean."""
        if not self._model.interchangeable:
            return []
        share, omega = self._model.interchangeable[0]
        mean = self._surrogate.centre.mean_omegas[0]
        other_omegas = [name for name in self._space.omegas if name != omega]
        return [
            self._space.coordinates(
                self._model.central_values
                | {name: mean * spread ** (-1) ** index for index, name in enumerate(other_omegas)}
                | dict.fromkeys(self._space.simplexes[0].free, _COMMON_CLASS_SHARE)
                | {share: _RARE_CLASS_SHARE, omega: fast}
            )
            for fast in _RARE_CLASS_OMEGAS
            for spread in _COMMON_CLASS_SPREADS
        ]

    def _drawn_starts(self) -> list[Floats]:
        """The best of many random points in the parameters' typical ranges; the same points on every run."""
        lower, upper = self._space.typical_box()
        drawn = lower + (upper - lower) * np.random.default_rng(0).random((DRAWS, len(lower)))
        return self._best_apart(drawn, DRAWN_STARTS)

    def _best_apart(self, points: Floats, count: int) -> list[Floats]:
        """The best few, passing over those that lie close to a better one."""
        values = self._by_pattern(self._keeping_lengths(points)) @ self._surrogate.counts
        chosen: list[Floats] = []
        for point in points[np.argsort(-values, kind="stable")]:
            if len(chosen) < count and all(np.linalg.norm(point - other) > _APART for other in chosen):
                chosen.append(point)
        return chosen

    def _keeping_lengths(self, points: Floats) -> Floats:
        """The model's coordinates with the scales added at which the total lengths are the table's."""
        if not self._free_lengths:
            return points
        return np.clip(np.column_stack([points, -np.log(self._classes(points).stretches)]), self._lower, self._upper)

    def _classes(self, points: Floats) -> _Classes:
        table = self._model.table(self._space.values(points.T), _quick_medians)
        proportions = np.empty((len(points), len(table.names)))
        omegas = np.empty((*proportions.shape, self._model.n_labels))
        for index, (proportion, row) in enumerate(zip(table.proportions, table.omegas, strict=True)):
            proportions[:, index] = proportion
            for label, omega in enumerate(row):
                omegas[:, index, label] = omega
        return _Classes(proportions, omegas, self._surrogate.stretch((proportions[..., None] * omegas).sum(1)))

    def _scales(self, points: Floats, stretches: Floats) -> Floats:
        """[points, labels]: the synonymous lengths, relative to the table's."""
        return np.exp(points[:, len(self._space) :]) if self._free_lengths else 1 / stretches

    def _by_pattern(self, points: Floats) -> Floats:
        """Log-likelihoods [points, patterns]."""
        proportions, omegas, stretches = self._classes(points)
        scales = self._scales(points, stretches)
        size = max(_BATCH_CELLS // (omegas.shape[1] * len(self._surrogate.counts)), 1)
        batches = (slice(start, start + size) for start in range(0, len(points), size))
        return np.concatenate(
            [mix(proportions[at], self._surrogate.class_log_likelihoods(omegas[at], scales[at])) for at in batches]
        )

    def _scores(self, points: Floats) -> tuple[Floats, Floats]:
        """Log-likelihoods [points, patterns] and their slopes [points, coordinates, patterns], by differences."""
        count, size = points.shape
        steps = np.where(points + _SCORE_STEP > self._upper, -_SCORE_STEP, _SCORE_STEP)
        moved = points[:, None] + steps[:, None] * np.eye(size + 1, size, -1)
        values = self._by_pattern(moved.reshape(-1, size)).reshape(count, size + 1, -1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / steps[:, :, None]

    def _outer_product(self, scores: Floats) -> Curvature:
        matrix = scores * self._surrogate.counts @ scores.T
        return Curvature.of_matrix(matrix + np.diag(_DAMPING * matrix.diagonal() + _LEAST_INFORMATION))

    def _evaluate(self, points: Mapping[int, Floats]) -> dict[int, Evaluation]:
        """A step of every climb. Of those that have met, and would repeat each other's work, only the best goes on."""
        counts = self._surrogate.counts
        climbs = list(points)
        by_pattern, scores = self._scores(np.array(list(points.values())))
        values = by_pattern @ counts
        order = np.argsort(-values, kind="stable")
        return {
            climbs[row]: Evaluation(values[row], scores[row] @ counts, partial(self._outer_product, scores[row]))
            for row in order[self._distinct(by_pattern[order], _CLIMBS_HAVE_MET)]
        }

    def _distinct(self, by_pattern: Floats, threshold: float) -> list[int]:
        """The rows that differ from every earlier one.

        Points are compared by what they predict, since a flat ridge has many parameter values for one fit.
        """
        kept: list[int] = []
        for index, row in enumerate(by_pattern):
            if ((by_pattern[kept] - row) ** 2 @ self._surrogate.counts > threshold).all():
                kept.append(index)
        return kept

    def _candidate(self, optimum: AscentResult) -> Candidate:
        points = optimum.point[None]
        stretches = self._classes(points).stretches
        by_label = (self._scales(points, stretches) * stretches)[0]
        return Candidate(
            values=self._space.settled_values(optimum.point[: len(self._space)]),
            lengths=self._surrogate.centre.lengths * by_label[self._surrogate.labels],
            lnL=optimum.value,
            information=partial(self._information, optimum.point),
        )

    def _information(self, point: Floats) -> Floats:
        """Minus the Hessian, made positive definite, with each label's log total length in place of its scale."""
        size = len(point)
        steps = np.where(point + _INFORMATION_STEP > self._upper, -_INFORMATION_STEP, _INFORMATION_STEP)
        moved = point + steps * np.eye(size + 1, size, -1)
        gradients = self._scores(moved)[1] @ self._surrogate.counts
        information = (gradients[0] - gradients[1:]) / steps[:, None]
        if self._free_lengths:  # the fit holds total lengths while it moves a parameter; here the scale was held
            stretches = self._classes(moved).stretches
            change = np.eye(size)
            change[len(self._space) :] -= np.log(stretches[1:] / stretches[0]).T / steps
            information = change.T @ information @ change
        strengths, axes = np.linalg.eigh((information + information.T) / 2)
        return axes * np.maximum(np.abs(strengths), _LEAST_INFORMATION) @ axes.T
