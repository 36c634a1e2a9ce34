"""The checks as small tables of text, for the summary and the page. Each has a heading, unless it has no rows."""

import numpy as np

from jaxbeb.core.words import listed
from jaxbeb.output.text import short
from jaxbeb.selection.checks.explanations import STRETCH_KINDS
from jaxbeb.selection.checks.results import Check, Verdict
from jaxbeb.selection.report import answers, wording
from jaxbeb.selection.report.columns import misaligned
from jaxbeb.selection.results import SIGNIFICANCE, FitResults

Rows = list[tuple[str, ...]]

_MOST_SEQUENCES = 5
_MOST_STRETCHES = 100
_OUTCOMES = {"holds": "holds", "weakens": "weakens", "explains": "fails"}


def _headed(heading: tuple[str, ...], rows: Rows) -> Rows:
    return [heading, *rows] if rows else []


def pair_name(results: FitResults, null: str, alternative: str, branch: int | None) -> str:
    where = f" above {wording.branch_name(results, branch - 1)}" if branch else ""
    return f"{null} v {alternative}{where}"


def check_rows(verdict: Verdict) -> Rows:
    rows: Rows = [
        (
            check.description,
            _outcome(check),
            "-" if check.statistic is None else f"{check.statistic:.2f}",
            wording.p_value(check.p_value),
        )
        for check in verdict.checks
    ]
    return _headed(("Check", "The test", "2 dlnL", "Holm p" if verdict.branch else "p"), rows)


def _outcome(check: Check) -> str:
    return _OUTCOMES[check.outcome] + ("" if check.converged else " (did not converge)")


def wider_test_rows(results: FitResults) -> Rows:
    rows: Rows = [
        (
            pair_name(results, one.null, one.alternative, one.branch),
            f"{one.rate_classes}",
            one.null_distribution,
            ("significant" if one.p_value < SIGNIFICANCE else "not significant")
            + ("" if one.converged else " (did not converge)"),
            f"{one.statistic:.2f}",
            wording.p_value(one.p_value),
        )
        for one in answers.wider_tests(results)
    ]
    return _headed(("Test", "Rate classes", "Null distribution", "At 5%", "2 dlnL", "p"), rows)


def misaligned_rows(results: FitResults) -> Rows:
    """The strongest stretches, in their order along the gene."""
    strongest = sorted(misaligned(results), key=lambda one: -one.log_odds)[:_MOST_STRETCHES]
    rows: Rows = [
        (
            listed(one.sequences, _MOST_SEQUENCES),
            STRETCH_KINDS[one.kind],
            f"{one.first}-{one.last}",
            f"{one.log_odds:.1f}",
        )
        for one in sorted(strongest, key=lambda one: one.first)
    ]
    return _headed(("Sequences", "Their codons are", "Alignment columns", "Log odds"), rows)


def influence_rows(results: FitResults, verdict: Verdict) -> Rows:
    """The sequences without which the test's statistic falls most."""
    if verdict.influence is None:
        return []
    refitted = {check.sequences: wording.p_value(check.p_value) for check in verdict.checks if check.sequences}
    rows: Rows = [
        (
            short(results.sequences[row], 60),
            f"{verdict.influence[row]:z.2f}",
            refitted.get((results.sequences[row],), "-"),
        )
        for row in np.argsort(-verdict.influence, kind="stable")[:_MOST_SEQUENCES]
    ]
    return _headed(("Sequence", "Fall in 2 dlnL without it", "p after refitting without it"), rows)
