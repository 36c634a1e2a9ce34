"""A codon alignment, with each cell stored as the set of bases allowed at its three positions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Flags, Floats, Integers
from jaxbeb.core.genetic_code import BASES, CODON_BASES, GeneticCode

_MEANINGS = {
    "T": "T", "U": "T", "C": "C", "A": "A", "G": "G",
    "Y": "TC", "R": "AG", "M": "CA", "K": "TG", "S": "CG", "W": "TA",
    "H": "TCA", "B": "TCG", "V": "CAG", "D": "TAG",
    "N": BASES, "?": BASES, "-": BASES,
}  # fmt: skip
BASE_MASKS = {symbol: sum(1 << BASES.index(base) for base in bases) for symbol, bases in _MEANINGS.items()}
_SYMBOLS = np.array([next((symbol for symbol in BASE_MASKS if BASE_MASKS[symbol] == mask), "?") for mask in range(16)])
UNKNOWN_CELL = 0xFFF
_SHIFTS = np.array([8, 4, 0], np.uint16)
_SPELLINGS = _SYMBOLS[np.arange(UNKNOWN_CELL + 1)[:, None] >> _SHIFTS & 0xF].view("U3").ravel().astype(object)


def pack_cells(base_masks: Integers) -> Integers:
    """[..., 3] four-bit base masks as [...] twelve-bit cells."""
    return (base_masks.astype(np.uint16) << _SHIFTS).sum(-1, dtype=np.uint16)


def allowed_bases(cells: Integers) -> Flags:
    """[..., 3, 4]: whether each cell allows each base at each position."""
    return ((cells[..., None, None] >> (_SHIFTS[:, None] + np.arange(4))) & 1).astype(bool)


def allowed_codons(cells: Integers, code: GeneticCode) -> Flags:
    """[..., 64]: the sense codons that each cell could be."""
    return allowed_bases(cells)[..., np.arange(3), CODON_BASES].all(-1) & code.sense


def plain_codons(cells: Integers, code: GeneticCode) -> Integers:
    """Each cell's codon, or 64 if it has a gap or an ambiguous base."""
    every = np.arange(UNKNOWN_CELL + 1)
    return np.where(is_resolved(every), allowed_codons(every, code).argmax(1), len(CODON_BASES)).astype(np.uint16)[
        cells
    ]


def spelled(cells: Integers) -> list[str]:
    """In IUPAC letters, with N for any base."""
    return _SPELLINGS[cells].tolist()


def is_resolved(cells: Integers) -> Flags:
    """Whether each cell is written with three plain bases."""
    return np.bitwise_count(cells) == 3


class Patterns(NamedTuple):
    """The distinct columns of an alignment."""

    cells: Integers  # [sequences, patterns]
    counts: Integers  # [patterns]
    of_site: Integers  # [sites], the pattern of each column


@dataclass(frozen=True, eq=False)
class Alignment:
    names: tuple[str, ...]
    cells: Integers  # [sequences, sites]
    columns: Integers  # [sites], codon numbers in the file, from 1
    code: GeneticCode

    def without_gap_columns(self) -> Self:
        """Drop every column with a gap or an ambiguous base (codeml's cleandata = 1)."""
        keep = is_resolved(self.cells).all(0)
        return replace(self, cells=self.cells[:, keep], columns=self.columns[keep])

    def patterns(self) -> Patterns:
        columns = np.ascontiguousarray(self.cells.T)
        # One opaque item per column sorts far faster than np.unique(axis=0), which compares field by field.
        items = columns.view(np.dtype((np.void, columns[0].nbytes))).ravel()
        _, first, of_site, counts = np.unique(items, return_index=True, return_inverse=True, return_counts=True)
        return Patterns(self.cells[:, first], counts, of_site)

    def codons(self, sequence: int) -> list[str]:
        return spelled(self.cells[sequence])

    def missing(self) -> Floats:
        """The share of the sequences that say nothing about each site."""
        return (self.cells == UNKNOWN_CELL).mean(0)

    def tallies(self, sequences: Sequence[int] | slice = slice(None)) -> tuple[str, ...]:
        """Each site's codons with their counts, commonest first, as in "AAA:5 AAG:1". Unknown ones are left out."""
        spellings, tallies = spelled(np.arange(UNKNOWN_CELL + 1)), []
        for column in self.cells[sequences].T.tolist():
            counts = Counter(column).most_common()
            tallies.append(" ".join(f"{spellings[cell]}:{count}" for cell, count in counts if cell != UNKNOWN_CELL))
        return tuple(tallies)

    def residues(self, sequence: int) -> str:
        """One sequence's amino acids, with "X" where a cell could be several."""
        distinct, which = np.unique(self.cells[sequence], return_inverse=True)
        letters = []
        for codons in allowed_codons(distinct, self.code):
            possible = {self.code.amino_acids[codon] for codon in np.flatnonzero(codons)}
            letters.append(possible.pop() if len(possible) == 1 else "X")
        return "".join(letters[index] for index in which)


def masked_like(alignment: Alignment, other: Alignment) -> Alignment:
    """With every base unknown that is not plain in `other`, which has the same names and length."""
    bases = np.arange(UNKNOWN_CELL + 1)[:, None] >> _SHIFTS & 0xF
    unknown = pack_cells(np.where(np.bitwise_count(bases) > 1, 0xF, 0))
    row_of = {name: row for row, name in enumerate(other.names)}
    return replace(alignment, cells=alignment.cells | unknown[other.cells[[row_of[name] for name in alignment.names]]])
