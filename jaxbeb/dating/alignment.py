"""Nucleotide sequences with the times at which they were sampled."""

from dataclasses import dataclass

import numpy as np

from jaxbeb.core.arrays import Floats, Integers

ANY_BASE = 0b1111


@dataclass(frozen=True, eq=False)
class DatedAlignment:
    names: tuple[str, ...]
    patterns: Integers  # [sequences, patterns]: bits 0 to 3 allow A, C, G and T
    weights: Floats  # [patterns]: how many sites have each
    dates: Floats | None  # [sequences]; later is larger

    @property
    def heights(self) -> Floats:
        """[sequences]: the time from each sample to the latest."""
        return np.zeros(len(self.names)) if self.dates is None else self.dates.max() - self.dates

    @property
    def allowed(self) -> Integers:
        """[sequences, 4, patterns] of 0 and 1."""
        return (self.patterns[:, None] >> np.arange(4, dtype=np.uint8)[:, None]) & 1

    def base_counts(self) -> Floats:
        """How often A, C, G and T are seen without ambiguity."""
        return np.array([(self.patterns == 1 << base).sum(0) @ self.weights for base in range(4)])


def compressed(
    names: tuple[str, ...], masks: Integers, dates: Floats | None, constant_sites: tuple[int, ...] | None = None
) -> DatedAlignment:
    """The alignment of [sequences, sites] masks, as its distinct patterns.

    `constant_sites` counts further sites at which all have A, C, G or T.
    """
    columns = np.ascontiguousarray(np.vstack([masks.T, np.tile([[1], [2], [4], [8]], len(names))]), np.uint8)
    distinct, index = np.unique(columns.view(f"V{len(names)}").ravel(), return_inverse=True)
    weights = np.bincount(index, np.append(np.ones(masks.shape[1]), constant_sites or (0, 0, 0, 0)))
    patterns = distinct.view(np.uint8).reshape(-1, len(names))
    kept = (weights > 0) & (patterns != ANY_BASE).any(1)
    return DatedAlignment(names, patterns[kept].T, weights[kept], dates)
