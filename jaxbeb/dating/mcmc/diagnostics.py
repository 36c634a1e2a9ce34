"""Summaries of Markov chains, which are arrays of [runs, samples]."""

import numpy as np

from jaxbeb.core.arrays import Floats

_FEWEST_FOR_ESS = 8  # samples in a run
_UNDEFINED_MIXING = 1.0, 10.0  # an ESS and R-hat that no target accepts
_HPD_MASS = 0.95


def each_run(runs: int) -> list[slice]:
    """All the runs together, and then each alone."""
    return [slice(None), *(slice(run, run + 1) for run in range(runs))]


def effective_size(series: Floats) -> float:
    """The ESS of the mean (Vehtari et al. 2021), at most the number of samples. Runs that disagree lower it."""
    from arviz_stats.base import array_stats

    size = float(array_stats.ess(series, method="mean")) if series.shape[-1] >= _FEWEST_FOR_ESS else np.nan
    return min(size, series.size) if size > 0 else float(series.size)


def variance_of_mean(series: Floats) -> float:
    """The Monte Carlo variance of the mean, allowing for autocorrelation."""
    scale = np.abs(series - series.mean()).max()
    return float(series.var(ddof=1) / effective_size(series / scale)) if scale else 0.0


def mixing(series: Floats) -> tuple[float, float]:
    """The rank-normalised bulk ESS and split R-hat. A lone run is compared with itself, in quarters."""
    from arviz_stats.base import array_stats

    halves = series if len(series) > 1 else series[0, series.size % 2 :].reshape(2, -1)
    with np.errstate(all="ignore"):
        size = float(array_stats.ess(series))
        r_hat = float(array_stats.rhat(halves))
    return (min(size, series.size), r_hat) if np.isfinite(size + r_hat) else _UNDEFINED_MIXING


def highest_density(values: Floats) -> tuple[Floats, Floats]:
    """The shortest interval with 95% of the samples, which lie on the last axis."""
    from arviz_stats.base import array_stats

    ends = array_stats.hdi(values, _HPD_MASS) if values.shape[-1] > 1 else np.repeat(values, 2, -1)
    return ends[..., 0], ends[..., 1]
