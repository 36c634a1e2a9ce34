"""The prior density of a state, with respect to its scalars as they are held, its heights and its log rates."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.dating.mcmc.state import ANCESTRAL, FREQUENCIES, GROWTH, INVARIANT, LATER_SIZES, POP_SIZE, T50, Model, State
from jaxbeb.dating.mcmc.steps import put
from jaxbeb.dating.model.demography import Demography, log_coalescent
from jaxbeb.dating.model.parameters import COALESCENTS
from jaxbeb.dating.model.substitution import frequencies_of
from jaxbeb.runtime.loops import at


class Ranks(NamedTuple):
    """How many tips and coalescences come before each. Equal heights come in the order of their numbers."""

    tips: Any  # [2n - 1] int32
    nodes: Any


def ranks_of(heights: jax.Array) -> Ranks:
    own, n_tips = heights[:-1], len(heights) // 2
    numbers = jnp.arange(len(own), dtype=jnp.int32)
    before = (own < own[:, None]) | ((own == own[:, None]) & (numbers < numbers[:, None]))
    return Ranks(before[:, :n_tips].sum(1, dtype=jnp.int32), before[:, n_tips:].sum(1, dtype=jnp.int32))


def ranks_after_move(ranks: Ranks, heights: jax.Array, node: jax.Array, old_height: jax.Array) -> Ranks:
    own, n_tips, new_height = heights[:-1], len(heights) // 2, at(heights, node)
    nodes = ranks.nodes + (new_height < own) - (old_height < own).astype(jnp.int32)
    return Ranks(
        put(ranks.tips, node, (own[:n_tips] <= new_height).sum(dtype=jnp.int32)),
        put(nodes, node, (own[n_tips:] < new_height).sum(dtype=jnp.int32)),
    )


def values_of(xp: Any, scalars: Any) -> tuple[Any, Any]:
    """The log of each scalar's value, and of 1 minus it for a proportion."""
    is_proportion = np.isin(np.arange(scalars.shape[-1]), (INVARIANT, ANCESTRAL))
    log_rest = xp.where(is_proportion, -xp.logaddexp(0.0, scalars), 0.0)
    return scalars + log_rest, log_rest


def demography_of(xp: Any, scalars: Any, ends: Any = None) -> Demography:
    values = xp.exp(values_of(xp, scalars)[0])
    sizes = xp.concatenate([values[..., POP_SIZE, None], values[..., LATER_SIZES:]], -1)
    return Demography._make((*(values[..., k, None] for k in (POP_SIZE, GROWTH, ANCESTRAL, T50)), sizes, ends))


def log_scalars_prior(xp: Any, model: Model, scalars: Any) -> Any:
    """[..., scalars]: a term for each, to which `model.log_constant` adds."""
    terms, (log_value, log_rest) = model.prior, values_of(xp, scalars)
    value, index = xp.exp(log_value), np.arange(scalars.shape[-1])
    density = terms.constant + (terms.log_power + 1) * log_value + (terms.rest_power + 1) * log_rest
    density -= terms.linear * value + terms.square * value**2 + terms.log_square * (log_value - terms.centre) ** 2
    density = xp.where((value >= terms.lower) & (value <= terms.upper), density, -xp.inf)
    # A flat Dirichlet has the Jacobian of the product of all four frequencies.
    is_frequency = (index >= FREQUENCIES) & (index < FREQUENCIES + 3)
    density = xp.where(is_frequency, xp.log(frequencies_of(xp, scalars)).sum(-1, keepdims=True) / 3, density)
    step = scalars - scalars[..., np.where(index == LATER_SIZES, POP_SIZE, np.maximum(index - 1, 0))]
    density = xp.where(index >= LATER_SIZES, step - xp.exp(step), density)
    return xp.where(model.is_free, density, 0.0)


def log_tree_prior(model: Model, demography: Demography, state: State, ranks: Ranks) -> jax.Array:
    def density(kind: str) -> jax.Array:
        n_tips, own = state.n_tips, demography
        if kind == "skyline":
            closes_group = ranks.nodes[n_tips:] + 1 == state.group_ends[:, None]
            own = own._replace(ends=jnp.where(closes_group, state.heights[n_tips:-1], 0.0).sum(1))
        return log_coalescent(jnp, kind, own, state.heights[:-1], ranks.tips - ranks.nodes)

    return lax.switch(model.coalescent, [partial(density, kind) for kind in COALESCENTS])
