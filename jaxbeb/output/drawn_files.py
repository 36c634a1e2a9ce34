"""The files that are drawn from results."""

from collections.abc import Callable, Iterator
from typing import Any

from jaxbeb.output.analysis import find_report, report_of
from jaxbeb.output.gallery import FIGURES
from jaxbeb.output.page import page
from jaxbeb.output.tables import tsv

REPORT = "report.html"


def table_names(analysis: str) -> list[str]:
    """Those that a run of this analysis reserves."""
    report = find_report(analysis)
    return [f"{name}.tsv" for name in report.tables if name not in report.occasional] if report else []


def table_files(results: Any) -> Iterator[tuple[str, str]]:
    """The name and text of each table that has rows, and of any further file of text."""
    for name, draw in report_of(results).tables.items():
        if text := tsv(draw(results)):
            yield f"{name}.tsv", text
    for name, write in report_of(results).texts.items():
        if written := write(results):
            yield name, written


def is_of_report(name: str) -> bool:
    return name.endswith(".html") or name.startswith(f"{FIGURES}/")


def report_files(results: Any, place_for: Callable[[str], str]) -> Iterator[tuple[str, str | bytes]]:
    """The page and its figures. `place_for` says where a figure will be written, for the page's link to it."""
    text, figures = page(results)
    for stem, figure in figures.items():
        for name, content in ((f"{FIGURES}/{stem}.svg", figure.svg), (f"{FIGURES}/{stem}.pdf", figure.pdf())):
            if (place := place_for(name)) != name:
                text = text.replace(f'<a href="{name}">', f'<a href="{place}">')
            yield name, content
    yield REPORT, text
