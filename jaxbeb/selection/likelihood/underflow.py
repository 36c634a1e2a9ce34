"""Tell a site that is impossible from one whose likelihood the fast kernel may have lost to underflow."""

import numpy as np

from jaxbeb.core.alignment import allowed_codons
from jaxbeb.core.arrays import Flags, Floats, Integers
from jaxbeb.core.tree import Tree
from jaxbeb.selection.likelihood.gene import Gene

_LOG_RANGE = 600.0  # the kernel keeps numbers down to 1e-290, or exp(-667); the rest is for their digits
_SLOW_RATE = 1e-4  # of one change of codon, per unit of length: to a rare codon, under a low omega
_MOST_CHANGES = 3  # between two codons


def may_have_underflowed(gene: Gene, patterns: slice, lengths: Floats, log_likelihoods: Floats) -> bool:
    """Whether `pruning`'s [classes, patterns], at these [classes, branches], need `wide_pruning`.

    Underflow takes less than 1e-290 from a site's likelihood, so it matters only if no class makes the site far
    likelier than that.
    """
    unlikely = np.flatnonzero(log_likelihoods.max(0) < -_LOG_RANGE)
    if not len(unlikely):
        return False
    cells = gene.patterns.cells[:, patterns][:, unlikely]
    distinct_lengths = {own.tobytes(): own for own in lengths}.values()
    return any(
        can_underflow(gene.tree, own) and not contradictions(gene, own, cells).any(0).all() for own in distinct_lengths
    )


def can_underflow(tree: Tree, lengths: Floats) -> bool:
    """Whether the messages that meet at some node can make one state too many times likelier than another.

    A branch's message has no entry below the probability of its least likely change.
    """
    groups = joined_nodes(tree, lengths)
    has_length = lengths > 0
    log_ranges = -_MOST_CHANGES * (np.log(np.minimum(lengths[has_length], 1.0)) + np.log(_SLOW_RATE))
    ends = np.concatenate([groups[1:][has_length], groups[tree.parents[1:]][has_length]])
    return bool(np.bincount(ends, np.tile(log_ranges, 2), minlength=1).max() > _LOG_RANGE)


def joined_nodes(tree: Tree, lengths: Floats) -> Integers:
    """For each node, the highest that is joined to it by branches of length 0, and so has the same codon."""
    groups = np.arange(len(tree.parents))
    for node in np.flatnonzero(lengths == 0) + 1:  # parents come first
        groups[node] = groups[tree.parents[node]]
    return groups


def contradictions(gene: Gene, lengths: Floats, cells: Integers) -> Flags:
    """Of these [sequences, sites], those in a group of joined tips that no one codon fits."""
    groups = joined_nodes(gene.tree, lengths)
    group_of_sequence = np.zeros(len(cells), int)
    for tip, sequence in gene.tree.sequence_of_tip(gene.alignment.names).items():
        group_of_sequence[sequence] = groups[tip]
    distinct, which = np.unique(cells, return_inverse=True)
    # The 64 codons that a cell may be, as the bits of one number.
    allowed = allowed_codons(distinct, gene.alignment.code) @ 2 ** np.arange(64, dtype=np.uint64)
    shared = np.full((len(groups), cells.shape[1]), np.iinfo(np.uint64).max, np.uint64)
    np.bitwise_and.at(shared, group_of_sequence, allowed[which])
    return shared[group_of_sequence] == 0
