"""Summaries of Markov chains, which are arrays of [runs, samples]."""

import numpy as np

from jaxbeb.core.arrays import Floats


def each_run(runs: int) -> list[slice]:
    """All the runs together, and then each alone."""
    return [slice(None), *(slice(run, run + 1) for run in range(runs))]


def effective_size(series: Floats) -> float:
    """For the mean (Vehtari et al. 2021); runs that disagree lower it. Never above the number of samples."""
    from arviz_stats.base import array_stats

    size = float(array_stats.ess(series, method="mean")) if series.shape[-1] >= 8 else np.nan
    return min(size, series.size) if size > 0 else float(series.size)


def variance_of_mean(series: Floats) -> float:
    scale = np.abs(series - series.mean()).max()
    return float(series.var(ddof=1) / effective_size(series / scale)) if scale else 0.0


def mixing(series: Floats) -> tuple[float, float]:
    """The rank-normalised bulk ESS and split R-hat. A lone run is compared with itself, in quarters."""
    from arviz_stats.base import array_stats

    halves = series if len(series) > 1 else series[0, series.size % 2 :].reshape(2, -1)
    with np.errstate(all="ignore"):
        size, r_hat = float(array_stats.ess(series)), float(array_stats.rhat(halves))
    return (min(size, series.size), r_hat) if np.isfinite(size + r_hat) else (1.0, 10.0)


def highest_density(values: Floats) -> tuple[Floats, Floats]:
    """The shortest interval with 95% of the samples, which lie on the last axis."""
    from arviz_stats.base import array_stats

    ends = array_stats.hdi(values, 0.95) if values.shape[-1] > 1 else np.repeat(values, 2, -1)
    return ends[..., 0], ends[..., 1]
