"""What a compiled sweep is given and carries along, and the Metropolis-Hastings test that all its moves share.

A chain's target is likelihood^a x prior^b x reference^c, and `powers` is (a, b, c).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbeb.dating.evidence.reference_distribution import Clades, ReferenceDistribution, log_reference_tree
from jaxbeb.dating.mcmc.partials import Partials
from jaxbeb.dating.mcmc.scalar_moves import ScalarMove
from jaxbeb.dating.mcmc.state import Model, Sites, State
from jaxbeb.dating.model.clocks import STRICT, log_rates_prior
from jaxbeb.dating.model.demography import Demography
from jaxbeb.dating.model.log_prior import Ranks, log_tree_prior
from jaxbeb.dating.model.substitution import Process
from jaxbeb.runtime.loops import at, write

_SITE_EFFICIENCY = 0.7  # repeated changes at a site hide some; any value gives the right answer


class SweepPlan(NamedTuple):
    """What the chains of a batch have in common."""

    sites: Sites
    model: Model
    reference: ReferenceDistribution
    uses_reference: Any
    # Each [rows]. The first row and the last before the tour go nowhere, and only bring the chain up to date.
    moves: ScalarMove
    bounds: Any  # [3]: where the rows before the tour start and end, and where those after it end
    tree_moves: Any  # [tree moves]: their cumulative chances
    n_records: Any
    only_evaluates: Any  # each record starts from its own state, and nothing moves


class ChainTask(NamedTuple):
    """What one chain is to do in one call."""

    states: State  # [records]; a chain starts from the first
    steps: Any  # [tree moves + rows]
    powers: Any  # [records, 3]
    sweeps_each: Any  # of a record; in a batch, all make as many as any needs
    seed: Any  # [2] uint32


class Position(NamedTuple):
    """A state, with all that follows from it and is replaced when a move is accepted."""

    state: State
    ranks: Ranks
    process: Process
    sigma: Any
    demography: Demography
    scalar_densities: Any  # [2]: the log prior and the log reference density of the scalars
    tree_densities: Any  # [2]: those of the genealogy and its branch rates


class RunningChain(NamedTuple):
    position: Position
    clades: Clades
    partials: Partials
    n_tried: Any  # moves so far, which is also the counter of the random stream
    counts: Any  # [tree moves + rows, 2]: tried and accepted


def with_tree_densities(plan: SweepPlan, position: Position, clades: Clades) -> Position:
    """The position with `tree_densities` worked out afresh."""
    state = position.state
    prior = log_tree_prior(plan.model, position.demography, state, position.ranks)
    prior += log_rates_prior(plan.model, position.sigma, state.log_rates)
    reference = lax.cond(
        plan.uses_reference,
        lambda: log_reference_tree(plan.reference, clades, plan.model, position.sigma, state),
        lambda: jnp.zeros(()),
    )
    return position._replace(tree_densities=jnp.stack([prior, reference]))


def accepts(old: Position, new: Position, powers: jax.Array, log_hastings: Any, draw: jax.Array) -> jax.Array:
    """The Metropolis-Hastings test, with a uniform `draw`. It fails if any term is NaN."""
    changes = new.scalar_densities + new.tree_densities - old.scalar_densities - old.tree_densities
    changes = jnp.append(new.state.log_likelihood - old.state.log_likelihood, changes)
    return jnp.log(draw) < (powers * changes).sum() + log_hastings


def effective_sites(plan: SweepPlan, powers: jax.Array) -> jax.Array:
    """How many sites' worth of information the target has on a branch's length; 0 under a strict clock.

    The reference distribution holds a length about as firmly as the likelihood does.
    """
    sites = _SITE_EFFICIENCY * plan.sites.weights.sum() * (powers[0] + powers[2])
    return jnp.where(plan.model.clock == STRICT, 0.0, sites)


def counted(chain: RunningChain, move: Any, is_tried: Any, is_accepted: Any) -> RunningChain:
    """The chain with one more try of a move on record."""
    counts = at(chain.counts, move) + jnp.stack([is_tried, is_accepted])
    return chain._replace(n_tried=chain.n_tried + is_tried, counts=write(chain.counts, move, counts[None]))
