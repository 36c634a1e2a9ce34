"""The flat order of a record of arrays."""

from typing import Any, NamedTuple

import numpy as np

from jaxbeb.optimize.layout import Layout


class Inner(NamedTuple):
    number: Any
    empty: Any


class Outer(NamedTuple):
    table: Any
    inner: Inner
    vector: Any


LAYOUT = Layout(Outer(np.zeros((2, 2)), Inner(0.0, np.zeros(0)), np.zeros(2)))


def test_arrays_and_nested_lists_take_the_order_of_the_fields():
    record = Outer([[0, 1], [2, 3]], Inner(4, []), [5, 6])
    assert LAYOUT.elements(record) == LAYOUT.ravel(record).tolist() == list(range(7))


def test_leading_axes_are_kept_and_shared_fields_repeated():
    flat = LAYOUT.ravel(Outer(np.arange(8).reshape(2, 2, 2), Inner(8, []), [9, 10]), leading=(2,))
    assert flat.tolist() == [[0, 1, 2, 3, 8, 9, 10], [4, 5, 6, 7, 8, 9, 10]]
    record = LAYOUT.unravel(flat)
    assert (record.table[1].tolist(), record.inner.number.tolist()) == ([[4, 5], [6, 7]], [8, 8])
