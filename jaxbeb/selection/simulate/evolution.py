"""Run a Markov chain down a tree, one change at a time (Gillespie 1977).

It takes no matrix exponential, so it shares no numerical method with the likelihood that it is used to check.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.runtime.loops import at, take, write
from jaxbeb.selection.likelihood.generators import Generators
from jaxbeb.selection.likelihood.plan import STATES

SITES = 256  # in one call


class Branches(NamedTuple):
    """A tree, padded. Branch b lies above node b + 1, in preorder."""

    parents: Any  # [branches]
    labels: Any  # [branches]
    lengths: Any  # [branches]
    count: Any  # of those that are not padding


class _Walk(NamedTuple):
    """The sites, part of the way along a branch."""

    key: jax.Array
    states: jax.Array  # [SITES]
    time_left: jax.Array  # [SITES]


def evolve(seed: jax.Array, generators: Generators, frequencies: jax.Array, branches: Branches) -> jax.Array:
    """The states [nodes, SITES] of sites that start from `frequencies` at the root. `seed` is two 32-bit words."""
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    exits = generators.matrices() * (1 - jnp.eye(STATES))
    n_targets = generators.most_targets
    all_targets = jnp.argsort(exits == 0, axis=-1, stable=True)[..., :n_targets].astype(jnp.int32)
    all_cumulative = jnp.cumsum(jnp.take_along_axis(exits, all_targets, -1), -1)

    def along_branch(branch: jax.Array, states: jax.Array) -> jax.Array:
        label = at(branches.labels, branch)
        cumulative = at(all_cumulative, label)
        targets = at(all_targets, label).ravel()

        def change(walk: _Walk) -> _Walk:
            key, used = jax.random.split(walk.key)
            wait, choice = jax.random.uniform(used, (2, SITES))
            rates = take(cumulative, walk.states)
            time_left = jnp.where(rates[:, -1] > 0, walk.time_left + jnp.log1p(-wait) / rates[:, -1], 0.0)
            changed = take(targets, walk.states * n_targets + _drawn(rates, choice))
            return _Walk(key, jnp.where(time_left > 0, changed, walk.states), time_left)

        start = _Walk(
            key=jax.random.fold_in(key, branch + 1),
            states=at(states, at(branches.parents, branch)).astype(jnp.int32),
            time_left=jnp.full(SITES, at(branches.lengths, branch)),
        )
        end = lax.while_loop(lambda walk: (walk.time_left > 0).any(), change, start)
        return write(states, branch + 1, end.states[None].astype(jnp.uint8))

    root = _drawn(jnp.cumsum(frequencies), jax.random.uniform(jax.random.fold_in(key, 0), (SITES,)))
    states = jnp.zeros((len(branches.parents) + 1, SITES), jnp.uint8).at[0].set(root.astype(jnp.uint8))
    return lax.fori_loop(0, branches.count, along_branch, states)


def _drawn(cumulative: jax.Array, uniform: jax.Array) -> jax.Array:
    """States in proportion to the steps of `cumulative`."""
    return (cumulative[..., :-1] <= uniform[:, None] * cumulative[..., -1:]).sum(-1, dtype=jnp.int32)
