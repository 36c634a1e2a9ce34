"""Pairwise dN and dS by counting (Nei and Gojobori 1986), which codeml prints before its fits."""

from functools import cache
from itertools import pairwise, permutations, product

import numpy as np

from jaxbeb.codeml.results import CountedDistances
from jaxbeb.core.alignment import Alignment, plain_codons
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import CODON_BASES, CODONS, GeneticCode

_MISSING = len(CODONS)
_SATURATION = 0.75  # the share of bases at which unrelated sequences differ


def counted_distances(alignment: Alignment) -> CountedDistances:
    """The distances between all pairs, each compared at the codons that both have in full."""
    patterns = alignment.patterns()
    table = _pair_table(alignment.code)
    codons = plain_codons(patterns.cells, alignment.code)
    counts = patterns.counts.astype(float)
    distances = CountedDistances([], [], [])
    for row, own in enumerate(codons):
        pairs = own * (_MISSING + 1) + codons[:row]
        s_sites, n_sites, s_changes, n_changes, compared = (counts @ table.take(pairs, 0)).T
        with np.errstate(divide="ignore", invalid="ignore"):
            share = s_sites / (s_sites + n_sites)  # changes to stops are left out, and the rest scaled up
            ds = _corrected(s_changes / (3 * compared * share))
            dn = _corrected(n_changes / (3 * compared * (1 - share)))
        distances.dS.append(ds)
        distances.dN.append(dn)
        distances.t.append(np.where((ds < 0) | (dn < 0), -1.0, 3 * (share * ds + (1 - share) * dn)))
    return distances


def _corrected(differences: Floats) -> Floats:
    """Jukes and Cantor's distance for these shares of differences, or -1 as in codeml where it is infinite."""
    return np.where(differences < _SATURATION, 0.0 - _SATURATION * np.log1p(-differences / _SATURATION), -1.0)


@cache
def _pair_table(code: GeneticCode) -> Floats:
    """[pairs of codons, 5]: synonymous and nonsynonymous sites, the same for changes, and 1."""
    alike, sense = code.synonymous, code.sense
    neighbours = ((CODON_BASES[:, None] != CODON_BASES).sum(-1) == 1) & sense
    sites = np.stack([(neighbours & alike).sum(1), (neighbours & ~alike).sum(1)], 1) / 3
    table = np.zeros((_MISSING + 1, _MISSING + 1, 5))
    for first, second in product(np.flatnonzero(sense).tolist(), repeat=2):
        if first <= second:
            changes = _changes(first, second, code.amino_acids)
            table[first, second] = table[second, first] = *(sites[first] + sites[second]) / 2, *changes, 1.0
    return table.reshape(-1, 5)


def _changes(first: int, second: int, letters: str) -> tuple[float, float]:
    """Synonymous and nonsynonymous changes between two codons, averaged over the shortest paths that avoid stops."""
    differing = [mask for mask in (0b110000, 0b001100, 0b000011) if (first ^ second) & mask]
    synonymous = []
    for order in permutations(differing):
        path = [first]
        for mask in order:
            path.append(path[-1] & ~mask | second & mask)
        if all(letters[codon] != "*" for codon in path):
            synonymous.append(sum(letters[a] == letters[b] for a, b in pairwise(path)))
    mean = sum(synonymous) / len(synonymous) if synonymous else 0.5 * (len(differing) - 1)
    return mean, len(differing) - mean
