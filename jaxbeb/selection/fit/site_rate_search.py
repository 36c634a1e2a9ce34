"""Find a good distribution of site rates from a table of each site's likelihood at a ladder of rates.

A climb alone is not enough. Where the classes' rates are equal the gradient in them vanishes, so it stops there even
when a rare fast class would fit far better.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.likelihood.mixture import Mixture, MixtureLikelihood, likelihood_ratios, mix
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.likelihood.site_rates import SiteRates

_RUNGS = np.array([0.01, 0.25, 0.55, 1.0, 1.5, 2.3, 3.6, 6.5, 15.0])
_EM_STEPS = 40
_EM_STEPS_OF_ALL = 300  # neighbouring rungs are so alike that they share out the sites slowly
_SMALLEST_SHARE = 0.003  # of a class in a start, so that its rate has a slope
_LEAST_LIKELIHOOD = 1e-300


class RateStart(NamedTuple):
    estimate: Estimate
    lnL: float  # as the table expects it


class _Table(NamedTuple):
    """Each pattern's likelihood at a mixture's own site rates, and then at the ladder's."""

    rates: Floats  # [rows]
    scaled: Floats  # [rows, patterns], to a maximum of 1 in each pattern
    log_scale: float  # of the whole gene; minus infinity if it is impossible

    @classmethod
    def at(cls, likelihood: MixtureLikelihood, mixture: Mixture) -> Self:
        rates = np.append(mixture.site_rates.rates, _RUNGS)
        at_each = (mixture._replace(site_rates=SiteRates(np.ones(1), np.array([rate]))) for rate in rates)
        by_class = likelihood.class_log_likelihoods(*at_each).reshape(len(rates), len(mixture.omegas), -1)
        table = mix(mixture.proportions, by_class)
        peaks = table.max(0)
        return cls(rates, likelihood_ratios(table, peaks), float(peaks @ likelihood.counts))


def gain_from_more_classes(optimum: Optimum) -> float:
    """What the log-likelihood would gain with a rate class at every rung too, were the other parameters held."""
    likelihood = optimum.objective.likelihood
    table = _Table.at(likelihood, optimum.mixture)
    every_row = np.arange(len(table.rates))[None]
    (lnl,) = _fitted_shares(table.scaled, likelihood.counts, every_row, _EM_STEPS_OF_ALL)[1]
    return max(float(lnl) + table.log_scale - optimum.lnL, 0.0)


def searched_site_rates(objective: Objective, estimate: Estimate) -> RateStart:
    """The estimate with the best site rates among its own and the ladder's, when the other parameters are held."""
    likelihood = objective.likelihood
    mixture = objective.expand(objective.coordinates(estimate)).mixture
    rates, table, log_scale = _Table.at(likelihood, mixture)
    if not np.isfinite(log_scale):
        return RateStart(estimate, -np.inf)
    chosen, shares, lnl = _best_rows(table, likelihood.counts, len(mixture.site_rates.rates))

    order = np.argsort(rates[chosen])
    rates = rates[chosen][order]
    shares = np.maximum(shares[order], _SMALLEST_SHARE)
    shares /= shares.sum()
    mean = float(shares @ rates)
    values = {**estimate.values, **likelihood.gene.modifiers.site_rate_values(shares.tolist(), rates.tolist())}
    start = replace(estimate, values=values, lengths=mean * estimate.lengths)
    return RateStart(start, lnl + log_scale)


def _best_rows(table: Floats, counts: Floats, size: int) -> tuple[Integers, Floats, float]:
    """The `size` rows whose mixture fits best, their shares and its log-likelihood.

    It starts from the first rows, and exchanges one at a time.
    """
    chosen = np.arange(size)
    for _ in range(size):
        others = np.setdiff1d(np.arange(len(table)), chosen)
        trials = np.array([chosen, *(np.where(chosen == old, new, chosen) for old in chosen for new in others)])
        shares, lnls = _fitted_shares(table, counts, trials, _EM_STEPS)
        best = int(lnls.argmax())
        chosen = trials[best]
        if best == 0:
            break
    return chosen, shares[best, chosen], float(lnls[best])


def _fitted_shares(table: Floats, counts: Floats, trials: Integers, steps: int) -> tuple[Floats, Floats]:
    """For each set of rows [trials, size]: the shares [trials, rows] by EM, and the log-likelihood."""
    shares = np.zeros((len(trials), len(table)))
    np.put_along_axis(shares, trials, 1 / trials.shape[1], 1)
    weights = counts / counts.sum()
    for _ in range(steps):
        shares *= (weights / (shares @ table + _LEAST_LIKELIHOOD)) @ table.T
    return shares, np.log(shares @ table + _LEAST_LIKELIHOOD) @ counts
