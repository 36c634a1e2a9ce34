"""Sampling dates, from a table or from the sequences' names."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from jaxbeb.data.arrays import Floats
from jaxbeb.io.calendar import Date, Order, order_shown, read_date
from jaxbeb.io.table import Rows, read_rows
from jaxbeb.io.text import Source

_DATE_HEADINGS = (
    "date",
    "collectiondate",
    "samplingdate",
    "sampledate",
    "decimaldate",
    "numdate",
    "dates",
    "year",
    "time",
)
_AGE_HEADINGS = ("age", "height", "bp", "agebp", "yearsbp", "ybp", "yearsbeforepresent")
_MISSING = ("", "na", "n/a", "nan", "none", "null", "missing", "unknown", "?", "-", "xxxx-xx-xx")
_WRITE = "Write each as a decimal year (2004.2), or as 2004-03-12, 2004-03 or 2004-XX-XX."
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_IN_NAME = re.compile(
    rf"(?<![A-Za-z0-9.])(?:{_YEAR}(?:([-_/.])(?:\d\d?|XX)\1(?:\d\d?|XX)|-(?:\d\d|XX)|\.\d+|[01]\d[0-3]\d)"
    rf"|\d\d?([-.])\d\d?\2{_YEAR}|(?:\d\d?[-_]?)?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)-{_YEAR}|{_YEAR})"
    r"(?![A-Za-z0-9]|\.\d)"
)


class ReadDates(NamedTuple):
    dates: Floats
    notices: list[str]


class _Written(NamedTuple):
    name: str
    text: str
    line: int | None = None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:80]) for name in names[:5]) + f" and {len(names) - 5:,} more" * (len(names) > 5)


def dates_from_names(source: Source, names: Sequence[str], pattern: bool | str, order: str) -> ReadDates:
    written, hint = [], "Give a pattern, as in --date-pattern '_([^_]+)$', or a table with --dates."
    for name in names:
        if isinstance(pattern, str):
            found = [match[1]] if (match := re.search(pattern, name)) and match[1] else []
        else:
            found = list(dict.fromkeys(match[0] for match in _IN_NAME.finditer(name)))
            # A year that a fuller date repeats, as in A/Texas/2004|2004-03-12, is no rival to it.
            found = [text for text in found if not any(text != other and text in other for other in found)]
        if len(found) != 1:
            problem = f"could have the date {' or '.join(found)}" if found else "has no date"
            raise source.error(f"the name {name[:100]!r} {problem}.", hint)
        written.append(_Written(name, found[0]))
    return _converted(source, written, order)


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip("'").removeprefix(">"))


def _words(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"\(.*|[^a-z]", "", cell.lower()) for cell in cells]


def _columns(source: Source, rows: Rows, wanted: set[str]) -> tuple[int, int, bool]:
    """Those of the names and of the dates, and whether the dates are ages."""
    width = max(map(len, rows.values()))
    hits = [sum(_plain(row[k]) in wanted for row in rows.values() if k < len(row)) for k in range(min(width, 200))]
    of_names = int(np.argmax(hits))
    above = takewhile(lambda item: _plain("".join(item[1][of_names : of_names + 1])) not in wanted, rows.items())
    line, first = next((item for item in above if set(_words(item[1])) & {*_DATE_HEADINGS, *_AGE_HEADINGS}), (0, []))
    headings = _words(first)
    of_dates = next((headings.index(word) for word in _DATE_HEADINGS + _AGE_HEADINGS if word in headings), None)
    if of_dates is not None and headings[of_dates] == "year" and "month" in headings:
        raise source.error(
            "has the year and the month in separate columns.", "Join them in a column headed date.", line
        )
    if of_dates is None and width != 2:
        raise source.error(
            "should have two columns, a name and a date, or else a column that is headed date.",
            "Part the columns with tabs or commas.",
            next(number for number, row in rows.items() if len(row) == width),
        )
    if of_dates is not None and (longer := [number for number, row in rows.items() if len(row) > len(first)]):
        raise source.error(
            "has more cells than the heading.", "Quote any name or date that holds the separator.", longer[0]
        )
    of_dates = 1 - of_names if of_dates is None else of_dates
    is_age = of_dates < len(headings) and (
        headings[of_dates] in _AGE_HEADINGS or "bp" in re.split("[^a-z]", first[of_dates].lower())
    )
    return of_names, of_dates, is_age


def dates_from_table(source: Source, names: Sequence[str], order: str) -> ReadDates:
    """A FASTA name may be listed by its first word. Rows for other sequences are passed over."""
    if not (rows := read_rows(source, "date")):
        raise source.error("has no rows.", "List each sequence's name and date.")
    of_names, of_dates, is_age = _columns(
        source, rows, {_plain(own) for name in names for own in (name, name.split()[0])}
    )
    exact: dict[str, list[_Written]] = {}
    loose: dict[str, list[_Written]] = {}
    for line, row in rows.items():
        name, text = (row[column] if column < len(row) else "" for column in (of_names, of_dates))
        for listed, key in ((exact, name), (loose, _plain(name))):
            listed.setdefault(key, []).append(_Written(name, text, line))
    found = {name: exact.get(name) or loose.get(_plain(name)) or loose.get(_plain(name.split()[0])) for name in names}
    if absent := [name for name, entries in found.items() if not entries]:
        raise source.error(f"has no date for {_listed(absent)}.", "Add a row for each, named as in the alignment.")
    written = []
    for name, entries in found.items():
        assert entries
        if other := next((entry for entry in entries if entry.text != entries[0].text), None):
            raise source.error(
                f"{name[:100]!r} has the date {other.text[:40]!r}, but {entries[0].text[:40]!r} on line "
                f"{entries[0].line}.",
                "Keep one.",
                other.line,
            )
        written.append(entries[0]._replace(name=name))
    dates, notices = _converted(source, written, order, is_age)
    return (
        ReadDates(-dates, ["The table gives ages, so dates are counted back from 0."])
        if is_age
        else ReadDates(dates, notices)
    )


def _converted(source: Source, written: Sequence[_Written], order: str, is_age: bool = False) -> ReadDates:
    shown = {own: entry for entry in written if (own := order_shown(entry.text))}
    if len(shown) > 1:
        first, second = shown["dmy"], shown["mdy"]
        problem = f"{first.name!r} has the day first ({first.text}), but {second.name!r} the month ({second.text})."
        raise source.error(problem, _WRITE, second.line)
    used: Order | None = "dmy" if order == "dmy" else "mdy" if order == "mdy" else next(iter(shown), None)
    dates: list[Date] = []
    for name, text, line in written:
        if text.lower() in _MISSING:
            raise source.error(f"{name[:100]!r} has no date.", "Give it one, or remove the sequence.", line)
        try:
            dates.append(read_date(text, used))
        except ValueError as error:
            raise source.error(f"the date of {name[:100]!r}, {text[:40]!r}, {error}.", _WRITE, line) from None
    values = np.array([date.value for date in dates])
    # Such as 0 or 9999 for a missing date, or a spreadsheet's count of days.
    is_year, is_stray = (values > 1500) & (values < 2200), (values == 0) | (values > 2200)
    if (
        not is_age
        and is_stray.any()
        and (is_year | is_stray).all()
        and 2 * is_year.sum() > len(values)
        and np.ptp(values[is_year]) < 200
    ):
        name, text, line = written[int(is_stray.argmax())]
        raise source.error(
            f"the date of {name[:100]!r}, {text[:40]!r}, is not a year, as the others are.", _WRITE, line
        )
    partial = [entry.name for entry, date in zip(written, dates, strict=True) if date.kind == "partial"]
    bare = [entry.name for entry in written if re.fullmatch(_YEAR, entry.text)]
    notices = [f"A partial date was taken at the middle of its month or year: {_listed(partial)}."] * bool(partial)
    if bare and any(date.kind != "number" for date in dates):
        notices.append(
            f"As in BEAST, a bare year means its first day; write 2004-XX-XX for its middle: {_listed(bare)}."
        )
    return ReadDates(values, notices)
