"""The passes of `pruning`, with an exponent for every state rather than one scale for a row.

A branch of some length mixes the states, so no entry of its message is far below the largest. Across a polytomy or
branches of length 0 nothing mixes them: the state that most tips have can underflow among the first few, and be lost.
These passes cannot lose it, and take longer. Exponents are constants to autodiff, so derivatives pass through the
mantissas alone, even where those are zero.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.runtime.loops import add_at, at, read, repeat, repeat_backwards, take, write
from jaxbeb.selection.likelihood import pruning
from jaxbeb.selection.likelihood.plan import STATES, TILE, Plan
from jaxbeb.selection.likelihood.pruning import Messages, add_to_rows, rows_of

_BIAS, _MANTISSA_BITS = 1023, 52  # of a double
_OF_ZERO = -1e15  # an exponent below that of any other number
# The slope in a length of 0 can exceed every double. It is cut to about 2^150, so that products of slopes stay finite.
_STEEPEST = 150


class _Wide(NamedTuple):
    """mantissas * 2^exponents, each [..., 64]."""

    mantissas: jax.Array
    exponents: jax.Array

    @property
    def magnitudes(self) -> jax.Array:
        """The whole part of each number's logarithm to base 2."""
        bits = lax.bitcast_convert_type(lax.stop_gradient(self.mantissas), jnp.int64)
        return jnp.where(self.mantissas > 0, self.exponents + (bits >> _MANTISSA_BITS) - _BIAS, _OF_ZERO)

    def with_exponents(self, exponents: jax.Array) -> "_Wide":
        """The same numbers, but for those so small that they become 0."""
        shifts = jnp.clip(self.exponents - exponents, -_BIAS, jnp.where(self.mantissas > 0, _BIAS, _STEEPEST))
        factors = lax.bitcast_convert_type((shifts.astype(jnp.int64) + _BIAS) << _MANTISSA_BITS, jnp.float64)
        return _Wide(self.mantissas * factors, exponents)

    def normalised(self) -> "_Wide":
        """The same numbers, with mantissas of 0, or from 1 to 2."""
        return self.with_exponents(jnp.where(self.mantissas > 0, self.magnitudes, self.exponents))

    def with_one_exponent(self) -> "_Wide":
        """The same numbers with the exponent of each row's largest, so that the row can be summed."""
        largest = self.magnitudes.max(-1, keepdims=True)
        return self.with_exponents(jnp.where(largest > _OF_ZERO, largest, 0.0))


def _times(left: _Wide, right: _Wide) -> _Wide:
    left, right = left.normalised(), right.normalised()
    return _Wide(left.mantissas * right.mantissas, left.exponents + right.exponents)


def _plus(left: _Wide, right: _Wide) -> _Wide:
    larger = jnp.maximum(left.magnitudes, right.magnitudes)
    exponents = jnp.where(larger > _OF_ZERO, larger, jnp.maximum(left.exponents, right.exponents))
    return _Wide(left.with_exponents(exponents).mantissas + right.with_exponents(exponents).mantissas, exponents)


def _message(exponents: jax.Array, mantissas: jax.Array, matrices: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A node's message, from two children's [2, width, TILE, 64]. A state that stays keeps its own exponent."""
    below = _times(*map(_Wide, mantissas, exponents))
    stays = _Wide(below.mantissas * jnp.diagonal(matrices, axis1=-2, axis2=-1)[:, None], below.exponents)
    summable = below.with_one_exponent()
    changes = _Wide(summable.mantissas @ (matrices * (1 - np.eye(STATES))), summable.exponents)
    sent = _plus(stays, changes)
    return sent.mantissas, sent.exponents


def _at_root(exponents: jax.Array, mantissas: jax.Array, frequencies: jax.Array) -> jax.Array:
    """The log-likelihoods, from three children's rows."""
    joint = reduce(_times, map(_Wide, mantissas, exponents), _Wide(frequencies, jnp.zeros(STATES))).with_one_exponent()
    total = joint.mantissas.sum(-1)
    logs = jnp.log(jnp.where(total > 0, total, 1.0)) + np.log(2) * joint.exponents[..., 0]
    return jnp.where(total > 0, logs, -jnp.inf)


def scales_shape(plan: Plan) -> tuple[int, ...]:
    """Here the `log_scales` are exponents, one for each number in the store."""
    return plan.block_capacity, TILE, STATES


def forward(frequencies: jax.Array, plan: Plan, messages: Messages) -> tuple[jax.Array, Messages]:
    """The log-likelihood of each pattern, padded; minus infinity where it is impossible.

    The store must already hold the ambiguity rows and every branch's matrix.
    """

    def send_up(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        store, exponents = state
        rows = at(plan.sources, step)
        target = at(plan.target, step)
        sent, scales = _message(rows_of(exponents, rows), rows_of(store, rows), take(store, at(plan.matrix, step)))
        return write(store, target, sent), write(exponents, target, scales)

    exponents = jnp.where(plan.resume, lax.stop_gradient(messages.log_scales), 0.0)
    first = plan.resume * plan.n_background_steps
    store, exponents = repeat(plan.n_steps, send_up, (messages.store, exponents), first=first)

    def meet_at_root(step: jax.Array, log_likelihoods: jax.Array) -> jax.Array:
        rows = at(plan.root_sources, step)
        logs = _at_root(rows_of(exponents, rows), rows_of(store, rows), frequencies)
        return write(log_likelihoods, step, logs[None])

    log_likelihoods = repeat(plan.n_root_steps, meet_at_root, jnp.zeros(plan.root_sources[:, 0].shape))
    return log_likelihoods.ravel(), Messages(store, exponents)


def backward(
    frequencies: jax.Array, plan: Plan, messages: Messages, pattern_weights: jax.Array, adjoint: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The gradient of the weighted sum of the log-likelihoods: in the frequencies, and in the store.

    The second is written into `adjoint`, a spare store.
    """
    store = messages.store
    exponents = lax.stop_gradient(messages.log_scales)
    weights = pattern_weights.reshape(plan.root_sources[:, 0].shape)

    def leave_root(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        adjoint, total = state
        rows = at(plan.root_sources, step)
        _, pull_back = jax.vjp(partial(_at_root, rows_of(exponents, rows)), rows_of(store, rows), frequencies)
        by_row, by_frequency = pull_back(at(weights, step))
        return add_to_rows(adjoint, rows, by_row), total + by_frequency

    adjoint, by_frequency = repeat(plan.n_root_steps, leave_root, (pruning.cleared(adjoint, plan), jnp.zeros(STATES)))

    def send_down(step: jax.Array, adjoint: jax.Array) -> jax.Array:
        rows = at(plan.sources, step)
        matrix = at(plan.matrix, step)
        message = partial(_message, rows_of(exponents, rows))
        _, pull_back, _ = jax.vjp(message, rows_of(store, rows), take(store, matrix), has_aux=True)
        by_row, by_matrix = pull_back(read(adjoint, at(plan.target, step), plan.width))
        return add_at(add_to_rows(adjoint, rows, by_row), matrix, by_matrix)

    return by_frequency, repeat_backwards(plan.n_steps, send_down, adjoint)
