"""Strict and uncorrelated relaxed clocks (Drummond et al. 2006).

A branch holds a continuous log rate, which is rounded to the middle of one of 2n - 2 equally likely categories. That
is exactly BEAST's model, yet moves can trade a branch's rate against its duration.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.dating.mcmc.state import Model
from jaxbeb.dating.model.parameters import CLOCKS, PLACE

STRICT, UCED, UCLD = map(CLOCKS.index, ("strict", "uced", "ucld"))


def sigma_of(xp: Any, model: Model, scalars: Any) -> Any:
    """The SD of the log rate under UCLD, and 1 otherwise."""
    spread = xp.exp(scalars[..., PLACE["ucld_sigma"]])
    return xp.where(model.spread_is_cv, xp.sqrt(xp.log1p(spread**2)), spread)


def relative_rates(xp: Any, model: Model, quantiles: Any, sigma: Any, log_rates: Any) -> Any:
    """Each branch's rate over the clock rate, rounded to the middle of its category.

    `quantiles` are the [2n - 2] middles of a standard normal's categories.
    """
    if xp is np:
        from scipy.special import erf
    else:
        erf = lax.erf
    count = len(quantiles)
    is_lognormal = model.clock == UCLD
    below = xp.where(
        is_lognormal, 0.5 + erf((log_rates / sigma + sigma / 2) / 2**0.5) / 2, 1 - xp.exp(-xp.exp(log_rates))
    )
    category = xp.clip((below * count).astype(xp.int32), 0, count - 1)
    rates = xp.where(
        is_lognormal, xp.exp(sigma * quantiles[category] - sigma**2 / 2), -xp.log(1 - (category + 0.5) / count)
    )
    return xp.where(model.clock == STRICT, 1.0, rates)


def pinned_share(sigma: jax.Array, substitutions: jax.Array) -> jax.Array:
    """How far a branch's rate is set by its length, if that is worth this many substitutions, and not by the prior.

    A move that changes the duration does best to let the rate make up for this share of the change.
    """
    return 1 - 1 / (1 + substitutions * sigma**2)


def log_rates_prior(model: Model, sigma: jax.Array, log_rates: jax.Array) -> jax.Array:
    """The log density of [2n] log rates. The root's is an unused draw, so a move of the root needs no correction."""
    densities = (  # in the order of CLOCKS
        lambda x: jnp.zeros(()),
        lambda x: (x - jnp.exp(x)).sum(),
        lambda x: -((x / sigma + sigma / 2) ** 2).sum() / 2 - len(x) * jnp.log(sigma * np.sqrt(2 * np.pi)),
    )
    return lax.switch(model.clock, densities, log_rates[:-1])
