"""A user's table that gives sequences the names that a tree, or a table of dates, has for them."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from jaxbeb.core.notices import Notice
from jaxbeb.core.words import listed
from jaxbeb.io.table import read_rows
from jaxbeb.io.text import Source

_LAYOUT = "Write a sequence's name and its new name on each line, parted by a tab or a comma."


class Renaming(NamedTuple):
    line: int
    old_name: str
    new_name: str


def _rows_of(column: dict[str, list[Renaming]], name: str) -> list[Renaming]:
    """Those that have the whole name, or else its first word; in the same case if there are any."""
    for spelling in (name, name.partition(" ")[0]):
        if rows := column.get(spelling.casefold()):
            return [row for row in rows if row.old_name == spelling] or rows
    return []


class NameMap:
    """One map may serve every gene of a scan, so rows that name no sequence are passed over."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._by_column: list[dict[str, list[Renaming]]] = [defaultdict(list), defaultdict(list)]
        rows = read_rows(source, delimiters="\t,;")  # names hold bars
        if all(len(row) == 3 and (not row[0] or row[0].isdecimal()) for row in rows.values()):  # R numbers its rows
            rows = {line: row[1:] for line, row in rows.items()}
        pairs = {line: row for line, row in rows.items() if len(row) == 2}
        if not pairs:
            raise source.error("does not have two columns.", _LAYOUT)
        first = min(pairs)  # titles may stand above it
        if wide := [line for line, row in rows.items() if line > first and len(row) > 2]:
            raise source.error("has more than two cells.", _LAYOUT, wide[0])
        for line, row in pairs.items():
            left, right = (cell.removeprefix(">") for cell in row)
            self._by_column[0][left.casefold()].append(Renaming(line, left, right))
            self._by_column[1][right.casefold()].append(Renaming(line, right, left))

    def new_names(self, names: Sequence[str]) -> dict[str, str]:
        """For the sequences that it lists by whole name or first word: in the column that has more of them."""
        forward, backward = (
            {name: rows for name in names if (rows := _rows_of(column, name))} for column in self._by_column
        )
        # A name on many rows of the second column is a species, which needs no new name.
        rows_of = max(forward, {name: rows for name, rows in backward.items() if len(rows) == 1}, key=len)
        for name, (first, *others) in rows_of.items():
            if other := next((row for row in others if row.new_name != first.new_name), None):
                problem = f"{name!r} becomes {other.new_name!r}, but {first.new_name!r} on line {first.line}."
                raise self.source.error(problem, "Keep one.", other.line)
        return {name: rows[0].new_name for name, rows in rows_of.items() if rows[0].new_name}

    def only(self, names: Sequence[str]) -> Source:
        """The map with just these sequences' rows, which is all that one gene of a scan needs."""
        text = io.StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
            [("from", "to"), *self.new_names(names).items()]
        )
        return replace(self.source, text=text.getvalue())

    def renamed(self, names: Sequence[str]) -> tuple[tuple[str, ...], Notice]:
        """Every sequence's name after the map is applied, and a notice."""
        new_names = self.new_names(names)
        old_names = defaultdict(list)
        for name in names:
            old_names[new_names.get(name, name)].append(name)
        for new_name, old in old_names.items():
            if len(old) > 1:
                raise self.source.error(f"gives {listed(old)} the same name, {new_name!r}.", "Keep one of them.")
        return tuple(old_names), Notice(
            "renamed", f"The name map renamed {len(new_names)} of the {len(names)} sequences.", "routine"
        )
