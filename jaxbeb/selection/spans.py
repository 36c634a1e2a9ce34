"""A recombinant gene, in which each span of sites has a tree of its own.

The engine takes one tree, so the spans' trees are joined at their roots, and each gets its own copy of every sequence,
unknown outside the span. A subtree with no data has probability 1, and pruning skips it. The likelihood is therefore
the product of the spans' likelihoods, with every parameter shared except the branch lengths.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL, Alignment
from jaxbeb.core.arrays import Floats, Integers, as_ranges
from jaxbeb.core.bipartitions import bipartitions, tips_below
from jaxbeb.core.tree import Tree
from jaxbeb.selection.checks.results import RecordedSpan


class Span(NamedTuple):
    name: str
    sites: Integers  # indices into the alignment
    tree: Tree  # its tips are named exactly as the sequences are


def joined(alignment: Alignment, spans: Sequence[Span]) -> tuple[Alignment, Tree]:
    """The alignment and the one tree whose likelihood is that of the spans on their own trees."""
    return stacked_alignment(alignment, spans), joined_tree(spans)


def stacked_alignment(alignment: Alignment, spans: Sequence[Span]) -> Alignment:
    """With a row for each span and sequence, at span * sequences + sequence, that is unknown outside the span."""
    cells = np.full((len(spans), *alignment.cells.shape), UNKNOWN_CELL, alignment.cells.dtype)
    for rows, span in zip(cells, spans, strict=True):
        rows[:, span.sites] = alignment.cells[:, span.sites]
    names = tuple(_name_in(span, name) for span in spans for name in alignment.names)
    return replace(alignment, names=names, cells=np.concatenate(cells))


def joined_tree(spans: Sequence[Span]) -> Tree:
    """The spans' trees with their roots merged into one. Its branches are theirs, in the order of the spans."""
    parents, names = [-1], [""]
    for span in spans:
        offset = len(parents) - 1
        parents += [parent + offset if parent else 0 for parent in span.tree.parents[1:].tolist()]
        names += [_name_in(span, name) if name else "" for name in span.tree.names[1:]]
    lengths = np.concatenate([span.tree.lengths for span in spans])
    labels = np.concatenate([span.tree.labels for span in spans])
    return Tree(np.array(parents), tuple(names), lengths, labels)


def _name_in(span: Span, sequence: str) -> str:
    return f"{sequence} [{span.name}]"


def with_lengths(spans: Sequence[Span], lengths: Floats) -> list[Span]:
    """The spans, each with its share of the joined tree's branch lengths."""
    ends = np.cumsum([span.tree.n_branches for span in spans])
    shares = np.split(np.asarray(lengths, float), ends[:-1])
    return [span._replace(tree=replace(span.tree, lengths=own)) for span, own in zip(spans, shares, strict=True)]


def recorded_spans(spans: Sequence[Span], alignment: Alignment) -> tuple[RecordedSpan, ...]:
    return tuple(
        RecordedSpan(span.name, as_ranges(alignment.columns[span.sites]), span.tree.newick()) for span in spans
    )


def carried_labels(tree: Tree, onto: Tree) -> Tree:
    """`onto`, which has the same tips as `tree`, with the labels of `tree`.

    A branch takes the label of the one that parts the tips in the same way. If there is none, it takes that of the
    smallest wholly labelled clade that holds one of its sides, or else 0. So a label may end up on no branch.
    """
    label_of: dict[int, int] = {}
    for tips, label in zip(bipartitions(tree), tree.labels.tolist(), strict=True):
        label_of[tips] = label_of.get(tips) or label  # the two branches at a root part the tips alike
    clades = _labelled_clades(tree)
    every = tips_below(onto)[0]

    def carried(tips: int) -> int:
        if tips in label_of:
            return label_of[tips]
        sides = (tips, tips ^ every)
        return next((label for clade, label in clades if any(side & clade == side for side in sides)), 0)

    return replace(onto, labels=np.array([carried(tips) for tips in bipartitions(onto)], int))


def _labelled_clades(tree: Tree) -> list[tuple[int, int]]:
    """(tips, the branch's label) for each side of a labelled branch that has no background, the smallest first."""
    below = tips_below(tree)
    background_below = np.append(0, tree.labels == 0)
    for node in range(len(below) - 1, 0, -1):
        background_below[tree.parents[node]] += background_below[node]
    clades = []
    for node, label in enumerate(tree.labels.tolist(), start=1):
        if label and background_below[node] == 0:
            clades.append((below[node], label))
        if label and background_below[node] == background_below[0]:
            clades.append((below[node] ^ below[0], label))
    return sorted(clades, key=lambda clade: clade[0].bit_count())
