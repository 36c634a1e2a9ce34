"""The compiled sampler. A sweep tries each scalar move of its schedule, then tours the tree."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.dating.evidence.reference_distribution import log_reference_scalars, renewed_clades, tip_clades
from jaxbeb.dating.mcmc import scalar_moves
from jaxbeb.dating.mcmc.chain import (
    ChainTask,
    Position,
    RunningChain,
    SweepPlan,
    accepts,
    counted,
    effective_sites,
    with_tree_densities,
)
from jaxbeb.dating.mcmc.partials import Evolution, Partials, log_likelihood_at, new_partials, point
from jaxbeb.dating.mcmc.state import State
from jaxbeb.dating.mcmc.steps import chosen, uniforms, when
from jaxbeb.dating.mcmc.tour import PARENT_CORNER, next_place, tour
from jaxbeb.dating.mcmc.tree_moves import TREE_MOVES
from jaxbeb.dating.model.clocks import sigma_of
from jaxbeb.dating.model.log_prior import demography_of, log_scalars_prior, ranks_of
from jaxbeb.dating.model.substitution import process_of
from jaxbeb.runtime.loops import at, repeat, write

RECORDS = 32  # in one call


class ChainRecords(NamedTuple):
    """What one chain hands back from one call."""

    states: State  # [RECORDS]
    log_densities: Any  # [RECORDS, 2]: of the prior and the reference distribution
    counts: Any  # [tree moves + rows, 2]: tried and accepted


def _postorder(state: State) -> tuple[jax.Array, jax.Array]:
    """The [n - 1] coalescences with children before parents, and [2n] slots for the nodes' partial likelihoods.

    The slots are reused as on a stack, and so stay in the processor's cache.
    """
    n_tips = state.n_tips

    def step(_: Any, carry: Any) -> Any:
        node, corner, n_done, depth, order, slots = carry
        leaves = corner == PARENT_CORNER
        depth += jnp.where(leaves, 1 - (at(state.children, node) >= n_tips).sum(dtype=jnp.int32), 0)
        order = write(order, n_done, node[None])
        slots = write(slots, node, (n_tips + depth - 1)[None])
        return *next_place(state, node, corner), n_done + leaves, depth, order, slots

    zero = jnp.int32(0)
    numbers = jnp.arange(2 * n_tips, dtype=jnp.int32)
    start = state.root, zero, zero, zero, numbers[: n_tips - 1], numbers
    return lax.fori_loop(0, 3 * (n_tips - 1), step, start)[-2:]


def _pruned(
    partials: Partials, evolution: Evolution, state: State, order: jax.Array, slots: jax.Array, is_needed: jax.Array
) -> tuple[Partials, jax.Array]:
    """Felsenstein's pruning of the whole tree, and its log-likelihood. Unless `is_needed`, both stay as they were."""

    def prune(index: jax.Array, partials: Partials) -> Partials:
        node = at(order, index)
        return point(partials, evolution, state, slots, node, at(state.parents, node))

    partials = repeat(jnp.where(is_needed, jnp.int32(state.n_tips - 2), 0), prune, partials)
    log_likelihood = when(
        is_needed, lambda _: log_likelihood_at(partials, evolution, state, slots, order[-1]), state.log_likelihood
    )
    return partials, log_likelihood


def _scalar_densities(plan: SweepPlan, scalars: jax.Array) -> jax.Array:
    prior = log_scalars_prior(jnp, plan.model, scalars).sum() + plan.model.log_constant
    reference = jnp.where(plan.uses_reference, log_reference_scalars(plan.reference, plan.model, scalars), 0.0)
    return jnp.stack([prior, reference])


def _move_scalars(
    plan: SweepPlan, task: ChainTask, powers: jax.Array, part: jax.Array, chain: RunningChain
) -> RunningChain:
    """Try the scalar moves that come before the tour (`part` 0) or after it (1).

    After part 0, every coalescence's own slot points to the root.
    """
    sites, model = plan.sites, plan.model
    n_tips = chain.position.state.n_tips
    order, stack_slots = _postorder(chain.position.state)
    n_sites = effective_sites(plan, powers)
    numbers = jnp.arange(2 * n_tips, dtype=jnp.int32)

    def step(row: jax.Array, chain: RunningChain) -> RunningChain:
        old = chain.position
        move = jax.tree.map(lambda column: at(column, row), plan.moves)
        draws = uniforms(task.seed, chain.n_tried, scalar_moves.N_DRAWS + 1)  # the last is to accept it
        number = len(TREE_MOVES) + row
        state, log_hastings = scalar_moves.propose(
            old.state, model, order, move, at(task.steps, number), n_sites, draws
        )

        is_first = row == 0
        is_before_tour = row == plan.bounds[1] - 1
        ranks = when((move.stretch != 0) | is_first, lambda _: ranks_of(state.heights), old.ranks)
        is_stale = is_first & plan.uses_reference & (numbers >= n_tips) & (numbers < state.above_root)
        clades = renewed_clades(plan.reference, chain.clades, state, ranks, is_stale)
        process = when(move.needs_likelihood, lambda _: process_of(sites, state.scalars), old.process)
        evolution = Evolution(sites, model, process, sigma_of(jnp, model, state.scalars))
        slots = jnp.where(is_before_tour, numbers, stack_slots)
        partials, log_likelihood = _pruned(chain.partials, evolution, state, order, slots, move.needs_likelihood)

        new = old._replace(
            state=state._replace(log_likelihood=log_likelihood),
            ranks=ranks,
            process=process,
            sigma=evolution.sigma,
            scalar_densities=_scalar_densities(plan, state.scalars),
            demography=demography_of(jnp, state.scalars),
        )
        new = with_tree_densities(plan, new, clades)
        is_accepted = is_first | is_before_tour | accepts(old, new, powers, log_hastings, draws[-1])
        chain = chain._replace(position=chosen(is_accepted, new, old), clades=clades, partials=partials)
        return counted(chain, number, jnp.array(True), is_accepted)

    return repeat(at(plan.bounds, part + 1), step, chain, at(plan.bounds, part))


def _new_chain(plan: SweepPlan, task: ChainTask) -> RunningChain:
    """A chain at the task's first state. All that follows from the state is 0 until a sweep's first row fills it in."""
    state = jax.tree.map(lambda leaf: leaf[0], task.states)

    def shapes() -> tuple[Any, ...]:
        return ranks_of(state.heights), process_of(plan.sites, state.scalars), demography_of(jnp, state.scalars)

    ranks, process, demography = jax.tree.map(jnp.zeros_like, jax.eval_shape(shapes))
    return RunningChain(
        position=Position(state, ranks, process, jnp.zeros(()), demography, jnp.zeros(2), jnp.zeros(2)),
        clades=tip_clades(plan.reference, state),
        partials=new_partials(plan.sites),
        n_tried=jnp.uint32(0),
        counts=jnp.zeros((len(task.steps), 2), jnp.int32),
    )


def advance(plan: SweepPlan, task: ChainTask) -> ChainRecords:
    """Run one chain for `plan.n_records` records, each `task.sweeps_each` sweeps after the last."""

    def record(index: jax.Array, carry: tuple[RunningChain, State, Any]) -> tuple[RunningChain, State, Any]:
        chain, states, log_densities = carry
        powers = at(task.powers, index)
        given = jax.tree.map(lambda leaf: at(leaf, index), task.states)
        start = chosen(plan.only_evaluates, given, chain.position.state)
        chain = chain._replace(position=chain.position._replace(state=start))
        # One loop runs the scalar moves on either side of the tour, so that they are compiled only once.
        n_parts = 1 + (plan.bounds[2] > plan.bounds[1]).astype(jnp.int32)

        def sweep_part(count: jax.Array, chain: RunningChain) -> RunningChain:
            part = lax.rem(count, n_parts)
            chain = _move_scalars(plan, task, powers, part, chain)
            return tour(plan, task, powers, (part == 0) & ~plan.only_evaluates, chain)

        chain = repeat(task.sweeps_each * n_parts, sweep_part, chain)
        end = chain.position
        states = jax.tree.map(lambda held, leaf: write(held, index, leaf[None]), states, end.state)
        return chain, states, write(log_densities, index, (end.scalar_densities + end.tree_densities)[None])

    blank = _new_chain(plan, task), task.states, jnp.zeros((RECORDS, 2))
    chain, states, log_densities = repeat(plan.n_records, record, blank)
    return ChainRecords(states, log_densities, chain.counts)
