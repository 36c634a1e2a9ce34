"""HKY and GTR with gamma categories and invariant sites, in BEAST's conventions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.mcmc.state import Sites
from jaxbeb.dating.model.parameters import FREQUENCY_RATIOS, GTR_RATES, PLACE, scalars_named
from jaxbeb.runtime.loops import at, read

# Below the first, all the rate is in the last category; above the second, the rates are all but equal.
_LOG_ALPHA_RANGE = np.log(0.002), np.log(1e6)
_KNOTS = 2048
_PAIRS = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)], np.int32)
_RATE_OF_PAIR = np.array([[6, 0, 1, 2], [0, 6, 3, 5], [1, 3, 6, 4], [2, 5, 4, 6]])  # in GTR_RATES, then CT and none
_IS_TRANSITION = np.roll(np.eye(4), 2, 0)
_JACOBI_SWEEPS = 5
# Rounding leaves the eigenvalue 0 a little off, which a very long branch would magnify.
_EIGENVALUE_ROUNDING = 1e-14
_LEAST_DENOMINATOR = 1e-150  # of a rotation's tangent, for entries that are already 0
# No likelihood then underflows to 0, even in single precision: the square is still a normal number.
_LEAST_PROBABILITY = 1e-16


class Process(NamedTuple):
    """A rate matrix by its spectral decomposition, with the rates of the sites."""

    frequencies: Any  # [4]
    projections: Any  # [4 eigenvalues, 4, 4]
    decays: Any  # [4 eigenvalues, categories], per substitution
    p_invariant: Any


def gamma_table(categories: int) -> Floats:
    """[knots, categories]: the categories' medians over their mean, on a grid of log alpha."""
    from scipy.special import gammaincinv

    alphas = np.exp(np.linspace(*_LOG_ALPHA_RANGE, _KNOTS))
    medians = gammaincinv(alphas[:, None], (np.arange(categories) + 0.5) / categories)
    return medians / medians.mean(1, keepdims=True)


def gamma_rates(table: jax.Array, log_alpha: jax.Array) -> jax.Array:
    """[categories], by cubic interpolation in `gamma_table`, which is good to 1e-9."""
    low, high = _LOG_ALPHA_RANGE
    place = jnp.clip((log_alpha - low) / (high - low), 0, 1) * (_KNOTS - 1)
    first = jnp.clip(place.astype(jnp.int32) - 1, 0, _KNOTS - 4)
    a, b, c, d = (place - first - knot for knot in range(4))
    weights = jnp.stack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
    return jnp.maximum((weights[:, None] * read(table, first, 4)).sum(0), 0)


def frequencies_of(xp: Any, scalars: Any) -> Any:
    """[..., 4]: those of A, C, G and T."""
    ratios = xp.exp(scalars_named(xp, scalars, FREQUENCY_RATIOS))
    return xp.concatenate([ratios, xp.ones_like(ratios[..., :1])], -1) / (1 + ratios.sum(-1, keepdims=True))


def process_of(sites: Sites, scalars: jax.Array) -> Process:
    """The process, scaled to one substitution per site. HKY leaves the GTR rates at 1, and GTR leaves kappa at 1."""
    frequencies = frequencies_of(jnp, scalars)
    rates = jnp.append(jnp.exp(scalars_named(jnp, scalars, GTR_RATES)), jnp.array([1.0, 0.0]))
    exchanges = rates[_RATE_OF_PAIR] * jnp.exp(scalars[PLACE["kappa"]] * _IS_TRANSITION)
    exits = (exchanges * frequencies).sum(1)
    roots = jnp.sqrt(frequencies)
    symmetric = (exchanges * roots * roots[:, None] - jnp.eye(4) * exits) / (exits * frequencies).sum()
    values, vectors = _eigen(symmetric)
    values = jnp.where(values > -_EIGENVALUE_ROUNDING, 0.0, values)
    projections = (vectors.T / roots)[:, :, None] * (vectors.T * roots)[:, None, :]
    logit_invariant = scalars[PLACE["p_invariant"]]
    speeds = gamma_rates(sites.gamma_rates, scalars[PLACE["alpha"]]) / jax.nn.sigmoid(-logit_invariant)
    return Process(frequencies, projections, values[:, None] * speeds, jax.nn.sigmoid(logit_invariant))


def _eigen(symmetric: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A [4, 4] matrix's eigenvalues and eigenvectors, by Jacobi's rotations, since a CPU kernel cannot call LAPACK."""

    def product(left: jax.Array, right: jax.Array) -> jax.Array:
        return (left[:, :, None] * right).sum(1)

    def rotate(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        matrix, vectors = carry
        i, j = at(jnp.asarray(_PAIRS), lax.rem(step, jnp.int32(6)))
        off = 2 * at(at(matrix, i), j)
        gap = at(at(matrix, j), j) - at(at(matrix, i), i)
        tangent = off / (gap + jnp.where(gap < 0, -1, 1) * (jnp.sqrt(gap**2 + off**2) + _LEAST_DENOMINATOR))
        cosine = lax.rsqrt(1 + tangent**2)
        first, second = 1.0 * (jnp.arange(4) == i), 1.0 * (jnp.arange(4) == j)
        rotation = jnp.eye(4) * (1 + (cosine - 1) * (first + second))
        rotation += cosine * tangent * (first[:, None] * second - second[:, None] * first)
        return product(rotation.T, product(matrix, rotation)), product(vectors, rotation)

    matrix, vectors = lax.fori_loop(jnp.int32(0), jnp.int32(6 * _JACOBI_SWEEPS), rotate, (symmetric, jnp.eye(4)))
    return (matrix * jnp.eye(4)).sum(0), vectors


def transitions(process: Process, lengths: jax.Array) -> jax.Array:
    """[branches, categories, 4, 4] probabilities, for [branches] lengths in substitutions per site."""
    changes = jnp.expm1(process.decays[:, None, :] * lengths[:, None])
    matrices = sum(changes[k, :, :, None, None] * process.projections[k] for k in range(4))
    return jnp.maximum(jnp.eye(4) + matrices, _LEAST_PROBABILITY)
