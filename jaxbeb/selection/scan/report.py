"""The headline and tables of a genome scan, for the summary and the report."""

from collections import defaultdict
from collections.abc import Sequence

from jaxbeb.selection.models.catalog import FOREGROUND_SELECTED, NOT_OF_SELECTION, SITES_SELECTED
from jaxbeb.selection.report import wording
from jaxbeb.output.overview import Overview, Section
from jaxbeb.output.text import without_folders
from jaxbeb.selection.results import SIGNIFICANCE
from jaxbeb.selection.scan.verdicts import question_of, verdicts_of
from jaxbeb.selection.scan.results import GeneOutcome, GeneVerdict, ScanResults

_MOST_LISTED = 25
_SHORT_QUESTIONS = {SITES_SELECTED.question: "sites", FOREGROUND_SELECTED.question: "foreground"}
_SUBJECTS = {
    "sites": "the tests of positive selection across the tree",
    "foreground": "the test of positive selection on the foreground",
}


def short_question(question: str) -> str:
    """A word for each of the two questions of positive selection, and any other as it is asked."""
    return _SHORT_QUESTIONS.get(question, question.removesuffix(NOT_OF_SELECTION))


def scan_overview(results: ScanResults) -> Overview:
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
        count = f"{sum(q_value < SIGNIFICANCE for q_value in q_values):,} pass"
        subject = _SUBJECTS.get(question, f'the tests of "{question}"')
        if is_joined:
            sentences.append(
                f"Counted apart, because a missing species joins their foreground to a neighbouring branch: "
                f"{len(q_values):,}, of which {count} {subject}."
            )
        else:
            sentences.append(f"At a false discovery rate of 5%, {count} {subject}.")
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
    return (
        wording.short(gene.gene),
        f"{weakest.null} v {weakest.alternative}" + (f" above {wording.short(branch)}" if branch else ""),
        "joined foreground" if verdict.foreground_is_joined else warning,
        wording.p_value(verdict.p_value),
        wording.p_value(verdict.q_value),
        str(sum((site.model, site.branch) == (weakest.alternative, branch) for site in gene.sites)),
    )


def _failures(failed: Sequence[GeneOutcome]) -> Section:
    rows = [
        (wording.short(gene.gene), wording.short(without_folders(gene.reason or ""), 300))
        for gene in failed[:_MOST_LISTED]
    ]
    title = f"Failures: the first {_MOST_LISTED}" if len(failed) > _MOST_LISTED else "Failures"
    return Section(title, [("Gene", "Reason"), *rows], 2)
