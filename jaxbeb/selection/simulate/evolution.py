"""Run a Markov chain down a tree, one change at a time (Gillespie 1977).

It takes no matrix exponential, so it shares no numerical method with the likelihood that it is used to check.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.runtime.loops import at, take, write
from jaxbeb.selection.likelihood.plan import STATES
from jaxbeb.selection.likelihood.pruning import Chain

SITES = 256  # in one call
NEIGHBOURS = 9  # the most states that one can change to; a codon has three other bases at each position


def evolve(seed: jax.Array, chain: Chain, parents: jax.Array, labels: jax.Array, n_branches: jax.Array) -> jax.Array:
    """[nodes, SITES] states. Branch b lies above node b + 1, in preorder; `seed` is two 32-bit words."""
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    exits = chain.generators * (1 - jnp.eye(STATES))
    neighbours = jnp.argsort(exits == 0, axis=-1, stable=True)[..., :NEIGHBOURS].astype(jnp.int32)
    cumulative = jnp.cumsum(jnp.take_along_axis(exits, neighbours, -1), -1)

    def along_branch(branch: jax.Array, states: jax.Array) -> jax.Array:
        own, targets = at(cumulative, at(labels, branch)), at(neighbours, at(labels, branch)).ravel()

        def change(carry: Any) -> Any:
            key, state, time_left = carry
            key, used = jax.random.split(key)
            wait, choice = jax.random.uniform(used, (2, SITES))
            rates = take(own, state)
            time_left = jnp.where(rates[:, -1] > 0, time_left + jnp.log1p(-wait) / rates[:, -1], 0.0)
            changed = take(targets, state * NEIGHBOURS + _drawn(rates, choice))
            return key, jnp.where(time_left > 0, changed, state), time_left

        start = jax.random.fold_in(key, branch + 1), at(states, at(parents, branch)).astype(jnp.int32)
        done = lax.while_loop(lambda c: (c[2] > 0).any(), change, (*start, jnp.full(SITES, at(chain.lengths, branch))))
        return write(states, branch + 1, done[1][None].astype(jnp.uint8))

    root = _drawn(jnp.cumsum(chain.frequencies), jax.random.uniform(jax.random.fold_in(key, 0), (SITES,)))
    states = jnp.zeros((len(parents) + 1, SITES), jnp.uint8).at[0].set(root.astype(jnp.uint8))
    return lax.fori_loop(0, n_branches, along_branch, states)


def _drawn(cumulative: jax.Array, uniform: jax.Array) -> jax.Array:
    """States in proportion to the steps of `cumulative`."""
    return (cumulative[..., :-1] <= uniform[:, None] * cumulative[..., -1:]).sum(-1, dtype=jnp.int32)
