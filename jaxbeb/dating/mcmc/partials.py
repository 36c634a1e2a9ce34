"""Partial likelihoods that point towards one node, the focus, where the likelihood is read.

Each other node holds the likelihood of all that lies on its far side from the focus. The model is reversible, so it
makes no difference where the root is. A change beside the focus then costs one reading, and moving the focus along a
branch one update, however large the tree.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.dating.mcmc.state import Model, Sites, State
from jaxbeb.dating.mcmc.steps import durations_of, neighbours
from jaxbeb.dating.model.clocks import relative_rates
from jaxbeb.dating.model.parameters import PLACE
from jaxbeb.dating.model.substitution import Process, transitions
from jaxbeb.runtime.loops import at, take, write
from jaxbeb.runtime.native import computed_once


class Partials(NamedTuple):
    """Slot k < 2n starts as node k's. A coalescence has a spare n further on, and the last slot takes idle writes."""

    values: Any  # [3n, categories, 4, patterns]
    exponents: Any  # [3n, categories, patterns]: the power of 2 that has been taken out


class Evolution(NamedTuple):
    """All that turns a state's branches into transition matrices."""

    sites: Sites
    model: Model
    process: Process
    sigma: Any


def new_partials(sites: Sites) -> Partials:
    """Slots in which only the tips' are filled."""
    n_tips, _, patterns = sites.tips.shape
    categories = sites.gamma_rates.shape[1]
    padded = jnp.pad(sites.tips, ((0, 2 * n_tips), (0, 0), (0, 0)), constant_values=1)
    return Partials(
        jnp.broadcast_to(padded[:, None], (3 * n_tips, categories, 4, patterns)),
        jnp.zeros((3 * n_tips, categories, patterns), jnp.int32),
    )


def spare_slot(slots: jax.Array, node: jax.Array) -> jax.Array:
    """Whichever of a coalescence's two slots it is not using."""
    return jnp.where(at(slots, node) == node, node + len(slots) // 2, node)


def _matrices(evolution: Evolution, state: State, node: jax.Array, others: jax.Array) -> jax.Array:
    """[others, categories, 4, 4]: the transition matrices between a node and some of its neighbours."""
    sites, model, process, sigma = evolution
    branches = jnp.where(others == at(state.parents, node), node, others)
    rates = relative_rates(jnp, model, sites.normal_quantiles, sigma, take(state.log_rates, branches))
    rates *= jnp.exp(state.scalars[PLACE["clock_rate"]])
    lengths = computed_once(jnp.multiply)(rates, durations_of(state, branches))
    return computed_once(lambda *arguments: transitions(*arguments).astype(sites.tips.dtype))(process, lengths)


@computed_once
def _product(values: jax.Array, slots: jax.Array, matrices: jax.Array) -> jax.Array:
    """[categories, 4, patterns]: the product of the slots' partial likelihoods, each carried along its branch.

    Written-out sums beat a matrix product at four states.
    """
    product = jnp.ones((), values.dtype)
    for slot, matrix in zip(slots, matrices, strict=True):
        below = at(values, slot)
        product *= sum(matrix[:, :, base, None] * below[:, None, base] for base in range(4))
    return product


def _power_of_two(exponents: jax.Array, dtype: Any) -> jax.Array:
    """2^exponents, made from its bits; 0 where it is too small to hold."""
    kind = np.finfo(dtype)
    biased = jnp.maximum(exponents + kind.maxexp - 1, 0).astype(f"int{kind.bits}")
    return lax.bitcast_convert_type(biased << kind.nmant, dtype)


@computed_once
def _exponents_of(product: jax.Array) -> jax.Array:
    """[categories, patterns]: the binary exponent of the greatest of the four bases' likelihoods."""
    kind = np.finfo(product.dtype)
    greatest = jnp.maximum(jnp.maximum(product[:, 0], product[:, 1]), jnp.maximum(product[:, 2], product[:, 3]))
    return (lax.bitcast_convert_type(greatest, f"int{kind.bits}") >> kind.nmant).astype(jnp.int32) - (kind.maxexp - 1)


def point(
    partials: Partials,
    evolution: Evolution,
    state: State,
    slots: jax.Array,
    node: Any,
    towards: Any,
    is_wanted: Any = True,
) -> Partials:
    """Fill a node's slot from its two neighbours other than `towards`."""
    around = neighbours(state, node)
    others = jnp.where(around[:2] == towards, around[2], around[:2])
    sources = take(slots, others)
    product = _product(partials.values, sources, _matrices(evolution, state, node, others))
    taken_out = _exponents_of(product)
    exponents = computed_once(lambda held, slots, new: at(held, slots[0]) + at(held, slots[1]) + new)(
        partials.exponents, sources, taken_out
    )
    slot = jnp.where(is_wanted, at(slots, node), len(partials.values) - 1)
    scaled = product * _power_of_two(-taken_out, product.dtype)[:, None]
    return Partials(write(partials.values, slot, scaled[None]), write(partials.exponents, slot, exponents[None]))


def log_likelihood_at(
    partials: Partials, evolution: Evolution, state: State, slots: jax.Array, focus: Any
) -> jax.Array:
    """The tree's log-likelihood, read at a node whose three neighbours point towards it."""
    sites, process = evolution.sites, evolution.process
    around = neighbours(state, focus)
    sources = take(slots, around)
    frequencies = process.frequencies.astype(partials.values.dtype)
    product = _product(partials.values, sources, _matrices(evolution, state, focus, around))
    exponents = computed_once(lambda held, slots: sum(at(held, slot) for slot in slots))(partials.exponents, sources)
    return computed_once(_summed)(product, exponents, frequencies, process.p_invariant, sites.weights, sites.constant)


def _summed(product: Any, exponents: Any, frequencies: Any, p_invariant: Any, weights: Any, constant: Any) -> jax.Array:
    """Mix the rate categories and the invariant sites at a common exponent, and add up the patterns' logs."""
    dtype = product.dtype
    categories = len(product)
    invariant = p_invariant.astype(dtype) * sum(frequencies[base] * constant[base] for base in range(4))
    common = jnp.where(invariant > 0, 0, exponents[0])
    for category in range(1, categories):
        common = jnp.maximum(common, exponents[category])
    variable = sum(
        sum(frequencies[base] * product[category, base] for base in range(4))
        * _power_of_two(exponents[category] - common, dtype)
        for category in range(categories)
    )
    logs = jnp.log(((1 - p_invariant) / categories).astype(dtype) * variable + invariant) + common * np.log(2)
    return computed_once(jnp.multiply)(weights, logs).sum()
