"""Screen a gene for recombination and, if it has some, find its spans and their trees by parsimony."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import Alignment
from jaxbeb.core.arrays import Integers
from jaxbeb.core.bipartitions import topology
from jaxbeb.core.tree import Tree
from jaxbeb.selection.checks.conflict import find_conflict
from jaxbeb.selection.checks.informative import Informative
from jaxbeb.selection.checks.regrafts import BinaryTree
from jaxbeb.selection.spans import Span, carried_labels

SIGNIFICANCE = 0.01  # recombination that is strong enough to mimic selection is nearly always far below this
_FEWEST_SEQUENCES = 4  # fewer have only one unrooted tree
_MOST_SPANS = 5  # each adds a tree's worth of branch lengths to the refit
_SHORTEST_SPAN = 20  # codons; a shorter one says too little about its branch lengths
_BREAKPOINT_COST = 3  # changes that a breakpoint must save, since each tree is tuned to the noise of its own span
_LEAST_SAVING = 2  # of a move; many save one change by chance
_CLEAR_SUPPORT = 1.5  # the z of a span's codons for its own tree, below which it keeps the given one
_ROUNDS = 2  # of improving the trees and then the breakpoints
# These bound the time of the search for one span's tree. Each move is chosen from the rearrangements within a reach,
# and the search makes a limited number of moves. Both shrink on a large tree, whose spans' trees are only improved.
_CELLS_PER_MOVE = 2**20  # rearrangements times characters
_CELLS_PER_SEARCH = 2**24
_CELLS_PER_BASE = 128  # beyond those, so that a move on the largest trees can still reach over a few branches
_FEWEST_MOVES = 4
_MOST_MOVES = 24


class Screen(NamedTuple):
    p_value: float
    spans: list[Span]  # none, or from two to five


class _Stretch(NamedTuple):
    """A run of informative codons."""

    first: int
    stop: int
    tree: BinaryTree


def screen(alignment: Alignment, tree: Tree) -> Screen:
    """Test whether `tree` holds along the whole gene. If not, give each span a tree that is no less parsimonious."""
    if len(alignment.names) < _FEWEST_SEQUENCES:
        return Screen(1.0, [])
    data = Informative.of(alignment)
    if not len(data.sites):
        return Screen(1.0, [])
    given = BinaryTree.resolving(tree, alignment.names)
    conflict = find_conflict(data, given)
    if conflict.p_value > SIGNIFICANCE:
        return Screen(conflict.p_value, [])

    # Where a span would start and end: halfway between neighbouring informative codons.
    bounds = np.concatenate([[0], (data.sites[:-1] + data.sites[1:] + 1) // 2, [len(alignment.columns)]])
    tiles = np.unique(np.arange(_MOST_SPANS + 1) * len(data.sites) // _MOST_SPANS).tolist()
    stretches = [_Stretch(first, stop, given) for first, stop in (conflict.stretch, *pairwise(tiles))]
    changes = {given: data.by_codon(given.changes(data.characters))}
    for _ in range(1 + _ROUNDS):
        for first, stop, start in stretches:
            improved = _improved(start, data.between(first, stop))
            if improved not in changes:
                changes[improved] = data.by_codon(improved.changes(data.characters))
        stretches = _best_stretches(changes, bounds)

    trees = []
    for first, stop, own in stretches:
        savings = (changes[given] - changes[own])[first:stop]
        is_clear = savings.sum() > _CLEAR_SUPPORT * np.sqrt(savings @ savings)
        trees.append(own.as_tree(alignment.names) if is_clear else tree.unrooted(keep_labelled_root=False))
    return Screen(conflict.p_value, _spans(stretches, trees, bounds, tree))


def _improved(tree: BinaryTree, characters: Integers) -> BinaryTree:
    """Make the move that saves most changes, for as long as one saves enough. The nearest wins a tie."""
    most_cells = max(_CELLS_PER_MOVE, min(_CELLS_PER_BASE * characters.size, _CELLS_PER_SEARCH))
    cells = 0
    for count in range(1, _MOST_MOVES + 1):
        best_saving, best_move = _LEAST_SAVING - 1, None
        for moves in tree.regrafts(characters, most_cells):
            savings = moves.savings.sum(1, dtype=np.int32)
            cells += moves.savings.size
            if savings[move := savings.argmax()] > best_saving:
                best_saving, best_move = savings[move], (moves.pruned[move], moves.target[move])
        if best_move is None:
            break
        tree = tree.regrafted(*best_move)
        if cells > _CELLS_PER_SEARCH and count >= _FEWEST_MOVES:
            break
    return tree


def _best_stretches(changes: dict[BinaryTree, Integers], bounds: Integers) -> list[_Stretch]:
    """The division of the informative codons among these trees that needs fewest changes, by dynamic programming."""
    trees = list(changes)
    before = np.pad(np.cumsum(list(changes.values()), axis=1), ((0, 0), (1, 0)))  # [trees, bounds]
    latest_first = np.searchsorted(bounds, bounds - _SHORTEST_SPAN, side="right") - 1  # for a stretch to each bound
    # costs[k][b] is the least for the codons before bound b, in k stretches.
    costs = [np.where(bounds == 0, 0.0, np.inf)]
    for _ in range(_MOST_SPANS):
        by_tree = before + np.minimum.accumulate(costs[-1] - before, axis=1)[:, latest_first]
        costs.append(np.where(latest_first >= 0, by_tree.min(0) + _BREAKPOINT_COST, np.inf))

    stretches: list[_Stretch] = []
    stop = len(bounds) - 1
    for count in range(int(np.argmin([cost[-1] for cost in costs])), 0, -1):
        totals = (costs[count - 1] + before[:, [stop]] - before)[:, : latest_first[stop] + 1]
        own = int(totals.min(1).argmin())
        ties = np.flatnonzero(totals[own] == totals[own].min())
        first = int(ties[len(ties) // 2])
        stretches.insert(0, _Stretch(first, stop, trees[own]))
        stop = first
    return stretches


def _spans(stretches: Sequence[_Stretch], trees: Sequence[Tree], bounds: Integers, labelled: Tree) -> list[Span]:
    """Neighbours with the same tree become one span. There are none if one tree is left for the whole gene."""
    spans: list[Span] = []
    for _, group in groupby(zip(stretches, trees, strict=True), key=lambda pair: topology(pair[1])):
        run, alike = zip(*group, strict=True)
        sites = np.arange(bounds[run[0].first], bounds[run[-1].stop])
        spans.append(Span(f"span_{len(spans) + 1}", sites, carried_labels(labelled, alike[0])))
    return spans if len(spans) > 1 else []
