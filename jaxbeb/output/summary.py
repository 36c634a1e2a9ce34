"""The plain-text summary of any results."""

from typing import Any

from jaxbeb.output.analysis import report_of
from jaxbeb.output.text import wrapped


def summary(results: Any) -> str:
    """The text that the command prints."""
    sections = report_of(results).summary(results)
    if results.notices:
        sections.append(["Notices", *(line for notice in results.notices for line in wrapped(notice, "  - ", "    "))])
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"
