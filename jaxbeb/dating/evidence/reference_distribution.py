"""The density of the working distribution, from which generalised stepping-stone sets out.

It draws the scalars from a Student t, and then a tree from the root down: each clade's split (conditional clade
probabilities, Larget 2013), each height as a share of the room below its parent, and each branch's rate. Clades that
every fitted tree has are the backbone, which is never broken. A split that was not seen deals out the largest backbone
clades within its clade, its units, at random. `working_fit` fits all this and draws from it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.dating.evidence.student import log_kernel
from jaxbeb.dating.mcmc.state import RATE, Model, State
from jaxbeb.dating.mcmc.steps import all_durations, log_logistic, put, until_done
from jaxbeb.dating.model.log_prior import Ranks
from jaxbeb.runtime.loops import at


class Laws(NamedTuple):
    """For the node that ends a clade, and the branch above it."""

    intercept: Any  # of the logit of its share of the room
    per_log_room: Any
    per_log_rate: Any
    per_log_size: Any
    log_scale: Any
    substitutions: Any  # the branch's likelihood is taken as Poisson, with this count
    sites: Any  # and this many sites
    log_factorial: Any  # of the count


class Working(NamedTuple):
    centre: Any  # [scalars]
    whitening: Any  # [scalars, scalars]; 0 for those that are not free
    log_constant: Any  # of the Student t and of the uniform group sizes
    log_rate: Any  # about which the laws are centred
    tip_keys: Any  # [2n] uint64; a clade's key is the sum of its tips'
    clade_keys: Any  # [rows] rising; the last row stands for any other clade
    is_backbone: Any  # [rows]
    log_unseen: Any  # [rows]: the chance of a split at random
    laws: Any  # [rows, laws]
    split_keys: Any  # [splits] rising
    log_seen: Any  # [splits]
    log_factorials: Any  # [n + 1]
    log_harmonics: Any  # [n + 1]


class Clades(NamedTuple):
    """What the density needs of a topology, for each node."""

    keys: Any
    oldest_tip: Any  # its height
    sizes: Any
    units: Any  # 1 for a backbone clade
    log_splits: Any
    laws: Any  # [laws, 2n]


def split_key(first: Any, second: Any) -> Any:
    return first * second + first + second


def share_law(xp: Any, laws: Laws, log_room: Any, log_rate: Any, sizes: Any) -> Any:
    """The middle of the logistic law of a node's logit share. For the root, the room is 1 and the logit is a log."""
    return (
        laws.intercept + laws.per_log_room * log_room + laws.per_log_rate * log_rate + laws.per_log_size * xp.log(sizes)
    )


def lognormal_rate_law(xp: Any, laws: Laws, sigma: Any, exposure: Any) -> tuple[Any, Any]:
    """The mean and precision of a log rate, given the branch's length at the clock rate."""
    prior, median = sigma**-2, xp.exp(-(sigma**2) / 2)
    expected, seen = laws.sites * exposure, xp.where(exposure > 0, laws.substitutions, 0)
    mode = median * (prior + seen) / (prior + expected * median)
    precision = prior + expected * mode
    return xp.log(mode) - expected * mode / precision**2 / 2, precision


def exponential_rate_law(xp: Any, laws: Laws, exposure: Any) -> tuple[Any, Any]:
    """The shape and inverse scale of a rate's gamma law."""
    return 1 + xp.where(exposure > 0, laws.substitutions, 0), 1 + laws.sites * exposure


def log_working_scalars(working: Working, model: Model, scalars: Any) -> Any:
    whitened = (working.whitening * (scalars - working.centre)).sum(-1)
    return working.log_constant + log_kernel(jnp, whitened, model.is_free.sum())


def _found(keys: jax.Array, key: jax.Array) -> jax.Array:
    """The last row if it is not there."""
    row = jnp.minimum(jnp.searchsorted(keys, key), len(keys) - 1)
    return jnp.where(at(keys, row) == key, row, len(keys) - 1)


def tip_clades(working: Working, state: State) -> Clades:
    """Right for the tips only."""
    ones, rows = jnp.ones_like(state.parents), jax.vmap(lambda key: _found(working.clade_keys, key))(working.tip_keys)
    return Clades(working.tip_keys, state.heights, ones, ones, jnp.zeros_like(state.heights), working.laws[rows].T)


def renewed_clades(working: Working, clades: Clades, state: State, ranks: Ranks, is_stale: jax.Array) -> Clades:
    count = len(state.heights)
    numbers, none = jnp.arange(count, dtype=jnp.int32), count * count

    def renew_youngest(carry: tuple[Clades, jax.Array]) -> tuple[Clades, jax.Array]:
        clades, queue = carry
        node = jnp.where(queue.min() < none, lax.rem(queue.min(), jnp.int32(count)), count)
        first, second = (
            jax.tree.map(lambda own, child=child: at(own, child), clades[:4]) for child in at(state.children, node)
        )
        key, units = first[0] + second[0], first[3] + second[3]
        row, factorials = _found(working.clade_keys, key), working.log_factorials
        # k of u units go to one side with a chance in proportion to 1 / (k (u - k)), as in Aldous (1996).
        at_random = at(factorials, first[3] - 1) + at(factorials, second[3] - 1) - at(factorials, units - 1)
        at_random += at(working.log_unseen, row) - at(working.log_harmonics, units - 1)
        seen = at(working.log_seen, _found(working.split_keys, split_key(first[0], second[0])))
        own = (
            key,
            jnp.maximum(first[1], second[1]),
            first[2] + second[2],
            jnp.where(at(working.is_backbone, row), 1, units),
            jnp.logaddexp(seen, at_random),
        )
        laws = jnp.where(numbers == node, at(working.laws, row)[:, None], clades.laws)
        renewed = [put(held, node, value) for held, value in zip(clades[:-1], own, strict=True)]
        return Clades._make((*renewed, laws)), put(queue, node, none)

    queue = jnp.where(is_stale, jnp.append(ranks.nodes, jnp.int32(0)) * count + numbers, none)
    return until_done(lambda carry: carry[1].min() < none, renew_youngest, (clades, queue))[0]


def log_working_tree(working: Working, clades: Clades, model: Model, sigma: jax.Array, state: State) -> jax.Array:
    """Of the topology, heights and rates. Single precision is ample for terms of this size, and much faster."""
    inner, durations = slice(state.n_tips, -1), all_durations(state)
    log_rate, is_root = state.scalars[RATE], state.parents[inner] == state.above_root
    below = (state.heights[inner] - clades.oldest_tip[inner]).astype(jnp.float32)
    above = jnp.where(is_root, 1, durations[inner].astype(jnp.float32))
    log_below, log_above, log_room = jnp.log(below), jnp.log(above), jnp.log(jnp.where(is_root, 1, below + above))
    laws, sizes = Laws(*clades.laws[:, inner]), clades.sizes[inner].astype(jnp.float32)
    middle = share_law(jnp, laws, log_room, (log_rate - working.log_rate).astype(jnp.float32), sizes)
    shares = log_logistic((log_below - log_above - middle) * jnp.exp(-laws.log_scale)) - laws.log_scale
    tree = (clades.log_splits[inner] + (shares + log_room - log_below - log_above)).sum()

    own, log_rates = Laws(*clades.laws[:, :-1]), state.log_rates[:-1].astype(jnp.float32)
    exposure = (durations[:-1] * jnp.exp(log_rate)).astype(jnp.float32)

    def exponential() -> jax.Array:
        shape, inverse_scale = exponential_rate_law(jnp, own, exposure)
        terms = shape * (jnp.log(inverse_scale) + log_rates) - inverse_scale * jnp.exp(log_rates)
        return (terms - jnp.where(exposure > 0, own.log_factorial, 0)).sum(dtype=float)

    def lognormal() -> jax.Array:
        mean, precision = lognormal_rate_law(jnp, own, sigma.astype(jnp.float32), exposure)
        return (jnp.log(precision / np.float32(2 * np.pi)) - precision * (log_rates - mean) ** 2).sum(dtype=float) / 2

    rates = lax.switch(model.clock, (lambda: jnp.zeros(()), exponential, lognormal))
    keeps_backbone = (clades.units[inner] == 1).sum() == working.is_backbone.sum()
    return jnp.where(keeps_backbone, tree + rates, -jnp.inf)
