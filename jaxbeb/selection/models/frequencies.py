"""Codon and base frequencies, counted from an alignment as codeml counts them, and corrected as HyPhy does."""

from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import Alignment, allowed_bases, allowed_codons, is_resolved
from jaxbeb.core.arrays import Flags, Floats
from jaxbeb.core.genetic_code import CODON_BASES

_ROUNDS = 20
_SETTLED = 1e-8
_CORRECTION_ROUNDS = 200  # about ten are needed, unless the counts force some codon's frequency to 0


class Counts(NamedTuple):
    codons: Floats  # [64]
    by_position: Floats  # [3, 4]
    bases: Floats  # [4]


def count_frequencies(alignment: Alignment) -> Counts:
    """The frequencies of codons and bases.

    They start from the resolved codons; then each ambiguous cell is shared among its possibilities until they settle.
    """
    tally = np.bincount(alignment.cells.ravel())
    cells = np.flatnonzero(tally)
    weights = tally[cells].astype(float)
    resolved = is_resolved(cells)
    codons = allowed_codons(cells, alignment.code)
    bases = allowed_bases(cells)
    by_position = np.tensordot(weights * resolved, bases, 1) / (weights @ resolved)
    counts = Counts(weights * resolved @ codons / (weights @ resolved), by_position, by_position.mean(0))
    for _ in range(0 if resolved.all() else _ROUNDS):
        previous = counts
        counts = Counts(
            _shared(codons, previous.codons, weights),
            _shared(bases, previous.by_position, weights),
            _shared(bases, previous.bases, weights).mean(0),
        )
        if all(np.linalg.norm(new - old) < _SETTLED for new, old in zip(counts, previous, strict=True)):
            break
    return counts


def corrected_for_stops(counted: Floats, sense: Flags) -> Floats:
    """CF3x4 (Kosakovsky Pond et al. 2010): tables [3, 4] whose product over sense codons has the counted marginals."""
    tables = counted.copy()
    for _ in range(_CORRECTION_ROUNDS):
        previous = tables.copy()
        for position in range(3):
            codons = sense * tables[np.arange(3), CODON_BASES].prod(1)
            marginal = np.bincount(CODON_BASES[:, position], codons)
            tables[position] *= counted[position] / np.where(marginal > 0, marginal, 1.0)
            tables[position] /= tables[position].sum()
        if np.abs(tables - previous).max() < _SETTLED / 100:
            break
    return tables


def _shared(allowed: Flags, frequencies: Floats, weights: Floats) -> Floats:
    """New frequencies, with each cell shared among its allowed states in proportion to the old."""
    shares = allowed * frequencies
    shares = np.where(shares.any(-1, keepdims=True), shares, allowed)
    return np.tensordot(weights, shares / shares.sum(-1, keepdims=True), 1) / weights.sum()
