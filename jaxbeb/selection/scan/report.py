"""The headline, small tables and figures of a genome scan, for the summary and the report."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.output.drawing import (
    BLUE,
    GREY,
    WIDTH,
    Figure,
    Panel,
    legend,
)
from jaxbeb.output.overview import NamedFigures, Overview, Section, overview_report
from jaxbeb.output.text import short, without_folders
from jaxbeb.selection.models.catalog import short_question
from jaxbeb.selection.report import wording
from jaxbeb.selection.results import SIGNIFICANCE
from jaxbeb.selection.scan import tables
from jaxbeb.selection.scan.results import GeneOutcome, GeneVerdict, ScanResults, family_of
from jaxbeb.selection.scan.verdicts import question_of, verdicts_of

_MOST_LISTED = 25
_SUBJECTS = {
    "sites": "the tests of positive selection across the tree",
    "foreground": "the test of positive selection on the foreground",
}


def _overview(results: ScanResults) -> Overview:
    failed = [gene for gene in results.genes if gene.status == "failed"]
    verdicts = verdicts_of(results)
    leading = [verdict for verdict in verdicts if verdict.of_selection] or verdicts
    total = len(results.genes)
    headline = " ".join([f"Genes fitted: {total - len(failed):,} of {total:,}.", *_counts(leading)])
    families = [(one.name, *map(str, (one.p_values, one.below_5_percent, one.discoveries))) for one in results.families]
    return Overview(
        "Genome scan",
        headline,
        [
            _top_genes(results, leading),
            Section("Each test on its own", [("Corrected together", "p-values", "p < 0.05", "q < 0.05"), *families], 1),
            _failures(failed),
        ],
        aside="A gene passes when all the tests of a question do, as in its own report: its p-value is the largest of "
        "theirs. genes.tsv has every gene, and `jaxbeb report DIR --gene NAME` draws one gene's full report.",
    )


def _counts(verdicts: Sequence[GeneVerdict]) -> list[str]:
    """A sentence for each family of verdicts."""
    if not verdicts:
        return ["No test was run."]
    families = defaultdict(list)
    for verdict in sorted(verdicts, key=lambda verdict: verdict.foreground_is_joined):
        families[short_question(verdict.question), verdict.foreground_is_joined].append(verdict.q_value)
    sentences = []
    for (question, is_joined), q_values in families.items():
        n_passed = sum(q_value < SIGNIFICANCE for q_value in q_values)
        subject = _SUBJECTS.get(question, f'the tests of "{question}"')
        if is_joined:
            sentences.append(
                "Genes in which a missing species joins the foreground to a neighbouring branch are counted apart: "
                f"of these {len(q_values):,}, {n_passed:,} pass {subject}."
            )
        else:
            sentences.append(f"At a false discovery rate of 5%, {n_passed:,} pass {subject}.")
    if not verdicts[0].of_selection:
        sentences.append("No test of positive selection was run.")
    return sentences


def _top_genes(results: ScanResults, verdicts: Sequence[GeneVerdict]) -> Section:
    genes = {gene.gene: gene for gene in results.genes}
    ranked = sorted(verdicts, key=lambda verdict: (verdict.foreground_is_joined, verdict.p_value))
    rows = [_top_row(genes[verdict.gene], verdict) for verdict in ranked[:_MOST_LISTED]]
    return Section("Top genes", [("Gene", "Weakest test", "Warnings", "p", "q", "Sites above 0.95"), *rows], 3)


def _top_row(gene: GeneOutcome, verdict: GeneVerdict) -> tuple[str, ...]:
    """The row names the test that decides the verdict: the weakest, on the best branch if each was tested."""
    asked = [test for test in gene.tests if question_of(test) == verdict.question]
    branch = min(asked, key=lambda test: test.p_value).branch
    tests = [test for test in asked if test.branch == branch]
    weakest = max(tests, key=lambda test: test.p_value)
    warning = "see genes.tsv" if gene.warnings or any(test.warnings for test in tests) else ""
    n_sites = sum((site.model, site.branch) == (weakest.alternative, branch) for site in gene.sites)
    return (
        short(gene.gene),
        f"{weakest.null} v {weakest.alternative}" + (f" above {short(branch)}" if branch else ""),
        "joined foreground" if verdict.foreground_is_joined else warning,
        wording.p_value(verdict.p_value),
        wording.p_value(verdict.q_value),
        str(n_sites) if verdict.p_value < SIGNIFICANCE else "-",  # without a test that passes, they mean nothing
    )


def _failures(failed: Sequence[GeneOutcome]) -> Section:
    rows = [(short(gene.gene), short(without_folders(gene.reason or ""), 300)) for gene in failed[:_MOST_LISTED]]
    title = f"Failures: the first {_MOST_LISTED}" if len(failed) > _MOST_LISTED else "Failures"
    return Section(title, [("Gene", "Reason"), *rows], 2)


def _histogram(title: str, p_values: Floats) -> Figure:
    counts, figure = np.histogram(p_values, np.linspace(0, 1, 21))[0], Figure(title, WIDTH, 210)
    panel = Panel(figure, (60, 30, WIDTH - 80, 140), (0, 1), (0, 1.05 * counts.max()))
    panel.bars(0.025 + 0.05 * np.arange(20), 0, counts, 0.045, BLUE)
    panel.level(len(p_values) / 20)
    panel.axes("p-value", "Tests", 10)
    legend(figure, 60, 16, [(BLUE, "Observed"), (GREY, "Uniform")])
    return figure


def _figures(results: ScanResults) -> NamedFigures:
    p_values = defaultdict(list)
    for test in (test for gene in results.genes for test in gene.tests):
        p_values[family_of(test, "test")].append(test.p_value)
    for name, own in p_values.items():
        title = f"p-values of {name}. A peak at 1 is expected where the null lies on a bound"
        yield f"p values {name}", _histogram(title, np.array(own))


REPORT = overview_report(
    ScanResults,
    _overview,
    tables={"genes": tables.genes, "selected_sites": tables.sites, "tests": tables.families},
    figures=_figures,
    compared={"tests": tables.families},
)
