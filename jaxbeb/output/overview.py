"""The shapes in which results are laid out: small tables of text under a headline, and full tables of values."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]  # the first is the heading
    n_names: int  # the leading columns, which are not numbers


class Overview(NamedTuple):
    title: str
    headline: str
    sections: list[Section]
