"""Quantiles of the beta distribution that can be differentiated in its shapes, which JAX's betainc cannot."""

from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize import jets
from jaxbeb.runtime.programs import Program
from jaxbeb.selection.models.model import Beta
from jaxbeb.selection.models.priors import midpoints

_TERMS = 360  # enough for shapes up to 99 at x = 1/2, the worst case
_SETTLED = 1e-7  # a Newton step in log x; the two differentiated steps that follow leave only rounding
_LOG_HALF = float(np.log(0.5))


def _log_integral(log_x: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log of the integral of t^(a-1) (1-t)^(b-1) up to x <= 1/2 (DLMF 8.17.8), and its slope in log x."""
    x = jnp.exp(log_x)

    def horner(total: jax.Array, n: jax.Array) -> tuple[jax.Array, None]:
        return 1 + total * x * (a + b + n) / (a + 1 + n), None

    series = lax.scan(horner, jnp.ones_like(x), jnp.arange(float(_TERMS)), reverse=True)[0]
    return a * log_x + b * jnp.log1p(-x) + jnp.log(series / a), a / ((1 - x) * series)


def quantiles(shapes: jax.Array, levels: jax.Array) -> jax.Array:
    """Quantiles of beta(*shapes), with exact first and second derivatives."""
    halves = _log_integral(jnp.full(2, _LOG_HALF), shapes, shapes[::-1])[0]
    log_total = jnp.logaddexp(halves[0], halves[1])
    # A quantile above 1/2 is found from the other end, where the series is short and 1 - x keeps its digits.
    mirrored = jnp.log(levels) + log_total > halves[0]
    a, b = jnp.where(mirrored, shapes[::-1, None], shapes[:, None])
    problem = a, b, jnp.log(jnp.where(mirrored, 1 - levels, levels)) + log_total

    def newton(log_x: jax.Array, a: jax.Array, b: jax.Array, target: jax.Array) -> jax.Array:
        reached, slope = _log_integral(log_x, a, b)
        return log_x - (reached - target) / slope

    # From the root of the leading term, Newton's steps in log x approach the quantile from one side.
    held = lax.stop_gradient(problem)
    start = jnp.minimum((held[2] + jnp.log(held[0])) / held[0], _LOG_HALF)
    log_x = lax.while_loop(
        lambda pair: (jnp.abs(pair[0] - pair[1]) > _SETTLED).any(),
        lambda pair: (newton(pair[0], *held), pair[0]),
        (start, start + 1),
    )[0]
    # Each differentiated step from the root doubles the order to which the derivatives are right.
    log_x = lax.fori_loop(0, 2, lambda _, log_x: newton(log_x, *problem), log_x)
    return jnp.where(mirrored, -jnp.expm1(log_x), jnp.exp(log_x))


def _with_derivatives(shapes: jax.Array, levels: jax.Array) -> Any:
    """The quantiles [levels], and their Jacobian [levels, 2] and Hessians [levels, 2, 2] in the shapes."""

    def twice(shapes: jax.Array) -> tuple[jax.Array, jax.Array]:
        values = quantiles(shapes, levels)
        return values, values

    def with_jacobian(shapes: jax.Array) -> tuple[jax.Array, Any]:
        jacobian, values = jax.jacfwd(twice, has_aux=True)(shapes)
        return jacobian, (values, jacobian)

    hessians, (values, jacobian) = jax.jacfwd(with_jacobian, has_aux=True)(shapes)
    return values, jacobian, hessians


_PROGRAM = Program(_with_derivatives, cpu_options={})  # long chains of tiny steps
prepare = partial(_PROGRAM.prepare, np.ones(2), midpoints(Beta._field_defaults["classes"]))


@lru_cache(maxsize=16)
def _medians(p: float, q: float, count: int) -> list[Floats]:
    return [np.asarray(part) for part in _PROGRAM(np.array([p, q]), midpoints(count))]


def median_classes(beta: Beta) -> list[tuple[float, Any]]:
    """Equally likely classes, each at its median, for shapes that are floats or Jets."""
    derivatives = _medians(jets.value_of(beta.p), jets.value_of(beta.q), beta.classes)
    return [(1 / beta.classes, omega) for omega in jets.compose([beta.p, beta.q], *derivatives)]
