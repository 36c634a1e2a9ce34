"""Many climbs at once, as one vmapped program, with optax's L-BFGS.

`optax.lbfgs` has a line search inside each step, and under vmap every climb would wait for the longest. So its
preconditioner is used directly, and a step is one evaluation, which each climb accepts or backtracks from.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxbeb.data.arrays import Floats

MAX_STEPS = 600
_TOLERANCE = 1e-7
_CALM_STEPS = 4  # in a row that promise less than the tolerance
_LONGEST_TURN = 0.25  # in radians
_LBFGS = optax.scale_by_lbfgs(memory_size=30)

Function = Callable[[jax.Array, Any], jax.Array]  # of a point in the box, and one climb's data


class _Climb(NamedTuple):
    """L-BFGS has no bounds, so it moves angles: upper * sin(angle / scale)**2 reaches both ends of the box."""

    angles: Any
    loss: Any
    gradient: Any
    step: Any  # the next to be tried
    calm: Any
    memory: Any


def _step(function: Function, upper: jax.Array, climb: _Climb, scale: jax.Array, data: Any) -> _Climb:
    trial = climb.angles + climb.step
    loss, gradient = jax.value_and_grad(lambda angles: -function(upper * jnp.sin(angles / scale) ** 2, data))(trial)
    slope = climb.gradient @ climb.step
    accepted = (loss <= climb.loss + 1e-4 * slope) & jnp.isfinite(gradient).all()

    # Without a Wolfe search a step can show negative curvature. It is remembered as slightly positive instead.
    rise, squared = gradient - climb.gradient, climb.step @ climb.step
    rise += climb.step * jnp.maximum(-0.1 * slope - rise @ climb.step, 0.0) / jnp.maximum(squared, 1e-300)
    direction, memory = _LBFGS.update(gradient, climb.memory._replace(updates=gradient - rise), trial)
    step = -direction / jnp.maximum(jnp.abs(direction / scale).max() / _LONGEST_TURN, 1.0)
    calm = jnp.where(jnp.maximum(climb.loss - loss, -gradient @ step) < _TOLERANCE, climb.calm + 1, 0)
    forward = _Climb(trial, loss, gradient, step, calm, memory)

    shrink = jnp.clip(jnp.nan_to_num(slope / (2 * (slope - loss + climb.loss)), nan=0.3), 0.1, 0.5)
    back = climb._replace(step=climb.step * shrink, calm=climb.calm + (-slope < _TOLERANCE / 100))
    moved = jax.tree.map(partial(jnp.where, accepted), forward, back)
    return jax.tree.map(partial(jnp.where, climb.calm >= _CALM_STEPS), climb, moved)


def batched_ascent(function: Function) -> Callable[[Floats, Floats, Floats, Any], tuple[Floats, Floats]]:
    """A function that climbs within the box from 0 to `upper`, and gives each climb's summit and its height.

    `starts`, `information` (a guess at the Hessian's diagonal) and every leaf of `data` have a row for each climb.
    """
    advance = jax.jit(jax.vmap(partial(_step, function), in_axes=(None, 0, 0, 0)))

    def ascend(upper: Floats, starts: Floats, information: Floats, data: Any) -> tuple[Floats, Floats]:
        # On a bound the slope in the angle is zero, so a climb could never leave it.
        turns = np.arcsin(np.sqrt(np.clip(starts, 0.05, upper - 0.05) / upper))
        scale = np.sqrt(information * (upper * np.sin(2 * turns)) ** 2 + upper)
        with jax.enable_x64(True):
            angles, data = jnp.asarray(turns * scale), jax.device_put(data)
            zeros, count = jnp.zeros_like(angles), len(angles)
            losses, calm = jnp.asarray(np.full(count, np.inf)), jnp.asarray(np.zeros(count, int))
            climbs = _Climb(angles, losses, zeros, zeros, calm, jax.vmap(_LBFGS.init)(angles))
            for _ in range(MAX_STEPS):
                climbs = advance(upper, climbs, scale, data)
                if np.asarray(climbs.calm).min() >= _CALM_STEPS:
                    break
            return upper * np.sin(np.asarray(climbs.angles) / scale) ** 2, -np.asarray(climbs.loss)

    return ascend
