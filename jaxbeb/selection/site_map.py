"""A user's own numbering of the sites, such as a structure's."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.core.notices import Notice
from jaxbeb.io.table import Rows, read_rows
from jaxbeb.io.text import Source

# The headings of the column that says which codon is meant, as in sites.tsv; otherwise it is the first.
_BY_COLUMN = ("column", "alignment_column")
_BY_POSITION = ("position", "reference_position")
# Words such as "none" are not among these, since they can be a label.
_NO_LABEL = {"", "?", "-", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan"}
# A data frame with a missing value writes 12.0, and NumPy 1.20e+01.
_NUMBER = re.compile(r"\d{1,9}(?:\.0*)?|\d(?:\.\d+)?[eE]\+0\d")
_COMMENTED_HEADINGS = re.compile(  # as NumPy writes them, just above the numbers
    rf"^#+ *(?=(?:{'|'.join((*_BY_COLUMN, *_BY_POSITION))})\b.*\n *[0-9])", re.M | re.I
)
_LAYOUT = "Give each site's alignment column, then its label."


class SiteMap(NamedTuple):
    labels: dict[str, tuple[str | None, ...]]  # for each numbering, a label for every column of the alignment
    notice: Notice


def read_site_map(source: Source, positions: Integers) -> SiteMap:
    """`positions` has the reference's residue number at each column of the alignment, and 0 at its gaps."""
    header, rows = _split_header(source, read_rows(replace(source, text=_COMMENTED_HEADINGS.sub("", source.text))))
    key = _key_column(header) or 0
    by_position = _plain(header[key]) in _BY_POSITION
    columns = np.flatnonzero(positions) if by_position else np.arange(len(positions))
    kind = "reference position" if by_position else "alignment column"
    labels: list[list[str | None]] = [[None] * len(positions) for _ in header]
    seen: dict[int, int] = {}
    for line, cells in rows.items():
        written = "".join(cells[key : key + 1])
        is_whole = _NUMBER.fullmatch(written) and float(written).is_integer()
        if not is_whole or not 1 <= (number := int(float(written))) <= len(columns):
            raise source.error(f"{written[:40]!r} is no {kind}.", f"Count codons, from 1 to {len(columns)}.", line)
        if seen.setdefault(number, line) != line:
            raise source.error(f"{kind} {number} is also on line {seen[number]}.", "List each site once.", line)
        if len(cells) > len(header):
            raise source.error("has more cells than there are headings.", "Quote the label, or add a heading.", line)
        for own, cell in zip(labels, cells, strict=False):
            own[columns[number - 1]] = cell
    named = [
        (name or (f"label{index}" if len(header) > 2 else "label"), _without_missing(own))
        for index, (name, own) in enumerate(zip(header, labels, strict=True))
        if index != key
    ]
    if len(dict(named)) < len(named):
        raise source.error("two columns have the same heading.", "Rename one.")
    return SiteMap(
        dict(named), Notice("site-map", f"{source.path} numbers {len(rows)} of the {len(positions)} codons, by {kind}.")
    )


def _without_missing(labels: list[str | None]) -> tuple[str | None, ...]:
    """In a column that also has HA, NA is influenza's neuraminidase and not a missing label."""
    missing = _NO_LABEL - {"NA"} if "HA" in labels else _NO_LABEL
    return tuple(None if label in missing else label for label in labels)


def _plain(heading: str) -> str:
    return heading.lower().replace(" ", "_")


def _key_column(header: list[str]) -> int | None:
    names = list(map(_plain, header))
    return next((names.index(name) for name in (*_BY_COLUMN, *_BY_POSITION) if name in names), None)


def _split_header(source: Source, rows: Rows) -> tuple[list[str], Rows]:
    """Titles and headings may stand above the table. A title can hold a number, but is wider than the rows."""
    widest = max(map(len, list(rows.values())[len(rows) // 2 :]), default=0)
    numbered = (
        line for line, row in rows.items() if any(map(_NUMBER.fullmatch, row if len(row) <= widest else row[:1]))
    )
    if (start := next(numbered, None)) is None:
        raise source.error("no line has a codon's number.", _LAYOUT)
    table = {line: row for line, row in rows.items() if line >= start}
    above = [[cell.lstrip("#") for cell in row] for line, row in reversed(rows.items()) if line < start]
    header = next((row for row in above if _key_column(row) is not None), above[0] if above else [])
    if len(header) < 2 or (len(header) > max(map(len, table.values())) and _key_column(header) is None):
        header = [""] * max(map(len, table.values()))
    if len(header) < 2:
        raise source.error("has only one column.", _LAYOUT, start)
    return header, table
