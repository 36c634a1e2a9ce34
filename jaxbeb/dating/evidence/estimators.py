"""Estimators of the marginal likelihood, each with a standard error.

Samples are arrays of [runs, samples], and their autocorrelation is allowed for.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.mcmc.diagnostics import variance_of_mean

_JACKKNIFE_BLOCKS = 16
_PRIOR_SHARE = 0.01  # of the stabilised harmonic mean's imagined mixture
_LADDER_SHAPE = 0.3  # of the beta distribution whose quantiles are the powers (Xie et al. 2011)
_BRACKET = 50  # beyond the extreme log weights, within which the bridge's answer lies
_LEAST_INFORMATION = 1e-100
_VARIANCE_AT_CONTACT = 4  # the most that a bridge's variance is taken to be, if its two sides meet at all


class MonteCarloEstimate(NamedTuple):
    value: float
    variance: float

    @property
    def se(self) -> float:
        return math.sqrt(self.variance)

    def plus(self, other: "MonteCarloEstimate") -> "MonteCarloEstimate":
        """The sum with an independent estimate."""
        return MonteCarloEstimate(self.value + other.value, self.variance + other.variance)


def _log_mean(logs: Floats) -> MonteCarloEstimate:
    value = float(logsumexp(logs)) - math.log(logs.size)
    return MonteCarloEstimate(value, variance_of_mean(np.exp(logs - value)))


def harmonic_mean(log_likelihoods: Floats) -> MonteCarloEstimate:
    """The log of the harmonic mean of the likelihood, which is biased upwards.

    A few samples decide it, which the delta method cannot see, so its variance is a jackknife's.
    """
    blocks = np.array_split(log_likelihoods.ravel(), _JACKKNIFE_BLOCKS)
    rests = (np.concatenate(blocks[:left_out] + blocks[left_out + 1 :]) for left_out in range(len(blocks)))
    whole, *without = (math.log(values.size) - float(logsumexp(-values)) for values in (log_likelihoods, *rests))
    return MonteCarloEstimate(whole, (len(blocks) - 1) * float(np.var(without)))


def stabilised_harmonic_mean(log_likelihoods: Floats) -> MonteCarloEstimate:
    """Newton and Raftery's (1994) estimator. Its fixed point is where these weights average 1 - `_PRIOR_SHARE`."""
    odds = math.log((1 - _PRIOR_SHARE) / _PRIOR_SHARE)

    def excess(value: float) -> float:
        return float(expit(log_likelihoods - value + odds).mean()) - (1 - _PRIOR_SHARE)

    value = brentq(excess, log_likelihoods.min() - 1, log_likelihoods.max() + 1)
    weights = expit(log_likelihoods - value + odds)
    return MonteCarloEstimate(value, variance_of_mean(weights) / np.mean(weights * (1 - weights)) ** 2)


def aicm(log_likelihoods: Floats) -> MonteCarloEstimate:
    """The AIC of a posterior sample (Raftery et al. 2007). Lower is better; it is no marginal likelihood."""
    mean = log_likelihoods.mean()
    influence = 2 * (log_likelihoods - mean) ** 2 - 2 * log_likelihoods
    return MonteCarloEstimate(float(2 * log_likelihoods.var(ddof=1) - 2 * mean), variance_of_mean(influence))


def ladder_powers(steps: int) -> Floats:
    """The quantiles of Beta(0.3, 1), from 0 to 1."""
    return np.linspace(0, 1, steps + 1) ** (1 / _LADDER_SHAPE)


def path_sampling(powers: Floats, log_likelihoods: Floats) -> MonteCarloEstimate:
    """The trapezoid integral of the mean log-likelihood over the power (Lartillot and Philippe 2006).

    `log_likelihoods` are [powers, runs, samples]. The error leaves out `quadrature_bias`.
    """
    weights = np.convolve(np.diff(powers), [0.5, 0.5])
    variances = [variance_of_mean(rung) for rung in log_likelihoods]
    return MonteCarloEstimate(float(weights @ log_likelihoods.mean((1, 2))), float(weights**2 @ variances))


def quadrature_bias(powers: Floats, log_likelihoods: Floats) -> float:
    """The leading term of the bias in path sampling's integral (Friel et al. 2014)."""
    return float(np.diff(powers) ** 2 @ np.diff(log_likelihoods.var((1, 2))) / 12)


def stepping_stone(powers: Floats, log_likelihoods: Floats) -> MonteCarloEstimate:
    """The sum of each power's importance-sampling step to the next (Xie et al. 2011), from [powers, runs, samples]."""
    stones = [_log_mean(width * rung) for width, rung in zip(np.diff(powers), log_likelihoods[:-1], strict=True)]
    return MonteCarloEstimate(*np.sum(stones, 0).tolist())


def overlap(log_weights: Floats, value: float) -> float:
    """What each path is worth to a bridge whose answer is `value`: 1 at best."""
    return float(4 * np.mean(expit(log_weights - value) * expit(value - log_weights)))


def bridge(forward: Sequence[Floats], backward: Sequence[Floats]) -> MonteCarloEstimate:
    """log Z1 / Z0 by Bennett's (1976) acceptance ratio, the optimal bridge of Meng and Wong (1996).

    Each batch holds log weights of distribution 1 against 0: `forward` on paths from 0, `backward` on paths from 1.
    Either may be infinite, where the other distribution has no mass. Batches may take different paths, provided that
    all have the same ratio of forward to backward ones.
    """
    there, back = (np.concatenate([batch.ravel() for batch in side]) for side in (forward, backward))
    shift = math.log(back.size / there.size)
    finite = np.append(there[np.isfinite(there)], back[np.isfinite(back)])
    if not (np.isfinite(there).any() and np.isfinite(back).any()):
        return MonteCarloEstimate(float(np.median(finite)) if finite.size else math.nan, math.inf)

    def imbalance(value: float) -> float:
        return float(
            logsumexp(-np.logaddexp(0, value - there - shift)) - logsumexp(-np.logaddexp(0, back + shift - value))
        )

    value = brentq(imbalance, finite.min() - _BRACKET, finite.max() + _BRACKET)
    sides = [expit(one + shift - value) for one in forward] + [expit(value - one - shift) for one in backward]
    information = sum(float((side * (1 - side)).sum()) for side in sides)
    # Where the two barely overlap, the sample's values variance is too small, and the formula for independent draws
    # is the safer. Both rest on only a few weights then, so a wide gap between the sides is the error itself.
    spread = sum(side.size**2 * variance_of_mean(side) for side in sides)
    variance = math.inf
    if information > _LEAST_INFORMATION:
        if_independent = 1 - information * (1 / there.size + 1 / back.size)
        variance = max(spread / information, if_independent) / information
    gap = max(back.min() - there.max(), 0.0)
    return MonteCarloEstimate(value, min(variance, _VARIANCE_AT_CONTACT + gap**2))
