"""Sampling dates, from a table or from the sequences' names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.notices import Notice
from jaxbeb.core.words import listed
from jaxbeb.dating.dates.calendar import Order, is_missing, order_shown, read_date
from jaxbeb.dating.dates.column import Scale
from jaxbeb.dating.dates.date_table import Written, written_in_table
from jaxbeb.dating.dates.in_names import PATTERN_HINT, written_in_names
from jaxbeb.dating.dates.slips import HOW_TO_WRITE, check_years, date_refusal
from jaxbeb.io.text import Source

_OR_DROP = "To leave out sequences with no date, give --drop-undated."


class DateOptions(NamedTuple):
    order: str = "auto"  # or dmy or mdy
    drop_undated: bool = False
    allow_outlying: bool = False


class ReadDates(NamedTuple):
    names: tuple[str, ...]  # of the sequences that have a date, in the alignment's order
    dates: Floats
    notices: list[Notice]


def dates_from_names(source: Source, names: Sequence[str], pattern: bool | str, options: DateOptions) -> ReadDates:
    """`pattern` is True, or a regular expression whose parentheses match the date."""
    if isinstance(pattern, str):
        matches = [re.search(pattern, name) for name in names]
        texts = [match[1] if match and match[1] else "" for match in matches]
    else:
        texts = written_in_names(source, names)
    written = [Written(name, text) for name, text in zip(names, texts, strict=True)]
    undated = [entry.name for entry in written if is_missing(entry.text)]
    if undated and not options.drop_undated:
        raise source.error(f"the name {undated[0][:100]!r} has no date.", f"{PATTERN_HINT} {_OR_DROP}")
    found = _converted(source, written, options)
    first = written[names.index(found.names[0])]
    example = Notice(
        "dates-from-names",
        f"Dates were read from the names, as {first.text} from {first.name[:100]!r}; see tip_dates.tsv.",
    )
    return found._replace(notices=[example, *found.notices])


def dates_from_table(
    source: Source, names: Sequence[str], options: DateOptions, column: str | None = None
) -> ReadDates:
    """`column` is the heading or number of the dates' column, if the user has said which it is."""
    written, scale, notices = written_in_table(source, names, column)
    if not options.drop_undated:
        if absent := [entry.name for entry in written if entry.line is None]:
            hint = f"Add a row for each, named as in the alignment. {_OR_DROP}"
            raise source.error(f"has no date for {listed(absent)}.", hint)
        if blank := next((entry for entry in written if is_missing(entry.text)), None):
            raise source.error(f"{blank.name[:100]!r} has no date.", f"Give it one. {_OR_DROP}", blank.line)
    found = _converted(source, written, options, scale)
    return found._replace(notices=notices + found.notices)


def _order(source: Source, written: Sequence[Written], given: str) -> Order | None:
    shown = {own: entry for entry in written if (own := order_shown(entry.text))}
    if len(shown) > 1:
        first, second = shown["dmy"], shown["mdy"]
        problem = f"{first.name!r} has the day first ({first.text}), but {second.name!r} the month ({second.text})."
        raise source.error(problem, HOW_TO_WRITE, second.line)
    return "dmy" if given == "dmy" else "mdy" if given == "mdy" else next(iter(shown), None)


def _without_undated(source: Source, written: Sequence[Written]) -> tuple[list[Written], list[Notice]]:
    """The entries that have a date, and a notice of any others."""
    dated = [entry for entry in written if not is_missing(entry.text)]
    undated = [entry.name for entry in written if is_missing(entry.text)]
    if not undated:
        return dated, []
    if len(dated) < 2:
        problem = f"has a date for {len(dated)} of the {len(written):,} sequences, and none for {listed(undated)}."
        raise source.error(problem, "At least two are needed. Check how the names and dates are written.")
    return dated, [
        Notice(
            "undated-dropped",
            f"Left out {len(undated):,} of the {len(written):,} sequences, with no date: {listed(undated)}.",
        )
    ]


def _converted(source: Source, entries: Sequence[Written], options: DateOptions, scale: Scale = "dates") -> ReadDates:
    written, notices = _without_undated(source, entries)
    order = _order(source, written, options.order)
    dates = []
    for entry in written:
        try:
            dates.append(read_date(entry.text, order))
        except ValueError as error:
            raise date_refusal(source, entry, error) from None
        if scale == "ages" and dates[-1].kind != "number":
            raise date_refusal(source, entry, "is on the calendar, but the heading says that these are ages")
    on_calendar = any(date.kind != "number" for date in dates)
    if scale == "dates" or on_calendar:
        notices += check_years(source, written, dates, options.allow_outlying)
    if partial := [entry.name for entry, date in zip(written, dates, strict=True) if date.kind == "partial"]:
        notices.append(
            Notice("partial-dates", f"A partial date was taken at the middle of its month or year: {listed(partial)}.")
        )
    bare = [entry.name for entry in written if re.fullmatch(r"\d{4}", entry.text)]
    if bare and on_calendar:
        notices.append(
            Notice(
                "bare-years", f"As in BEAST, a bare year means its first day; 2004-XX-XX is its middle: {listed(bare)}."
            )
        )
    values = np.array([date.value for date in dates])
    if scale == "ages":
        values = 0.0 - values  # unlike -values, this leaves no negative zero
    return ReadDates(tuple(entry.name for entry in written), values, notices)
