"""A user's own numbering of the sites, such as a structure's."""

import csv
import re
from typing import NamedTuple

import numpy as np

from jaxbeb.data.arrays import Integers
from jaxbeb.io.text import Source

_BY_POSITION = ("position", "reference_position")  # as sites.tsv names the reference's numbering
_NO_LABEL = ("", "?", "-", "NA")
_KEY = re.compile(r"([0-9]{1,9})(?:\.0*)?")  # a data frame with a missing value writes 12.0


class SiteMap(NamedTuple):
    labels: dict[str, tuple[str | None, ...]]  # for each numbering, a label for every column of the alignment
    notice: str


def read_site_map(source: Source, positions: Integers) -> SiteMap:
    """`positions` has the reference's residue number at each column of the alignment, and 0 at its gaps."""
    header, rows = _read_rows(source)
    by_position = bool(header) and header[0].lower().replace(" ", "_") in _BY_POSITION
    columns = np.flatnonzero(positions) if by_position else np.arange(len(positions))
    kind = "reference position" if by_position else "alignment column"
    width = max(len(header), 2) if header else max(len(cells) for cells in rows.values())
    if width < 2 or all(len(cells) < 2 for cells in rows.values()):
        raise source.error("has only one column.", "Give each site's alignment column, then its label.", min(rows))
    names = [name or f"label{i}" for i, name in enumerate([*header, *[""] * width][1:width], start=1)]
    names = ["label"] if names == ["label1"] else names
    if len(set(names)) < len(names):
        raise source.error("two columns have the same heading.", "Rename one.")
    labels: list[list[str | None]] = [[None] * len(positions) for _ in names]
    seen: dict[int, int] = {}
    for line, (key, *cells) in rows.items():
        found = _KEY.fullmatch(key)
        if not found or not 1 <= (number := int(found[1])) <= len(columns):
            raise source.error(
                f"{key[:40]!r} is no {kind}.", f"The first column counts codons, from 1 to {len(columns)}.", line
            )
        if seen.setdefault(number, line) != line:
            raise source.error(f"{kind} {number} is also on line {seen[number]}.", "List each site once.", line)
        if len(cells) >= width:
            raise source.error("has more cells than there are headings.", "Quote the label, or add a heading.", line)
        for own, cell in zip(labels, cells, strict=False):
            own[columns[number - 1]] = None if cell in _NO_LABEL else cell
    notice = f"{source.path} numbers {len(rows)} of the {len(positions)} codons, by {kind}."
    return SiteMap({name: tuple(own) for name, own in zip(names, labels, strict=True)}, notice)


def _read_rows(source: Source) -> tuple[list[str], dict[int, list[str]]]:
    """The last row before the first numbered one, and all the rest by line, without trailing empty cells."""
    first = re.search(r"""^[ ]*"?[0-9]+(?:\.0*)?"?[ ]*([\t,;|]|(?<= )\S|$)""", source.text, re.M)
    if not first:
        raise source.error(
            "no line starts with a codon's number.", "Give each site's alignment column, then its label."
        )
    delimiter = first[1] if first[1] and first[1] in "\t,;|" else " "
    lines = (source.text.replace("\t", " ") if delimiter == " " else source.text).split("\n")
    start, header, rows = source.line_at(first.start()), [], {}
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [" ".join(cell.split()) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if reader.line_num < start and len(cells) > 1 and not cells[0].startswith(("# ", "//")) and cells[0] != "#":
                header = [cells[0].lstrip("#"), *cells[1:]]
            elif reader.line_num >= start and cells and not cells[0].startswith(("#", "//")):
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise source.error(f"cannot be read as a table ({error}).", "Check its quotes.", reader.line_num) from None
    if not rows:
        raise source.error("has no rows.", "Check its quotes.")
    if delimiter == " " and len(header) > max(map(len, rows.values())):  # a title, not headings
        header = []
    return header, rows
