"""Turn the ranges of sites that a file gives its spans into codons."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.errors import InputError
from jaxbeb.io.text import Source

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}|\.))?")  # NEXUS writes the last site as a dot
_NO_SPAN = -1


class WrittenSpan(NamedTuple):
    name: str
    sites: str  # counted from 1, as in "1-300 601-."
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.name[:120]!r} ({self.sites[:120]})"


def span_of_each_base(source: Source, spans: Sequence[WrittenSpan], n_codons: int) -> Integers:
    """[codons, 3]. The spans count nucleotides, unless they end at the number of codons, and hold each site once."""
    ranges = [_ranges(source, span) for span in spans]
    ends = [last for own in ranges for _, last in own]
    in_codons = None not in ends and max(filter(None, ends)) == n_codons
    unit, length = ("codon", n_codons) if in_codons else ("nucleotide", 3 * n_codons)

    def error(problem: str, span: WrittenSpan) -> InputError:
        return source.error(problem, f"Put each of the alignment's {length} {unit}s in exactly one span.", span.line)

    owners = np.full(length, _NO_SPAN)
    for index, (span, own) in enumerate(zip(spans, ranges, strict=True)):
        for first, last in own:
            if max(first, last or 0) > length:
                raise error(f"the span {span} goes beyond the end of the alignment.", span)
            run = owners[first - 1 : last]
            if len(taken := np.flatnonzero(run != _NO_SPAN)):
                raise error(f"the spans {spans[run[taken[0]]]} and {span} overlap at {unit} {first + taken[0]}.", span)
            run[:] = index
    if len(left_out := np.flatnonzero(owners == _NO_SPAN)):
        gap = np.split(left_out, np.flatnonzero(np.diff(left_out) > 1) + 1)[0]
        side, neighbour = ("after", spans[owners[gap[0] - 1]]) if gap[0] else ("before", spans[owners[gap[-1] + 1]])
        sites = f"{unit}s {gap[0] + 1}-{gap[-1] + 1}" if len(gap) > 1 else f"{unit} {gap[0] + 1}"
        raise error(f"no span has {sites}, {side} {neighbour}.", neighbour)
    return np.repeat(owners, 3 if in_codons else 1).reshape(n_codons, 3)


def _ranges(source: Source, span: WrittenSpan) -> list[tuple[int, int | None]]:
    """The first and last sites of each run, with None for the end of the alignment."""
    ranges = []
    for word in span.sites.replace(",", " ").split():
        found = _RANGE.fullmatch(word)
        first = int(found[1]) if found else 0
        last = None if not found or found[2] == "." else int(found[2] or first)
        if first < 1 or (last is not None and last < first):
            raise source.error(
                f"{word[:40]!r} in the span {span} is not a range of sites.",
                "Write its first and last sites, counting from 1, as in 1-300.",
                span.line,
            )
        ranges.append((first, last))
    return ranges
