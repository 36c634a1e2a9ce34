"""A permutation test of whether one stretch of a gene favours a rearranged tree while another favours the given one.

Each informative codon votes for a rearrangement (+1), against it (-1) or not at all, by parsimony. A stretch's support
is the sign test's z = sum of votes / sqrt(number of votes + 1). A rearrangement's conflict is the lesser of its best
stretch's z and its worst stretch's -z, and the statistic is the greatest conflict.

Asking for support on both sides keeps the test calibrated where a stretch merely has more noise or less data, or where
the given tree is wrong for the whole gene. The codons are permuted whole, because a double change ties neighbouring
bases together, and only among those of equal diversity, so that a cluster of fast sites stays where it is.

A wrong tree together with a partial sequence can pass the test, since a move may suit only the stretch that lacks it.
"""

from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.selection.checks.informative import Informative
from jaxbeb.selection.checks.regrafts import BinaryTree

_BLOCKS = 16  # of equally many informative codons; a stretch is a run of blocks
_MOST_CELLS = 2**26  # rearrangements times characters: all of them up to about 200 sequences, and then the nearer ones
_SHORTLIST = 512  # rearrangements, of which many vote alike
_MOST_REARRANGEMENTS = 128
_MOST_PERMUTATIONS = 399
_ENOUGH_EXCESSES = 10  # Besag and Clifford's (1991) rule stops once so many permutations reach the statistic
_SEED = 1991  # any; it is fixed so that a gene always gets the same answer


class Conflict(NamedTuple):
    p_value: float
    stretch: tuple[int, int] = (0, 0)  # the informative codons, first and stop, that most favour the rearrangement


def find_conflict(data: Informative, tree: BinaryTree) -> Conflict:
    votes = _contested_votes(data, tree)
    if not votes.size:
        return Conflict(1.0)
    n_codons = len(votes)
    edges = np.unique(np.arange(_BLOCKS + 1) * n_codons // _BLOCKS)
    firsts, stops = np.triu_indices(len(edges), 1)
    blocks = np.arange(len(edges) - 1)
    in_stretch = ((firsts[:, None] <= blocks) & (blocks < stops[:, None])).astype(np.float32)

    def support(votes: Integers) -> Floats:
        """[stretches, rearrangements]"""
        net = np.add.reduceat(votes, edges[:-1], dtype=np.float32)
        cast = np.add.reduceat(np.abs(votes), edges[:-1], dtype=np.float32)
        return in_stretch @ net / np.sqrt(in_stretch @ cast + 1)

    observed = support(votes)
    conflicts = _conflicts(observed)
    statistic = conflicts.max()
    best = observed[:, conflicts.argmax()].argmax()
    stretch = int(edges[firsts[best]]), int(edges[stops[best]])

    # In no order can n votes for a side give it a z of sqrt(n), so most rearrangements need not be permuted.
    fewer = np.minimum((votes > 0).sum(0), (votes < 0).sum(0))
    votes = np.ascontiguousarray(votes[:, np.sqrt(fewer) >= statistic])
    rng = np.random.default_rng(_SEED)
    places = np.argsort(data.diversity, kind="stable")
    order = np.empty(n_codons, int)
    excesses = 0
    for count in range(1, _MOST_PERMUTATIONS + 1):
        order[places] = np.argsort(data.diversity + rng.random(n_codons))
        excesses += bool(_conflicts(support(votes[order])).max() >= statistic)
        if excesses == _ENOUGH_EXCESSES:
            return Conflict(excesses / count, stretch)
    return Conflict((excesses + 1) / (_MOST_PERMUTATIONS + 1), stretch)


def _conflicts(support: Floats) -> Floats:
    return np.minimum(support.max(0), -support.min(0))


def _contested_votes(data: Informative, tree: BinaryTree) -> Integers:
    """[codons, rearrangements] for those with most votes on both sides. The choice ignores the order of the codons."""
    savings = np.zeros((0, data.characters.shape[1]), np.int8)
    contests = np.zeros(0)
    for moves in tree.regrafts(data.characters, _MOST_CELLS):
        cast = np.abs(moves.savings).sum(1, dtype=np.int32)
        fewer = (cast - np.abs(moves.savings.sum(1, dtype=np.int32))) / 2
        own = fewer**2 / np.maximum(cast, 1)
        best = np.argsort(-own, kind="stable")[: min(_SHORTLIST, np.count_nonzero(own))]
        savings = np.concatenate([savings, moves.savings[best]])
        contests = np.append(contests, own[best])
        best = np.argsort(-contests, kind="stable")[:_SHORTLIST]
        savings, contests = savings[best], contests[best]
    votes = np.sign(data.by_codon(savings))
    distinct = {row.tobytes(): row for row in votes}
    return np.array(list(distinct.values())[:_MOST_REARRANGEMENTS], np.int8).T
