"""Find each sequence's date, still as text, in a table of two columns or of a study's whole metadata."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jaxbeb.core.notices import Notice
from jaxbeb.core.words import listed
from jaxbeb.dating.dates.column import Scale, date_column, scale_of, words
from jaxbeb.io.table import Rows, cell, read_rows
from jaxbeb.io.text import Source

_MOST_COLUMNS = 500
_MOST_LISTED = 5
_NAME_WORDS = {"name", "taxon", "taxa", "strain", "sequence", "sample", "isolate", "label", "tip"}


class Written(NamedTuple):
    name: str
    text: str
    line: int | None = None


def written_in_table(
    source: Source, names: Sequence[str], column: str | None
) -> tuple[list[Written], Scale, list[Notice]]:
    """Each sequence's entry, the scale of the dates, and notices. A sequence with no row has no text and no line."""
    if not (rows := read_rows(source, "date")):
        raise source.error("has no rows.", "List each sequence's name and date.")
    of_names = _name_column(source, rows, names)
    lines, notices = _lines_of(source, {line: cell(row, of_names) for line, row in rows.items()}, names)
    first_line = min((line for own in lines.values() for line in own), default=max(rows))
    above = {line: row for line, row in rows.items() if line < first_line}
    of_dates, heading = date_column(source, rows, above, of_names, column)
    if {"bc", "bce"} & set(words(heading)):
        raise source.error(f"the heading {heading[:40]!r} counts years BC.", "Write those as negative, under date.")
    written = [
        _only_entry(source, name, [Written(name, cell(rows[line], of_dates), line) for line in lines[name]])
        for name in names
    ]
    is_wide = max(map(len, rows.values())) > 2
    if words(heading) not in ([], ["date"]) and (is_wide or "date" in words(heading)):
        notices.append(Notice("date-column", f"The dates are those under {heading[:40]!r}."))
    if scale_of(heading) == "ages":
        notices.append(Notice("ages", f"{heading[:40]!r} gives ages, so dates are counted back from 0."))
    return written, scale_of(heading), notices


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip("'").removeprefix(">"))


def _spellings(name: str) -> list[str]:
    """A FASTA name may be listed whole, or by its first word."""
    return list(dict.fromkeys([_plain(name), _plain(name.split()[0])]))


def _name_column(source: Source, rows: Rows, names: Sequence[str]) -> int:
    wanted = {spelling.casefold() for name in names for spelling in _spellings(name)}

    def names_in(cells: list[str]) -> set[str]:
        return {_plain(text).casefold() for text in cells} & wanted

    width = min(max(map(len, rows.values())), _MOST_COLUMNS)
    hits = [len(names_in([cell(row, column) for row in rows.values()])) for column in range(width)]
    line, first = next(iter(rows.items()))
    tied = [column for column, count in enumerate(hits) if count == max(hits)]
    tied = [column for column in tied if _NAME_WORDS & set(words(cell(first, column)))] or tied
    if any(len(names_in([cell(row, column) for column in tied])) > 1 for row in rows.values()):
        raise source.error(f"the names could be in column {tied[0] + 1} or {tied[1] + 1}.", "Head it name.", line)
    return tied[0]


def _lines_of(
    source: Source, labels: dict[int, str], names: Sequence[str]
) -> tuple[dict[str, list[int]], list[Notice]]:
    """The lines whose label names each sequence, and a notice of any that matched only in another case."""
    exact, plain = defaultdict(list), defaultdict(list)
    for line, label in labels.items():
        exact[label].append(line)
        plain[_plain(label)].append(line)
    lines = {
        name: exact.get(name) or next((plain[spelling] for spelling in _spellings(name) if spelling in plain), [])
        for name in names
    }
    claimed = {_plain(labels[line]) for own in lines.values() for line in own}
    unclaimed = defaultdict(list)
    for label in plain:
        if label not in claimed:
            unclaimed[label.casefold()].append(label)
    recased = {
        name: next((unclaimed[own.casefold()] for own in _spellings(name) if own.casefold() in unclaimed), [])
        for name in names
        if not lines[name]
    }
    recased = {name: found for name, found in recased.items() if found}
    claims = Counter(label for found in recased.values() for label in found)
    for name, found in recased.items():
        if len(found) > 1 or claims[found[0]] > 1:
            problem = f"{name[:100]!r} matches {listed(found)} only in another case, and the match is not unique."
            raise source.error(problem, "Write the names as in the alignment.", plain[found[0]][0])
        lines[name] = plain[found[0]]
    if recased:
        return lines, [
            Notice("matched-names", f"These names are in another case in {source.path.name}: {listed(list(recased))}.")
        ]
    return lines, []


def _only_entry(source: Source, name: str, entries: list[Written]) -> Written:
    """A sequence may have several rows, if they agree."""
    if not entries:
        return Written(name, "")
    first = entries[0]
    if other := next((entry for entry in entries if entry.text != first.text), None):
        problem = f"{name[:100]!r} has the date {other.text[:40]!r}, but {first.text[:40]!r} on line {first.line}."
        raise source.error(problem, "Keep one.", other.line)
    return first
