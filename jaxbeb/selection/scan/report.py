"""The headline, small tables and figures of a genome scan, for the summary and the report."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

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
from jaxbeb.selection.scan.results import GeneOutcome, GeneTest, GeneVerdict, ScanResults, family_of
from jaxbeb.selection.scan.verdicts import best_answer, question_of, verdicts_of

_MOST_LISTED = 25
_MOST_CAUSES = 3
_SUBJECTS = {
    "sites": "the tests of positive selection across the tree",
    "foreground": "the test of positive selection on the foreground",
}


def _overview(results: ScanResults) -> Overview:
    failed = [gene for gene in results.genes if gene.status == "failed"]
    verdicts = verdicts_of(results)
    leading = [verdict for verdict in verdicts if verdict.of_selection] or verdicts
    genes = {gene.gene: gene for gene in results.genes}
    total = len(results.genes)
    headline = " ".join([f"Genes fitted: {total - len(failed):,} of {total:,}.", *_counts(genes, leading)])
    families = [(one.name, *map(str, (one.p_values, one.below_5_percent, one.discoveries))) for one in results.families]
    return Overview(
        "Genome scan",
        headline,
        [
            _top_genes(genes, leading),
            _fragile_genes(genes, leading),
            Section(
                "Each test on its own",
                [("Corrected together", "p-values", "Classical p < 0.05", "q < 0.05"), *families],
                1,
            ),
            _failures(failed),
        ],
        aside="A gene's p-value is that of its verdict: the largest of its classical tests and their checks. Every "
        "q-value of a test of selection allows for the checks too. genes.tsv has every gene, and "
        "`jaxbeb report DIR --gene NAME` draws one gene's full report.",
    )


def _counts(genes: Mapping[str, GeneOutcome], verdicts: Sequence[GeneVerdict]) -> list[str]:
    """A sentence or two for each family of verdicts."""
    if not verdicts:
        return ["No test was run."]
    families = defaultdict(list)
    for verdict in sorted(verdicts, key=lambda verdict: verdict.foreground_is_joined):
        families[short_question(verdict.question), verdict.foreground_is_joined].append(verdict)
    sentences = []
    for (question, is_joined), own in families.items():
        n_passed = sum(verdict.q_value < SIGNIFICANCE for verdict in own)
        subject = _SUBJECTS.get(question, f'the tests of "{question}"')
        if is_joined:
            sentences.append(
                "Genes in which a missing species joins the foreground to a neighbouring branch are counted apart: "
                f"of these {len(own):,}, {n_passed:,} pass {subject}."
            )
        else:
            sentences.append(f"At a false discovery rate of 5%, {n_passed:,} pass {subject}.")
        sentences += _answer_counts(genes, own)
    if not verdicts[0].of_selection:
        sentences.append("No test of positive selection was run.")
    return sentences


def _answer_counts(genes: Mapping[str, GeneOutcome], verdicts: Sequence[GeneVerdict]) -> list[str]:
    counts = Counter(verdict.answer for verdict in verdicts)
    if counts["unchecked"]:
        return ["They are unchecked, so misalignment, recombination or the model may explain any of them."]
    if not (counts["selected"] or counts["fragile"]):
        return []
    text = f"Before that correction, the checks leave {counts['selected']:,} selected and {counts['fragile']:,} fragile"
    best = (best_answer(genes[verdict.gene], verdict.question) for verdict in verdicts)
    causes = Counter(one.cause for one in best if one and one.cause).most_common(_MOST_CAUSES)
    if causes:
        text += f", most often from {wording.in_series([f'{wording.cause(name)} ({n:,})' for name, n in causes])}"
    return [f"{text}."]


def _top_genes(genes: Mapping[str, GeneOutcome], verdicts: Sequence[GeneVerdict]) -> Section:
    ranked = sorted(verdicts, key=lambda verdict: (verdict.foreground_is_joined, verdict.p_value))
    rows = [_top_row(genes[verdict.gene], verdict) for verdict in ranked[:_MOST_LISTED]]
    return Section("Top genes", [("Gene", "Verdict", "Weakest test", "Warnings", "p", "q", "Sites"), *rows], 4)


def _top_row(gene: GeneOutcome, verdict: GeneVerdict) -> tuple[str, ...]:
    """The row names the weakest classical test of the question, on the best branch if each was tested."""
    asked = [test for test in gene.tests if question_of(test) == verdict.question]
    best = best_answer(gene, verdict.question) if verdict.of_selection else None
    branch = best.branch if best else min(asked, key=lambda test: test.p_value).branch
    tests = [test for test in asked if test.branch == branch]
    weakest = max(tests, key=lambda test: test.p_value)
    warnings = list(gene.flaws)
    if verdict.foreground_is_joined:
        warnings.append("joined foreground")
    if not warnings and (gene.warnings or any(test.warnings for test in tests)):
        warnings.append("see genes.tsv")
    n_sites = sum((site.model, site.branch) == (weakest.alternative, branch) for site in gene.sites)
    if best and best.answer == "selected":
        n_sites = len(best.sites)
    return (
        short(gene.gene),
        verdict.answer or "-",
        _test_name(weakest),
        ", ".join(warnings),
        wording.p_value(verdict.p_value),
        wording.p_value(verdict.q_value),
        str(n_sites) if verdict.p_value < SIGNIFICANCE else "-",  # without a test that passes, they mean nothing
    )


def _test_name(test: GeneTest) -> str:
    return f"{test.null} v {test.alternative}" + (f" above {short(test.branch)}" if test.branch else "")


def _fragile_genes(genes: Mapping[str, GeneOutcome], verdicts: Sequence[GeneVerdict]) -> Section:
    """Those that a scan without checks would put first."""
    fragile = []
    for verdict in verdicts:
        gene = genes[verdict.gene]
        if verdict.answer == "fragile" and (best := best_answer(gene, verdict.question)):
            tests = [test for test in gene.tests if (question_of(test), test.branch) == (verdict.question, best.branch)]
            fragile.append((max(tests, key=lambda test: test.p_value), best, verdict))
    rows = [
        (
            short(verdict.gene),
            _test_name(test),
            wording.cause(best.cause or "-"),
            wording.p_value(test.p_value),
            wording.p_value(verdict.p_value),
        )
        for test, best, verdict in sorted(fragile, key=lambda one: one[0].p_value)[:_MOST_LISTED]
    ]
    title = f"Fragile genes: the first {_MOST_LISTED}" if len(fragile) > _MOST_LISTED else "Fragile genes"
    return Section(title, [("Gene", "Weakest test", "Cause", "Classical p", "Checked p"), *rows], 3)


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
        title = f"Classical p-values of {name}. A peak at 1 is expected where the null lies on a bound"
        yield f"p values {name}", _histogram(title, np.array(own))


REPORT = overview_report(
    ScanResults,
    _overview,
    tables={"genes": tables.genes, "selected_sites": tables.sites, "tests": tables.families},
    figures=_figures,
    compared={"verdicts": tables.answer_counts, "tests": tables.families},
)
