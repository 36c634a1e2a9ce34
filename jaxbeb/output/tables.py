"""The tables of an output folder, as TSV text."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

Cell = str | bool | int | float | None


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]


@lru_cache(2**12, typed=True)  # a long table repeats few values
def _cell(value: Any) -> str:
    if value is None or value != value:
        return "NA"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # A spreadsheet would run text such as =1+1 as a formula.
        return "'" + value if len(value) > 1 and value.lstrip()[:1] in tuple("=+-@") else value
    return f"{value:.12g}" if isinstance(value, int | np.integer) or abs(value) >= 100 else f"{value:z.6g}"


def tsv(table: Table) -> str:
    """Nothing at all if there are no rows."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_cell, table.header))
    heading = text.tell()
    writer.writerows(map(_cell, row) for row in table.rows)
    return text.getvalue() if text.tell() > heading else ""
