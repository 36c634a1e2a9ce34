"""Proposals that change the scalars, and with them perhaps every height and rate. Each is a row of a schedule."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxbeb.dating.mcmc.state import Model, State
from jaxbeb.dating.mcmc.steps import all_durations, logit, put
from jaxbeb.dating.model.clocks import STRICT, pinned_share, sigma_of
from jaxbeb.dating.model.parameters import PLACE
from jaxbeb.runtime.loops import at, repeat, take, write

N_DRAWS = 3  # for the step's sign, its size and a skyline's group
_LOG_SPREAD = 0.3  # of step sizes: few are so small as to be wasted


class ScalarMove(NamedTuple):
    direction: Any  # [scalars]
    stretch: Any  # how far it goes in the log of every gap between a node and its older child
    regroups: Any  # it moves the end of one of the skyline's groups
    changes_rates: Any  # it changes the clock or the heights, so a relaxed clock's branch rates follow
    needs_likelihood: Any


def _stretched(state: State, order: jax.Array, factor: jax.Array, is_needed: jax.Array) -> jax.Array:
    """The heights with each gap between a node and its older child scaled, which is valid whatever the tips' dates."""

    def place(index: jax.Array, heights: jax.Array) -> jax.Array:
        node = at(order, index)
        pair = at(state.children, node)
        gap = at(state.heights, node) - take(state.heights, pair).max()
        return write(heights, node, (take(heights, pair).max() + factor * gap)[None])

    return repeat(jnp.where(is_needed, jnp.int32(len(order)), 0), place, state.heights)


def propose(
    state: State, model: Model, order: jax.Array, move: ScalarMove, step: jax.Array, sites: jax.Array, draws: jax.Array
) -> tuple[State, jax.Array]:
    """The proposed state and its log Hastings ratio, which is minus infinity if the state is not valid.

    `order` is a postorder of the coalescences, and `sites` is how many the target's likelihood is worth.
    """
    size = jnp.where(draws[0] < 0.5, step, -step) * jnp.exp(_LOG_SPREAD * logit(draws[1]))
    scalars = state.scalars + size * move.direction
    heights = _stretched(state, order, jnp.exp(size * move.stretch), move.stretch != 0)
    group = jnp.where(move.regroups, (draws[2] * (len(state.group_ends) - 1)).astype(jnp.int32), -1)
    end_shift = (jnp.sign(size) * jnp.ceil(jnp.minimum(jnp.abs(size), len(order)))).astype(jnp.int32)
    ends = put(state.group_ends, group, at(state.group_ends, group) + end_shift)
    moved = state._replace(scalars=scalars, heights=heights, group_ends=ends)

    before, after = all_durations(state), all_durations(moved)

    def rates_that_follow() -> tuple[jax.Array, jax.Array]:
        """New log rates and their log Jacobian.

        What the prior sets of each rate keeps its quantile, and what the data set keeps the branch's length.
        """
        old, new = sigma_of(jnp, model, state.scalars), sigma_of(jnp, model, scalars)
        log_rate = state.scalars[PLACE["clock_rate"]]
        faster = size * move.direction[PLACE["clock_rate"]]
        pinned = pinned_share(jnp.sqrt(old * new), sites * jnp.exp(log_rate + faster / 2) * jnp.sqrt(before * after))
        shift = jnp.where(pinned > 0, pinned * (jnp.log(before / after) - faster + (new**2 - old**2) / 2), 0.0)
        log_scale = (1 - pinned) * jnp.log(new / old)
        half = jnp.exp(log_scale / 2)  # on either side of the shift, so that the opposite step undoes this one
        return half * (half * (state.log_rates + old**2 / 2) + shift) - new**2 / 2, log_scale[:-1].sum()

    follows = (model.clock != STRICT) & move.changes_rates
    log_rates, log_jacobian = jax.lax.cond(follows, rates_that_follow, lambda: (state.log_rates, jnp.zeros(())))
    is_valid = (jnp.diff(ends, prepend=0) > 0).all() & ((after > 0) == (before > 0)).all()
    log_hastings = jnp.where(is_valid, len(order) * size * move.stretch + log_jacobian, -jnp.inf)
    return moved._replace(log_rates=log_rates), log_hastings
