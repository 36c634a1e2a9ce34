"""NCBI's genetic codes, over the 64 codons in codeml's order (TTT, TTC, TTA, TTG, TCT, ...)."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np
from Bio.Data.CodonTable import unambiguous_dna_by_id

from jaxbeb.core.arrays import Flags

BASES = "TCAG"
CODONS = tuple("".join(bases) for bases in product(BASES, repeat=3))
CODON_BASES = np.array(list(product(range(4), repeat=3)))  # [64, 3], indices into BASES
NCBI_OF_ICODE = (1, 2, 3, 4, 5, 6, 9, 10, 12, 13, 15)  # codeml numbers its codes from 0, without gaps


@dataclass(frozen=True)
class GeneticCode:
    number: int
    names: tuple[str, ...]
    amino_acids: str  # one letter per codon; "*" is a stop

    @property
    def name(self) -> str:
        return self.names[0]

    @cached_property
    def sense(self) -> Flags:
        return np.array([letter != "*" for letter in self.amino_acids])

    @cached_property
    def synonymous(self) -> Flags:
        """[64, 64]"""
        letters = np.array(list(self.amino_acids))
        return letters[:, None] == letters


@cache
def genetic_codes() -> dict[int, GeneticCode]:
    """Every NCBI table in which no codon is both a stop and an amino acid."""
    return {
        number: GeneticCode(
            number,
            tuple(name for name in table.names if name),
            "".join(table.forward_table.get(codon, "*") for codon in CODONS),
        )
        for number, table in sorted(unambiguous_dna_by_id.items())
        if not set(table.stop_codons) & set(table.forward_table)
    }


def find_genetic_code(key: int | str) -> GeneticCode:
    """Look a code up by NCBI's number or name, ignoring case and punctuation."""

    def plain(text: object) -> str:
        return "".join(filter(str.isalnum, str(text).lower()))

    for code in genetic_codes().values():
        if plain(key) in map(plain, (code.number, *code.names)):
            return code
    known = ", ".join(f"{code.number} ({code.name})" for code in genetic_codes().values())
    raise ValueError(f"{key!r} is not a supported genetic code; choose from {known}")
