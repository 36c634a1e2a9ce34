"""span_trees.nex: the spans that the recombination screen found, as a tree file that `jaxbeb fit` reads."""

import re
from collections.abc import Sequence

from jaxbeb.selection.checks.results import RecordedSpan
from jaxbeb.selection.results import FitResults


def span_trees_nexus(results: FitResults) -> str | None:
    if not (results.refits and (spans := results.refits.spans)):
        return None
    ranges = _nucleotide_ranges(spans)
    lines = ["#NEXUS", "", "BEGIN SETS;"]
    lines += [f"  CHARSET {span.name} = {' '.join(ranges[span.name])};" for span in spans]
    lines += ["END;", "", "BEGIN TREES;"]
    lines += [f"  TREE {span.name} = {span.tree}" for span in spans]
    return "\n".join([*lines, "END;", ""])


def span_starts(spans: Sequence[RecordedSpan]) -> list[tuple[int, str]]:
    """The column at which each run of one span begins, with that span's name, in order along the gene."""
    runs = sorted((int(first), span.name) for span in spans for first in re.findall(r"(\d+)(?:-\d+)?", span.columns))
    return [run for index, run in enumerate(runs) if index == 0 or run[1] != runs[index - 1][1]]


def _nucleotide_ranges(spans: Sequence[RecordedSpan]) -> dict[str, list[str]]:
    """By span. They must cover the file, so a column that was dropped goes to the span before it."""
    starts = span_starts(spans)
    breakpoints = [3 * (column - 1) for column, _ in starts[1:]]
    firsts = [1, *(base + 1 for base in breakpoints)]
    lasts = [*map(str, breakpoints), "."]  # NEXUS writes the last site as a dot
    ranges: dict[str, list[str]] = {span.name: [] for span in spans}
    for (_, name), first, last in zip(starts, firsts, lasts, strict=True):
        ranges[name].append(f"{first}-{last}")
    return ranges
