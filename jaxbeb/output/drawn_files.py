"""The files that are drawn from results."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxbeb.output.tables import TABLES, tsv

FIGURES = "report-figures"
REPORT = "report.html"
TABLE_FILES = {analysis: [f"{name}.tsv" for name in tables] for analysis, tables in TABLES.items()}


def table_files(results: Any) -> Iterator[tuple[str, str]]:
    for name, draw in TABLES[results.analysis].items():
        if text := tsv(draw(results)):
            yield f"{name}.tsv", text


def drawn_files(folder: Path) -> list[str]:
    """The report, and the figures that the folder's present one links to. Other figures there are the user's."""
    page = (folder / REPORT).read_text("utf-8", "replace") if (folder / REPORT).is_file() else ""
    return [REPORT, *re.findall(rf'<a href="({FIGURES}/[A-Za-z0-9-]+\.(?:svg|pdf))">', page)]


def report_files(results: Any) -> Iterator[tuple[str, str | bytes]]:
    from jaxbeb.output.page import page

    text, figures = page(results)
    yield REPORT, text
    for name, figure in figures.items():
        yield f"{FIGURES}/{name}.svg", figure.svg
        yield f"{FIGURES}/{name}.pdf", figure.pdf()
