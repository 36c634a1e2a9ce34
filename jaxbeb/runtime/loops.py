"""Loops whose length is data, and that stay in place under vmap."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax


@jax.custom_batching.custom_vmap
def largest(counts: jax.Array) -> jax.Array:
    """The maximum, taken over any vmapped axes too.

    With a batched trip count, every iteration would copy the loop's whole state to mask the finished members.
    """
    return counts.max()


@largest.def_vmap
def _largest_over_batch(_size: int, _batched: Any, counts: jax.Array) -> tuple[jax.Array, bool]:
    return largest(counts), False


def repeat[State](
    count: jax.Array, step: Callable[[jax.Array, State], State], state: State, first: jax.Array | None = None
) -> State:
    """Run steps `first` to `count`, or as many as any member of a batch needs; extra steps must be harmless."""
    return lax.fori_loop(0 if first is None else -largest(-first), largest(count), step, state)


def repeat_backwards[State](count: jax.Array, step: Callable[[jax.Array, State], State], state: State) -> State:
    last = largest(count) - 1
    return repeat(count, lambda done, state: step(last - done, state), state)


def at(array: jax.Array, index: jax.Array) -> jax.Array:
    """array[index], without the code that wraps negative indices."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def read(array: jax.Array, start: jax.Array, size: int) -> jax.Array:
    return lax.dynamic_slice_in_dim(array, start, size, allow_negative_indices=False)


def write(array: jax.Array, start: jax.Array | int, values: jax.Array) -> jax.Array:
    return lax.dynamic_update_slice_in_dim(array, values, start, 0, allow_negative_indices=False)


def take(array: jax.Array, indices: jax.Array) -> jax.Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(array: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    return array.at[indices].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def transposed(matrices: jax.Array) -> jax.Array:
    """A real transpose. Folded into a product's left factor, it would send XLA's CPU backend down a slow path."""
    return lax.optimization_barrier(matrices.mT)
