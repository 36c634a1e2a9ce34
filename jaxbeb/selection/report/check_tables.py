"""The tables of one gene's verdicts, and of the checks behind them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxbeb.core.arrays import as_ranges
from jaxbeb.output.tables import Table
from jaxbeb.selection.report import answers, wording
from jaxbeb.selection.report.columns import misaligned
from jaxbeb.selection.results import FitResults


def _ranges(columns: Sequence[int]) -> str | None:
    return as_ranges(np.array(columns)) if columns else None


def verdicts_table(results: FitResults) -> Table:
    header = "question", "branch", "answer", "p_value", "classical_p_value", "null", "alternative"
    return Table(
        (*header, "n_sites", "columns", "cause", "reason", "warnings"),
        (
            (
                *(getattr(verdict, field) for field in header),
                len(verdict.sites),
                _ranges(verdict.sites),
                verdict.cause,
                verdict.reason,
                " ".join(verdict.warnings) or None,
            )
            for verdict in answers.verdicts_of(results)
        ),
    )


def brief_verdicts_table(results: FitResults) -> Table:
    """Without their sentences, for a sweep to compare."""
    return Table(
        ("question", "branch", "answer", "cause", "columns", "p_value"),
        (
            (
                verdict.question,
                wording.branch_name(results, verdict.branch - 1) if verdict.branch else None,
                verdict.answer,
                verdict.cause,
                _ranges(verdict.sites),
                verdict.p_value,
            )
            for verdict in answers.verdicts_of(results)
        ),
    )


def checks_table(results: FitResults) -> Table:
    fields = "description", "outcome", "statistic", "p_value", "converged"
    return Table(
        ("question", "branch", "check", *fields, "sequence", "columns"),
        (
            (
                verdict.question,
                verdict.branch,
                check.name,
                *(getattr(check, field) for field in fields),
                ",".join(check.sequences) or None,
                _ranges(check.columns),
            )
            for verdict in answers.verdicts_of(results)
            for check in verdict.checks
        ),
    )


def misaligned_table(results: FitResults) -> Table:
    """A row for each sequence of each stretch, since a name may hold any separator."""
    return Table(
        ("stretch", "sequence", "first_column", "last_column", "kind", "log_odds"),
        (
            (number, name, one.first, one.last, one.kind, one.log_odds)
            for number, one in enumerate(misaligned(results), start=1)
            for name in one.sequences
        ),
    )


def sequences_table(results: FitResults) -> Table:
    """Each sequence's influence on each test that it was measured for."""

    def rows() -> Iterator[tuple[Any, ...]]:
        for verdict in answers.verdicts_of(results):
            if verdict.influence is not None:
                refitted = {check.sequences: check.p_value for check in verdict.checks}
                for name, influence in zip(results.sequences, verdict.influence.tolist(), strict=True):
                    yield verdict.question, verdict.branch, name, influence, refitted.get((name,))

    return Table(("question", "branch", "sequence", "influence", "p_value_without"), rows())
