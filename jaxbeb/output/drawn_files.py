"""The files that are drawn from results."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxbeb.output.analysis import find_report, report_of
from jaxbeb.output.gallery import FIGURES
from jaxbeb.output.page import page
from jaxbeb.output.tables import tsv

REPORT = "report.html"


def table_names(analysis: str | None) -> list[str]:
    report = find_report(analysis)
    return [f"{name}.tsv" for name in report.tables] if report else []


def table_files(results: Any) -> Iterator[tuple[str, str]]:
    for name, draw in report_of(results).tables.items():
        if text := tsv(draw(results)):
            yield f"{name}.tsv", text


def drawn_files(folder: Path) -> list[str]:
    """The report, and the figures that the folder's present one links to. Other figures there are the user's."""
    text = (folder / REPORT).read_text("utf-8", "replace") if (folder / REPORT).is_file() else ""
    return [REPORT, *re.findall(rf'<a href="({FIGURES}/[A-Za-z0-9-]+\.(?:svg|pdf))">', text)]


def report_files(results: Any) -> Iterator[tuple[str, str | bytes]]:
    text, figures = page(results)
    yield REPORT, text
    for name, figure in figures.items():
        yield f"{FIGURES}/{name}.svg", figure.svg
        yield f"{FIGURES}/{name}.pdf", figure.pdf()
