"""Felsenstein's pruning over a plan's tiles, and its reverse pass.

The reverse pass is written out because autodiff through the loop is several times slower. Both passes are plain
JAX, so forward-mode autodiff of the pair gives exact second derivatives.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.runtime.loops import add_at, at, read, repeat, repeat_backwards, take, write
from jaxbeb.selection.likelihood import transitions
from jaxbeb.selection.likelihood.plan import GROUP, STATES, TILE, Plan

TINY = 1e-290  # stands in for a total of zero, where a site is impossible


class Chain(NamedTuple):
    """A reversible Markov chain on a tree."""

    generators: jax.Array  # [labels, 64, 64]; the rate matrix on each kind of branch
    frequencies: jax.Array  # [64]; stationary for every generator
    lengths: jax.Array  # [blocks]; one per branch, then zeros


class Workspace(NamedTuple):
    """What the forward pass leaves for the reverse one. Callers donate it, which avoids page faults."""

    store: Any  # [blocks, 64, 64]
    log_scales: Any  # [rows]; what each row of the store was divided by, in all
    powers: Any  # [labels, TERMS, 64, 64]


def workspace_shapes(plan: Plan) -> tuple[tuple[int, ...], ...]:
    """Unless a pass resumes, its contents do not matter: the passes write all that they read."""
    blocks = plan.block_capacity
    return (blocks, TILE, STATES), (blocks * TILE,), (plan.label_capacity, transitions.TERMS, STATES, STATES)


def rows_of(store: jax.Array, rows: jax.Array) -> jax.Array:
    return take(store.reshape(-1, STATES), rows)


def add_to_rows(store: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    return add_at(store.reshape(-1, STATES), rows, values).reshape(store.shape)


def _total(partial: jax.Array) -> jax.Array:
    """What a row is divided by. Its logarithm is added back at the root, so it needs no derivative."""
    return jnp.maximum(lax.stop_gradient(partial).sum(-1), TINY)


def with_matrices(chain: Chain, plan: Plan, workspace: Workspace) -> tuple[jax.Array, jax.Array]:
    """The store, with its ambiguity rows and every branch's matrix written; and the powers that made those."""
    series, squarings = transitions.expand(chain.generators, chain.lengths, plan)
    store = write(workspace.store, 0, plan.ambiguities.reshape(-1, TILE, STATES))
    return transitions.fill_matrices(store, workspace.powers, series, squarings, plan)


def cleared(adjoint: jax.Array, plan: Plan) -> jax.Array:
    """With zeros in every block that a reverse pass reads."""
    zeros = jnp.zeros((GROUP * plan.width, TILE, STATES))
    n_read = jnp.maximum(plan.n_blocks, plan.label_blocks[-1] + len(zeros))  # the last group of matrices overhangs
    return repeat(-(-n_read // len(zeros)), lambda i, array: write(array, i * len(zeros), zeros), adjoint)


def forward(chain: Chain, plan: Plan, workspace: Workspace) -> tuple[jax.Array, Workspace]:
    """The log-likelihood of each pattern, padded; minus infinity where it is impossible."""
    store, powers = with_matrices(chain, plan, workspace)

    def send_up(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        store, log_scales = state
        left, right = at(plan.sources, step)
        partial = rows_of(store, left) * rows_of(store, right)
        total = _total(partial)
        message = partial @ take(store, at(plan.matrix, step)) / total[..., None]
        log_scale = take(log_scales, left) + take(log_scales, right) + jnp.log(total)
        target = at(plan.target, step)
        return write(store, target, message), write(log_scales, target * TILE, log_scale.ravel())

    log_scales = jnp.where(plan.resume, workspace.log_scales, 0.0)
    store, log_scales = repeat(plan.n_steps, send_up, (store, log_scales), first=plan.resume * plan.n_background_steps)

    def meet_at_root(step: jax.Array, log_likelihoods: jax.Array) -> jax.Array:
        rows = at(plan.root_sources, step)
        likelihood = rows_of(store, rows[0]) * rows_of(store, rows[1]) * rows_of(store, rows[2]) @ chain.frequencies
        logs = jnp.log(jnp.maximum(likelihood, TINY)) + take(log_scales, rows).sum(0)
        return write(log_likelihoods, step, jnp.where(likelihood > TINY, logs, -jnp.inf)[None])

    log_likelihoods = repeat(plan.n_root_steps, meet_at_root, jnp.zeros(plan.root_sources[:, 0].shape))
    return log_likelihoods.ravel(), Workspace(store, log_scales, powers)


def backward(
    chain: Chain, plan: Plan, workspace: Workspace, pattern_weights: jax.Array, adjoint: jax.Array
) -> tuple[Chain, jax.Array]:
    """The gradient of the weighted sum of the log-likelihoods. `adjoint` is a spare store, handed back."""
    store, weights = workspace.store, pattern_weights.reshape(plan.root_sources[:, 0].shape)

    def leave_root(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        adjoint, by_frequency = state
        rows = at(plan.root_sources, step)
        a, b, c = (rows_of(store, rows[side]) for side in range(3))
        likelihood = jnp.maximum(a * b * c @ chain.frequencies, TINY)
        unit = lax.stop_gradient(1 / likelihood)  # a quotient's derivative squares the divisor, which could underflow
        share = (at(weights, step) * unit / (likelihood * unit))[..., None]
        by_row = jnp.stack([b * c, a * c, a * b]) * (share * chain.frequencies)
        return add_to_rows(adjoint, rows, by_row), by_frequency + (share * (a * b * c)).sum((0, 1))

    adjoint, by_frequency = repeat(plan.n_root_steps, leave_root, (cleared(adjoint, plan), jnp.zeros(STATES)))

    def send_down(step: jax.Array, adjoint: jax.Array) -> jax.Array:
        rows, matrix = at(plan.sources, step), at(plan.matrix, step)
        left, right = rows_of(store, rows[0]), rows_of(store, rows[1])
        partial = left * right
        above = read(adjoint, at(plan.target, step), plan.width) / _total(partial)[..., None]
        below = above @ take(store, matrix).mT
        adjoint = add_to_rows(adjoint, rows, jnp.stack([below * right, below * left]))
        return add_at(adjoint, matrix, partial.mT @ above)

    adjoint = repeat_backwards(plan.n_steps, send_down, adjoint)
    return chain_gradient(chain, plan, workspace, adjoint, by_frequency), adjoint


def chain_gradient(
    chain: Chain, plan: Plan, workspace: Workspace, adjoint: jax.Array, by_frequency: jax.Array
) -> Chain:
    """The gradient in the chain, given that in the matrices, which `adjoint` holds."""
    series, pull_back, squarings = jax.vjp(
        lambda generators, lengths: transitions.expand(generators, lengths, plan),
        chain.generators,
        chain.lengths,
        has_aux=True,
    )
    by_generator, by_length = pull_back(
        transitions.pull_back_matrices(adjoint, workspace.powers, series, squarings, plan)
    )
    return Chain(by_generator, by_frequency, by_length)
