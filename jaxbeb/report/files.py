"""The files that are drawn from results."""

from collections.abc import Iterator
from typing import Any

from jaxbeb.report.tables import TABLES, tsv

FIGURES = "report-figures"
REPORT_FILES = ("report.html", f"{FIGURES}/*.svg", f"{FIGURES}/*.pdf")
TABLE_FILES = {analysis: [f"{name}.tsv" for name in tables] for analysis, tables in TABLES.items()}


def table_files(results: Any) -> Iterator[tuple[str, str]]:
    for name, draw in TABLES[results.analysis].items():
        if text := tsv(draw(results)):
            yield f"{name}.tsv", text


def report_files(results: Any) -> Iterator[tuple[str, str | bytes]]:
    from jaxbeb.report.html import page

    text, figures = page(results)
    yield REPORT_FILES[0], text
    for name, figure in figures.items():
        yield f"{FIGURES}/{name}.svg", figure.svg
        yield f"{FIGURES}/{name}.pdf", figure.pdf()
