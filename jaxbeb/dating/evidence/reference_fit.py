"""Fit the reference distribution to a posterior sample, and draw from it.

The tuning constants here decide how close the fit is, and so how many stones are needed. None can bias an estimate.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln

from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.dating.evidence.reference_distribution import (
    CladeDensities,
    ReferenceDistribution,
    share_location,
    uced_rate_density,
    ucld_rate_density,
)
from jaxbeb.dating.evidence.splits import NO_KEY, Splits
from jaxbeb.dating.evidence.student import Student
from jaxbeb.dating.mcmc.clades import SampledClades, rows_of, sampled_clades, tip_keys
from jaxbeb.dating.mcmc.state import State, durations
from jaxbeb.dating.model.clocks import sigma_of
from jaxbeb.dating.model.parameters import PLACE
from jaxbeb.dating.model.problem import Problem

_CLADES_PER_TIP = 24
_SPLITS_PER_TIP = 48
_PRIOR_SAMPLES = 6  # the weight that the pooled fit of all rare clades has in each clade's own
# The pooled variance of the logit shares counts three imagined ones, about as spread as those of uniform shares.
_IMAGINED_SHARES = 3
_IMAGINED_SQUARES = 10
_LOG_LOGISTIC_SCALE = math.log(3 / math.pi**2)  # its squared scale over its variance
# The sites that a branch's likelihood is worth, as a share of the alignment's: a prior mean and SD, and limits.
_SITES_MEAN = 0.8
_SITES_SD = 0.3
_SITES_RANGE = 0.02, 1.2


def blank_reference(problem: Problem) -> ReferenceDistribution:
    """A reference distribution of the right shapes but with nothing fitted, for runs that do not use one."""
    n_tips = len(problem.tip_heights)
    n_scalars = len(problem.scalars)
    n_rows = _CLADES_PER_TIP * n_tips
    n_splits = _SPLITS_PER_TIP * n_tips
    return ReferenceDistribution(
        centre=np.zeros(n_scalars),
        whitening=np.zeros((n_scalars, n_scalars)),
        log_constant=np.float64(0),
        log_rate=np.float64(0),
        tip_keys=tip_keys(n_tips),
        clade_keys=np.full(n_rows, NO_KEY, np.uint64),
        is_backbone=np.zeros(n_rows, bool),
        log_unseen=np.zeros(n_rows),
        densities=np.zeros((n_rows, len(CladeDensities._fields)), np.float32),
        split_keys=np.full(n_splits, NO_KEY, np.uint64),
        log_seen=np.full(n_splits, -np.inf),
        log_factorials=gammaln(np.arange(n_tips + 1) + 1.0),
        log_harmonics=np.log(np.append(1.0, np.cumsum(1 / np.arange(1, n_tips + 1)))),
    )


@dataclass(frozen=True, eq=False)
class FittedReference:
    """A reference distribution, with what it takes to draw from it."""

    problem: Problem
    scalars: Student
    splits: Splits
    distribution: ReferenceDistribution

    def draw(self, count: int, rng: np.random.Generator) -> State:
        """[count] independent states. Their log-likelihoods are yet to be filled in."""
        problem = self.problem
        n_tips = len(problem.tip_heights)
        scalars = np.tile(problem.scalars, (count, 1))
        scalars[:, problem.model.is_free] = self.scalars.draw(count, rng)
        parents, children = self.splits.draw(count, rng)
        # Until they are drawn, these heights only put the nodes in order: each has a lower number than its children.
        heights = np.tile(np.concatenate([problem.tip_heights, -np.arange(n_tips - 1.0), [np.inf]]), (count, 1))
        ends = random_group_ends(problem, count, rng)
        states = State(parents, children, heights, np.zeros_like(heights), scalars, ends, np.full(count, np.nan))
        clades = sampled_clades(states)
        rows = rows_of(self.distribution.clade_keys, clades.keys)
        densities = CladeDensities(*np.moveaxis(self.distribution.densities[rows], -1, 0))  # each [count, 2n - 1]
        with np.errstate(all="ignore"):  # a draw far out in the tails is given no weight
            self._draw_heights(states, clades, densities, rng)
            self._draw_rates(states, densities, rng)
        return states

    def _draw_heights(
        self, states: State, clades: SampledClades, densities: CladeDensities, rng: np.random.Generator
    ) -> None:
        """Fill in the states' heights, from the root down."""
        trees = np.arange(len(states.heights))
        log_rate = states.scalars[:, PLACE["clock_rate"]] - self.distribution.log_rate
        for node in range(states.n_tips, states.above_root):
            is_root = node == states.n_tips
            density = CladeDensities(*(column[:, node] for column in densities))
            floor = clades.oldest_tip[:, node]
            room = np.ones(len(trees)) if is_root else states.heights[trees, states.parents[:, node]] - floor
            location = share_location(np, density, np.log(room), log_rate, clades.sizes[:, node])
            share = rng.logistic(location, np.exp(density.log_scale))
            states.heights[:, node] = floor + room * (np.exp(share) if is_root else expit(share))

    def _draw_rates(self, states: State, densities: CladeDensities, rng: np.random.Generator) -> None:
        """Fill in the states' log rates, under a relaxed clock."""
        exposure = durations(states) * np.exp(states.scalars[:, PLACE["clock_rate"], None])
        if self.problem.kind.clock == "ucld":
            sigma = sigma_of(np, self.problem.model, states.scalars)[:, None]
            mean, precision = ucld_rate_density(np, densities, sigma, exposure)
            states.log_rates[:, :-1] = mean + rng.standard_normal(mean.shape) / np.sqrt(precision)
        elif self.problem.kind.clock == "uced":
            shape, inverse_scale = uced_rate_density(np, densities, exposure)
            states.log_rates[:, :-1] = np.log(rng.gamma(shape) / inverse_scale)


def random_group_ends(problem: Problem, count: int, rng: np.random.Generator) -> Integers:
    """[count, groups]: the ends of a skyline's groups, from their uniform prior."""
    last = len(problem.tip_heights) - 1
    inner = np.sort(rng.random((count, last - 1)).argsort(1)[:, : problem.n_groups - 1], 1) + 1
    return np.column_stack([inner, np.full(count, last)]).astype(np.int32)


def fit_reference(problem: Problem, states: State) -> FittedReference:
    """Fit to [samples] states, each run's in the order in which they were drawn."""
    blank = blank_reference(problem)
    n_rows = len(blank.clade_keys)
    n_splits = len(blank.split_keys)
    is_free = problem.model.is_free
    scalars = Student.fitted(states.scalars[:, is_free])
    whitening = blank.whitening.copy()
    whitening[np.ix_(is_free, is_free)] = scalars.whitening

    clades = sampled_clades(states)
    splits = Splits(states, clades, n_rows - 1, n_splits - 1)
    keys = padded(splits.clade_keys, n_rows, fill=NO_KEY)
    rows = rows_of(keys, clades.keys)
    log_rate = states.scalars[:, PLACE["clock_rate"]].mean()
    of_heights = _height_densities(states, clades, rows, n_rows, log_rate)
    of_rates = _rate_densities(problem, states, rows, n_rows)
    distribution = blank._replace(
        centre=states.scalars.mean(0),
        whitening=whitening,
        log_constant=np.float64(scalars.log_constant + problem.log_group_prior),
        log_rate=log_rate,
        clade_keys=keys,
        is_backbone=padded(splits.is_backbone, n_rows),
        log_unseen=padded(splits.log_unseen, n_rows),
        densities=np.hstack([of_heights, of_rates]).astype(np.float32),
        split_keys=padded(splits.split_keys, n_splits, fill=NO_KEY),
        log_seen=padded(splits.log_seen, n_splits, fill=-np.inf),
    )
    return FittedReference(problem, scalars, splits, distribution)


def _height_densities(states: State, clades: SampledClades, rows: Integers, n_rows: int, log_rate: float) -> Floats:
    """[rows, 5]: the fields of `CladeDensities` from `intercept` to `log_scale`.

    One regression is pooled over the rare clades, and each clade has a ridge regression of what that leaves.
    """
    inner = np.s_[:, states.n_tips : states.above_root]
    below = states.heights[inner] - clades.oldest_tip[inner]
    above = durations(states)[inner]
    is_root = above == 0
    shares = np.log(below / np.where(is_root, 1, above)).ravel()
    log_room = np.log(np.where(is_root, 1, below + above))
    rates = np.broadcast_to(states.scalars[:, PLACE["clock_rate"], None] - log_rate, below.shape)
    features = np.stack([np.ones_like(below), log_room, rates, np.log(clades.sizes[inner])], -1).reshape(-1, 4)
    rows = rows[inner].ravel()
    counts = np.bincount(rows, minlength=n_rows)
    is_common = counts >= len(below) / 2

    # Each rare clade counts once in all. Those without a row of their own count once each time that they are seen.
    weights = np.where(rows == n_rows - 1, 1, ~is_common[rows] / counts[rows])
    centre = np.append(0.0, features[:, 1:].mean(0))
    weighted = (features - centre).T * weights
    pooled = np.linalg.solve(weighted @ (features - centre) + np.eye(4), weighted @ shares)
    pooled[0] -= pooled @ centre
    residuals = shares - features @ pooled
    pooled_variance = (weights @ residuals**2 + _IMAGINED_SQUARES) / (weights.sum() + _IMAGINED_SHARES)

    corrections, variance = _ridge_by_clade(features[:, 1:3], residuals, rows, counts)
    trust = np.append(counts[:-1] / (counts[:-1] + _PRIOR_SAMPLES), 0.0)
    log_variance = trust * np.log(variance + 1e-12) + (1 - trust) * math.log(pooled_variance)
    log_variance += 2 * trust * (1 - trust)  # wider where neither fit is sure
    corrections *= np.where(is_common, np.arange(n_rows) < n_rows - 1, trust)[:, None]
    return np.column_stack([pooled + corrections, (log_variance + _LOG_LOGISTIC_SCALE) / 2])


def _ridge_by_clade(features: Floats, values: Floats, rows: Integers, counts: Integers) -> tuple[Floats, Floats]:
    """Regress each row's `values` on its [values, 2] features: the log room and the log rate.

    Returns [rows, 4] coefficients, with 0 for the clade's size, which never varies; and [rows] residual variances.
    """

    def mean(terms: Floats) -> Floats:
        return np.bincount(rows, terms, len(counts)) / np.maximum(counts, 1)

    feature_means = np.column_stack([mean(feature) for feature in features.T])
    value_means = mean(values)
    features = features - feature_means[rows]
    values = values - value_means[rows]
    covariance = np.array([[mean(a * b) for a in features.T] for b in features.T]).T
    ridge = (_PRIOR_SAMPLES * mean(values**2) / np.maximum(counts, 1) + 1e-9)[:, None, None] * np.eye(2)
    products = np.column_stack([mean(feature * values) for feature in features.T])
    slopes = np.linalg.solve(covariance + ridge, products[..., None])[..., 0]
    intercepts = value_means - (feature_means * slopes).sum(1)
    variance = mean((values - (features * slopes[rows]).sum(1)) ** 2)
    return np.column_stack([intercepts, slopes, np.zeros(len(counts))]), variance


def _rate_densities(problem: Problem, states: State, rows: Integers, n_rows: int) -> Floats:
    """[rows, 3]: the last fields of `CladeDensities`.

    They are the Poisson likelihood of each branch that matches the sample's scores (Hyvarinen 2005).
    """
    if problem.kind.clock == "strict":
        return np.zeros((n_rows, 3))
    log_rates = states.log_rates[:, :-1]
    sigma = sigma_of(np, problem.model, states.scalars)[:, None]
    lengths = (durations(states) * np.exp(log_rates + states.scalars[:, PLACE["clock_rate"], None])).ravel()
    scores = (1 - np.exp(log_rates) if problem.kind.clock == "uced" else -log_rates / sigma**2 - 0.5).ravel()
    # Where sigma is small, the prior's score is large and the sample says little.
    weights = np.broadcast_to(sigma**2, log_rates.shape).ravel() / np.mean(sigma**2)
    counts = np.maximum(np.bincount(rows.ravel(), weights, n_rows), 1e-9)

    def mean(values: Floats) -> Floats:
        return np.bincount(rows.ravel(), weights * values, n_rows) / counts

    length = mean(lengths)
    score = mean(scores)
    variance = mean(lengths**2) - length**2
    covariance = mean(lengths * scores) - length * score
    noise = _PRIOR_SAMPLES * np.mean(weights * scores**2) / counts  # the variance of a mean score
    total = problem.alignment.weights.sum()
    doubt = noise / (_SITES_SD * total) ** 2
    sites = (length + covariance + doubt * (_SITES_MEAN * total)) / (variance + doubt + np.finfo(float).tiny)
    sites = np.clip(sites, _SITES_RANGE[0] * total, _SITES_RANGE[1] * total)
    substitutions = np.maximum(sites * length - score / (1 + noise / (1 + sites * length)), 0)
    substitutions = substitutions.astype(np.float32).astype(float)  # as it is held, so that its factorial matches
    return np.column_stack([substitutions, sites, gammaln(substitutions + 1)])
