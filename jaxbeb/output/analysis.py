"""The one record that describes an analysis, and the table of them all."""

from collections.abc import Callable, Mapping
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


@dataclass(frozen=True)
class Analysis:
    request: type[Request]
    check: Callable[[Any], object]  # refuses a bad request before any work, without JAX
    run: Callable[[Any, Progress], Any]
    report: Report
    resumes: bool = False


def find_analysis(name: str) -> Analysis:
    return resolve_name(ANALYSES[name])


def find_report(name: str | None) -> Report | None:
    """Nothing if no results have that name in this release."""
    if name == "sweep":
        return resolve_name(_SWEEP)
    return find_analysis(name).report if name in ANALYSES else None


def report_of(results: Any) -> Report:
    report = find_report(results.analysis)
    assert report
    return report
