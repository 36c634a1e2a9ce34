"""Find each sequence's date, still as text, in a table of two columns or of a study's whole metadata."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from jaxbeb.io.table import Rows, read_rows
from jaxbeb.io.text import Source

_MOST_COLUMNS = 500
_AGE_WORDS = {"age", "ages", "height", "bp", "ybp", "ago", "before", "ka", "kya"}
_NAME_WORDS = {"name", "taxon", "taxa", "strain", "sequence", "sample", "isolate", "label", "tip"}
_OTHER_EVENTS = "submi|releas|publi|updat|creat|modif|birth|receiv|report|sequenc|valid|candid"
# From the most telling. In a wide table, a bare "age" is the host's.
_HEADINGS = (
    "(collect|sampl|isolat).*date|date.*(collect|sampl|isolat)",
    "^dates?$",
    f"^(?!.*({_OTHER_EVENTS})).*date",
    r"\b(y?bp|ago|before present)\b|^height$",
    r"^((collection|sampling|isolation) )?(year|time)$",
)


class Written(NamedTuple):
    name: str
    text: str
    line: int | None = None


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:80]) for name in names[:5]) + f" and {len(names) - 5:,} more" * (len(names) > 5)


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip("'").removeprefix(">"))


def _words(cell: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell[:200].replace("B.P", "BP")).lower())


def _cell(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _name_column(source: Source, rows: Rows, width: int, wanted: set[str]) -> int:
    hits = [len({_plain(_cell(row, k)) for row in rows.values()} & wanted) for k in range(min(width, _MOST_COLUMNS))]
    line, first = next(iter(rows.items()))
    tied = [column for column, count in enumerate(hits) if count == max(hits)]
    tied = [column for column in tied if _NAME_WORDS & set(_words(_cell(first, column)))] or tied
    if max(hits) and any(len({_plain(_cell(row, k)) for k in tied} & wanted) > 1 for row in rows.values()):
        raise source.error(f"the names could be in column {tied[0] + 1} or {tied[1] + 1}.", "Head it name.", line)
    return tied[0]


def _date_column(source: Source, rows: Rows, of_names: int, wanted: set[str]) -> tuple[int, str]:
    """With its heading, if any."""
    width = max(map(len, rows.values()))
    above = list(takewhile(lambda item: _plain(_cell(item[1], of_names)) not in wanted, rows.items()))
    if width == 2:
        return 1 - of_names, next((_cell(row, 1 - of_names) for _, row in above if len(row) == 2), "")
    for line, row in (item for item in above[:20] if len(item[1]) > 1):
        headings = [" ".join(_words(cell)) for cell in row]
        for pattern in _HEADINGS:
            found = [k for k, heading in enumerate(headings) if k != of_names and re.search(pattern, heading)]
            if len(found) > 1:
                problem = f"the dates could be under {row[found[0]][:40]!r} or {row[found[1]][:40]!r}."
                raise source.error(problem, "Remove one column, or give it another heading.", line)
            if found and pattern == _HEADINGS[-1] and "month" in headings:
                raise source.error("has the year and the month in separate columns.", "Join them under date.", line)
            if found and (longer := [number for number, other in rows.items() if len(other) > len(row)]):
                raise source.error("has more cells than the heading.", "Quote any that holds the separator.", longer[0])
            if found:
                return found[0], row[found[0]]
    raise source.error(
        "should have two columns, a name and a date, or else a column that is headed date.",
        "Part the columns with tabs or commas.",
        next(number for number, row in rows.items() if len(row) == width),
    )


def written_in_table(source: Source, names: Sequence[str]) -> tuple[list[Written], bool, list[str]]:
    """With whether they are ages, and notices. A FASTA name may be listed by its first word."""
    if not (rows := read_rows(source, "date")):
        raise source.error("has no rows.", "List each sequence's name and date.")
    wanted, width = {_plain(own) for name in names for own in (name, name.split()[0])}, max(map(len, rows.values()))
    of_names = _name_column(source, rows, width, wanted)
    of_dates, heading = _date_column(source, rows, of_names, wanted)
    if {"bc", "bce"} & set(_words(heading)):
        raise source.error(f"the heading {heading[:40]!r} counts years BC.", "Write those as negative, under date.")
    exact: dict[str, list[Written]] = {}
    loose: dict[str, list[Written]] = {}
    for line, row in rows.items():
        entry = Written(_cell(row, of_names), _cell(row, of_dates), line)
        exact.setdefault(entry.name, []).append(entry)
        loose.setdefault(_plain(entry.name), []).append(entry)
    found = {
        name: exact.get(name) or loose.get(_plain(name)) or loose.get(_plain(name.split()[0]), []) for name in names
    }
    if absent := [name for name, entries in found.items() if not entries]:
        raise source.error(f"has no date for {listed(absent)}.", "Add a row for each, named as in the alignment.")
    for name, (first, *others) in found.items():
        if other := next((entry for entry in others if entry.text != first.text), None):
            problem = f"{name[:100]!r} has the date {other.text[:40]!r}, but {first.text[:40]!r} on line {first.line}."
            raise source.error(problem, "Keep one.", other.line)
    is_age = bool(_AGE_WORDS & set(_words(heading)))
    notices = [f"The dates are those under {heading[:40]!r}."] * (width > 2 and _words(heading) != ["date"])
    notices += [f"{heading[:40]!r} gives ages, so dates are counted back from 0."] * is_age
    return [entries[0]._replace(name=name) for name, entries in found.items()], is_age, notices
