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

from jaxbeb.dating.mcmc.state import RATE, Model, Sites, State
from jaxbeb.dating.mcmc.steps import durations_of, neighbours
from jaxbeb.dating.model.clocks import relative_rates
from jaxbeb.dating.model.substitution import Process, transitions
from jaxbeb.runtime.loops import at, take, write
from jaxbeb.runtime.native import computed_once


class Store(NamedTuple):
    """Slot k < 2n starts as node k's. A coalescence has a spare n further on, and the last slot takes idle writes."""

    partials: Any  # [3n, categories, 4, patterns]
    exponents: Any  # [3n, categories, patterns]: the power of 2 that has been taken out


class Evolution(NamedTuple):
    """All that turns a state's branches into transition matrices."""

    sites: Sites
    model: Model
    process: Process
    sigma: Any


def new_store(sites: Sites) -> Store:
    n_tips, _, patterns = sites.tips.shape
    categories = sites.gamma_rates.shape[1]
    padded = jnp.pad(sites.tips, ((0, 2 * n_tips), (0, 0), (0, 0)), constant_values=1)
    return Store(
        jnp.broadcast_to(padded[:, None], (3 * n_tips, categories, 4, patterns)),
        jnp.zeros((3 * n_tips, categories, patterns), jnp.int32),
    )


def spare_slot(slots: jax.Array, node: jax.Array) -> jax.Array:
    return jnp.where(at(slots, node) == node, node + len(slots) // 2, node)


def _matrices(evolution: Evolution, state: State, node: jax.Array, others: jax.Array) -> jax.Array:
    sites, model, process, sigma = evolution
    branches = jnp.where(others == at(state.parents, node), node, others)
    rates = relative_rates(jnp, model, sites.normal_quantiles, sigma, take(state.log_rates, branches))
    lengths = computed_once(jnp.multiply)(rates * jnp.exp(state.scalars[RATE]), durations_of(state, branches))
    return computed_once(lambda own, lengths: transitions(own, lengths).astype(sites.tips.dtype))(process, lengths)


@computed_once
def _product(partials: jax.Array, slots: jax.Array, matrices: jax.Array) -> jax.Array:
    """[categories, 4, patterns]. Written-out sums beat a matrix product at four states."""
    product = jnp.ones((), partials.dtype)
    for slot, matrix in zip(slots, matrices, strict=True):
        below = at(partials, slot)
        product *= sum(matrix[:, :, base, None] * below[:, None, base] for base in range(4))
    return product


def _power_of_two(exponents: jax.Array, dtype: Any) -> jax.Array:
    """0 where it is too small to hold."""
    kind = np.finfo(dtype)
    biased = jnp.maximum(exponents + kind.maxexp - 1, 0).astype(f"int{kind.bits}")
    return lax.bitcast_convert_type(biased << kind.nmant, dtype)


@computed_once
def _exponents_of(product: jax.Array) -> jax.Array:
    kind = np.finfo(product.dtype)
    greatest = jnp.maximum(jnp.maximum(product[:, 0], product[:, 1]), jnp.maximum(product[:, 2], product[:, 3]))
    return (lax.bitcast_convert_type(greatest, f"int{kind.bits}") >> kind.nmant).astype(jnp.int32) - (kind.maxexp - 1)


def point(
    store: Store, evolution: Evolution, state: State, slots: jax.Array, node: Any, towards: Any, is_wanted: Any = True
) -> Store:
    """Fill a node's slot from its two neighbours other than `towards`."""
    around = neighbours(state, node)
    others = jnp.where(around[:2] == towards, around[2], around[:2])
    sources = take(slots, others)
    product = _product(store.partials, sources, _matrices(evolution, state, node, others))
    taken_out = _exponents_of(product)
    exponents = computed_once(lambda held, slots, new: at(held, slots[0]) + at(held, slots[1]) + new)(
        store.exponents, sources, taken_out
    )
    slot = jnp.where(is_wanted, at(slots, node), len(store.partials) - 1)
    scaled = product * _power_of_two(-taken_out, product.dtype)[:, None]
    return Store(write(store.partials, slot, scaled[None]), write(store.exponents, slot, exponents[None]))


def log_likelihood_at(store: Store, evolution: Evolution, state: State, slots: jax.Array, focus: Any) -> jax.Array:
    sites, process = evolution.sites, evolution.process
    around, dtype = neighbours(state, focus), store.partials.dtype
    sources, frequencies = take(slots, around), process.frequencies.astype(dtype)
    product = _product(store.partials, sources, _matrices(evolution, state, focus, around))
    exponents = computed_once(lambda held, slots: sum(at(held, slot) for slot in slots))(store.exponents, sources)
    return computed_once(_summed)(product, exponents, frequencies, process.p_invariant, sites.weights, sites.constant)


def _summed(product: Any, exponents: Any, frequencies: Any, p_invariant: Any, weights: Any, constant: Any) -> jax.Array:
    dtype, categories = product.dtype, len(product)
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
