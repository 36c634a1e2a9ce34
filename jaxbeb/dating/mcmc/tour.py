"""The part of a sweep that walks round the tree, and tries a tree move at each of a node's three corners.

It is an Euler tour, whose place is part of the state. A step along it permutes the places, and a move keeps the
place, so stopping at the first return to the root leaves the target as it is even though the tree changes on the way.
Run backwards, it is the tour of the tree's mirror image, so with children in random order it is its own reverse.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.dating.evidence.reference_distribution import Clades, renewed_clades
from jaxbeb.dating.mcmc import tree_moves
from jaxbeb.dating.mcmc.chain import (
    ChainTask,
    RunningChain,
    SweepPlan,
    accepts,
    counted,
    effective_sites,
    with_tree_densities,
)
from jaxbeb.dating.mcmc.partials import Evolution, Partials, log_likelihood_at, point, spare_slot
from jaxbeb.dating.mcmc.state import State
from jaxbeb.dating.mcmc.steps import chosen, neighbours, put, uniforms, until_done, when
from jaxbeb.dating.model.log_prior import Ranks, ranks_after_move
from jaxbeb.runtime.loops import at, repeat

PARENT_CORNER = 2  # corners 0 and 1 face a node's children


class _Visit(NamedTuple):
    chain: RunningChain
    slots: Any  # [2n]: where each node's partial likelihoods are
    node: Any
    corner: Any
    is_touring: Any  # in a batch, a chain that has finished waits for the others


class _Decision(NamedTuple):
    """All that a tree move changes if it is accepted."""

    state: State
    ranks: Ranks
    tree_densities: Any
    clades: Clades
    slots: Any
    is_accepted: Any


def next_place(state: State, node: jax.Array, corner: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The node and corner that the tour comes to next. It turns back at tips and above the root."""
    faced = at(neighbours(state, node), corner)
    stays = (faced < state.n_tips) | (faced == state.above_root)
    arrives = jnp.where(corner < PARENT_CORNER, 0, 1 + (at(state.children, faced)[1] == node).astype(jnp.int32))
    return jnp.where(stays, node, faced), jnp.where(stays, lax.rem(corner + 1, jnp.int32(3)), arrives)


def _repointed(
    visit: _Visit, evolution: Evolution, proposal: tree_moves.Proposal, n_forks: jax.Array
) -> tuple[Partials, Any, Any]:
    """Turn the partial likelihoods of the forks that a proposal passed towards the moved node.

    They go into spare slots, so a rejection has nothing to undo. Also returns the proposal's slots, and [2n] flags
    for the nodes whose clades it changes.
    """
    numbers = jnp.arange(len(visit.slots), dtype=jnp.int32)

    def repoint(index: jax.Array, carry: tuple[Partials, Any, Any]) -> tuple[Partials, Any, Any]:
        partials, slots, is_stale = carry
        fork = at(proposal.forks, index)
        is_wanted = index < n_forks
        slots = put(slots, jnp.where(is_wanted, fork, -1), spare_slot(slots, fork))
        partials = point(partials, evolution, proposal.state, slots, fork, at(proposal.forks, index + 1), is_wanted)
        return partials, slots, is_stale | (is_wanted & ((numbers == fork) | (numbers == visit.node)))

    return repeat(n_forks, repoint, (visit.chain.partials, visit.slots, numbers < 0))


def tour(
    plan: SweepPlan, task: ChainTask, powers: jax.Array, is_wanted: jax.Array, chain: RunningChain
) -> RunningChain:
    """Go once round the tree. At the start, every coalescence's own slot must point to the root."""
    evolution = Evolution(plan.sites, plan.model, chain.position.process, chain.position.sigma)
    n_sites = effective_sites(plan, powers)

    def step(visit: _Visit) -> _Visit:
        chain, slots, node, corner, is_touring = visit
        old = chain.position
        draws = uniforms(task.seed, chain.n_tried, tree_moves.N_DRAWS + 2)  # also to pick the move and to accept it
        move = (plan.tree_moves[:-1] < draws[-2]).sum(dtype=jnp.int32)
        proposal = tree_moves.propose(old.state, node, corner, move, at(task.steps, move), old.sigma, n_sites, draws)
        is_valid = proposal.is_valid & is_touring
        partials, new_slots, is_stale = _repointed(visit, evolution, proposal, jnp.where(is_valid, proposal.n_forks, 0))

        def decide(rejected: _Decision) -> _Decision:
            state = proposal.state
            ranks = ranks_after_move(old.ranks, state.heights, node, at(old.state.heights, node))
            clades = renewed_clades(plan.reference, chain.clades, state, ranks, is_stale & plan.uses_reference)
            state = state._replace(log_likelihood=log_likelihood_at(partials, evolution, state, new_slots, node))
            new = with_tree_densities(plan, old._replace(state=state, ranks=ranks), clades)
            is_accepted = is_valid & accepts(old, new, powers, proposal.log_hastings, draws[-1])
            accepted = _Decision(state, ranks, new.tree_densities, clades, new_slots, is_accepted)
            return when(is_accepted, lambda kept: chosen(is_accepted, accepted, kept), rejected)

        rejected = _Decision(old.state, old.ranks, old.tree_densities, chain.clades, slots, jnp.array(False))
        state, ranks, tree_densities, clades, slots, is_accepted = when(is_valid, decide, rejected)

        next_node, next_corner = next_place(state, node, corner)
        leaves = is_touring & (next_node != node)
        partials = when(leaves, lambda held: point(held, evolution, state, slots, node, next_node, leaves), partials)
        position = old._replace(state=state, ranks=ranks, tree_densities=tree_densities)
        chain = chain._replace(position=position, clades=clades, partials=partials)
        chain = counted(chain, move, is_touring, is_accepted)
        is_home = (next_node == state.root) & (next_corner == 0)
        return _Visit(chain, slots, next_node, next_corner, is_touring & ~is_home)

    first = chain.position.state
    start = _Visit(chain, jnp.arange(2 * first.n_tips, dtype=jnp.int32), first.root, jnp.int32(0), is_wanted)
    return until_done(lambda visit: visit.is_touring, step, start).chain
