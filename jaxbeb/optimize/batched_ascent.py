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

from jaxbeb.core.arrays import Floats

_ROUND = 12  # steps between looks at the progress
_MOST_ROUNDS = 40
_TOLERANCE = 1e-4  # a climb that gains less in a round has arrived
_LONGEST_TURN = 0.25  # in radians
_LBFGS = optax.scale_by_lbfgs(memory_size=30)

Function = Callable[[jax.Array, Any], jax.Array]  # of a point in the box, and one climb's data


class _Climb(NamedTuple):
    """L-BFGS has no bounds, so it moves angles: upper * sin(angle / scale)**2 reaches both ends of the box."""

    angles: Any
    loss: Any
    gradient: Any
    step: Any  # the next to be tried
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
    shrink = jnp.clip(jnp.nan_to_num(slope / (2 * (slope - loss + climb.loss)), nan=0.3), 0.1, 0.5)
    forward, back = _Climb(trial, loss, gradient, step, memory), climb._replace(step=climb.step * shrink)
    return jax.tree.map(partial(jnp.where, accepted & jnp.isfinite(step).all()), forward, back)


def _round(function: Function, upper: jax.Array, climbs: _Climb, scale: jax.Array, data: Any) -> _Climb:
    step = jax.vmap(partial(_step, function))
    return jax.lax.fori_loop(0, _ROUND, lambda _, climbs: step(upper, climbs, scale, data), climbs)


def batched_ascent(function: Function) -> Callable[[Floats, Floats, Floats, Any], Floats]:
    """A function that climbs within the box from 0 to `upper`, and gives each climb's summit.

    `upper`, `starts`, `information` (a guess at the Hessian's diagonal) and each leaf of `data` have a row per climb.
    """
    advance = jax.jit(partial(_round, function))

    def ascend(upper: Floats, starts: Floats, information: Floats, data: Any) -> Floats:
        # On a bound the slope in the angle is zero, so a climb could never leave it.
        turns = np.arcsin(np.sqrt(np.clip(starts, 0.05, upper - 0.05) / upper))
        scale = np.sqrt(information * (upper * np.sin(2 * turns)) ** 2 + upper)
        with jax.enable_x64(True):
            angles, data = jnp.asarray(turns * scale), jax.device_put(data)
            zeros, losses = jnp.zeros_like(angles), np.full(len(angles), np.finfo(float).max)
            climbs = _Climb(angles, losses, zeros, zeros, jax.vmap(_LBFGS.init)(angles))
            for _ in range(_MOST_ROUNDS):
                climbs, before = advance(upper, climbs, scale, data), losses
                losses = np.asarray(climbs.loss)
                if (before - losses).max() < _TOLERANCE:
                    break
            return upper * np.sin(np.asarray(climbs.angles) / scale) ** 2

    return ascend
