"""The one map between a record of named arrays and a flat vector.

`jax.flatten_util.ravel_pytree` does the same with JAX's arrays alone, so each call from the host would run programs.
"""

import math
from itertools import accumulate, pairwise
from typing import Any

import jax
import numpy as np

from jaxbeb.core.arrays import Floats


class Layout[Record]:
    """The fields of a named tuple, which may be nested, end to end in the order of their declaration."""

    def __init__(self, like: Record) -> None:
        """`like` is a record whose arrays have the right shapes."""
        fields = jax.tree.leaves(like)
        self._structure: Any = jax.tree.structure(like)
        self._shapes = [np.shape(field) for field in fields]
        edges = [0, *accumulate(map(math.prod, self._shapes))]
        self._spans = [slice(*ends) for ends in pairwise(edges)]
        self.size = edges[-1]

    def unravel(self, flat: Any) -> Record:
        """The record in a NumPy or JAX array [..., size]. Each field keeps the leading axes."""
        fields = [
            flat[..., span].reshape(flat.shape[:-1] + shape)
            for span, shape in zip(self._spans, self._shapes, strict=True)
        ]
        return self._structure.unflatten(fields)

    def ravel(self, record: Record, leading: tuple[int, ...] = ()) -> Floats:
        """The record as [*leading, size]. A field that lacks axes, or is one number, is repeated along them."""
        flat = np.empty((*leading, self.size))
        for span, shape, field in zip(self._spans, self._shapes, self._structure.flatten_up_to(record), strict=True):
            flat[..., span].reshape(leading + shape)[...] = field  # splitting the last axis always gives a view
        return flat

    def elements(self, record: Record) -> list[Any]:
        """In the same order, the objects of a record that has nested lists in place of arrays."""
        return jax.tree.leaves(record)
