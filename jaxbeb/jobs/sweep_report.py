"""The overview and tables of a sweep."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxbeb.jobs.sweep_results import SweepResults
from jaxbeb.output.analysis import report_of
from jaxbeb.output.overview import Overview, Section, overview_report
from jaxbeb.output.tables import Cell, Table
from jaxbeb.output.text import short, with_error


def _overview(results: SweepResults) -> Overview:
    axes, sections = list(results.runs[0].case), []
    for name in dict.fromkeys(name for run in results.runs for name in run.tables):
        rows = [(run.case, _as_text(row)) for run in results.runs for row in run.tables.get(name, ())]
        if rows:
            heading = [*axes, *(key.replace("_", " ") for key in rows[0][1])]
            cells = [[*(short(value, 60) for value in case.values()), *row.values()] for case, row in rows]
            first = next(row for run in results.runs for row in run.tables.get(name, ()))
            n_names = next((i for i, cell in enumerate(first.values()) if isinstance(cell, int | float)), 0)
            sections.append(Section(name.capitalize(), [heading, *cells], len(axes) + n_names))
    headline = f"{len(results.runs)} cases over {', '.join(axes)}, each with a folder of its own."
    links = [(", ".join(run.case.values()), run.folder) for run in results.runs]
    return Overview("Sweep", headline, sections, links=links)


def _as_text(row: Mapping[str, Any]) -> dict[str, str]:
    """A column with an error beside it takes that in."""

    def text(key: str, value: Cell) -> str:
        if f"{key}_se" in row:
            return with_error(row[key], row[f"{key}_se"])
        if isinstance(value, float):
            return f"{value:.3f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"
        return "-" if value is None else str(value)

    return {key: text(key, value) for key, value in row.items() if not key.endswith("_se")}


def _across_runs(name: str) -> Callable[[SweepResults], Table]:
    def table(results: SweepResults) -> Table:
        rows = [(run, row) for run in results.runs for row in run.tables.get(name, ())]
        header = (*results.runs[0].case, "folder", *(rows[0][1] if rows else ()))
        return Table(header, ((*run.case.values(), run.folder, *row.values()) for run, row in rows))

    return table


def compared_rows(results: Any) -> dict[str, tuple[dict[str, Cell], ...]]:
    """The rows of one case's results that the sweep sets beside the others'."""
    tables = {name: draw(results) for name, draw in report_of(results).compared.items()}
    return {name: tuple(dict(zip(header, row, strict=True)) for row in rows) for name, (header, rows) in tables.items()}


SWEEP = overview_report(
    SweepResults,
    _overview,
    tables={name: _across_runs(name) for name in ("verdicts", "models", "tests", "sites")},
    occasional=("verdicts",),
)
