"""Refuse dates that can each be read, but that together show a slip."""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.notices import Notice
from jaxbeb.core.words import listed
from jaxbeb.dating.dates.calendar import Date, read_date
from jaxbeb.dating.dates.date_table import Written
from jaxbeb.io.text import Source

HOW_TO_WRITE = "Write each as a decimal year (2004.2), or as 2004-03-12, 2004-03 or 2004-XX-XX."
_IF_MEANT = "If it is meant, give --allow-outlying-dates."
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MISSING_CODES = (-1, -9, -99, -999, -9999, 999, 9999)
_RECENT_YEARS = 1850, 2100
_SERIAL_NUMBERS = 15_000, 60_000  # a spreadsheet's counts of days, from 1941 to 2064
_TIME_ZONES = 2 / 365  # in years: today may be tomorrow where the sample was taken
_HALF_A_YEAR = 0.5  # this year, with no month, is taken at its middle

# Old dates are outlying if a gap of so many times the span of the rest parts them from it. A wrong century needs
# less of a gap than a wrong decade, which is harder to tell from a historic isolate.
_CENTURY = 99
_GAP_FOR_A_CENTURY = 2
_GAP_FOR_A_DECADE = 10
_FEWEST_TO_SHOW_A_SPAN = 4


def date_refusal(source: Source, entry: Written, problem: object, hint: str = HOW_TO_WRITE) -> Exception:
    return source.error(f"the date of {entry.name[:100]!r}, {entry.text[:40]!r}, {problem}.", hint, entry.line)


def check_years(
    source: Source, written: Sequence[Written], dates: Sequence[Date], allow_outlying: bool
) -> list[Notice]:
    """Refuse what is no year among years, and unless they are allowed, future and outlying dates. Returns notices."""
    _refuse_other_notations(source, written, dates)
    values = np.array([one.value for one in dates])
    today = read_date(date.today().isoformat(), None).value
    slack = np.array([_TIME_ZONES if one.kind == "day" else _HALF_A_YEAR for one in dates])
    is_future = values > today + slack
    is_calendar = np.array([one.kind != "number" for one in dates])
    is_recent = (values > _RECENT_YEARS[0]) & (values < _RECENT_YEARS[1])
    is_code = np.isin(values, _MISSING_CODES)
    is_stray = ((values >= 0) & (values < 100)) | (values > 10_000) | (is_calendar & (values < 1000))
    # Numbers may be on any scale, such as days from the first sample, and then none can be called a slip.
    are_years = is_calendar.any() or np.mean(is_recent & ~is_future) >= 0.5
    all_recent_or_stray = is_recent.any() and (is_recent | is_stray | is_code).all()
    if not (are_years or all_recent_or_stray):
        return []
    if is_code.any():
        hint = "If it is unknown, write NA and give --drop-undated."
        raise date_refusal(source, written[int(is_code.argmax())], "is not a year, as others are", hint)
    doubts = {"is not a year, as others are": is_stray & (is_calendar.any() or all_recent_or_stray)}
    if are_years:
        is_old = np.zeros(len(values), bool)
        is_old[~is_future] = _outlying(values[~is_future])
        doubts["is in the future"] = is_future
        if is_old.any():
            rest = values[~is_old & ~is_future]
            doubts[f"is far from the others, which are from {rest.min():.0f} to {rest.max():.0f}"] = is_old
    doubted = [written[int(index)] for index in np.flatnonzero(np.any(list(doubts.values()), axis=0))]
    if not doubted:
        return []
    if allow_outlying:
        return [
            Notice(
                "outlying-dates",
                f"These outlying dates were taken as meant: {listed([entry.name for entry in doubted])}.",
            )
        ]
    problem, is_doubted = next((problem, which) for problem, which in doubts.items() if which.any())
    first = written[int(is_doubted.argmax())]
    if others := [entry.name for entry in doubted if entry != first]:
        problem += f"; check {listed(others)} too"
    raise date_refusal(source, first, problem, f"Correct it. {_IF_MEANT}")


def _outlying(years: Floats) -> np.ndarray:
    """Which are the few old dates that a wide gap parts from the rest."""
    ordered, total = np.sort(years), len(years)
    for count in range(min(max(1, total // 3), total - 1), 0, -1):
        newest_old, rest = ordered[count - 1], ordered[count:]
        span = max(rest[-1] - rest[0], 1.0)  # dates are often known only to the year
        gap = (rest[0] - newest_old) / span
        wrong_century = rest[-1] - newest_old >= _CENTURY and gap > _GAP_FOR_A_CENTURY
        are_few = count <= max(1, total // 20) and len(rest) >= _FEWEST_TO_SHOW_A_SPAN
        if wrong_century or (are_few and gap > _GAP_FOR_A_DECADE):
            return years <= newest_old
    return np.zeros(total, bool)


def _refuse_other_notations(source: Source, written: Sequence[Written], dates: Sequence[Date]) -> None:
    """Dates that pass for plain numbers: 04, 200403, 03.2004, 2004.03 and a spreadsheet's 38058."""
    texts = {entry.text for entry in written}
    if short := next((entry for entry in written if re.fullmatch(r"0\d", entry.text)), None):
        raise date_refusal(source, short, "has no year of four digits")
    if all(re.fullmatch(rf"{_YEAR}(0[1-9]|1[0-2])", text) for text in texts):
        raise date_refusal(source, written[0], "could be a number, or a year and month")
    if all(re.fullmatch(rf"(0?[1-9]|1[0-2])\.{_YEAR}", text) for text in texts):
        raise date_refusal(source, written[0], "could be a number, or a month and year")
    # As decimal years these would all fall before mid-February, which is believable of one year but not of several.
    are_dotted_months = all(re.fullmatch(rf"{_YEAR}\.(0[1-9]|1[0-2]?)", text) for text in texts)
    years = {text[:4] for text in texts}
    decimals = {text[4:] for text in texts}
    if are_dotted_months and len(years) > 1 and len(decimals) > 2:
        hint = "Write a month as 2004-03, or a decimal year with three places, as 2004.030."
        raise date_refusal(source, written[0], "could be a decimal year, or a year and month", hint)
    if all(_SERIAL_NUMBERS[0] < one.value < _SERIAL_NUMBERS[1] for one in dates):
        problem = "looks like a spreadsheet's serial number; if you do count days, count from the first sample"
        raise date_refusal(source, written[0], problem)
