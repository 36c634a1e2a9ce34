"""The compiled sampler. A sweep tries each scalar move once, then tours the tree and tries three moves at each node.

The tour is an Euler tour, whose place is part of the state. A step along it permutes the places, and a move keeps the
place, so stopping at the first return to the root leaves the target as it is even though the tree changes on the way.
Run backwards, it is the tour of the tree's mirror image, so with children in random order it is its own reverse.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.dating.evidence.reference_distribution import (
    Clades,
    Working,
    log_working_scalars,
    log_working_tree,
    renewed_clades,
    tip_clades,
)
from jaxbeb.dating.mcmc import scalar_moves, tree_moves
from jaxbeb.dating.mcmc.partials import Evolution, Store, log_likelihood_at, new_store, point, spare_slot
from jaxbeb.dating.mcmc.scalar_moves import ScalarMove
from jaxbeb.dating.mcmc.state import Model, Sites, State
from jaxbeb.dating.mcmc.steps import chosen, neighbours, put, uniforms, until_done, when
from jaxbeb.dating.mcmc.tree_moves import TREE_MOVES
from jaxbeb.dating.model.clocks import STRICT, log_rates_prior, sigma_of
from jaxbeb.dating.model.demography import Demography
from jaxbeb.dating.model.log_prior import (
    Ranks,
    demography_of,
    log_scalars_prior,
    log_tree_prior,
    ranks_after_move,
    ranks_of,
)
from jaxbeb.dating.model.substitution import Process, process
from jaxbeb.runtime.loops import at, repeat, write

RECORDS = 32  # in one call
_SITE_EFFICIENCY = 0.7  # repeated changes at a site hide some; any value gives the right answer


class Plan(NamedTuple):
    """What the chains of a batch have in common."""

    sites: Sites
    model: Model
    working: Working
    uses_working: Any
    # Each [rows]. The first row and the last before the tour go nowhere, and only bring the chain up to date.
    moves: ScalarMove
    bounds: Any  # [3]: the rows before the tour, then any after it
    tree_moves: Any  # [kinds]: their cumulative chances
    n_records: Any
    only_evaluates: Any  # each record starts from its own state, and nothing moves


class Task(NamedTuple):
    states: State  # [RECORDS]; a chain starts from the first
    steps: Any  # [kinds + rows]
    powers: Any  # [RECORDS, 3]: of the likelihood, the prior and the working distribution
    sweeps_each: Any  # of a record; in a batch, all make as many as any needs
    seed: Any  # [2] uint32


class Outcome(NamedTuple):
    states: State  # [RECORDS]
    log_densities: Any  # [RECORDS, 2]: of the prior and the working distribution
    counts: Any  # [kinds + rows, 2]: tried and accepted


class _Chain(NamedTuple):
    """A state, with all that follows from it."""

    state: State
    ranks: Ranks
    process: Process
    sigma: Any
    demography: Demography
    of_scalars: Any  # [2]: the log prior and the log working density
    of_tree: Any


class _Run(NamedTuple):
    chain: _Chain
    clades: Clades
    store: Store
    counter: Any
    counts: Any


def _with_tree_densities(plan: Plan, chain: _Chain, clades: Clades) -> _Chain:
    state, model = chain.state, plan.model
    prior = log_tree_prior(model, chain.demography, state, chain.ranks)
    prior += log_rates_prior(model, chain.sigma, state.log_rates)
    working = lax.cond(
        plan.uses_working,
        lambda: log_working_tree(plan.working, clades, model, chain.sigma, state),
        lambda: jnp.zeros(()),
    )
    return chain._replace(of_tree=jnp.stack([prior, working]))


def _is_accepted(old: _Chain, new: _Chain, powers: jax.Array, log_hastings: Any, draw: jax.Array) -> jax.Array:
    """Never if any term is NaN."""
    changes = new.of_scalars + new.of_tree - old.of_scalars - old.of_tree
    changes = jnp.append(new.state.log_likelihood - old.state.log_likelihood, changes)
    return jnp.log(draw) < (powers * changes).sum() + log_hastings


def _worth_in_sites(plan: Plan, powers: jax.Array) -> jax.Array:
    """Of the target's hold on a branch's length. The working distribution's is like the likelihood's."""
    return jnp.where(
        plan.model.clock == STRICT, 0.0, _SITE_EFFICIENCY * plan.sites.weights.sum() * (powers[0] + powers[2])
    )


def _counted(run: _Run, kind: Any, is_tried: Any, is_accepted: Any) -> _Run:
    counts = at(run.counts, kind) + jnp.stack([is_tried, is_accepted])
    return run._replace(counter=run.counter + is_tried, counts=write(run.counts, kind, counts[None]))


def _next_place(state: State, node: jax.Array, corner: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Corners 0 and 1 face a node's children and 2 its parent. The tour turns back at tips and above the root."""
    faced = at(neighbours(state, node), corner)
    stays = (faced < state.n_tips) | (faced == state.above_root)
    arrives = jnp.where(corner < 2, 0, 1 + (at(state.children, faced)[1] == node).astype(jnp.int32))
    return jnp.where(stays, node, faced), jnp.where(stays, lax.rem(corner + 1, jnp.int32(3)), arrives)


def _postorder(state: State) -> tuple[jax.Array, jax.Array]:
    """The coalescences, and slots for them that are reused as on a stack, and so stay in the processor's cache."""
    n_tips = state.n_tips

    def step(_: Any, carry: Any) -> Any:
        node, corner, done, depth, order, slots = carry
        leaves = corner == 2
        depth += jnp.where(leaves, 1 - (at(state.children, node) >= n_tips).sum(dtype=jnp.int32), 0)
        order, slots = write(order, done, node[None]), write(slots, node, (n_tips + depth - 1)[None])
        return *_next_place(state, node, corner), done + leaves, depth, order, slots

    zero, numbers = jnp.int32(0), jnp.arange(2 * n_tips, dtype=jnp.int32)
    start = state.children[-1, 0], zero, zero, zero, numbers[: n_tips - 1], numbers
    return lax.fori_loop(0, 3 * (n_tips - 1), step, start)[-2:]


def _move_scalars(plan: Plan, task: Task, powers: jax.Array, part: jax.Array, run: _Run) -> _Run:
    """After part 0, every coalescence's own slot points to the root."""
    sites, model, n_tips = plan.sites, plan.model, run.chain.state.n_tips
    (order, stack), worth = _postorder(run.chain.state), _worth_in_sites(plan, powers)
    numbers = jnp.arange(2 * n_tips, dtype=jnp.int32)

    def step(row: jax.Array, run: _Run) -> _Run:
        old, move = run.chain, jax.tree.map(lambda column: at(column, row), plan.moves)
        draws, kind = uniforms(task.seed, run.counter, scalar_moves.N_DRAWS + 1), len(TREE_MOVES) + row
        state, log_hastings = scalar_moves.propose(old.state, model, order, move, at(task.steps, kind), worth, draws)
        is_first, is_last = row == 0, row == plan.bounds[1] - 1
        ranks = when((move.stretch != 0) | is_first, lambda _: ranks_of(state.heights), old.ranks)
        is_stale = is_first & plan.uses_working & (numbers >= n_tips) & (numbers < state.above_root)
        clades = renewed_clades(plan.working, run.clades, state, ranks, is_stale)
        own = when(move.needs_likelihood, lambda _: process(sites, state.scalars), old.process)
        evolution = Evolution(sites, model, own, sigma_of(jnp, model, state.scalars))
        slots = jnp.where(is_last, numbers, stack)

        def prune(index: jax.Array, store: Store) -> Store:
            node = at(order, index)
            return point(store, evolution, state, slots, node, at(state.parents, node))

        store = repeat(jnp.where(move.needs_likelihood, jnp.int32(n_tips - 2), 0), prune, run.store)
        log_likelihood = when(
            move.needs_likelihood,
            lambda _: log_likelihood_at(store, evolution, state, slots, order[-1]),
            state.log_likelihood,
        )
        of_scalars = [
            log_scalars_prior(jnp, model, state.scalars).sum() + model.log_constant,
            jnp.where(plan.uses_working, log_working_scalars(plan.working, model, state.scalars), 0.0),
        ]
        state, demography = state._replace(log_likelihood=log_likelihood), demography_of(jnp, state.scalars)
        new = _Chain(state, ranks, own, evolution.sigma, demography, jnp.stack(of_scalars), old.of_tree)
        new = _with_tree_densities(plan, new, clades)
        is_accepted = is_first | is_last | _is_accepted(old, new, powers, log_hastings, draws[-1])
        run = run._replace(chain=chosen(is_accepted, new, old), clades=clades, store=store)
        return _counted(run, kind, jnp.array(True), is_accepted)

    return repeat(at(plan.bounds, part + 1), step, run, at(plan.bounds, part))


def _tour(plan: Plan, task: Task, powers: jax.Array, is_wanted: jax.Array, run: _Run) -> _Run:
    numbers = jnp.arange(2 * run.chain.state.n_tips, dtype=jnp.int32)
    evolution = Evolution(plan.sites, plan.model, run.chain.process, run.chain.sigma)
    worth = _worth_in_sites(plan, powers)

    def step(carry: tuple[_Run, Any, Any, Any, Any]) -> tuple[_Run, Any, Any, Any, Any]:
        run, slots, node, corner, is_busy = carry
        old, draws = run.chain, uniforms(task.seed, run.counter, tree_moves.N_DRAWS + 2)
        kind = (plan.tree_moves[:-1] < draws[-2]).sum(dtype=jnp.int32)
        proposal = tree_moves.propose(old.state, node, corner, kind, at(task.steps, kind), old.sigma, worth, draws)
        state, forks, is_valid = proposal.state, proposal.forks, proposal.is_valid & is_busy
        n_forks = jnp.where(is_valid, proposal.n_forks, 0)

        def repoint(index: jax.Array, carry: tuple[Store, Any, Any]) -> tuple[Store, Any, Any]:
            (store, slots, is_stale), fork, is_wanted = carry, at(forks, index), index < n_forks
            slots = put(slots, jnp.where(is_wanted, fork, -1), spare_slot(slots, fork))
            store = point(store, evolution, state, slots, fork, at(forks, index + 1), is_wanted)
            return store, slots, is_stale | (is_wanted & ((numbers == fork) | (numbers == node)))

        store, new_slots, is_stale = repeat(n_forks, repoint, (run.store, slots, numbers < 0))

        def judge(kept: Any) -> Any:
            ranks = ranks_after_move(old.ranks, state.heights, node, at(old.state.heights, node))
            clades = renewed_clades(plan.working, run.clades, state, ranks, is_stale & plan.uses_working)
            moved = state._replace(log_likelihood=log_likelihood_at(store, evolution, state, new_slots, node))
            new = _with_tree_densities(plan, old._replace(state=moved, ranks=ranks), clades)
            is_accepted = is_valid & _is_accepted(old, new, powers, proposal.log_hastings, draws[-1])
            found = moved, ranks, new.of_tree, clades, new_slots, is_accepted
            return when(is_accepted, lambda kept: chosen(is_accepted, found, kept), kept)

        kept = old.state, old.ranks, old.of_tree, run.clades, slots, jnp.array(False)
        now, ranks, of_tree, clades, slots, is_accepted = when(is_valid, judge, kept)
        onward, next_corner = _next_place(now, node, corner)
        leaves = is_busy & (onward != node)
        store = when(leaves, lambda store: point(store, evolution, now, slots, node, onward, leaves), store)
        run = run._replace(chain=old._replace(state=now, ranks=ranks, of_tree=of_tree), clades=clades, store=store)
        is_home = (onward == now.children[-1, 0]) & (next_corner == 0)
        return _counted(run, kind, is_busy, is_accepted), slots, onward, next_corner, is_busy & ~is_home

    start = run, numbers, run.chain.state.children[-1, 0], jnp.int32(0), is_wanted
    return until_done(lambda carry: carry[-1], step, start)[0]


def advance(plan: Plan, task: Task) -> Outcome:
    def record(index: jax.Array, carry: tuple[_Run, State, Any]) -> tuple[_Run, State, Any]:
        run, states, log_densities = carry
        powers, given = at(task.powers, index), jax.tree.map(lambda leaf: at(leaf, index), task.states)
        run = run._replace(chain=run.chain._replace(state=chosen(plan.only_evaluates, given, run.chain.state)))
        n_parts = 1 + (plan.bounds[2] > plan.bounds[1]).astype(jnp.int32)

        def sweep_part(count: jax.Array, run: _Run) -> _Run:
            part = lax.rem(count, n_parts)
            run = _move_scalars(plan, task, powers, part, run)
            return _tour(plan, task, powers, (part == 0) & ~plan.only_evaluates, run)

        run = repeat(task.sweeps_each * n_parts, sweep_part, run)
        states = jax.tree.map(lambda held, leaf: write(held, index, leaf[None]), states, run.chain.state)
        return run, states, write(log_densities, index, (run.chain.of_scalars + run.chain.of_tree)[None])

    state, zeros = jax.tree.map(lambda leaf: leaf[0], task.states), jnp.zeros(2)
    derived = jax.eval_shape(
        lambda: (
            ranks_of(state.heights),
            process(plan.sites, state.scalars),
            zeros[0],
            demography_of(jnp, state.scalars),
        )
    )
    chain = _Chain._make((state, *jax.tree.map(jnp.zeros_like, derived), zeros, zeros))
    counts = jnp.zeros((len(task.steps), 2), jnp.int32)
    run = _Run(chain, tip_clades(plan.working, state), new_store(plan.sites), jnp.uint32(0), counts)
    run, states, log_densities = repeat(plan.n_records, record, (run, task.states, jnp.zeros((RECORDS, 2))))
    return Outcome(states, log_densities, run.counts)
