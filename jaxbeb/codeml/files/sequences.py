"""The alignment and its site patterns, with which a verbose main file opens."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from jaxbeb.codeml.files.names import Lines, row
from jaxbeb.codeml.results import DataSetResults
from jaxbeb.core.alignment import is_resolved

Codons = NDArray[np.bytes_]  # [sequences, columns], three letters each

_COUNTS_PER_LINE = 15


def listing(results: DataSetResults, with_map: bool) -> Lines:
    """The alignment before and after any columns were dropped, and then its distinct columns with their counts."""
    whole, kept = results.whole_alignment, results.alignment
    spelled = np.array([whole.codons(sequence) for sequence in range(len(whole.names))], "S3")
    spelled[results.gaps] = b"---"
    spelled[:, (whole.missing() == 1) & ~results.gaps.all(0)] = b"???"  # as codeml marks a column with a stop
    analysed = spelled[:, kept.columns - 1]
    lines = []
    if len(kept.columns) < len(whole.columns):
        lines += ["", "Before deleting alignment gaps", *_alignment(whole.names, spelled)]
        lines += ["", f"After deleting gaps. {3 * len(kept.columns)} sites"]
    lines += _alignment(kept.names, analysed)

    patterns, pattern_of_site, counts = _sorted_patterns(analysed)
    if is_resolved(kept.cells).all():
        patterns = _with_dots(patterns)
    lines += ["", "Printing out site pattern counts", "", ""]
    lines += [f"{len(kept.names):10d} {3 * len(counts):10d}  P", "", *_rows(kept.names, patterns), ""]
    lines += [row(counts[first : first + _COUNTS_PER_LINE], "4d") for first in range(0, len(counts), _COUNTS_PER_LINE)]
    lines.append("")
    if with_map:
        lines += ["", "Site-to-pattern map: " + row((pattern + 1 for pattern in pattern_of_site), "2d")]
    return lines


def _alignment(names: Sequence[str], codons: Codons) -> Lines:
    return [f" {len(names):6d} {3 * codons.shape[1]:6d}", "", *_rows(names, codons), "", ""]


def _rows(names: Iterable[str], codons: Codons) -> Lines:
    return [f"{name:<30}  {b' '.join(own).decode()} " for name, own in zip(names, codons.tolist(), strict=True)]


def _sorted_patterns(codons: Codons) -> tuple[Codons, list[int], list[int]]:
    """The distinct columns in alphabetical order, the one at each site, and how often each occurs."""
    columns = np.ascontiguousarray(codons.T).view(f"S{3 * len(codons)}").ravel()
    _, first_site, pattern_of_site, counts = np.unique(
        columns, return_index=True, return_inverse=True, return_counts=True
    )
    return codons[:, first_site], pattern_of_site.tolist(), counts.tolist()


def _with_dots(codons: Codons) -> Codons:
    """With a dot for each base that repeats the first sequence's."""
    bases = np.ascontiguousarray(codons).view("S1")
    dotted = np.where(bases == bases[0], b".", bases)
    dotted[0] = bases[0]
    return dotted.view("S3")
