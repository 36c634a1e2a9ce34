"""What the sampler moves, and what it holds fixed.

With n tips, nodes 0 to n - 1 are the tips and n to 2n - 2 the coalescences. One more, 2n - 1, stands above the root.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbeb.dating.model.priors import Terms


class State(NamedTuple):
    """A tree and its parameters. Many states have further axes in front of those that are shown."""

    parents: Any  # [2n] int32
    children: Any  # [2n, 2] int32; the root is the first child of the last node
    heights: Any  # [2n]; the last is infinite
    log_rates: Any  # [2n]: each branch's rate over the clock rate, before it is rounded to a category
    scalars: Any  # [scalars]: the transformed parameters, as `parameters.ScalarLayout` names them
    group_ends: Any  # [groups] int32: how many coalescences the skyline's groups hold, up to each
    log_likelihood: Any

    @property
    def n_tips(self) -> int:
        return int(self.heights.shape[-1] // 2)

    @property
    def above_root(self) -> int:
        return 2 * self.n_tips - 1

    @property
    def root(self) -> Any:
        return self.children[..., -1, 0]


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
    spread_is_cv: Any  # the scalar ucld_sigma holds its alias, ucld_cv
    is_free: Any  # [scalars]
    prior: Terms  # each [scalars]
    log_constant: Any  # of the prior on group sizes and frequencies


# A bundle is arrays with the same leading axes, in a named tuple or any other pytree.
def stacked[Bundle](bundles: Sequence[Bundle]) -> Bundle:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *bundles)


def joined[Bundle](bundles: Sequence[Bundle], axis: int = 0) -> Bundle:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *bundles)


def picked[Bundle](bundle: Bundle, index: Any) -> Bundle:
    return jax.tree.map(lambda leaf: leaf[index], bundle)


def flattened[Bundle](bundle: Bundle) -> Bundle:
    """The bundle with [runs, samples] as one axis."""
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), bundle)


def thinned(samples: State, most: int) -> State:
    """Evenly spaced [runs, samples], about `most` in all at the most."""
    stride = math.ceil(samples.log_likelihood.size / most)
    return picked(samples, np.s_[:, ::stride])


def durations(states: State) -> Any:
    """[..., 2n - 1]: the time from each node to its parent, or 0 for the root. For the host."""
    above = np.take_along_axis(states.heights, states.parents[..., :-1], -1)
    return np.where(np.isfinite(above), above - states.heights[..., :-1], 0.0)
