"""The report of any analysis but a fit: a headline and a few small tables, for the summary and the page alike."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from jaxbeb.core.input_paths import with_input_paths
from jaxbeb.output.analysis import Page, Report, Tables
from jaxbeb.output.config_copy import config_text
from jaxbeb.output.drawing import Figure
from jaxbeb.output.gallery import Gallery
from jaxbeb.output.text import Lines, aligned, file_name, wrapped

NamedFigures = Iterable[tuple[str, Figure]]


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]  # the first is the heading
    n_names: int  # the leading columns, which are not numbers


class Overview(NamedTuple):
    title: str
    headline: str
    sections: list[Section]
    # Only the page shows these.
    aside: str = ""  # how to read the sections
    details: Sequence[Section] = ()
    links: Sequence[tuple[str, str]] = ()  # (text, folder) of the reports below this one

    @property
    def filled_sections(self) -> list[Section]:
        return [section for section in self.sections if len(section.rows) > 1]


def overview_report(
    results: type,
    overview: Callable[[Any], Overview],
    tables: Tables,
    figures: Callable[[Any], NamedFigures] = lambda results: (),
    compared: Tables | None = None,
    occasional: Collection[str] = (),
) -> Report:
    page = partial(_page, overview, figures)
    return Report(results, partial(_summary, overview), page, tables, compared or {}, occasional)


def _summary(overview: Callable[[Any], Overview], results: Any) -> list[Lines]:
    found = overview(results)
    tables = [
        [title, *aligned(rows, "<" * n_names + ">" * (len(rows[0]) - n_names))]
        for title, rows, n_names in found.filled_sections
    ]
    return [wrapped(found.headline, "", ""), *tables]


def _page(
    overview: Callable[[Any], Overview], figures: Callable[[Any], NamedFigures], results: Any, gallery: Gallery
) -> Page:
    found = overview(results)
    context = {
        "title": found.title,
        "overview": found,
        "drawn": [gallery.add(name, figure) for name, figure in figures(results)],
        "settings": config_text(with_input_paths(results.settings, file_name)).partition("\n")[2],
    }
    return Page("output/templates/overview.html", context)
