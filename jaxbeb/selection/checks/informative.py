"""The columns of bases that can tell trees apart by parsimony."""

from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL, Alignment, allowed_bases
from jaxbeb.core.arrays import Integers

_BASE_BITS = np.array([1, 2, 4, 8], np.uint8)
_MOST_BASES = 2**21  # sequences times characters; a larger alignment is sampled, which bounds time and memory


class Informative(NamedTuple):
    characters: Integers  # [sequences, characters]; masks of the bases allowed
    starts: Integers  # [codons + 1]; each codon's first character, and then their number
    sites: Integers  # [codons]; indices into the alignment
    diversity: Integers  # [codons]; the changes of base that each needs on any tree

    @classmethod
    def of(cls, alignment: Alignment) -> Self:
        """The positions at which two bases each occur twice, by codon."""
        masks_of_cell = allowed_bases(np.arange(UNKNOWN_CELL + 1)) @ _BASE_BITS
        masks = masks_of_cell[alignment.cells]  # [sequences, sites, 3]
        counts = np.stack([np.count_nonzero(masks == bit, axis=0) for bit in _BASE_BITS])
        is_informative = (counts > 1).sum(0) > 1
        sites = np.flatnonzero(is_informative.any(1))
        sites = sites[:: 1 + len(masks) * np.count_nonzero(is_informative) // _MOST_BASES]
        kept = is_informative[sites]
        return cls(
            characters=np.ascontiguousarray(masks[:, sites][:, kept]),
            starts=np.append(0, np.cumsum(kept.sum(1))),
            sites=sites,
            diversity=np.maximum((counts[:, sites] > 0).sum(0) - 1, 0).sum(1),
        )

    def between(self, first: int, stop: int) -> Integers:
        """The characters of these codons."""
        return self.characters[:, self.starts[first] : self.starts[stop]]

    def by_codon(self, values: Integers) -> Integers:
        """[..., characters] summed to [..., codons]."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1, dtype=values.dtype)
