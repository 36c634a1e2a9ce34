"""Which column of a table holds the sampling dates, and on what scale, judged by the headings."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Literal

from jaxbeb.io.table import Rows, cell
from jaxbeb.io.text import Source

Scale = Literal["dates", "ages", "elapsed"]  # the last counts forwards, in a unit that is not years

_SAY_WHICH = "Say which column has the sampling dates, with --date-column HEADING."
_MOST_TITLE_ROWS = 20

# A heading is taken for the sampling date only if every one of its words is listed here.
_SAMPLING = {"collection", "collect", "collected", "sample", "sampling", "sampled", "isolation", "isolate", "isolated"}
_DATE = {"date", "dates", "datetime"}
_YEAR = {"year", "years", "yr", "time"}
_BEFORE_PRESENT = {"bp", "ybp", "ago", "before", "height"}
_OF_AGES = {"age", "ages", "present", "cal", "calibrated", "radiocarbon", "c", "mean", "median", "days", "ka", "kya"}
_NEUTRAL = {
    "of", "the", "on", "in", "at", "specimen", "tip", "covv", "decimal", "dec", "num", "numeric", "iso", "format",
    "yyyy", "yy", "mm", "dd", "yyyymmdd", "ad", "ce",
}  # fmt: skip
# These never choose a column. They only show that a heading is surely of something else, and so no rival.
_OTHER_EVENTS = re.compile(
    r"\b(submi|subm\b|releas|publi|updat|creat|modif|birth|receiv|receipt|report|sequenced|sequencing|run\b|upload"
    r"|extract|onset|vaccin|deposit|added|analys|passag)"
)
_AGE_WORDS = {"age", "ages", "ka", "kya"} | _BEFORE_PRESENT
_OTHER_UNITS = {"hour", "hours", "day", "days", "dpi", "week", "weeks", "months", "generation", "generations"}


class _Rank(IntEnum):
    """Of headings, from the most telling."""

    SAMPLING_DATE = 1  # collection_date
    DATE = 2
    FORM_OF_DATE = 3  # decimal_date
    SAMPLING_YEAR = 4
    YEAR_OR_AGE = 5  # in a wide table a bare "age" is the host's, so an age must say "BP" or the like


def words(heading: str) -> list[str]:
    """In lower case, and parted even where they were run together, as in collectionDate and numdate."""
    parted = re.sub("(?<=[a-z])(?=[A-Z])", " ", heading[:200].replace("B.P", "BP")).lower()
    return re.findall("[a-z]+", re.sub(r"(collection|sampl(?:e|ing)|isolation|num|tip)(?=date|year)", r"\1 ", parted))


def scale_of(heading: str) -> Scale:
    own = set(words(heading))
    if own & _AGE_WORDS:
        return "ages"
    if own & _OTHER_UNITS and not own & (_DATE | {"year"}):
        return "elapsed"
    return "dates"


def date_column(source: Source, rows: Rows, above: Rows, of_names: int, given: str | None) -> tuple[int, str]:
    """The column and its heading, if any. `above` are the rows before the first sequence's."""
    width = max(map(len, rows.values()))
    headers = {line: row for line, row in list(above.items())[:_MOST_TITLE_ROWS] if len(row) > 1}
    widest = max(headers, key=lambda line: len(headers[line]), default=None)
    header = headers[widest] if widest else []
    if given is not None:
        column = _column_given(source, given, header, width)
        if column == of_names:
            raise source.error(f"column {column + 1} has the names, not the dates.", _SAY_WHICH)
        if words(cell(header, column)):  # or else the row is a title, or another sequence's
            _require_no_more_cells(source, rows, header)
        return column, cell(header, column)
    if width == 2:
        heading = cell(header, 1 - of_names)
        if _is_of_another_event(heading):
            raise source.error(f"{heading[:40]!r} does not seem to be the date of sampling.", _SAY_WHICH, widest)
        return 1 - of_names, heading
    for line, row in headers.items():
        if (found := _column_by_heading(source, rows, line, of_names)) is not None:
            _require_no_more_cells(source, rows, row)
            return found, row[found]
    if candidates := [heading for heading in header if _speaks_of_time(heading)]:
        problem = f"no heading says that it is the date of sampling; there is only {_quoted(candidates, ' and ')}."
        raise source.error(problem, _SAY_WHICH, widest)
    raise source.error(
        "should have two columns, a name and a date, or else a column that is headed date.",
        "Part the columns with tabs or commas, or give the dates' heading or number with --date-column.",
        next(line for line, row in rows.items() if len(row) == width),
    )


def _quoted(headings: Sequence[str], joint: str) -> str:
    return joint.join(repr(heading[:40]) for heading in headings[:10])


def _column_given(source: Source, given: str, header: list[str], width: int) -> int:
    if re.fullmatch("[0-9]{1,9}", given):
        if not 1 <= int(given) <= width:
            raise source.error(f"has no column {given}.", f"Give --date-column a heading, or 1 to {width}.")
        return int(given) - 1
    exact = [column for column, heading in enumerate(header) if heading == given]
    loose = [column for column, heading in enumerate(header) if _spelling(heading) == _spelling(given)]
    found = exact or loose
    if len(found) != 1:
        problem = f"has {len(found) or 'no'} columns headed {given[:40]!r}."
        choices = f"one of {_quoted(header, ', ')}, or " if header else ""
        raise source.error(problem, f"Give --date-column {choices}the column's number.")
    return found[0]


def _spelling(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _require_no_more_cells(source: Source, rows: Rows, header: list[str]) -> None:
    """A longer row has its cells under the wrong headings."""
    if longer := [line for line, row in rows.items() if len(row) > len(header)]:
        raise source.error("has more cells than the heading.", "Quote any that holds the separator.", longer[0])


def _rank(heading: str) -> _Rank | None:
    every = words(heading)
    own = set(every) - _NEUTRAL
    if own & _BEFORE_PRESENT and own <= _BEFORE_PRESENT | _OF_AGES | _SAMPLING | _DATE | _YEAR:
        return _Rank.FORM_OF_DATE if own & _DATE else _Rank.YEAR_OR_AGE
    if not own <= _SAMPLING | _DATE | _YEAR:
        return None
    if (own & _SAMPLING and own & _DATE) or own in ({"collected"}, {"sampled"}):
        return _Rank.SAMPLING_DATE
    if own & _DATE:
        return _Rank.DATE if len(every) == 1 else _Rank.FORM_OF_DATE
    if own & _YEAR:
        return _Rank.SAMPLING_YEAR if own & _SAMPLING else _Rank.YEAR_OR_AGE
    return None


def _speaks_of_time(heading: str) -> bool:
    return any(word in _DATE | _YEAR or word.endswith("date") for word in words(heading))


def _is_of_another_event(heading: str) -> bool:
    return bool(_OTHER_EVENTS.search(" ".join(words(heading))))


def _column_by_heading(source: Source, rows: Rows, line: int, of_names: int) -> int | None:
    """The column with the most telling heading on this line, unless another puts it in doubt."""
    header = rows[line]
    ranks = {column: rank for column, heading in enumerate(header) if column != of_names and (rank := _rank(heading))}
    if not ranks:
        return None
    best = min(ranks.values())
    chosen, *rivals = [column for column, rank in ranks.items() if rank == best]
    if best == _Rank.YEAR_OR_AGE:
        rivals += [
            column
            for column, heading in enumerate(header)
            if column not in ranks and _speaks_of_time(heading) and not _is_of_another_event(heading)
        ]
    elif best != _Rank.SAMPLING_DATE:
        rivals += [column for column, rank in ranks.items() if rank > best and _years_differ(rows, chosen, column)]
    if rivals:
        candidates = [header[column] for column in (chosen, *rivals)]
        raise source.error(f"the dates could be under {_quoted(candidates, ' or ')}.", _SAY_WHICH, line)
    if best >= _Rank.SAMPLING_YEAR and any("month" in words(heading) for heading in header):
        hint = f"Join them under date, or use the year alone with --date-column {chosen + 1}."
        raise source.error("has the year and the month in separate columns.", hint, line)
    return chosen


def _years_differ(rows: Rows, first: int, second: int) -> bool:
    """Whether two columns give different years in most of the rows in which both give one."""
    pairs = [[re.search(r"[12]\d{3}", cell(row, column)) for column in (first, second)] for row in rows.values()]
    differ = [one[0] != other[0] for one, other in pairs if one and other]
    return 2 * sum(differ) > len(differ)
