"""A date, as people write it, as a decimal year."""

import re
from calendar import isleap, monthrange
from datetime import date
from typing import Literal, NamedTuple

from jaxbeb.io.table import has_no_value

Order = Literal["dmy", "mdy"]
DASHES = dict.fromkeys((0x2010, 0x2011, 0x2013, 0x2212), "-")  # what word processors put for a hyphen

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
# Most are the terms that GenBank and ENA prescribe.
_MISSING = re.compile(
    r"missing(?::.*)?|unknown|unk|nat|not[ _](?:applicable|available|collected|provided|known|recorded)"
    r"|restricted[ _]access|[x?]{4}(?:-[x?]{2}){0,2}|0000-00-00",
    re.I,
)
_UNKNOWN = r"[x?]{1,2}|00"
_PART = rf"(\d{{1,2}}|{_UNKNOWN})"
_YEAR_FIRST = re.compile(rf"(\d{{4}})(?:[-/_ ]{_PART}(?:[-/_ ]{_PART})?|\.{_PART}\.{_PART}|)-?", re.I)
_COMPACT = re.compile(r"(1[5-9]\d\d|2[01]\d\d)([01]\d)([0-3]\d)")
_YEAR_LAST = re.compile(r"(?:(\d{1,2})[-/._ ] ?)?(\d{1,2})[-/._ ] ?(\d{4})")
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d{1,2})?", re.I)
_TIME_OF_DAY = re.compile(r"[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AP]M|Z|UTC|[-+]\d\d:?\d\d)?$")


class Date(NamedTuple):
    value: float
    kind: Literal["number", "day", "partial"]


def is_missing(text: str) -> bool:
    return has_no_value(text) or bool(_MISSING.fullmatch(text))


def order_shown(text: str) -> Order | None:
    """Whether day or month comes first, if this date can be read in only one way."""
    found = _YEAR_LAST.fullmatch(_TIME_OF_DAY.sub("", text.translate(DASHES)))
    first, second = (int(found[1]), int(found[2])) if found and found[1] else (0, 0)
    return "dmy" if first > 12 >= second else "mdy" if second > 12 >= first else None


def read_date(text: str, order: Order | None) -> Date:
    """A number is taken as it stands, a day at its start, and a partial date at its middle. ValueError says why not."""
    text = _TIME_OF_DAY.sub("", text.strip().translate(DASHES))
    if compact := _COMPACT.fullmatch(text):
        return _on_calendar(*compact.groups())
    if _NUMBER.fullmatch(text):
        if re.fullmatch(r"[-+]?\d{1,3},\d{3}", text):
            raise ValueError("has a comma that could mark thousands or decimals")
        if not abs(value := float(text.replace(",", "."))) <= 1e12:
            raise ValueError("is too large")
        return Date(value, "number")
    if found := _YEAR_FIRST.fullmatch(text):
        return _on_calendar(found[1], found[2] or found[4], found[3] or found[5])
    if found := _YEAR_LAST.fullmatch(text):
        first, second, year = found.groups()
        if first and int(first) != int(second) and not order:
            raise ValueError("could have the day or the month first; say which with --date-order dmy or mdy")
        return _on_calendar(year, *((first, second) if first and order == "mdy" else (second, first)))
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    months = [k for k, name in enumerate(_MONTHS, start=1) for word in words if len(word) > 2 and name.startswith(word)]
    years, days = ([word for word in words if word.isdecimal() and len(word) in sizes] for sizes in ((4,), (1, 2)))
    if len(months) == len(years) == 1 and len(words) == 2 + len(days) <= 3:
        return _on_calendar(years[0], str(months[0]), days[0] if days else None)
    if (months and not years) or re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d\d", text):
        raise ValueError("has no year of four digits")
    raise ValueError("is not a date")


def _on_calendar(year: str, *rest: str | None) -> Date:
    month, day = (int(part) if part and part.isdecimal() else 0 for part in rest)
    try:
        first = date(int(year), month or 1, (day if month else 0) or 1)
    except ValueError:
        raise ValueError("is not on the calendar") from None
    days = 365 + isleap(first.year)
    half = days / 2 if not month else 0 if day else monthrange(first.year, month)[1] / 2
    return Date(first.year + (first.timetuple().tm_yday - 1 + half) / days, "partial" if half else "day")
