"""What the sampler moves, and what it holds fixed.

With n tips, nodes 0 to n - 1 are the tips and n to 2n - 2 the coalescences. One more, 2n - 1, stands above the root.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxbeb.dating.model.parameters import GTR_RATES
from jaxbeb.dating.model.priors import Terms

Bundle = TypeVar("Bundle")

# Each is held as its log, or a proportion as its logit. The later skyline sizes follow, and all that come after
# POP_SIZE leave the sequence likelihood alone.
SCALARS = (
    "clock_rate", "spread", "kappa", *GTR_RATES, "alpha", "p_invariant", "a_to_t", "c_to_t", "g_to_t",
    "pop_size", "growth_rate", "ancestral_proportion", "t50",
)  # fmt: skip
RATE, SPREAD, KAPPA, GTR, ALPHA, INVARIANT, FREQUENCIES, POP_SIZE, GROWTH, ANCESTRAL, T50 = map(
    SCALARS.index,
    ("clock_rate", "spread", "kappa", "rate_ac", "alpha", "p_invariant", "a_to_t",
     "pop_size", "growth_rate", "ancestral_proportion", "t50"),
)  # fmt: skip
LATER_SIZES = len(SCALARS)


class State(NamedTuple):
    parents: Any  # [2n] int32
    children: Any  # [2n, 2] int32; the root is the first child of the last node
    heights: Any  # [2n]; the last is infinite
    log_rates: Any  # [2n]: each branch's rate over the clock rate, before it is rounded to a category
    scalars: Any
    group_ends: Any  # [groups] int32: how many coalescences the skyline's groups hold, up to each
    log_likelihood: Any

    @property
    def n_tips(self) -> int:
        return int(self.heights.shape[-1] // 2)

    @property
    def above_root(self) -> int:
        return 2 * self.n_tips - 1


class Sites(NamedTuple):
    """An alignment's patterns, padded with some of no weight, and the tables that go with its size."""

    tips: Any  # [n, 4, patterns]: 1 for each base that is allowed, in the precision of the partial likelihoods
    weights: Any  # [patterns]
    constant: Any  # [4, patterns]: 1 for a base that every tip allows
    gamma_rates: Any  # [knots, categories]
    normal_quantiles: Any  # [2n - 2]: the middle of each rate category


class Model(NamedTuple):
    """A model is data, so that one compiled program serves them all."""

    clock: Any  # its place in CLOCKS
    coalescent: Any  # in COALESCENTS
    spread_is_cv: Any
    is_free: Any  # [scalars]
    prior: Terms  # each [scalars]
    log_constant: Any  # of the prior on group sizes and frequencies


def stacked(bundles: Sequence[Bundle]) -> Bundle:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *bundles)


def joined(bundles: Sequence[Bundle], axis: int = 0) -> Bundle:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *bundles)


def picked(bundle: Bundle, index: Any) -> Bundle:
    return jax.tree.map(lambda leaf: leaf[index], bundle)


def flattened(bundle: Bundle) -> Bundle:
    """With [runs, samples] as one axis."""
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), bundle)


def durations(states: State) -> Any:
    """[..., 2n - 1], on the host; 0 for the root."""
    above = np.take_along_axis(states.heights, states.parents[..., :-1], -1)
    return np.where(np.isfinite(above), above - states.heights[..., :-1], 0.0)
