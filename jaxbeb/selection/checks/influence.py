"""The small parts of an alignment that a significant test depends on most, and the test without them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL
from jaxbeb.core.arrays import Flags, Floats, Integers
from jaxbeb.selection.checks.refits import FittedPair, refitted
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.partials import log_likelihoods_without_each_sequence
from jaxbeb.selection.results import MOSTLY_MISSING

_FEWEST_SEQUENCES = 4  # with fewer, a tree without one of them is hardly a tree
_MOST_SEQUENCES = 3  # that are left out in turn
# A part is left out for certain only if it is the most influential. Any other must carry this share of the statistic.
_LARGE_SHARE = 0.5


class LeftOut(NamedTuple):
    """A test refitted without some sequences or some sites."""

    pair: FittedPair
    sequences: tuple[int, ...] = ()
    sites: tuple[int, ...] = ()


def sequence_influence(pair: FittedPair, n_sequences: int) -> Floats:
    """[sequences]: by how much the statistic falls without each, at the same estimates.

    A gene in spans has a row for each span and sequence. Each site has data in one span, so their effects add up.
    """

    def gains(optimum: Optimum) -> Floats:
        likelihood = optimum.objective.likelihood
        return log_likelihoods_without_each_sequence(pair.gene, likelihood.labels, optimum.mixture) - optimum.lnL

    return 2 * (gains(pair.null) - gains(pair.alternative)).reshape(-1, n_sequences).sum(0)


def without_sequences(pair: FittedPair, influence: Floats) -> Iterator[LeftOut]:
    """The test without each of the most influential sequences. Those that define the foreground must stay."""
    n_sequences = len(influence)
    if n_sequences < _FEWEST_SEQUENCES:
        return
    ranked = [row for row in np.argsort(-influence, kind="stable").tolist() if row not in _needed(pair, n_sequences)]
    for rank, sequence in enumerate(ranked[:_MOST_SEQUENCES]):
        if rank == 0 or influence[sequence] > _LARGE_SHARE * pair.statistic:
            rows = np.arange(len(pair.gene.alignment.names)) % n_sequences == sequence
            yield LeftOut(refitted(pair, _without(pair.gene, rows[:, None])), sequences=(sequence,))


def _needed(pair: FittedPair, n_sequences: int) -> set[int]:
    """The sequences without which there is no foreground, or without which it could not be told from its neighbour."""
    tree = pair.gene.tree
    labels = pair.alternative.objective.likelihood.labels
    sequence_of_branch = np.full(tree.n_branches, -1)
    needed = set()
    for tip, row in tree.sequence_of_tip(pair.gene.alignment.names).items():
        sequence_of_branch[tip - 1] = row % n_sequences
        parent = int(tree.parents[tip])
        neighbours = [node - 1 for node in (parent, *tree.children[parent]) if node not in (0, tip)]
        if labels[tip - 1] == 0 and len(neighbours) == 2 and labels[neighbours].any():
            needed.add(row % n_sequences)
    by_label = (set(sequence_of_branch[labels == label].tolist()) for label in np.unique(labels))
    return needed | {own.pop() for own in by_label if len(own) == 1}


def without_top_codons(pair: FittedPair, count: int) -> LeftOut | None:
    """The test without the sites that contribute most to its statistic, unless the gene has no others."""
    by_site = _site_statistics(pair)
    if len(by_site) <= count:
        return None
    return _without_sites(pair, np.sort(np.argsort(-by_site, kind="stable")[:count]))


def without_gapped_columns(pair: FittedPair, n_sequences: int) -> LeftOut | None:
    """The test without the columns that most sequences lack, if they carry much of its statistic."""
    present = (pair.gene.alignment.cells != UNKNOWN_CELL).sum(0)
    gapped = 1 - present / n_sequences > MOSTLY_MISSING
    if gapped.all() or not _site_statistics(pair)[gapped].sum() > _LARGE_SHARE * pair.statistic:
        return None
    return _without_sites(pair, np.flatnonzero(gapped))


def _site_statistics(pair: FittedPair) -> Floats:
    return 2 * (pair.alternative.by_pattern - pair.null.by_pattern)[pair.gene.patterns.of_site]


def _without_sites(pair: FittedPair, sites: Integers) -> LeftOut:
    cells = np.isin(np.arange(len(pair.gene.alignment.columns)), sites)
    return LeftOut(refitted(pair, _without(pair.gene, cells)), sites=tuple(sites.tolist()))


def _without(gene: Gene, cells: Flags) -> Gene:
    """The gene with these cells unknown. They broadcast to [rows, sites]."""
    alignment = gene.alignment
    return replace(gene, alignment=replace(alignment, cells=np.where(cells, UNKNOWN_CELL, alignment.cells)))
