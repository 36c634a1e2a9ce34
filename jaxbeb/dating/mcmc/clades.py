"""The clades of many sampled trees at once, on the host."""

from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.mcmc.state import State


class SampledClades(NamedTuple):
    """Each [trees, 2n - 1]."""

    keys: Integers
    sizes: Integers
    oldest_tip: Floats


def tip_keys(n_tips: int) -> Integers:
    """[2n] random words, whose sums tell clades apart but for a chance of 2^-64."""
    return np.random.default_rng(0).integers(2**64, size=2 * n_tips, dtype=np.uint64)


def sampled_clades(states: State) -> SampledClades:
    """The clade below each node of [trees] states."""
    count = len(states.heights)
    n_tips = states.n_tips
    trees = np.arange(count)
    keys = np.tile(tip_keys(n_tips)[:-1], (count, 1))
    sizes = np.ones((count, 2 * n_tips - 1), int)
    oldest = states.heights[:, :-1].copy()
    for nodes in n_tips + np.argsort(states.heights[:, n_tips:-1], 1).T:
        first, second = ((trees, child) for child in states.children[trees, nodes].T)
        keys[trees, nodes] = keys[first] + keys[second]
        sizes[trees, nodes] = sizes[first] + sizes[second]
        oldest[trees, nodes] = np.maximum(oldest[first], oldest[second])
    return SampledClades(keys, sizes, oldest)


def rows_of(sorted_keys: Integers, keys: Any) -> Integers:
    """Each key's row, or the last row for one that is not there."""
    rows = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[rows] == keys, rows, len(sorted_keys) - 1)
