"""Run a Markov chain down a tree, one change at a time (Gillespie 1977).

It takes no matrix exponential, so it shares no numerical method with the likelihood that it is used to check.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.engine.loops import at, take, write
from jaxbeb.engine.plan import STATES
from jaxbeb.engine.pruning import Chain

SITES = 256  # in one call


def evolve(seed: jax.Array, chain: Chain, parents: jax.Array, labels: jax.Array, n_branches: jax.Array) -> jax.Array:
    """[nodes, SITES] states. Branch b lies above node b + 1, in preorder; `seed` is two 32-bit words."""
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    cumulative = jnp.cumsum(chain.generators * (1 - jnp.eye(STATES)), -1)

    def along_branch(branch: jax.Array, states: jax.Array) -> jax.Array:
        own = at(cumulative, at(labels, branch))

        def change(carry: Any) -> Any:
            key, state, time_left = carry
            key, used = jax.random.split(key)
            wait, choice = jax.random.uniform(used, (2, SITES))
            rates = take(own, state)
            time_left = jnp.where(rates[:, -1] > 0, time_left + jnp.log1p(-wait) / rates[:, -1], 0.0)
            return key, jnp.where(time_left > 0, _drawn(rates, choice), state), time_left

        start = jax.random.fold_in(key, branch + 1), at(states, at(parents, branch)).astype(jnp.int32)
        done = lax.while_loop(lambda c: (c[2] > 0).any(), change, (*start, jnp.full(SITES, at(chain.lengths, branch))))
        return write(states, branch + 1, done[1][None].astype(jnp.uint8))

    root = _drawn(jnp.cumsum(chain.frequencies), jax.random.uniform(jax.random.fold_in(key, 0), (SITES,)))
    states = jnp.zeros((len(parents) + 1, SITES), jnp.uint8).at[0].set(root.astype(jnp.uint8))
    return lax.fori_loop(0, n_branches, along_branch, states)


def _drawn(cumulative: jax.Array, uniform: jax.Array) -> jax.Array:
    """States in proportion to the steps of `cumulative`."""
    return (cumulative > uniform[:, None] * cumulative[..., -1:]).argmax(-1).astype(jnp.int32)
