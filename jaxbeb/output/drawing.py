"""A figure as lines, areas and text, written as SVG or PDF.

A plotting library would take longer to load and lay these out than a small gene takes to fit.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any, Literal, NamedTuple

import numpy as np

WIDTH = 880  # of a figure that fills the page
INK, GREY, PALE = "#1f2933", "#7b8794", "#e4e7eb"
BLUE, PALE_BLUE, ORANGE, RED = "#0072b2", "#b8d8ec", "#e69f00", "#d55e00"
LABEL_COLOURS = (GREY, RED, BLUE, "#009e73", "#cc79a7", ORANGE, "#56b4e9")  # Okabe and Ito's, safe for colour blindness

Anchor = Literal["start", "middle", "end"]


class _Shape(NamedTuple):
    parts: list[list[list[float]]]  # runs of (x, y)
    stroke: str | None
    fill: str | None
    width: float
    dashed: bool


class _Text(NamedTuple):
    x: float
    y: float
    text: str
    size: float
    anchor: Anchor
    colour: str
    upright: bool


@dataclass
class Figure:
    """Coordinates are in points, from the top left corner."""

    title: str
    width: float
    height: float
    _shapes: list[_Shape] = field(default_factory=list)
    _texts: list[_Text] = field(default_factory=list)

    def lines(self, parts: Iterable[Any], colour: str = INK, width: float = 1.0, dashed: bool = False) -> None:
        self._shapes.append(_Shape(_rounded(parts), colour, None, width, dashed))

    def areas(self, parts: Iterable[Any], fill: str, outline: str | None = None) -> None:
        self._shapes.append(_Shape(_rounded(parts), outline, fill, 0.4, False))

    def text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: Anchor = "start",
        size: float = 11,
        colour: str = INK,
        upright: bool = True,
    ) -> None:
        self._texts.append(_Text(round(float(x), 1), round(float(y), 1), text, size, anchor, colour, upright))

    @cached_property
    def svg(self) -> str:
        pieces = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width:g}" height="{self.height:g}" '
            f'viewBox="0 0 {self.width:g} {self.height:g}" role="img" font-family="Helvetica, Arial, sans-serif">'
            f'<title>{escape(self.title)}</title><rect width="100%" height="100%" fill="#fff"/>'
        ]
        for parts, stroke, fill, width, dashed in (shape for shape in self._shapes if shape.parts):
            path = "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in part) + ("Z" if fill else "") for part in parts)
            style = f' stroke="{stroke}" stroke-width="{width:.3g}"' if stroke else ""
            if dashed:
                style += ' stroke-dasharray="4 3"'
            pieces.append(f'<path d="{path}" fill="{fill or "none"}"{style}/>')
        for x, y, text, size, anchor, colour, upright in self._texts:
            place = f'x="{x:g}" y="{y:g}"' if upright else f'transform="translate({x:g},{y:g}) rotate(-90)"'
            pieces.append(
                f'<text {place} font-size="{size:g}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
            )
        return "\n".join([*pieces, "</svg>\n"])

    def pdf(self) -> bytes:
        from reportlab.pdfgen.canvas import Canvas

        file = io.BytesIO()
        canvas = Canvas(file, (self.width, self.height), invariant=True)
        canvas.setTitle(self.title)
        for parts, stroke, fill, width, dashed in (shape for shape in self._shapes if shape.parts):
            path = canvas.beginPath()
            for part in parts:
                for index, (x, y) in enumerate(part):
                    (path.lineTo if index else path.moveTo)(x, self.height - y)
                if fill:
                    path.close()
            canvas.setStrokeColor(stroke or INK)
            canvas.setFillColor(fill or INK)
            canvas.setLineWidth(width)
            canvas.setDash([4, 3] if dashed else [])
            canvas.drawPath(path, stroke=bool(stroke), fill=bool(fill), fillMode=1)
        writers = {"start": canvas.drawString, "middle": canvas.drawCentredString, "end": canvas.drawRightString}
        for x, y, text, size, anchor, colour, upright in self._texts:
            canvas.saveState()
            canvas.translate(x, self.height - y)
            canvas.rotate(0 if upright else 90)
            canvas.setFont("Helvetica", size)
            canvas.setFillColor(colour)
            writers[anchor](0, 0, text)
            canvas.restoreState()
        canvas.save()
        return file.getvalue()


def _rounded(parts: Iterable[Any]) -> list[list[list[float]]]:
    if isinstance(parts, np.ndarray):
        return parts.round(2).tolist()
    return [np.round(np.asarray(part, float), 2).tolist() for part in parts if len(part)]


def ticks(lower: float, upper: float, most: int = 5) -> list[float]:
    """Round numbers within a range."""
    rough = (upper - lower) / most
    step = min(s for s in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if s >= rough * (1 - 1e-9))
    return (step * np.arange(np.ceil(lower / step - 1e-9), upper / step + 1e-9) + 0.0).tolist()


class Panel:
    """A pair of axes within a figure. `box` is (left, top, width, height)."""

    def __init__(
        self, figure: Figure, box: tuple[float, ...], x_range: tuple[float, float], y_range: tuple[float, float]
    ) -> None:
        self.figure, self._box, self._x_range, self._y_range = figure, box, x_range, y_range

    def at(self, x: Any, y: Any) -> Any:
        """[..., 2] points of the figure. Values beyond the range stop at its edge."""
        left, top, width, height = self._box
        across, up = np.interp(x, self._x_range, (left, left + width)), np.interp(y, self._y_range, (top + height, top))
        return np.stack(np.broadcast_arrays(across, up), -1)

    def axes(
        self, x_title: str = "", y_title: str = "", x_ticks: int = 5, whole_x: bool = False, with_y: bool = True
    ) -> None:
        (left, top, width, height), figure = self._box, self.figure
        bottom, marks = top + height, []
        for value in ticks(*self._x_range, x_ticks):
            if not whole_x or value.is_integer():
                x = self.at(value, 0)[0]
                marks.append([(x, bottom), (x, bottom + 4)])
                figure.text(x, bottom + 15, f"{value:.8g}", "middle", 10)
        for value in ticks(*self._y_range, 5 if height > 80 else 3) if with_y else ():
            y = self.at(0, value)[1]
            marks.append([(left - 4, y), (left, y)])
            figure.text(left - 7, y + 3.5, f"{value:.8g}", "end", 10)
        figure.lines([[(left, top if with_y else bottom), (left, bottom), (left + width, bottom)], *marks], width=0.8)
        if x_title:
            figure.text(left + width / 2, bottom + 30, x_title, "middle")
        if y_title:
            figure.text(left - 40, top + height / 2, y_title, "middle", upright=False)

    def bars(self, x: Any, low: Any, high: Any, width: Any, colour: str) -> None:
        """Never thinner than a hairline, so that one codon of a long gene still shows."""
        half = np.maximum(width, 0.8 * (self._x_range[1] - self._x_range[0]) / self._box[2]) / 2
        corners = [self.at(x + side * half, y) for side, y in ((-1, low), (-1, high), (1, high), (1, low))]
        self.figure.areas(np.stack(corners, -2), colour)

    def level(self, y: float, colour: str = GREY) -> None:
        self.figure.lines([self.at(self._x_range, y)], colour, 0.8, dashed=True)

    def curve(self, x: Any, y: Any, error: Any, colour: str) -> None:
        """Points joined by a line, with whiskers of `error`. Points that are NaN are left out."""
        known = np.isfinite(x) & np.isfinite(y)
        x, y, error = x[known], y[known], np.nan_to_num(error[known])
        self.figure.lines(np.stack([self.at(x, y - error), self.at(x, y + error)], -2), colour, 0.8)
        self.figure.lines([self.at(x, y)], colour, 1.4)
        self.points(x, y, colour)

    def points(self, x: Any, y: Any, colour: str) -> None:
        self.figure.areas(self.at(x, y)[:, None] + 2.6 * np.array([(0, 1), (1, 0), (0, -1), (-1, 0)]), colour)


def legend(figure: Figure, x: float, y: float, entries: Iterable[tuple[str, str]]) -> None:
    """(colour, text) pairs in a row."""
    for colour, text in entries:
        figure.areas([[(x, y - 8), (x + 9, y - 8), (x + 9, y + 1), (x, y + 1)]], colour)
        figure.text(x + 13, y, text, size=10)
        x += 30 + 5.2 * len(text)
