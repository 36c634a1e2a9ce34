"""exp(Q t) for every branch by uniformisation, and its reverse pass.

With R = I + Q / rate, exp(Q t) is the sum over k of Poisson(k; rate t) R^k. The powers are shared by all branches
of a label, so a group of matrices is one product. A long branch is halved until the series is short, then
squared. Unlike an eigendecomposition this is smooth where eigenvalues coincide, accepts zero frequencies, and
keeps tiny probabilities accurate, since nothing is subtracted.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.runtime.loops import add_at, at, read, repeat, take, transposed, write
from jaxbeb.selection.likelihood.generators import Generators
from jaxbeb.selection.likelihood.plan import GROUP, STATES, Plan

TERMS = 20
REACH = 1.5  # the largest Poisson mean for which TERMS terms are exact to 1e-15
MAX_SQUARINGS = 60
_SLOWEST_RATE = 1e-30  # stands in for the rate of a generator that is all zeros

Pair = tuple[jax.Array, jax.Array]


class Exponentials(NamedTuple):
    """The `BranchMatrices` of branches that each evolve under their label's generator."""

    generators: Generators
    lengths: jax.Array  # [blocks]; one per branch, then zeros

    @staticmethod
    def saved_shape(plan: Plan) -> tuple[int, ...]:
        """That of each label's powers of R."""
        return plan.label_capacity, TERMS, STATES, STATES

    def fill(self, store: jax.Array, saved: jax.Array, plan: Plan) -> Pair:
        series, squarings = _expand(self, plan)
        return _fill_matrices(self.generators, store, saved, series, squarings, plan)

    def pull_back(self, adjoint: jax.Array, saved: jax.Array, plan: Plan) -> "Exponentials":
        series, pull_back_series, squarings = jax.vjp(lambda branches: _expand(branches, plan), self, has_aux=True)
        return pull_back_series(_pull_back_matrices(self.generators, adjoint, saved, series, squarings, plan))[0]


class Series(NamedTuple):
    """The differentiable inputs of the matrix products."""

    steps: jax.Array  # [labels, 64, 64]; R transposed
    weights: jax.Array  # [blocks, TERMS]


def _expand(branches: Exponentials, plan: Plan) -> tuple[Series, jax.Array]:
    """The series, and how often each block's matrix is to be squared."""
    rates, steps = _uniformised(branches.generators.matrices())
    label = (jnp.arange(plan.block_capacity)[:, None] >= plan.label_blocks[1:-1]).sum(1)
    weights, squarings = _halved(take(rates, label) * take(branches.lengths, plan.branch_of_block))
    return Series(steps, weights), squarings


def one_matrix(generators: Generators, length: jax.Array) -> jax.Array:
    """A lone branch's transposed matrix under one generator, by Horner's rule. Forward mode can differentiate it."""
    rate, step = _uniformised(generators.matrices()[0])
    (weights,), (squarings,) = _halved((rate * length)[None])
    times_step = generators.product_with(step)
    identity = jnp.eye(STATES)
    matrix = lax.scan(
        lambda total, weight: (times_step(total) + weight * identity, None), 0 * identity, weights, reverse=True
    )[0]
    return repeat(squarings, lambda _, matrix: matrix @ matrix, matrix)


def _uniformised(generators: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The rate, and R transposed."""
    # Any rate at or above the fastest exit gives the same exponential, so it needs no derivative.
    rates = lax.stop_gradient(jnp.maximum(-jnp.diagonal(generators, axis1=-2, axis2=-1).min(-1), _SLOWEST_RATE))
    return rates, jnp.eye(STATES) + generators.mT / rates[..., None, None]


def _halved(means: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The weights of the powers, once each mean is within reach, and how many halvings that took."""
    squarings = jnp.clip(jnp.ceil(jnp.log2(lax.stop_gradient(means) / REACH)), 0, MAX_SQUARINGS)
    return _poisson(means * jnp.exp2(-squarings)), squarings.astype(jnp.int32)


@jax.custom_jvp
def _poisson(means: jax.Array) -> jax.Array:
    """[..., TERMS] probabilities, as products rather than logarithms so that a mean of zero is no special case."""
    counts = jnp.arange(TERMS)
    terms = jnp.exp(-means)[..., None] / jnp.cumprod(jnp.maximum(counts, 1.0))
    power = means[..., None]
    for bit in range(TERMS.bit_length()):
        terms *= jnp.where(counts >> bit & 1, power, 1.0)
        power *= power
    return terms


@_poisson.defjvp
def _poisson_slope(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    terms = _poisson(*primals)
    previous = jnp.pad(terms[..., :-1], ((0, 0), (1, 0)))
    return terms, (previous - terms) * tangents[0][..., None]


class _Group(NamedTuple):
    """Consecutive blocks, with weights of zero past the end of the current label."""

    start: jax.Array
    weights: jax.Array
    squarings: jax.Array


def _group_count(plan: Plan, label: jax.Array) -> jax.Array:
    return -((at(plan.label_blocks, label) - at(plan.label_blocks, label + 1)) // (GROUP * plan.width))


def _group(series: Series, squarings: jax.Array, plan: Plan, label: jax.Array, index: jax.Array) -> _Group:
    size = GROUP * plan.width
    end = at(plan.label_blocks, label + 1)
    start = jnp.minimum(at(plan.label_blocks, label) + index * size, end)
    live = start + jnp.arange(size) < end
    weights = jnp.where(live[:, None], read(series.weights, start, size), 0.0)
    return _Group(start, weights, jnp.where(live, read(squarings, start, size), 0))


def _sum_series(weights: jax.Array, powers: jax.Array) -> jax.Array:
    return (weights @ powers.reshape(TERMS, -1)).reshape(-1, STATES, STATES)


def _longest(squarings: jax.Array, width: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The `width` branches with the most squarings to go, those counts, and the counts without them."""
    chosen = lax.top_k(squarings.astype(jnp.float32), width)[1]
    counts = take(squarings, chosen)
    return chosen, counts[:, None, None], add_at(squarings, chosen, -counts)


def _rounds(group: _Group, width: int) -> jax.Array:
    """How many calls of `_longest` reach every branch that needs squaring."""
    return -(-(group.squarings > 0).sum() // width)


def _fill_matrices(
    generators: Generators, store: jax.Array, all_powers: jax.Array, series: Series, squarings: jax.Array, plan: Plan
) -> tuple[jax.Array, jax.Array]:
    """Write each branch's transposed matrix into `store`, and each label's powers into `all_powers`."""

    def square_long_branches(_: jax.Array, state: Pair) -> Pair:
        matrices, remaining = state
        chosen, counts, remaining = _longest(remaining, plan.width)
        squared = repeat(counts, lambda done, p: jnp.where(done < counts, p @ p, p), take(matrices, chosen))
        return matrices.at[chosen].set(squared, mode="promise_in_bounds"), remaining

    def fill_label(label: jax.Array, state: Pair) -> Pair:
        store, all_powers = state
        times_step = generators.product_with(at(series.steps, label))
        powers = lax.scan(lambda power, _: (times_step(power), power), jnp.eye(STATES), length=TERMS)[1]

        def fill_group(index: jax.Array, store: jax.Array) -> jax.Array:
            # Blocks past the label's end are overwritten by a later label or by the pruning.
            group = _group(series, squarings, plan, label, index)
            state = _sum_series(group.weights, powers), group.squarings
            return write(store, group.start, repeat(_rounds(group, plan.width), square_long_branches, state)[0])

        return repeat(_group_count(plan, label), fill_group, store), write(all_powers, label, powers[None])

    return repeat(plan.n_labels, fill_label, (store, all_powers), first=plan.resume)


def _pull_back_matrices(
    generators: Generators, adjoint: jax.Array, all_powers: jax.Array, series: Series, squarings: jax.Array, plan: Plan
) -> Series:
    """The gradient in the series, given the gradient in the matrices."""

    def pull_label(label: jax.Array, gradient: Series) -> Series:
        powers = at(all_powers, label)
        step = at(series.steps, label)

        def pull_group(index: jax.Array, state: Pair) -> Pair:
            by_power, by_weight = state
            group = _group(series, squarings, plan, label, index)

            def undo_squarings(_: jax.Array, state: Pair) -> Pair:
                by_matrix, remaining = state
                chosen, counts, remaining = _longest(remaining, plan.width)

                # Powers of one matrix commute, so the squarings can be undone in rising order and none is stored.
                def undo(done: jax.Array, state: Pair) -> Pair:
                    slope, matrix = state
                    return jnp.where(done < counts, slope @ matrix + matrix @ slope, slope), matrix @ matrix

                start = take(by_matrix, chosen), _sum_series(take(group.weights, chosen), powers).mT
                return by_matrix.at[chosen].set(repeat(counts, undo, start)[0], mode="promise_in_bounds"), remaining

            by_matrix = read(adjoint, group.start, len(group.weights))
            by_matrix = repeat(_rounds(group, plan.width), undo_squarings, (by_matrix, group.squarings))[0]
            flat = by_matrix.reshape(len(by_matrix), -1)
            return (
                by_power + (transposed(group.weights) @ flat).reshape(powers.shape),
                write(by_weight, group.start, transposed(powers.reshape(TERMS, -1) @ flat.T)),
            )

        by_power, by_weight = repeat(_group_count(plan, label), pull_group, (jnp.zeros_like(powers), gradient.weights))
        times_transpose = generators.product_with(step.mT)

        # Horner's rule: the total gradient in power k is its own plus what power k + 1 = step @ power k passes down.
        def pass_down(done: jax.Array, state: Pair) -> Pair:
            above, by_step = state
            k = TERMS - 2 - done
            return at(by_power, k) + times_transpose(above), by_step + above @ at(powers, k).mT

        by_step = lax.fori_loop(0, TERMS - 1, pass_down, (by_power[-1], jnp.zeros_like(step)))[1]
        return Series(write(gradient.steps, label, by_step[None]), by_weight)

    return repeat(plan.n_labels, pull_label, jax.tree.map(jnp.zeros_like, series))
