"""The prior density of a state, with respect to its scalars as they are held, its heights and its log rates.

`xp` is NumPy or jax.numpy.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.dating.mcmc.state import Model, State
from jaxbeb.dating.mcmc.steps import put
from jaxbeb.dating.model.demography import Demography, log_coalescent
from jaxbeb.dating.model.parameters import COALESCENTS, PLACE, layout_of
from jaxbeb.dating.model.substitution import frequencies_of
from jaxbeb.runtime.loops import at


class Ranks(NamedTuple):
    """How many tips and coalescences come before each node. Equal heights come in the order of their numbers."""

    tips: Any  # [2n - 1] int32
    nodes: Any  # [2n - 1] int32


def ranks_of(heights: jax.Array) -> Ranks:
    """Rank a state's [2n] heights by comparing every pair, since a CPU kernel cannot sort."""
    n_tips = len(heights) // 2
    finite = heights[:-1]
    numbers = jnp.arange(len(finite), dtype=jnp.int32)
    before = (finite < finite[:, None]) | ((finite == finite[:, None]) & (numbers < numbers[:, None]))
    return Ranks(before[:, :n_tips].sum(1, dtype=jnp.int32), before[:, n_tips:].sum(1, dtype=jnp.int32))


def ranks_after_move(ranks: Ranks, heights: jax.Array, node: jax.Array, old_height: jax.Array) -> Ranks:
    """Update the ranks in linear time, when only one coalescence has changed its height."""
    n_tips = len(heights) // 2
    finite = heights[:-1]
    new_height = at(heights, node)
    nodes = ranks.nodes + (new_height < finite) - (old_height < finite).astype(jnp.int32)
    return Ranks(
        put(ranks.tips, node, (finite[:n_tips] <= new_height).sum(dtype=jnp.int32)),
        put(nodes, node, (finite[n_tips:] < new_height).sum(dtype=jnp.int32)),
    )


def log_values_of(xp: Any, scalars: Any) -> tuple[Any, Any]:
    """The log of each scalar's value; and of 1 minus it for a proportion, or else 0. Each is [..., scalars]."""
    log_rest = xp.where(layout_of(scalars).is_proportion, -xp.logaddexp(0.0, scalars), 0.0)
    return scalars + log_rest, log_rest


def demography_of(xp: Any, scalars: Any, ends: Any = None) -> Demography:
    """The coalescent's parameters, each [..., 1]. A field of `Demography` is filled from the row of its name."""
    values = xp.exp(log_values_of(xp, scalars)[0])
    named = {name: values[..., PLACE[name], None] for name in Demography._fields if name in PLACE}
    sizes = xp.concatenate([named["pop_size"], values[..., layout_of(scalars).later_sizes]], -1)
    return Demography(**named, sizes=sizes, ends=ends)


def log_scalars_prior(xp: Any, model: Model, scalars: Any) -> Any:
    """A term for each of [..., scalars], with its transform's Jacobian. `model.log_constant` completes their sum."""
    layout = layout_of(scalars)
    terms = model.prior
    log_value, log_rest = log_values_of(xp, scalars)
    value = xp.exp(log_value)
    density = terms.constant + (terms.log_power + 1) * log_value + (terms.rest_power + 1) * log_rest
    density -= terms.linear * value + terms.square * value**2 + terms.log_square * (log_value - terms.centre) ** 2
    density = xp.where((value >= terms.lower) & (value <= terms.upper), density, -xp.inf)

    # A flat Dirichlet has the Jacobian of the product of all four frequencies, which the three ratios share.
    log_jacobian = xp.log(frequencies_of(xp, scalars)).sum(-1, keepdims=True)
    density = xp.where(layout.is_frequency, log_jacobian / 3, density)

    # A skyline's later size over the one before it is a unit exponential.
    places = np.arange(len(layout.rows))
    previous = places.copy()
    previous[layout.later_sizes] = layout.sizes[:-1]
    log_ratio = scalars - scalars[..., previous]
    density = xp.where(previous != places, log_ratio - xp.exp(log_ratio), density)
    return xp.where(model.is_free, density, 0.0)


def log_tree_prior(model: Model, demography: Demography, state: State, ranks: Ranks) -> jax.Array:
    """The coalescent's density of the state's genealogy."""
    n_tips = state.n_tips

    def density(kind: str) -> jax.Array:
        ends = None
        if kind == "skyline":
            closes_group = ranks.nodes[n_tips:] + 1 == state.group_ends[:, None]
            ends = jnp.where(closes_group, state.heights[n_tips:-1], 0.0).sum(1)
        return log_coalescent(jnp, kind, demography._replace(ends=ends), state.heights[:-1], ranks.tips - ranks.nodes)

    return lax.switch(model.coalescent, [partial(density, kind) for kind in COALESCENTS])
