"""Rate matrices, one for each branch label, in two forms.

`SingleChanges` has room only for changes of one base, which makes its products fast. Any other matrix must be an
`AnyChanges`. The code that exponentiates or simulates a generator asks it how, and so cannot drop a change.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbeb.selection.likelihood.plan import STATES

_CODONS = np.arange(STATES)
_PLACES = np.array([16, 4, 1])[:, None, None]  # of the bases in a codon's number
# [3 positions, 4 bases, 64]: the codon that each becomes when that base is put at that position
_TARGETS = _CODONS & ~(3 * _PLACES) | np.arange(4)[:, None] * _PLACES
NEIGHBOURS = _TARGETS.reshape(12, STATES).T  # [64, 12]; three of each row are the codon itself

Product = Callable[[jax.Array], jax.Array]  # multiplies a [64, 64] matrix from the left


class SingleChanges(NamedTuple):
    """Generators in which one base changes at a time."""

    rates: jax.Array  # [labels, 64, 12]; from each codon to its `NEIGHBOURS`

    @property
    def most_targets(self) -> int:
        """How many codons one can change to."""
        return 9

    def matrices(self) -> jax.Array:
        """[labels, 64, 64]"""
        rates = self.rates.reshape(len(self.rates), STATES, 3, 4)
        changes = []
        for position, place in enumerate(_PLACES.ravel().tolist()):
            differences = _CODONS[:, None] ^ _CODONS
            only_here = (differences != 0) & (differences & ~(3 * place) == 0)
            by_new_base = rates[:, :, position, None, :, None]  # along the target's higher bases, this one, lower ones
            changes.append(
                jnp.where(only_here.reshape(STATES, -1, 4, place), by_new_base, 0.0).reshape(-1, STATES, STATES)
            )
        return _with_diagonal(reduce(jnp.add, changes))

    def product_with(self, matrix: jax.Array) -> Product:
        """Multiplication by a matrix that has this pattern of zeros: 12 terms in an element rather than 64."""
        is_counted = (_TARGETS != _CODONS) | (_PLACES == 1)  # the diagonal appears at each position, and counts once
        entries = matrix[_CODONS, _TARGETS] * is_counted
        return partial(_sparse_product, lax.optimization_barrier(entries.reshape(3, 4, 4, 4, 4)))


class AnyChanges(NamedTuple):
    """Generators in which a codon may change to any other."""

    rates: jax.Array  # [labels, 64, 64]; the diagonal is ignored

    @property
    def most_targets(self) -> int:
        """How many codons one can change to."""
        return STATES - 1

    def matrices(self) -> jax.Array:
        """[labels, 64, 64]"""
        return _with_diagonal(self.rates * (1 - np.eye(STATES)))

    def product_with(self, matrix: jax.Array) -> Product:
        return partial(jnp.matmul, matrix)


Generators = SingleChanges | AnyChanges


def _with_diagonal(changes: jax.Array) -> jax.Array:
    """The rates of change, with the diagonal that makes each row sum to 0."""
    return changes - jnp.eye(STATES) * changes.sum(-1, keepdims=True)


def _sparse_product(entries: jax.Array, dense: jax.Array) -> jax.Array:
    """`entries` is [position, new base, then a codon's three bases]."""
    rows = dense.reshape(4, 4, 4, STATES)
    terms = (
        entries[position, base, ..., None] * lax.index_in_dim(rows, base, position)
        for position in range(3)
        for base in range(4)
    )
    return reduce(jnp.add, terms).reshape(dense.shape)
