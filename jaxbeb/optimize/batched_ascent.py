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
from jaxbeb.optimize.ascent import SHRINK_IF_IMPOSSIBLE, SHRINK_RANGE, SUFFICIENT_GAIN

_ROUND = 12  # steps between looks at the progress
_MOST_ROUNDS = 40
_TOLERANCE = 1e-4  # a climb that gains less in a round has arrived
_LONGEST_TURN = 0.25  # in radians
_LEAST_BEND = 0.1  # a step is remembered to have lessened its slope by at least this share
_OFF_BOUND = 0.05  # how far inside the box a climb starts
_TINY = 1e-300  # stands in for the squared length of the first step, which is 0
_LBFGS = optax.scale_by_lbfgs(memory_size=30)

Function = Callable[[jax.Array, Any], jax.Array]  # of a point in the box, and one climb's data


class _Climb(NamedTuple):
    """One climb's state. L-BFGS has no bounds, so it moves angles: upper * sin(angle / scale)**2 spans the box."""

    angles: Any  # [coordinates]
    loss: Any  # minus the function's value
    gradient: Any  # [coordinates]; of the loss
    step: Any  # [coordinates]; the next to be tried
    memory: Any  # optax's state


def _step(function: Function, upper: jax.Array, climb: _Climb, scale: jax.Array, data: Any) -> _Climb:
    """Try one climb's step: take it and plan the next, or else shorten it."""
    trial = climb.angles + climb.step
    loss, gradient = jax.value_and_grad(lambda angles: -function(upper * jnp.sin(angles / scale) ** 2, data))(trial)
    slope = climb.gradient @ climb.step
    accepted = (loss <= climb.loss + SUFFICIENT_GAIN * slope) & jnp.isfinite(gradient).all()

    # Without a Wolfe search a step can show negative curvature. It is remembered as slightly positive instead.
    rise = gradient - climb.gradient
    squared = climb.step @ climb.step
    rise += climb.step * jnp.maximum(-_LEAST_BEND * slope - rise @ climb.step, 0.0) / jnp.maximum(squared, _TINY)
    direction, memory = _LBFGS.update(gradient, climb.memory._replace(updates=gradient - rise), trial)
    step = -direction / jnp.maximum(jnp.abs(direction / scale).max() / _LONGEST_TURN, 1.0)
    shrink = jnp.clip(
        jnp.nan_to_num(slope / (2 * (slope - loss + climb.loss)), nan=SHRINK_IF_IMPOSSIBLE), *SHRINK_RANGE
    )
    forward = _Climb(trial, loss, gradient, step, memory)
    back = climb._replace(step=climb.step * shrink)
    return jax.tree.map(partial(jnp.where, accepted & jnp.isfinite(step).all()), forward, back)


def _round(function: Function, upper: jax.Array, climbs: _Climb, scale: jax.Array, data: Any) -> _Climb:
    step = jax.vmap(partial(_step, function))
    return jax.lax.fori_loop(0, _ROUND, lambda _, climbs: step(upper, climbs, scale, data), climbs)


def batched_ascent(function: Function) -> Callable[[Floats, Floats, Floats, Any], Floats]:
    """A function that climbs within the box from 0 to `upper`, and gives the point where each climb ends.

    `upper`, `starts`, `information` (a guess at the Hessian's diagonal) and each leaf of `data` have a row per climb.
    """
    advance = jax.jit(partial(_round, function))

    def ascend(upper: Floats, starts: Floats, information: Floats, data: Any) -> Floats:
        # On a bound the slope in the angle is zero, so a climb could never leave it.
        turns = np.arcsin(np.sqrt(np.clip(starts, _OFF_BOUND, upper - _OFF_BOUND) / upper))
        scale = np.sqrt(information * (upper * np.sin(2 * turns)) ** 2 + upper)
        with jax.enable_x64(True):
            data = jax.device_put(data)
            angles = jnp.asarray(turns * scale)
            zeros = jnp.zeros_like(angles)
            losses = np.full(len(angles), np.finfo(float).max)  # so that the first step, of zero, is accepted
            climbs = _Climb(angles, losses, zeros, zeros, jax.vmap(_LBFGS.init)(angles))
            for _ in range(_MOST_ROUNDS):
                before = losses
                climbs = advance(upper, climbs, scale, data)
                losses = np.asarray(climbs.loss)
                if (before - losses).max() < _TOLERANCE:
                    break
            return upper * np.sin(np.asarray(climbs.angles) / scale) ** 2

    return ascend
