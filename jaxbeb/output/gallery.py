"""The figures of one page, which are also written as files of their own."""

import re
from typing import NamedTuple

from markupsafe import Markup

from jaxbeb.output.drawing import Figure

FIGURES = "report-figures"  # the folder


class Placed(NamedTuple):
    """A figure as a template takes it."""

    name: str  # the stem of its files
    title: str
    svg: Markup


class Gallery:
    """Names each figure as it is put in the page."""

    def __init__(self) -> None:
        self.figures: dict[str, Figure] = {}

    def add(self, name: str, figure: Figure) -> Placed:
        stem = "-".join(re.findall("[A-Za-z0-9]+", name))[:80]
        while stem.lower() in map(str.lower, self.figures):  # users' own models may be named alike
            stem += "-"
        self.figures[stem] = figure
        return Placed(stem, figure.title, Markup(figure.svg))  # `Figure` escapes its text
