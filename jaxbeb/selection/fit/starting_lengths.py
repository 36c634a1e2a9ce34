"""Branch lengths to start a fit from."""

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL, allowed_bases, allowed_codons
from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood

_EXTRA_CHANGES = 0.2  # on every branch, so that none starts on its bound of 0
_MOST_TIPS_OF_A_STAR = 50
_INNER_SHARE_IN_A_STAR = 0.02  # an inner branch's length, relative to a tip's
_SHORTEST = 1e-12  # added to lengths, so that a label whose branches are all 0 can be stretched
_ROOT_OFFSET = 0.05  # from an end of its branch, as a share of the length


def starting_lengths(gene: Gene) -> list[Floats]:
    """Two starts: parsimony's, and the file's (or equal ones) at the same total, since those may be in any unit.

    Where a tree fits the data badly its branch lengths have local optima, and either set may lead to the better.
    """
    parsimony = parsimony_lengths(gene)
    written = gene.tree.lengths
    shape = np.maximum(written, 0) if np.isfinite(written).all() and written.max() > 0 else np.ones(len(written))
    return [parsimony, shape * (parsimony.sum() / shape.sum()) + _EXTRA_CHANGES / gene.coverage]


def starts_for_a_wrong_tree(gene: Gene, fitted: Floats) -> list[Floats]:
    """A start that is nearly a star, if an inner branch was fitted with length 0.

    That may be a split that the data contradict, and the best fit is then often a star.
    """
    inner = np.array([bool(below) for below in gene.tree.children[1:]])
    if fitted[inner].all() or not fitted.any() or len(gene.tree.tips) > _MOST_TIPS_OF_A_STAR:
        return []
    return [np.where(inner, _INNER_SHARE_IN_A_STAR, 1.0) * fitted.sum() / len(gene.tree.tips)]


def rescaled(lengths: Floats, labels: Integers, like: Floats) -> Floats:
    """Lengths in the same proportions within each label, and with the totals that `like` has."""
    lengths = lengths + _SHORTEST
    return lengths * np.bincount(labels, like)[labels] / np.bincount(labels, lengths)[labels]


def root_parts_labels(likelihood: MixtureLikelihood) -> bool:
    """Whether the root has two branches, with different labels."""
    top = np.array(likelihood.gene.tree.children[0]) - 1
    return len(top) == 2 == len(set(likelihood.labels[top]))


def root_placements(likelihood: MixtureLikelihood, lengths: Floats) -> list[Floats]:
    """The lengths or, if the root lies between two labels, a set with it near each end of its branch.

    Such a root tends to one end or the other, and each end has its own optima.
    """
    if not root_parts_labels(likelihood):
        return [lengths]
    pair = np.array(likelihood.gene.tree.children[0]) - 1
    placements = [lengths.copy(), lengths.copy()]
    near_first = np.array([_ROOT_OFFSET, 1 - _ROOT_OFFSET])
    for placed, shares in zip(placements, (near_first, near_first[::-1]), strict=True):
        placed[pair] = lengths[pair].sum() * shares
    return placements


def parsimony_lengths(gene: Gene) -> Floats:
    """Branch lengths from the fewest changes of base."""
    bits = np.uint8(1) << np.arange(4, dtype=np.uint8)
    return (_fitch(gene, allowed_bases(np.arange(UNKNOWN_CELL + 1)) @ bits, bits) + _EXTRA_CHANGES) / gene.coverage


def parsimony_score(gene: Gene) -> int:
    """The fewest changes of codon."""
    bits = np.uint64(1) << np.arange(64, dtype=np.uint64)
    masks = allowed_codons(np.arange(UNKNOWN_CELL + 1), gene.alignment.code) @ bits
    return int(_fitch(gene, masks[:, None], bits).sum())


def _fitch(gene: Gene, masks: Integers, bits: Integers) -> Floats:
    """The changes on each branch. `masks` is [cells, characters]: the sum of the `bits` of the states allowed."""
    sequence_of_tip = gene.tree.sequence_of_tip(gene.alignment.names)
    walk = gene.tree.walk_from(gene.tree.centre())
    sets: dict[int, Integers] = {}
    votes: dict[int, Integers] = {}
    for node, parent, _ in reversed(walk):
        if node in sequence_of_tip:
            sets[node] = masks[gene.patterns.cells[sequence_of_tip[node]]]
        else:
            tally = votes.pop(node)
            sets[node] = np.tensordot(bits, tally == tally.max(0), 1)
        votes[parent] = votes.get(parent, 0) + ((sets[node] & bits[:, None, None]) > 0)
    changes = np.zeros(gene.tree.n_branches)
    for node, parent, branch in walk:
        choice = sets[node] & -sets[node]  # the lowest state in the set
        if parent >= 0:
            kept = sets[node] & sets[parent]
            changes[branch] = gene.patterns.counts @ (kept == 0).sum(1)
            choice = np.where(kept, kept, choice)
        sets[node] = choice
    return changes
