"""Population size through time, and the density of a dated genealogy under it.

`xp` is NumPy or jax.numpy. Heights lie on the last axis, and parameters broadcast against them.
"""

from typing import Any, NamedTuple

# Past this intensity, rounding in the density's alternating sum would reach 0.01.
GREATEST_INTENSITY = 1e12
# Of growth rate x time. It is short of overflow, and by then only an expansion's ancestral size is left.
_GREATEST_EXPONENT = 500.0


class Demography(NamedTuple):
    pop_size: Any  # at the latest tip
    growth_rate: Any = 0.0
    ancestral_proportion: Any = 1.0
    t50: Any = 1.0
    sizes: Any = None  # [..., groups] of a skyline
    ends: Any = None  # [..., groups]: the height of each group's last coalescence


def curve(xp: Any, kind: str, demography: Demography, t: Any) -> tuple[Any, Any]:
    """log N(t), and the intensity: the integral of 1 / N from 0 to t."""
    size = demography.pop_size
    rate = demography.growth_rate
    if kind == "constant":
        return xp.log(size) + 0 * t, t / size
    if kind == "exponential":  # N(t) = N e^(-rt)
        return xp.log(size) - rate * t, xp.expm1(rate * t) / (rate * size)
    if kind == "expansion":  # N(t) = N (p + (1 - p) e^(-rt))
        share = demography.ancestral_proportion
        exponent = rate * t
        capped = xp.minimum(exponent, _GREATEST_EXPONENT)
        decay = xp.log1p(share * xp.expm1(capped)) + (exponent - capped)
        return xp.log(size) + decay - exponent, decay / (rate * share * size)
    if kind == "logistic":  # N(t) = N / (1 + (e^(rt) - 1) / (e^(r t50) - 1))
        t50 = demography.t50
        ratio = xp.exp(rate * (t - t50)) * xp.expm1(-rate * t) / xp.expm1(-rate * t50)
        return xp.log(size) - xp.log1p(ratio), (t + ratio / rate - t / xp.expm1(rate * t50)) / size
    return _skyline(xp, demography.sizes, demography.ends, t)


def _skyline(xp: Any, sizes: Any, ends: Any, t: Any) -> tuple[Any, Any]:
    log_size = xp.log(sizes[..., :1]) + 0 * t
    intensity = t / sizes[..., :1]
    for group in range(1, sizes.shape[-1]):
        start = ends[..., group - 1, None]
        before = sizes[..., group - 1, None]
        after = sizes[..., group, None]
        log_size = xp.where(t > start, xp.log(after), log_size)
        intensity = intensity + xp.maximum(t - start, 0) * (1 / after - 1 / before)
    return log_size, intensity


def log_coalescent(xp: Any, kind: str, demography: Demography, heights: Any, lineages: Any) -> Any:
    """The log density of a genealogy under the coalescent.

    `heights` are [..., 2n - 1]: the n tips' and then the nodes'. `lineages` counts those just below each.
    Summed by parts, the integral of k (k - 1) / 2 against the intensity needs no sorting of the events.
    """
    is_node = xp.arange(heights.shape[-1]) > heights.shape[-1] // 2
    log_size, intensity = curve(xp, kind, demography, heights)
    terms = xp.where(is_node, intensity * (1 - lineages) - log_size, intensity * lineages)
    return xp.where(intensity < GREATEST_INTENSITY, terms, -xp.inf).sum(-1)
