"""Names for the NumPy array types used throughout, and two small helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def padded(array: NDArray[Any], *shape: int, fill: float = 0) -> NDArray[Any]:
    """With its leading axes grown to `shape`."""
    grown = np.full((*shape, *array.shape[len(shape) :]), fill, array.dtype)
    grown[tuple(map(slice, array.shape))] = array
    return grown


def as_ranges(numbers: Integers) -> str:
    """Rising numbers, as in "3, 7-9"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
