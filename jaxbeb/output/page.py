"""report.html: one file that needs no network."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from jaxbeb.output.analysis import report_of
from jaxbeb.output.drawing import Figure
from jaxbeb.output.gallery import FIGURES, Gallery
from jaxbeb.output.text import file_name, without_folders

if TYPE_CHECKING:
    import jinja2


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # here, so that bad input is refused without waiting for it

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"folder": FIGURES, "file_name": file_name}
    environment.filters |= {"symbols": lambda text: text.replace("+-", "±")}
    return environment


def page(results: Any, with_links: bool = True) -> tuple[str, dict[str, Figure]]:
    """The page, and its figures by the stems of their files."""
    gallery = Gallery()
    template, context = report_of(results).page(results, gallery)
    notices = [_shown(notice, results) for notice in results.notices]
    text = (
        _templates()
        .get_template(template)
        .render(results=results, with_links=with_links, notices_shown=notices, **context)
    )
    return text, gallery.figures


def _shown(notice: str, results: Any) -> str:
    for file in getattr(results, "inputs", {}).values():
        notice = notice.replace(file.path, file_name(file.path))
    return without_folders(notice)


def notebook_html(results: Any) -> str:
    """In a frame, so that the page's style and the notebook's leave each other alone."""
    frame = Markup('<iframe srcdoc="{}" sandbox="allow-scripts" style="width:100%;height:640px;border:0"></iframe>')
    return str(frame.format(page(results, with_links=False)[0]))
