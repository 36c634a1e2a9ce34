"""Find the date, still as text, in each sequence's name."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jaxbeb.dating.dates.calendar import DASHES
from jaxbeb.io.text import Source

PATTERN_HINT = "Give a pattern, as in --date-pattern '_([^_]+)$', or a table with --dates."

Kind = Literal["day", "part", "year"]  # a "part" has a month or decimals, or is digits that may be an accession

_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_FOREIGN_MONTH = "Ene|Fev|Mrz|Abr|Avr|Mai|Ago|Okt|Dez|Dic"
_PART = r"(?:\d\d?|xx|\?\?)"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_START = r"(?<![a-z0-9])(?<!\d\.)"
_END = r"(?![a-z0-9]|\.\d)"
_FORMS: tuple[tuple[Kind, str], ...] = (
    ("day", r"(?<![\d.])\d{4}-\d\d-\d\d(?!\d)"),  # plain enough in any year, and with letters against it
    ("day", rf"{_START}{_YEAR}([-_/. ]){_PART}\1{_PART}{_END}"),
    ("day", rf"{_START}\d\d?([-_/. ])\d\d?\1{_YEAR}{_END}"),
    ("day", rf"{_START}{_DAY}([-_/. ]?){_MONTH}\1{_YEAR}{_END}"),
    ("day", rf"{_START}{_MONTH}([-_/. ]?){_DAY}(?:,? |,?_|[-/.]){_YEAR}{_END}"),
    ("day", rf"{_START}{_YEAR}([-_/. ]?){_MONTH}\1\d\d?{_END}"),
    ("day", rf"{_START}{_DAY}{_MONTH}[-_/., ]{{1,2}}{_YEAR}{_END}"),
    ("part", rf"{_START}{_MONTH}[-_/.,| ]{{0,2}}{_YEAR}{_END}"),
    ("part", rf"{_START}{_YEAR}[-_/.| ]?{_MONTH}{_END}"),
    ("part", rf"{_START}{_YEAR}-{_PART}{_END}"),
    ("part", rf"{_START}(?<![-.])\d\d-{_YEAR}{_END}"),
    ("part", rf"(?<![^|])(?:\d\d?/{_YEAR}|{_YEAR}/\d\d?)(?![^|])"),
    ("part", rf"{_START}(?<!\.){_YEAR}\.\d+{_END}"),
    ("part", rf"{_START}{_YEAR}[01]\d[0-3]\d{_END}"),
    ("year", rf"{_START}{_YEAR}{_END}"),
    ("year", rf"(?<=[a-z]\.){_YEAR}(?=\.\d)"),
    ("year", rf"(?:(?<=[-_/| ]\d\.)|(?<=[-_/| ]\d\d\.)){_YEAR}{_END}"),  # the number before it may be a month
)
# Each is tried at every position, since two readings may overlap, as in 12/2004-03-12.
_FINDERS = [(kind, re.compile(form, re.I)) for kind, form in _FORMS]
_WORD_START = re.compile(r"(?<!\d)\d|(?<![a-z])[a-z]", re.I)

# Text that sets out to be a date. It counts only where no date that can be read covers it.
_BROKEN = re.compile(
    "|".join(
        (
            rf"(?<![^|_ ])(?!\d\.\d\.\d)\d{{1,5}}(?P<mark>[-/.])(?:\d{{1,3}}|{_MONTH})(?P=mark)\d{{1,5}}(?![^|_ ])",
            rf"(?<![^|])(?:\d{{3,5}}-\d\d|{_MONTH}-\d\d|{_YEAR}\d{{2,5}})(?![^|])",
            rf"{_START}{_YEAR}-(?:[a-z0-9]{{0,4}}[-.]\d\w*?|\d\d?/\d\d?(?!-)|\d{{3,4}}|\d\d?[a-z])(?![a-z0-9])",
            rf"{_START}{_YEAR}(?P<slash>[_/])\d\d?(?P=slash)\d{{3,4}}(?![a-z0-9])",
            rf"{_START}\d+-(?:\d+|(?-i:[A-Z]?[a-z]{{2,3}}))-{_YEAR}(?!\d)",
            rf"{_START}(?:{_MONTH}-\d\d?-\d\d|\d\d?--{_YEAR}){_END}",
            # Forms that are not read: quarters and weeks, Roman months, months in other languages, odd separators.
            rf"{_START}{_YEAR}[-_ ](?:Q[1-4]|W[0-5]\d){_END}",
            rf"{_START}\d\d?(?P<roman>[-./])(?-i:I[VX]|V?I{{1,3}}|XI{{0,2}}|V)(?P=roman){_YEAR}{_END}",
            rf"{_START}(?-i:{_FOREIGN_MONTH})[-_/. ]?{_YEAR}{_END}",
            rf"{_START}{_YEAR}(?::\d\d:\d\d|__\d\d?){_END}",
        )
    ),
    re.I,
)
# Conventions that say which number is the year: the WHO's A/Texas/04/2013, and LANL's B.US.1998.1058.
_CONVENTIONS = re.compile(
    rf"(?<![A-Za-z0-9])(?:[ABCD]|hCoV-19|SARS-CoV-2)/(?:[^/|]+/){{2,4}}({_YEAR})(?![\d/]|[-.]\d)"
    rf"|^(?:Ref\.)?\w+\.[A-Z]{{2}}\.({_YEAR})\.(?!\d\d?\.\d\d?$)"
)
_NUMBER_BEFORE = re.compile(r"(?<![a-z0-9])(?<![a-z0-9]\.)(\d+)[-_/.| ]$", re.I)  # but not a version, as in AB123.1
_TYPE_BEFORE = re.compile(r"(?<![A-Za-z])[A-Za-z]*[A-Z]{2}[A-Za-z]*-[1-9][_|/ ]$")  # as in DENV-2_ or HIV-1|
_NUMBER_AFTER = re.compile(r"[_/.| ](\d+)(?![a-z0-9])", re.I)
# Numbers beside the year are the isolates' own if more than this share cannot be months. Fewer may be slips.
_NOT_MONTHS = 0.25
_LONGEST_NAME = 2000  # readings are compared in pairs


class _Found(NamedTuple):
    kind: Kind | Literal["strain year", "broken"]
    text: str
    start: int
    end: int

    def covers(self, other: "_Found") -> bool:
        return self.start <= other.start and other.end <= self.end

    def fills_a_field(self, name: str) -> bool:
        return not name[: self.start].rpartition("|")[2].strip() and not name[self.end :].partition("|")[0].strip()


def written_in_names(source: Source, names: Sequence[str]) -> list[str]:
    """The text of each name's date, which is empty if it has none. A name that can be read in two ways is refused."""
    found = {name: _date_in(source, name) for name in names}
    dated = {name: date for name, date in found.items() if date}
    _refuse_lost_months(source, {name: date for name, date in dated.items() if date.kind == "year"})
    _refuse_morocco(source, dated)
    return [date.text if date else "" for date in found.values()]


def _refusal(source: Source, name: str, problem: str, hint: str = PATTERN_HINT) -> Exception:
    return source.error(f"the name {name[:100]!r} {problem}.", hint)


def _readings(name: str) -> list[_Found]:
    """Every stretch of the name that is a date or a broken one, other than those inside a longer stretch."""
    starts = [word.start() for word in _WORD_START.finditer(name)]
    matches = ((kind, finder.match(name, start)) for start in starts for kind, finder in _FINDERS)
    found = [_Found(kind, match[0], *match.span()) for kind, match in matches if match]
    if strain := _CONVENTIONS.search(name):
        group = 1 if strain[1] else 2
        whole = _Found("strain year", strain[0], *strain.span())
        found = [one for one in found if not (whole.covers(one) and _may_be_an_isolate(one))]
        found.append(_Found("strain year", strain[group], *strain.span(group)))
    found += [_Found("broken", match[0], *match.span()) for match in _BROKEN.finditer(name)]
    longest: list[_Found] = []
    for one in sorted(found, key=lambda one: one.start - one.end):  # stable, so a date precedes its broken twin
        if not any(other.covers(one) for other in longest if one.kind != "day" or other.kind == "day"):
            longest.append(one)
    return sorted(longest, key=lambda one: one.start)


def _may_be_an_isolate(found: _Found) -> bool:
    return found.kind != "day" and not re.search(_MONTH, found.text, re.I)


def _date_in(source: Source, name: str) -> _Found | None:
    if len(name) > _LONGEST_NAME:
        raise _refusal(source, name, "is too long to search for a date")
    best = _most_telling(name, _readings(name.translate(DASHES)))
    if broken := next((one for one in best if one.kind == "broken"), None):
        raise source.error(
            f"the name {name[:100]!r} has {broken.text!r}, which is not a date.",
            "Correct it, or say where the date is with --date-pattern or --dates.",
        )
    rivals = list(dict.fromkeys(one.text for one in _without_isolate_numbers(best)))
    if len(rivals) > 1:
        raise _refusal(source, name, f"could have the date {' or '.join(rivals)}")
    # Of two places that give the same year, the one outside a strain's name may have a month beside it.
    return min((one for one in best if one.text in rivals), key=lambda one: one.kind == "strain year", default=None)


def _most_telling(name: str, readings: list[_Found]) -> list[_Found]:
    """A whole date, or one that has a field between bars to itself, outranks numbers that may be an isolate's."""
    days = [one for one in readings if one.kind == "day"]
    if any(one.fills_a_field(name) for one in days):
        return days
    fields = [one for one in readings if one.kind in ("part", "broken") and one.fills_a_field(name)]
    if days:
        return days + [one for one in fields if not any(one.text in day.text for day in days)]
    if fields:
        return [one for one in readings if one.kind == "part" or one in fields]
    return readings


def _without_isolate_numbers(readings: list[_Found]) -> list[_Found]:
    """A year that is given twice, as in Texas/1834/2012_2012-11, shows that other bare numbers are not years."""
    years = Counter(year for one in readings for year in re.findall(_YEAR, one.text)[:1])
    if not (repeated := [year for year, count in years.items() if count > 1]):
        return readings
    fuller = [one for one in readings if one.kind in ("day", "part")]
    bare = [one for one in readings if one.text in repeated and not any(one.text in other.text for other in fuller)]
    return fuller + bare or readings


def _refuse_lost_months(source: Source, years: dict[str, _Found]) -> None:
    """A bare year with 1 to 12 beside it, unless the other names show that numbers in that place are not months."""
    before = {name: _NUMBER_BEFORE.search(name[: year.start]) for name, year in years.items()}
    after = {name: _NUMBER_AFTER.match(name[year.end :]) for name, year in years.items()}
    for name, year in years.items():
        if (number := after[name]) and number[0].startswith("."):
            raise _refusal(source, name, f"could have the date {year.text} or {year.text}{number[0]}")
    for side in (before, after):
        _refuse_month_and_day(source, years, {name: number[1] for name, number in side.items() if number})
        numbers = {name: number for name, number in side.items() if number}
        months = [name for name, number in numbers.items() if re.fullmatch(r"0?[1-9]|1[0-2]", number[1])]
        if months and len(numbers) - len(months) <= _NOT_MONTHS * len(numbers):
            if side is before and all(_TYPE_BEFORE.search(name[: years[name].start]) for name in months):
                continue
            name = months[0]
            year_text, beside = years[name].text, numbers[name]
            both = beside[0] + year_text if side is before else year_text + beside[0]
            problem = f"could have the date {year_text} or {both}, if {beside[1]} is a month"
            raise _refusal(source, name, problem, _patterns_for_month(beside[0].strip("0123456789"), side is before))


def _refuse_month_and_day(source: Source, years: dict[str, _Found], beside: dict[str, str]) -> None:
    """Four digits beside the year are an isolate's number, unless in every name they could be a month and a day."""
    beside = {name: digits for name, digits in beside.items() if digits != years[name].text}
    month, day = "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
    for form in (month + day, day + month):
        if beside and len(beside) == len(years) and all(re.fullmatch(form, digits) for digits in beside.values()):
            name, digits = next(iter(beside.items()))
            hint = "If so, write the dates as 2004-03-12. If not, say where the year is with --date-pattern."
            raise _refusal(source, name, f"has {digits} beside its year, which could be a month and a day", hint)


def _patterns_for_month(separator: str, is_before: bool) -> str:
    """How to ask for each of the two readings."""
    mark = separator if separator in "_/- " else f"[{separator}]"
    if is_before:
        with_month, alone = rf"(\d\d?{mark}\d{{4}})", rf"\d{mark}(\d{{4}})"
    else:
        with_month, alone = rf"(\d{{4}}{mark}\d\d?)", rf"(\d{{4}}){mark}\d"
    if separator in "| ":  # which no date has between its numbers
        return f"If it is not, give --date-pattern '{alone}'. If it is, give the dates in a table with --dates."
    return f"If it is, give --date-pattern '{with_month}'; if not, '{alone}'."


def _refuse_morocco(source: Source, dates: dict[str, _Found]) -> None:
    """MAR is also a country's code, so it is a month only among other months."""
    months = {month for date in dates.values() for month in re.findall(_MONTH, date.text, re.I)}
    for name, date in dates.items():
        if months == {"MAR"} and date.kind == "part" and "MAR" in date.text:
            raise _refusal(source, name, "has MAR, which could be a month or Morocco")
