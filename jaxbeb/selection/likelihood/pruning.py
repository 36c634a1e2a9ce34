"""Felsenstein's pruning over a plan's tiles, and its reverse pass.

The reverse pass is written out because autodiff through the loop is several times slower. Both passes are plain
JAX, so forward-mode autodiff of the pair gives exact second derivatives.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.runtime.loops import add_at, at, read, repeat, repeat_backwards, take, write
from jaxbeb.selection.likelihood.plan import GROUP, STATES, TILE, Plan

TINY = 1e-290  # stands in for a total of zero, where a site is impossible


class Messages(NamedTuple):
    """What each subtree tells its parent."""

    store: jax.Array  # [blocks, 64, 64]; see `plan`
    log_scales: jax.Array  # [rows]; what each row of the store was divided by, in all


def scales_shape(plan: Plan) -> tuple[int, ...]:
    return (plan.block_capacity * TILE,)


def rows_of(store: jax.Array, rows: jax.Array) -> jax.Array:
    return take(store.reshape(-1, STATES), rows)


def add_to_rows(store: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    return add_at(store.reshape(-1, STATES), rows, values).reshape(store.shape)


def _total(partial: jax.Array) -> jax.Array:
    """What a row is divided by. Its logarithm is added back at the root, so it needs no derivative."""
    return jnp.maximum(lax.stop_gradient(partial).sum(-1), TINY)


def cleared(adjoint: jax.Array, plan: Plan) -> jax.Array:
    """The adjoint, with zeros in every block that a reverse pass reads."""
    zeros = jnp.zeros((GROUP * plan.width, TILE, STATES))
    n_read = jnp.maximum(plan.n_blocks, plan.label_blocks[-1] + len(zeros))  # the last group of matrices overhangs
    return repeat(-(-n_read // len(zeros)), lambda i, array: write(array, i * len(zeros), zeros), adjoint)


def forward(frequencies: jax.Array, plan: Plan, messages: Messages) -> tuple[jax.Array, Messages]:
    """The log-likelihood of each pattern, padded; minus infinity where it is impossible.

    The store must already hold the ambiguity rows and every branch's matrix.
    """

    def send_up(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        store, log_scales = state
        left, right = at(plan.sources, step)
        partial = rows_of(store, left) * rows_of(store, right)
        total = _total(partial)
        message = partial @ take(store, at(plan.matrix, step)) / total[..., None]
        log_scale = take(log_scales, left) + take(log_scales, right) + jnp.log(total)
        target = at(plan.target, step)
        return write(store, target, message), write(log_scales, target * TILE, log_scale.ravel())

    log_scales = jnp.where(plan.resume, messages.log_scales, 0.0)
    first = plan.resume * plan.n_background_steps
    store, log_scales = repeat(plan.n_steps, send_up, (messages.store, log_scales), first=first)

    def meet_at_root(step: jax.Array, log_likelihoods: jax.Array) -> jax.Array:
        rows = at(plan.root_sources, step)
        likelihood = rows_of(store, rows[0]) * rows_of(store, rows[1]) * rows_of(store, rows[2]) @ frequencies
        logs = jnp.log(jnp.maximum(likelihood, TINY)) + take(log_scales, rows).sum(0)
        return write(log_likelihoods, step, jnp.where(likelihood > TINY, logs, -jnp.inf)[None])

    log_likelihoods = repeat(plan.n_root_steps, meet_at_root, jnp.zeros(plan.root_sources[:, 0].shape))
    return log_likelihoods.ravel(), Messages(store, log_scales)


def backward(
    frequencies: jax.Array, plan: Plan, messages: Messages, pattern_weights: jax.Array, adjoint: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The gradient of the weighted sum of the log-likelihoods: in the frequencies, and in the store.

    The second is written into `adjoint`, a spare store.
    """
    store = messages.store
    weights = pattern_weights.reshape(plan.root_sources[:, 0].shape)

    def leave_root(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        adjoint, by_frequency = state
        rows = at(plan.root_sources, step)
        a, b, c = (rows_of(store, rows[side]) for side in range(3))
        likelihood = jnp.maximum(a * b * c @ frequencies, TINY)
        unit = lax.stop_gradient(1 / likelihood)  # a quotient's derivative squares the divisor, which could underflow
        share = (at(weights, step) * unit / (likelihood * unit))[..., None]
        by_row = jnp.stack([b * c, a * c, a * b]) * (share * frequencies)
        return add_to_rows(adjoint, rows, by_row), by_frequency + (share * (a * b * c)).sum((0, 1))

    adjoint, by_frequency = repeat(plan.n_root_steps, leave_root, (cleared(adjoint, plan), jnp.zeros(STATES)))

    def send_down(step: jax.Array, adjoint: jax.Array) -> jax.Array:
        rows = at(plan.sources, step)
        matrix = at(plan.matrix, step)
        left, right = rows_of(store, rows[0]), rows_of(store, rows[1])
        partial = left * right
        above = read(adjoint, at(plan.target, step), plan.width) / _total(partial)[..., None]
        below = above @ take(store, matrix).mT
        adjoint = add_to_rows(adjoint, rows, jnp.stack([below * right, below * left]))
        return add_at(adjoint, matrix, partial.mT @ above)

    return by_frequency, repeat_backwards(plan.n_steps, send_down, adjoint)
