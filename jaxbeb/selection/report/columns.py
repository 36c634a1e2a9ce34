"""What the results say of the alignment's columns: their codons, their gaps and their misaligned cells."""

import numpy as np

from jaxbeb.core.arrays import Flags
from jaxbeb.selection.checks.results import MisalignedStretch
from jaxbeb.selection.results import MOSTLY_MISSING, FitResults


def codon_counts(tally: str) -> list[tuple[str, int]]:
    return [(item[:3], int(item[4:])) for item in tally.split()]


def mostly_gapped(results: FitResults) -> Flags:
    """Results stored without their codons show no gaps."""
    if not results.sites.codons:
        return np.zeros(len(results.sites.column), bool)
    present = [sum(count for _, count in codon_counts(tally)) for tally in results.sites.codons]
    return 1 - np.array(present) / len(results.sequences) > MOSTLY_MISSING


def misaligned(results: FitResults) -> tuple[MisalignedStretch, ...]:
    return results.refits.misaligned if results.refits else ()


def masked_sequences(results: FitResults) -> list[list[str]]:
    """[sites]: the sequences whose codon there the checks leave out."""
    masked: list[list[str]] = [[] for _ in results.sites.column]
    for stretch in misaligned(results):
        for site in range(*np.searchsorted(results.sites.column, [stretch.first, stretch.last + 1])):
            masked[site] += [name for name in stretch.sequences if name not in masked[site]]
    return masked
