"""The one record that describes an analysis, and the table of them all."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple

from jaxbeb.core.progress import Progress
from jaxbeb.core.settings import Request
from jaxbeb.output.gallery import Gallery
from jaxbeb.output.tables import Table
from jaxbeb.output.text import Lines

# By the name that configs and results.json use. Like entry points, they are loaded on demand, so that a command pays
# only for its own analysis and the output layer depends on none.
ANALYSES = {
    "fit": "jaxbeb.selection.run:FIT",
    "simulate": "jaxbeb.selection.simulate.run:SIMULATE",
    "study": "jaxbeb.selection.study.run:STUDY",
    "scan": "jaxbeb.selection.scan.run:SCAN",
    "evidence": "jaxbeb.dating.run:EVIDENCE",
    "simulate_dated": "jaxbeb.dating.simulate.run:SIMULATE_DATED",
    "evidence_study": "jaxbeb.dating.study.run:EVIDENCE_STUDY",
}
_SWEEP = "jaxbeb.jobs.sweep_report:SWEEP"  # it has results like the others, but its requests are theirs

Tables = Mapping[str, Callable[[Any], Table]]  # by the stems of their files


class Page(NamedTuple):
    template: str  # its path within the package
    context: dict[str, Any]


@dataclass(frozen=True)
class Report:
    """One kind of results, and how they are shown. Each function takes them as its first argument."""

    results: type
    summary: Callable[[Any], list[Lines]]
    page: Callable[[Any, Gallery], Page]
    tables: Tables
    compared: Tables = field(default_factory=dict)  # what a sweep sets side by side
    # Tables that only some results have. A run cannot know that it will need their names, so it refuses no folder for
    # them; if the user has a file of that name, the table is written beside it.
    occasional: Collection[str] = ()
    # Further files, by name, for the results that have their text
    texts: Mapping[str, Callable[[Any], str | None]] = field(default_factory=dict)


class WholeJob(NamedTuple):
    """A request that is computed in one piece, as a sweep needs it."""

    compute: Callable[[], tuple[Any, list[tuple[str, str]]]]  # its results and data files; it reads no file
    made: Callable[[Any], bool]  # whether stored results with the same settings came from the same inputs
    gpu_suits: bool = False


@dataclass(frozen=True)
class Analysis:
    request: type[Request]
    check: Callable[[Any], Any]  # refuses a bad request without JAX; what it returns has the request's `folder`
    run: Callable[[Any, Progress], Any]
    report: Report
    resumes: Callable[[Any], bool] = lambda request: False  # whether a stopped run of this request goes on
    whole_job: Callable[[Any], WholeJob] | None = None  # from what `check` returns; None if it only works in parts
    data_names: Callable[[Any], Iterable[str]] = lambda results: ()  # its files other than the tables and report


def find_analysis(name: str) -> Analysis:
    return resolve_name(ANALYSES[name])


def find_report(name: str | None) -> Report | None:
    """Nothing if no results have that name in this release."""
    if name == "sweep":
        return resolve_name(_SWEEP)
    return find_analysis(name).report if name in ANALYSES else None


def data_names(results: Any) -> list[str]:
    return list(find_analysis(results.analysis).data_names(results)) if results.analysis in ANALYSES else []


def report_of(results: Any) -> Report:
    report = find_report(results.analysis)
    assert report
    return report
