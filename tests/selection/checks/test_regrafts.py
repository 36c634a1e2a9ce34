"""Parsimony and the moves of subtrees, against a count over every assignment of bases."""

import numpy as np

from jaxbeb.core.bipartitions import topology
from jaxbeb.core.tree import random_tree
from jaxbeb.io.tree import read_tree_alone
from jaxbeb.selection.checks.regrafts import BinaryTree
from tests.helpers import source

NAMES = [f"t{tip + 1}" for tip in range(7)]


def fewest_changes(tree, characters):
    """Sankoff's recursion, which unlike Fitch's keeps the cost of every base."""

    def costs(node):
        if not tree.children[node]:
            return np.where(characters[NAMES.index(tree.names[node]), :, None] >> np.arange(4) & 1, 0, 99)
        return sum((costs(child)[:, None] + 1 - np.eye(4)).min(-1) for child in tree.children[node])

    return costs(0).min(1)


def test_every_move_saves_what_a_recount_finds_and_all_neighbours_are_reached():
    rng = np.random.default_rng(3)
    tree = random_tree(7, 0.1, rng)
    characters = rng.choice(np.array([1, 2, 4, 8, 3, 15], np.uint8), (7, 40))
    binary, before = BinaryTree.resolving(tree, NAMES), fewest_changes(tree, characters)
    assert topology(binary.as_tree(NAMES)) == topology(tree)
    np.testing.assert_array_equal(binary.changes(characters), before)
    reached = set()
    for moves in binary.regrafts(characters, most_cells=10**6):
        for pruned, target, savings in zip(*moves, strict=True):
            moved = binary.regrafted(pruned, target).as_tree(NAMES)
            np.testing.assert_array_equal(savings, before - fewest_changes(moved, characters))
            reached.add(topology(moved))
    assert len(reached) == 2 * (7 - 3) * (2 * 7 - 7)  # Allen and Steel (2001)
    assert len(list(binary.regrafts(characters, most_cells=1))) == 1


def test_roots_single_children_and_polytomies_are_resolved_without_losing_a_split():
    tree = read_tree_alone(source("((((t1,t2,t3,t4)),(t5,(t6),t7)));"))
    resolved = BinaryTree.resolving(tree, NAMES).as_tree(NAMES)
    assert resolved.n_branches == 11
    assert topology(tree) < topology(resolved)
