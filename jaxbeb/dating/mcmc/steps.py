"""Small operations that stay cheap both in one CPU kernel and under vmap."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.dating.mcmc.state import State
from jaxbeb.runtime.loops import at, largest, repeat, take


def put(array: jax.Array, index: Any, value: Any) -> jax.Array:
    """A copy with one row replaced. An index out of range replaces none."""
    rows = lax.broadcasted_iota(jnp.int32, array.shape, 0)
    return jnp.where(rows == index, jnp.asarray(value, array.dtype), array)


def chosen[Carry](condition: Any, first: Carry, second: Carry) -> Carry:
    """`first` if the condition holds and otherwise `second`, leaf by leaf."""
    return jax.tree.map(lambda one, other: one if one is other else jnp.where(condition, one, other), first, second)


def when[Carry](condition: Any, step: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """Run the step if the condition holds for any member of a batch. Unlike `lax.cond`, it never copies the carry."""
    return repeat(jnp.asarray(condition, jnp.int32), lambda _, carry: step(carry), carry)


def until_done[Carry](is_busy: Callable[[Carry], Any], step: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """Repeat the step while any member of a batch is busy. It must leave a finished member as it is."""
    return lax.while_loop(lambda carry: largest(is_busy(carry)), step, carry)


def uniforms(seed: jax.Array, counter: jax.Array, count: int) -> jax.Array:
    """[count] draws strictly between 0 and 1. Each value of `counter` gives a key of its own."""
    key = jax.random.wrap_key_data(seed + put(jnp.zeros(2, jnp.uint32), 1, counter), impl="threefry2x32")
    return (jax.random.bits(key, (count,), jnp.uint32) + 0.5) / 2.0**32


def logit(value: Any) -> jax.Array:
    return jnp.log(value / (1 - value))


def log_logistic(value: Any) -> jax.Array:
    """The log of the standard logistic density."""
    return -jnp.abs(value) - 2 * jnp.log(1 + jnp.exp(-jnp.abs(value)))


def durations_of(state: State, nodes: jax.Array) -> jax.Array:
    """The time from each of these nodes to its parent; 0 for the root and the node above it."""
    parents = take(state.parents, nodes)
    return jnp.where(parents == state.above_root, 0.0, take(state.heights, parents) - take(state.heights, nodes))


def all_durations(state: State) -> jax.Array:
    """[2n]: `durations_of` every node."""
    return jnp.where(state.parents == state.above_root, 0.0, take(state.heights, state.parents) - state.heights)


def neighbours(state: State, node: jax.Array) -> jax.Array:
    """[3]: a node's two children, then its parent."""
    return jnp.append(at(state.children, node), at(state.parents, node))
