"""The density of the reference distribution, from which generalised stepping-stone sets out (Fan et al. 2011).

It draws the scalars from a Student t, and then a tree from the root down: each clade's split (conditional clade
probabilities, Larget 2013), each height as a share of the room below its parent, and each branch's rate. Clades that
every fitted tree has are the backbone, which is never broken. A split that was not seen deals out the largest backbone
clades within its clade, its units, at random. `reference_fit` fits all this and draws from it.

`xp` is NumPy or jax.numpy.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.dating.evidence.student import log_kernel
from jaxbeb.dating.mcmc.state import Model, State
from jaxbeb.dating.mcmc.steps import all_durations, log_logistic, put, until_done
from jaxbeb.dating.model.log_prior import Ranks
from jaxbeb.dating.model.parameters import PLACE
from jaxbeb.runtime.loops import at


class CladeDensities(NamedTuple):
    """The coefficients of the densities of a clade's height, and of the rate of the branch above it."""

    # The logit of the height's share of the room is logistic, about a linear function with these coefficients.
    intercept: Any
    per_log_room: Any
    per_log_rate: Any
    per_log_size: Any
    log_scale: Any
    # The branch's likelihood is taken as Poisson, with this count over this many sites.
    substitutions: Any
    sites: Any
    log_factorial: Any  # of the count


class ReferenceDistribution(NamedTuple):
    centre: Any  # [scalars]
    whitening: Any  # [scalars, scalars]; 0 for those that are not free
    log_constant: Any  # of the Student t and of the uniform group sizes
    log_rate: Any  # about which the densities of the heights are centred
    tip_keys: Any  # [2n] uint64; a clade's key is the sum of its tips'
    clade_keys: Any  # [rows] rising; the last row stands for any other clade
    is_backbone: Any  # [rows]
    log_unseen: Any  # [rows]: the chance of a split at random
    densities: Any  # [rows, fields of CladeDensities]
    split_keys: Any  # [splits] rising
    log_seen: Any  # [splits]
    log_factorials: Any  # [n + 1]
    log_harmonics: Any  # [n + 1]


class Clades(NamedTuple):
    """What the density needs to know of the clade below each of a state's nodes."""

    keys: Any  # [2n] uint64
    oldest_tip: Any  # [2n]: its height
    sizes: Any  # [2n] tips
    units: Any  # [2n]; 1 for a backbone clade
    log_splits: Any  # [2n]: the chance of its split
    densities: Any  # [fields of CladeDensities, 2n]


def split_key(first: Any, second: Any) -> Any:
    """The key of a split into the clades with these keys, in either order."""
    return first * second + first + second


def share_location(xp: Any, densities: CladeDensities, log_room: Any, log_rate: Any, sizes: Any) -> Any:
    """The middle of the logistic density of a node's logit share. For the root the room is 1 and the logit is a log."""
    return (
        densities.intercept
        + densities.per_log_room * log_room
        + densities.per_log_rate * log_rate
        + densities.per_log_size * xp.log(sizes)
    )


def ucld_rate_density(xp: Any, densities: CladeDensities, sigma: Any, exposure: Any) -> tuple[Any, Any]:
    """The mean and precision of a log rate's normal density. `exposure` is the branch's length at the clock rate."""
    prior_precision = sigma**-2
    median = xp.exp(-(sigma**2) / 2)
    expected = densities.sites * exposure
    seen = xp.where(exposure > 0, densities.substitutions, 0)
    mode = median * (prior_precision + seen) / (prior_precision + expected * median)
    precision = prior_precision + expected * mode
    return xp.log(mode) - expected * mode / precision**2 / 2, precision


def uced_rate_density(xp: Any, densities: CladeDensities, exposure: Any) -> tuple[Any, Any]:
    """The shape and inverse scale of a rate's gamma density."""
    return 1 + xp.where(exposure > 0, densities.substitutions, 0), 1 + densities.sites * exposure


def log_reference_scalars(reference: ReferenceDistribution, model: Model, scalars: Any) -> Any:
    """The log density of the free scalars and of a skyline's group sizes."""
    whitened = (reference.whitening * (scalars - reference.centre)).sum(-1)
    return reference.log_constant + log_kernel(jnp, whitened, model.is_free.sum())


def _row_of(keys: jax.Array, key: jax.Array) -> jax.Array:
    """The key's row among the rising `keys`, or the last row if it is not there."""
    row = jnp.minimum(jnp.searchsorted(keys, key), len(keys) - 1)
    return jnp.where(at(keys, row) == key, row, len(keys) - 1)


def tip_clades(reference: ReferenceDistribution, state: State) -> Clades:
    """Clades that are right for the tips. `renewed_clades` fills in the coalescences."""
    ones = jnp.ones_like(state.parents)
    rows = jax.vmap(lambda key: _row_of(reference.clade_keys, key))(reference.tip_keys)
    log_splits = jnp.zeros_like(state.heights)
    return Clades(reference.tip_keys, state.heights, ones, ones, log_splits, reference.densities[rows].T)


def _joined_clade(reference: ReferenceDistribution, first: Clades, second: Clades) -> Clades:
    """The entries of one node, from those of its two children."""
    key = first.keys + second.keys
    units = first.units + second.units
    row = _row_of(reference.clade_keys, key)
    # k of u units go to one side with a chance in proportion to 1 / (k (u - k)), as in Aldous (1996).
    factorials = reference.log_factorials
    at_random = at(factorials, first.units - 1) + at(factorials, second.units - 1) - at(factorials, units - 1)
    at_random += at(reference.log_unseen, row) - at(reference.log_harmonics, units - 1)
    seen = at(reference.log_seen, _row_of(reference.split_keys, split_key(first.keys, second.keys)))
    return Clades(
        keys=key,
        oldest_tip=jnp.maximum(first.oldest_tip, second.oldest_tip),
        sizes=first.sizes + second.sizes,
        units=jnp.where(at(reference.is_backbone, row), 1, units),
        log_splits=jnp.logaddexp(seen, at_random),
        densities=at(reference.densities, row),
    )


def renewed_clades(
    reference: ReferenceDistribution, clades: Clades, state: State, ranks: Ranks, is_stale: jax.Array
) -> Clades:
    """The clades with those of the [2n] stale nodes worked out again, youngest first."""
    count = len(state.heights)
    numbers = jnp.arange(count, dtype=jnp.int32)
    not_queued = count * count  # a queued node's entry is its rank x count + its number

    def renew_youngest(carry: tuple[Clades, jax.Array]) -> tuple[Clades, jax.Array]:
        clades, queue = carry
        node = jnp.where(queue.min() < not_queued, lax.rem(queue.min(), jnp.int32(count)), count)
        by_node = clades._replace(densities=None)  # which alone has the nodes on its last axis
        first, second = (
            jax.tree.map(lambda column, child=child: at(column, child), by_node) for child in at(state.children, node)
        )
        new = _joined_clade(reference, first, second)
        renewed = jax.tree.map(lambda column, value: put(column, node, value), by_node, new._replace(densities=None))
        densities = jnp.where(numbers == node, new.densities[:, None], clades.densities)
        return renewed._replace(densities=densities), put(queue, node, not_queued)

    queue = jnp.where(is_stale, jnp.append(ranks.nodes, jnp.int32(0)) * count + numbers, not_queued)
    return until_done(lambda carry: carry[1].min() < not_queued, renew_youngest, (clades, queue))[0]


def _log_genealogy(reference: ReferenceDistribution, clades: Clades, state: State, durations: jax.Array) -> jax.Array:
    """The log density of the splits and the heights."""
    inner = slice(state.n_tips, -1)
    is_root = state.parents[inner] == state.above_root
    below = (state.heights[inner] - clades.oldest_tip[inner]).astype(jnp.float32)
    above = jnp.where(is_root, 1, durations[inner].astype(jnp.float32))
    log_below, log_above = jnp.log(below), jnp.log(above)
    log_room = jnp.log(jnp.where(is_root, 1, below + above))
    log_rate = (state.scalars[PLACE["clock_rate"]] - reference.log_rate).astype(jnp.float32)
    densities = CladeDensities(*clades.densities[:, inner])
    location = share_location(jnp, densities, log_room, log_rate, clades.sizes[inner].astype(jnp.float32))
    shares = log_logistic((log_below - log_above - location) * jnp.exp(-densities.log_scale)) - densities.log_scale
    return (clades.log_splits[inner] + (shares + log_room - log_below - log_above)).sum()


def _log_branch_rates(clades: Clades, model: Model, sigma: jax.Array, state: State, durations: jax.Array) -> jax.Array:
    """The log density of the log rates, given the branches' durations."""
    densities = CladeDensities(*clades.densities[:, :-1])
    log_rates = state.log_rates[:-1].astype(jnp.float32)
    exposure = (durations[:-1] * jnp.exp(state.scalars[PLACE["clock_rate"]])).astype(jnp.float32)

    def uced() -> jax.Array:
        shape, inverse_scale = uced_rate_density(jnp, densities, exposure)
        terms = shape * (jnp.log(inverse_scale) + log_rates) - inverse_scale * jnp.exp(log_rates)
        return (terms - jnp.where(exposure > 0, densities.log_factorial, 0)).sum(dtype=float)

    def ucld() -> jax.Array:
        mean, precision = ucld_rate_density(jnp, densities, sigma.astype(jnp.float32), exposure)
        return (jnp.log(precision / np.float32(2 * np.pi)) - precision * (log_rates - mean) ** 2).sum(dtype=float) / 2

    return lax.switch(model.clock, (lambda: jnp.zeros(()), uced, ucld))


def log_reference_tree(
    reference: ReferenceDistribution, clades: Clades, model: Model, sigma: jax.Array, state: State
) -> jax.Array:
    """The log density of the topology, heights and rates. Single precision is ample for its terms, and much faster."""
    durations = all_durations(state)
    genealogy = _log_genealogy(reference, clades, state, durations)
    rates = _log_branch_rates(clades, model, sigma, state, durations)
    keeps_backbone = (clades.units[state.n_tips : -1] == 1).sum() == reference.is_backbone.sum()
    return jnp.where(keeps_backbone, genealogy + rates, -jnp.inf)
