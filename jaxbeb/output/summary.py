"""The plain-text summary of any results."""

from typing import Any

from jaxbeb.selection.report.summary import fit_sections
from jaxbeb.selection.study.report import overview
from jaxbeb.output.text import Lines, aligned, wrapped


def summary(results: Any) -> str:
    """The text that the command prints."""
    sections = fit_sections(results) if results.analysis == "fit" else _overview_sections(results)
    if results.notices:
        sections.append(["Notices", *(line for notice in results.notices for line in wrapped(notice, "  - ", "    "))])
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _overview_sections(results: Any) -> list[Lines]:
    _, headline, sections = overview(results)
    return [
        wrapped(headline, "", ""),
        *([title, *aligned(rows, "<" * n_names + ">" * (len(rows[0]) - n_names))] for title, rows, n_names in sections),
    ]
