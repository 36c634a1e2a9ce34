"""Population size through time, and the density of a dated genealogy under it.

`xp` is NumPy or jax.numpy. Heights lie on the last axis, and parameters broadcast against them.
"""

from typing import Any, NamedTuple

# Past this intensity, rounding in the density's alternating sum would reach 0.01.
GREATEST_INTENSITY = 1e12


class Demography(NamedTuple):
    pop_size: Any  # at the latest tip
    growth_rate: Any = 0.0
    ancestral_proportion: Any = 1.0
    t50: Any = 1.0
    sizes: Any = None  # [..., groups] of a skyline
    ends: Any = None  # [..., groups]: the height of each group's last coalescence


def curve(xp: Any, kind: str, own: Demography, t: Any) -> tuple[Any, Any]:
    """log N(t), and the intensity: the integral of 1 / N from 0 to t."""
    size, rate = own.pop_size, own.growth_rate
    if kind == "constant":
        return xp.log(size) + 0 * t, t / size
    if kind == "exponential":
        return xp.log(size) - rate * t, xp.expm1(rate * t) / (rate * size)
    if kind == "expansion":
        share, scaled = own.ancestral_proportion, rate * t
        capped = xp.minimum(scaled, 500.0)  # by then only the ancestral size is left
        decay = xp.log1p(share * xp.expm1(capped)) + (scaled - capped)
        return xp.log(size) + decay - scaled, decay / (rate * share * size)
    if kind == "logistic":
        ratio = xp.exp(rate * (t - own.t50)) * xp.expm1(-rate * t) / xp.expm1(-rate * own.t50)
        return xp.log(size) - xp.log1p(ratio), (t + ratio / rate - t / xp.expm1(rate * own.t50)) / size
    log_size, intensity = xp.log(own.sizes[..., :1]) + 0 * t, t / own.sizes[..., :1]
    for group in range(1, own.sizes.shape[-1]):
        start, (before, after) = own.ends[..., group - 1, None], (own.sizes[..., k, None] for k in (group - 1, group))
        log_size = xp.where(t > start, xp.log(after), log_size)
        intensity = intensity + xp.maximum(t - start, 0) * (1 / after - 1 / before)
    return log_size, intensity


def log_coalescent(xp: Any, kind: str, own: Demography, heights: Any, lineages: Any) -> Any:
    """`heights` are those of the n tips and then the n - 1 nodes; `lineages` counts those just below each.

    Summed by parts, the integral of k (k - 1) / 2 against the intensity needs no sorting of the events.
    """
    is_node = xp.arange(heights.shape[-1]) > heights.shape[-1] // 2
    log_size, intensity = curve(xp, kind, own, heights)
    terms = xp.where(is_node, intensity * (1 - lineages) - log_size, intensity * lineages)
    return xp.where(intensity < GREATEST_INTENSITY, terms, -xp.inf).sum(-1)
