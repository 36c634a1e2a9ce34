"""Fit the working distribution to a posterior sample, and draw from it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln

from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.dating.evidence.reference_distribution import (
    Laws,
    Working,
    exponential_rate_law,
    lognormal_rate_law,
    share_law,
)
from jaxbeb.dating.evidence.splits import Splits
from jaxbeb.dating.evidence.student import Student
from jaxbeb.dating.mcmc.clades import SampledClades, rows_of, sampled_clades, tip_keys
from jaxbeb.dating.mcmc.state import RATE, State, durations
from jaxbeb.dating.model.clocks import sigma_of
from jaxbeb.dating.model.problem import Problem

_CLADES_PER_TIP = 24
_SPLITS_PER_TIP = 48
_NO_KEY = 2**64 - 1
_PRIOR_SAMPLES = 6  # the weight that the law of all rare clades has in each clade's own


def blank_working(problem: Problem) -> Working:
    """Of the right shapes, for runs that do not use one."""
    n_tips, count = len(problem.tip_heights), len(problem.scalars)
    rows, splits = _CLADES_PER_TIP * n_tips, _SPLITS_PER_TIP * n_tips
    return Working(
        np.zeros(count), np.zeros((count, count)), np.float64(0), np.float64(0), tip_keys(n_tips),
        np.full(rows, _NO_KEY, np.uint64), np.zeros(rows, bool), np.zeros(rows),
        np.zeros((rows, len(Laws._fields)), np.float32), np.full(splits, _NO_KEY, np.uint64), np.full(splits, -np.inf),
        gammaln(np.arange(n_tips + 1) + 1.0), np.log(np.append(1.0, np.cumsum(1 / np.arange(1, n_tips + 1)))),
    )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Fitted:
    problem: Problem
    scalars: Student
    splits: Splits
    working: Working

    def draw(self, count: int, rng: np.random.Generator) -> State:
        """Their log-likelihoods are yet to be filled in."""
        problem, n_tips, trees = self.problem, len(self.problem.tip_heights), np.arange(count)
        scalars = np.tile(problem.scalars, (count, 1))
        scalars[:, problem.model.is_free] = self.scalars.draw(count, rng)
        parents, children = self.splits.draw(count, rng)
        # Until they are drawn, these heights only put the nodes in order: each has a lower number than its children.
        heights = np.tile(np.concatenate([problem.tip_heights, -np.arange(n_tips - 1.0), [np.inf]]), (count, 1))
        ends = random_group_ends(problem, count, rng)
        states = State(parents, children, heights, np.zeros_like(heights), scalars, ends, np.full(count, np.nan))
        clades = sampled_clades(states)
        laws = np.moveaxis(self.working.laws[rows_of(self.working.clade_keys, clades.keys)], -1, 0)
        log_rate = scalars[:, RATE] - self.working.log_rate
        with np.errstate(all="ignore"):  # a draw far out in the tails is given no weight
            for node in range(n_tips, 2 * n_tips - 1):
                own, floor = Laws(*laws[:, :, node]), clades.oldest_tip[:, node]
                room = heights[trees, parents[:, node]] - floor if node > n_tips else np.ones(count)
                middle = share_law(np, own, np.log(room), log_rate, clades.sizes[:, node])
                share = rng.logistic(middle, np.exp(own.log_scale))
                heights[:, node] = floor + room * (expit(share) if node > n_tips else np.exp(share))
            exposure = durations(states) * np.exp(scalars[:, RATE, None])
            if problem.kind.clock == "ucld":
                sigma = sigma_of(np, problem.model, scalars)[:, None]
                mean, precision = lognormal_rate_law(np, Laws(*laws), sigma, exposure)
                states.log_rates[:, :-1] = mean + rng.standard_normal(mean.shape) / np.sqrt(precision)
            elif problem.kind.clock == "uced":
                shape, inverse_scale = exponential_rate_law(np, Laws(*laws), exposure)
                states.log_rates[:, :-1] = np.log(rng.gamma(shape) / inverse_scale)
        return states


def random_group_ends(problem: Problem, count: int, rng: np.random.Generator) -> Integers:
    """From their uniform prior."""
    last = len(problem.tip_heights) - 1
    inner = np.sort(rng.random((count, last - 1)).argsort(1)[:, : problem.n_groups - 1], 1) + 1
    return np.column_stack([inner, np.full(count, last)]).astype(np.int32)


def fit_working(problem: Problem, states: State) -> Fitted:
    """`states` are [samples], each run's in the order in which they were drawn."""
    blank, clades, is_free = blank_working(problem), sampled_clades(states), problem.model.is_free
    scalars = Student.fitted(states.scalars[:, is_free])
    splits = Splits(states, clades, len(blank.clade_keys) - 1, len(blank.split_keys) - 1)
    keys = padded(splits.clade_keys, len(blank.clade_keys), fill=_NO_KEY)
    rows, log_rate = rows_of(keys, clades.keys), states.scalars[:, RATE].mean()
    laws = _share_laws(states, clades, rows, len(keys), log_rate), _rate_laws(problem, states, rows, len(keys))
    whitening = blank.whitening.copy()
    whitening[np.ix_(is_free, is_free)] = scalars.whitening
    working = blank._replace(
        centre=states.scalars.mean(0),
        whitening=whitening,
        log_constant=np.float64(scalars.log_constant + problem.log_group_prior),
        log_rate=log_rate,
        clade_keys=keys,
        is_backbone=padded(splits.is_backbone, len(keys)),
        log_unseen=padded(splits.log_unseen, len(keys)),
        laws=np.hstack(laws).astype(np.float32),
        split_keys=padded(splits.split_keys, len(blank.split_keys), fill=_NO_KEY),
        log_seen=padded(splits.log_seen, len(blank.split_keys), fill=-np.inf),
    )
    return Fitted(problem, scalars, splits, working)


def _share_laws(states: State, clades: SampledClades, rows: Integers, n_rows: int, log_rate: float) -> Floats:
    """[rows, 5]: one regression for the rare clades, and for each common one a ridge regression of what that leaves."""
    inner = np.s_[:, states.n_tips : 2 * states.n_tips - 1]
    below, above, rows = states.heights[inner] - clades.oldest_tip[inner], durations(states)[inner], rows[inner].ravel()
    is_root = above == 0
    shares, log_room = np.log(below / np.where(is_root, 1, above)).ravel(), np.log(np.where(is_root, 1, below + above))
    rates = np.broadcast_to(states.scalars[:, RATE, None] - log_rate, below.shape)
    features = np.stack([np.ones_like(below), log_room, rates, np.log(clades.sizes[inner])], -1).reshape(-1, 4)
    counts = np.bincount(rows, minlength=n_rows)

    weights = np.where(rows == n_rows - 1, 1, (counts[rows] < len(below) / 2) / counts[rows])
    centre = np.append(0.0, features[:, 1:].mean(0))
    weighted = (features - centre).T * weights
    pooled = np.linalg.solve(weighted @ (features - centre) + np.eye(4), weighted @ shares)
    pooled[0] -= pooled @ centre
    left = shares - features @ pooled
    pooled_variance = (weights @ left**2 + 10) / (weights.sum() + 3)

    def mean(values: Floats) -> Floats:
        return np.bincount(rows, values, n_rows) / np.maximum(counts, 1)

    means, offsets = np.column_stack([mean(features[:, k]) for k in (1, 2)]), mean(left)
    centred, left = features[:, 1:3] - means[rows], left - offsets[rows]
    spread = np.array([[mean(a * b) for a in centred.T] for b in centred.T]).T
    ridge = (_PRIOR_SAMPLES * mean(left**2) / np.maximum(counts, 1) + 1e-9)[:, None, None] * np.eye(2)
    slopes = np.linalg.solve(spread + ridge, np.column_stack([mean(a * left) for a in centred.T])[..., None])[..., 0]
    variance = mean((left - (centred * slopes[rows]).sum(1)) ** 2)
    trust = np.append(counts[:-1] / (counts[:-1] + _PRIOR_SAMPLES), 0.0)
    log_variance = trust * np.log(variance + 1e-12) + (1 - trust) * math.log(pooled_variance) + 2 * trust * (1 - trust)
    own = np.column_stack([offsets - (means * slopes).sum(1), slopes, np.zeros(n_rows)])
    own *= np.where(counts >= len(below) / 2, np.arange(n_rows) < n_rows - 1, trust)[:, None]
    return np.column_stack([pooled + own, (log_variance + math.log(3 / math.pi**2)) / 2])


def _rate_laws(problem: Problem, states: State, rows: Integers, n_rows: int) -> Floats:
    """[rows, 3]: the Poisson likelihood of each branch that matches the sample's scores (Hyvarinen 2005)."""
    if problem.kind.clock == "strict":
        return np.zeros((n_rows, 3))
    log_rates, sigma = states.log_rates[:, :-1], sigma_of(np, problem.model, states.scalars)[:, None]
    lengths = (durations(states) * np.exp(log_rates + states.scalars[:, RATE, None])).ravel()
    scores = (1 - np.exp(log_rates) if problem.kind.clock == "uced" else -log_rates / sigma**2 - 0.5).ravel()
    # Where sigma is small, the prior's score is large and the sample says little.
    weights = np.broadcast_to(sigma**2, log_rates.shape).ravel() / np.mean(sigma**2)
    counts = np.bincount(rows.ravel(), weights, n_rows)

    def mean(values: Floats) -> Floats:
        return np.bincount(rows.ravel(), weights * values, n_rows) / np.maximum(counts, 1e-9)

    length, score, total = mean(lengths), mean(scores), problem.alignment.weights.sum()
    variance, covariance = mean(lengths**2) - length**2, mean(lengths * scores) - length * score
    noise = _PRIOR_SAMPLES * np.mean(weights * scores**2) / np.maximum(counts, 1e-9)  # the variance of a mean score
    expected, doubt = 0.8 * total, noise / (0.3 * total) ** 2
    sites = np.clip((length + covariance + doubt * expected) / (variance + doubt + 1e-300), 0.02 * total, 1.2 * total)
    substitutions = np.maximum(sites * length - score / (1 + noise / (1 + sites * length)), 0)
    substitutions = substitutions.astype(np.float32).astype(float)  # as it is held
    return np.column_stack([substitutions, sites, gammaln(substitutions + 1)])
