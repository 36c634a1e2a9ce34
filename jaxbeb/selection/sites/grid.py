"""The sums of Bayes empirical Bayes (Yang, Wong and Nielsen 2005, equations 4 to 6), vmapped over chunks of the grid.

Shapes are fixed and the number of classes is data, so one pair of programs serves every model and gene.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.runtime.devices import to_device
from jaxbeb.runtime.loops import at, take, write
from jaxbeb.runtime.programs import Program
from jaxbeb.runtime.threads import in_background
from jaxbeb.selection.likelihood.plan import bucket

CHUNK = 1024  # grid points
BLOCK = 64  # patterns
# The smallest capacities
_CLASSES = 16
_ROWS = 128
_ABOVE_ONE = 1 + 1e-9  # so that an omega that was rounded on its bound of 1 is not counted as selected
_LEAST_LIKELIHOOD = 1e-280  # keeps a hopeless grid point, and the padding, finite


class _Block(NamedTuple):
    likelihoods: Any  # [omega sets, BLOCK], each pattern's scaled to a maximum of 1
    counts: Any  # [BLOCK]
    omegas: Any  # [omega sets]


class _Chunk(NamedTuple):
    n_classes: Any
    proportions: Any  # [CHUNK, classes]
    rows: Any  # [CHUNK, classes]; each class's omega set


def omega_functions(omegas: Any, xp: Any) -> Any:
    """[4, ...]: 1, omega, its square, and whether it exceeds 1."""
    return xp.stack([xp.ones_like(omegas), omegas, omegas**2, 1.0 * (omegas > _ABOVE_ONE)])


def _joint(block: _Block, proportions: jax.Array, rows: jax.Array, k: jax.Array) -> jax.Array:
    """At one grid point, the probability of class k and of each pattern."""
    return at(proportions, k) * take(block.likelihoods, at(rows, k))


def _total(block: _Block, n_classes: jax.Array, proportions: jax.Array, rows: jax.Array) -> jax.Array:
    start = jnp.full(BLOCK, _LEAST_LIKELIHOOD)
    return lax.fori_loop(0, n_classes, lambda k, total: total + _joint(block, proportions, rows, k), start)


def _totals(block: _Block, chunk: _Chunk) -> jax.Array:
    return jax.vmap(partial(_total, block, chunk.n_classes))(chunk.proportions, chunk.rows)


def _log(values: jax.Array) -> jax.Array:
    """The logarithm of positive, normal doubles, to 1e-13.

    XLA's CPU logarithm is not vectorised, and would be most of the grid's time.
    """
    bits = lax.bitcast_convert_type(values, jnp.int64)
    exponents = bits - np.sqrt(0.5).view(np.int64) >> 52
    near_one = lax.bitcast_convert_type(bits - (exponents << 52), jnp.float64)
    ratio = (near_one - 1) / (near_one + 1)  # whose inverse hyperbolic tangent is half the logarithm
    series = jnp.polyval(2 / np.arange(15, 0, -2), ratio**2, unroll=8)
    return exponents.astype(jnp.int32) * np.log(2) + ratio * series


def _log_likelihoods(block: _Block, chunk: _Chunk) -> jax.Array:
    return _log(_totals(block, chunk)) @ block.counts


def _moments(block: _Block, chunk: _Chunk, weights: jax.Array) -> jax.Array:
    scale = weights[:, None] / _totals(block, chunk)

    def add_class(k: jax.Array, sums: jax.Array) -> jax.Array:
        joint = jax.vmap(partial(_joint, block, k=k))(chunk.proportions, chunk.rows)
        omegas = take(block.omegas, chunk.rows[:, k])
        return write(sums, k, (omega_functions(omegas, jnp) @ (joint * scale))[None])

    return lax.fori_loop(0, chunk.n_classes, add_class, jnp.zeros((chunk.rows.shape[1], 4, BLOCK)))


_LOG_LIKELIHOODS, _MOMENTS = Program(_log_likelihoods), Program(_moments)


def _chunk(proportions: Floats, rows: Integers) -> _Chunk:
    capacity = bucket(rows.shape[1], _CLASSES)
    return _Chunk(
        np.int32(rows.shape[1]), padded(proportions, CHUNK, capacity), padded(rows.astype(np.int32), CHUNK, capacity)
    )


def prepare() -> None:
    """Start loading or compiling the programs, so that they are ready when they are needed."""
    block = _Block(np.zeros((_ROWS, BLOCK)), np.zeros(BLOCK), np.zeros(_ROWS))
    chunk = _chunk(np.zeros((1, 1)), np.zeros((1, 1), int))
    in_background(lambda: (_LOG_LIKELIHOODS.prepare(block, chunk), _MOMENTS.prepare(block, chunk, np.zeros(CHUNK))))


class GridSums:
    """Sums over one gene's patterns, at points of the grid.

    The methods take at most CHUNK points: each class's proportion and row of the table, as [points, classes].
    """

    def __init__(self, log_likelihoods: Floats, omegas: Floats, counts: Floats) -> None:
        """`log_likelihoods` is [omega sets, patterns]; `omegas` are the sets' ratios whose moments are wanted."""
        peaks = log_likelihoods.max(0)
        self._offset = peaks @ counts
        self._n_patterns = len(counts)
        scaled = np.exp(log_likelihoods - peaks)
        capacity = bucket(len(omegas), _ROWS, 4)
        blocks = [
            _Block(
                padded(scaled[:, start : start + BLOCK], capacity, BLOCK),
                padded(counts[start : start + BLOCK], BLOCK),
                padded(omegas, capacity),
            )
            for start in range(0, len(counts), BLOCK)
        ]
        self._blocks = to_device(blocks)

    def log_likelihoods(self, proportions: Floats, rows: Integers) -> Floats:
        """The whole alignment's log-likelihood at each point."""
        chunk = to_device(_chunk(proportions, rows))
        total = np.sum([np.asarray(_LOG_LIKELIHOODS(block, chunk)) for block in self._blocks], 0)
        return total[: len(rows)] + self._offset

    def moments(self, proportions: Floats, rows: Integers, weights: Floats) -> Floats:
        """[classes, 4, patterns]: the weighted sum of each class's posterior times `omega_functions`."""
        chunk, on_device = to_device((_chunk(proportions, rows), padded(weights, CHUNK)))
        sums = np.concatenate([np.asarray(_MOMENTS(block, chunk, on_device)) for block in self._blocks], -1)
        return sums[: rows.shape[1], :, : self._n_patterns]
