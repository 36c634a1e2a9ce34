"""Lay the tips of a tree out in rows, for any figure of one."""

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.tree import Tree

_MOST_NAMED_TIPS = 400


def tree_rows(tree: Tree) -> tuple[Floats, float, bool]:
    """Each node's place down the page, the room for a tip, and whether that is enough for its name."""
    named, y = len(tree.tips) <= _MOST_NAMED_TIPS, np.zeros(len(tree.parents))
    row = (15.0 if len(tree.tips) <= 60 else 10.0) if named else 1200 / len(tree.tips)
    y[tree.tips] = 34 + row * np.arange(len(tree.tips))
    for node in range(len(y) - 1, -1, -1):
        if below := tree.children[node]:
            y[node] = (y[below[0]] + y[below[-1]]) / 2
    return y, row, named
