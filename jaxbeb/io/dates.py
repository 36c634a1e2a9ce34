"""Sampling dates, from a table or from the sequences' names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbeb.data.arrays import Floats
from jaxbeb.io.calendar import Date, Order, order_shown, read_date
from jaxbeb.io.date_table import Written, listed, written_in_table
from jaxbeb.io.text import Source

_MISSING = ("", "na", "n/a", "nan", "none", "null", "missing", "unknown", "?", "-", "xxxx-xx-xx")
_MISSING_CODES = (-1, -9, -99, -999, -9999, 999, 9999)
_WRITE = "Write each as a decimal year (2004.2), or as 2004-03-12, 2004-03 or 2004-XX-XX."
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_FORMS = (
    rf"{_YEAR}([-_/.])(?:\d\d?|xx)\1(?:\d\d?|xx)(?:T\d\d:\d\d(?::\d\d)?Z?)?",
    rf"\d\d?([-_/.])\d\d?\2{_YEAR}",
    rf"\d\d?([-_ ]?){_MONTH}\3{_YEAR}",
    rf"{_YEAR}([-_]){_MONTH}(?:\4\d\d?)?",
    rf"(?:{_MONTH}|(?<![^|_ ])\d\d)-{_YEAR}",
    rf"{_YEAR}(?:-(?:\d\d?|xx)|\.\d+|[01]\d[0-3]\d)",
    rf"{_YEAR}(?P<doubtful>[_/]\d\d?)?",  # a month, or the number of a replicate
)
# In names that are parted by dots, as in B.US.1998.1058, the year stands alone.
_IN_NAME = re.compile(
    rf"(?<![a-z0-9.])(?:{'|'.join(_FORMS)})(?![a-z0-9]|\.\d)|(?<=[a-z]\.){_YEAR}(?!\.\d\d?\.\d)(?=\.|$)", re.I
)


class ReadDates(NamedTuple):
    dates: Floats
    notices: list[str]


def _in_name(name: str) -> list[str]:
    matches = list(_IN_NAME.finditer(name))
    found = list(dict.fromkeys(match[0] for match in matches if not match["doubtful"]))
    doubtful = [text for match in matches if match["doubtful"] for text in (match[0][:4], match[0])]
    # A year that a fuller date repeats, as in A/Texas/2004|2004-03-12, is no rival to it.
    fullest = [text for text in found if not any(text != other and text in other for other in found)]
    return fullest if any(len(text) > 4 for text in fullest) else list(dict.fromkeys(fullest + doubtful))


def dates_from_names(source: Source, names: Sequence[str], pattern: bool | str, order: str) -> ReadDates:
    written, hint = [], "Give a pattern, as in --date-pattern '_([^_]+)$', or a table with --dates."
    for name in names:
        if isinstance(pattern, str):
            found = [match[1]] if (match := re.search(pattern, name)) and match[1] else []
        else:
            found = _in_name(name)
        if len(found) != 1:
            problem = f"could have the date {' or '.join(found)}" if found else "has no date"
            raise source.error(f"the name {name[:100]!r} {problem}.", hint)
        written.append(Written(name, found[0]))
    dates, notices = _converted(source, written, order)
    example = f"Dates were read from the names, as {written[0].text} from {names[0][:100]!r}; see tip_dates.tsv."
    return ReadDates(dates, [example, *notices])


def dates_from_table(source: Source, names: Sequence[str], order: str) -> ReadDates:
    written, is_age, notices = written_in_table(source, names)
    dates, more = _converted(source, written, order, is_age)
    return ReadDates(0.0 - dates if is_age else dates, notices + more)


def _refusal(source: Source, entry: Written, problem: object) -> Exception:
    return source.error(f"the date of {entry.name[:100]!r}, {entry.text[:40]!r}, {problem}.", _WRITE, entry.line)


def _order(source: Source, written: Sequence[Written], given: str) -> Order | None:
    shown = {own: entry for entry in written if (own := order_shown(entry.text))}
    if len(shown) > 1:
        first, second = shown["dmy"], shown["mdy"]
        problem = f"{first.name!r} has the day first ({first.text}), but {second.name!r} the month ({second.text})."
        raise source.error(problem, _WRITE, second.line)
    return "dmy" if given == "dmy" else "mdy" if given == "mdy" else next(iter(shown), None)


def _refuse_strays(source: Source, written: Sequence[Written], dates: Sequence[Date]) -> None:
    """Among recent years: two-digit ones, codes for a missing date, and a spreadsheet's counts of days."""
    values = np.array([date.value for date in dates])
    is_recent, is_calendar = (values > 1850) & (values < 2100), np.array([date.kind != "number" for date in dates])
    is_stray = ((values >= 0) & (values < 100)) | np.isin(values, _MISSING_CODES) | (values > 10_000)
    is_stray |= (is_calendar & (values < 1000)) | (is_calendar.any() & (values > 2200))
    if is_stray.any() and is_recent.any() and (is_calendar.any() or (is_recent | is_stray).all()):
        raise _refusal(source, written[int(is_stray.argmax())], "is not a year, as others are")
    if short := next((entry for entry in written if re.fullmatch(r"0\d", entry.text)), None):
        raise _refusal(source, short, "has no year of four digits")
    if all(re.fullmatch(rf"{_YEAR}(0[1-9]|1[0-2])", entry.text) for entry in written):
        raise _refusal(source, written[0], "could be a number, or a year and month")
    if ((values > 15_000) & (values < 60_000)).all():
        problem = "looks like a spreadsheet's serial number; if you do count days, count from the first sample"
        raise _refusal(source, written[0], problem)


def _converted(source: Source, written: Sequence[Written], order: str, is_age: bool = False) -> ReadDates:
    used, dates = _order(source, written, order), []
    for entry in written:
        if entry.text.lower() in _MISSING:
            raise source.error(f"{entry.name[:100]!r} has no date.", "Give it one, or remove the sequence.", entry.line)
        try:
            dates.append(read_date(entry.text, used))
        except ValueError as error:
            raise _refusal(source, entry, error) from None
        if is_age and dates[-1].kind != "number":
            raise _refusal(source, entry, "is on the calendar, but the heading says that these are ages")
    if not is_age:
        _refuse_strays(source, written, dates)
    partial = [entry.name for entry, date in zip(written, dates, strict=True) if date.kind == "partial"]
    bare = [entry.name for entry in written if re.fullmatch(_YEAR, entry.text)]
    notices = [f"A partial date was taken at the middle of its month or year: {listed(partial)}."] * bool(partial)
    if bare and any(date.kind != "number" for date in dates):
        notices.append(f"As in BEAST, a bare year means its first day; 2004-XX-XX is its middle: {listed(bare)}.")
    return ReadDates(np.array([date.value for date in dates]), notices)
