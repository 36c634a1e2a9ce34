"""Small pieces of text for the summary and the page, and their layout on a terminal."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

WIDTH = 100

Lines = list[str]

# A folder's name may hold blanks, but a colon before a blank, or a line number, ends the path.
_ABSOLUTE_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[/\\](?:(?:(?!:\s|, line )[^/\\\n])*+[/\\])++""")


def without_folders(message: str) -> str:
    """With only the file's name of each absolute path. A report gets passed on, and its author's folders should not."""
    return _ABSOLUTE_FOLDERS.sub("", message)


def wrapped(text: str, first: str = "  ", later: str = "  ") -> Lines:
    return textwrap.wrap(text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def joined(items: Sequence[str], first: str, later: str) -> Lines:
    """A wrapped list that breaks only between items."""
    return [line.replace("\0", " ") for line in wrapped(", ".join(i.replace(" ", "\0") for i in items), first, later)]


def aligned(rows: Sequence[Sequence[str]], sides: str) -> Lines:
    """`sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    ]


def short(name: str, most: int = 40) -> str:
    return name if len(name) <= most else name[: most - 3] + "..."


def file_name(path: str) -> str:
    return Path(path).name


def with_error(value: float | None, se: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if se is None else f"{value:.3f} +- {se:.3f}"
