"""Benjamini and Hochberg's (1995) q-values across a scan's genes: for each gene's verdicts, and for each test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from jaxbeb.selection.checks.results import Answer
from jaxbeb.selection.models.catalog import catalog, short_question
from jaxbeb.selection.results import SIGNIFICANCE
from jaxbeb.selection.scan.results import (
    GeneAnswer,
    GeneOutcome,
    GeneTest,
    GeneVerdict,
    ScanResults,
    TestFamily,
    family_of,
)


def verdicts_of(results: ScanResults) -> tuple[GeneVerdict, ...]:
    """Earlier releases stored no answers, or the tests alone, from which unchecked verdicts follow."""
    if results.verdicts is None or any(one.of_selection and not one.answer for one in results.verdicts):
        return gene_verdicts(results.genes)
    return results.verdicts


def gene_verdicts(genes: Sequence[GeneOutcome]) -> tuple[GeneVerdict, ...]:
    """One family for each question, with one p-value for each gene. Joined foregrounds form a family apart."""
    from scipy.stats import false_discovery_control

    families: dict[tuple[str, bool, bool], dict[str, list[GeneTest]]] = defaultdict(lambda: defaultdict(list))
    for gene in genes:
        for test in gene.tests:
            families[question_of(test), test.of_selection, test.foreground_is_joined][gene.gene].append(test)
    by_name = {gene.gene: gene for gene in genes}
    verdicts = []
    for (question, of_selection, is_joined), tests_by_gene in families.items():
        best = [best_answer(by_name[name], question) if of_selection else None for name in tests_by_gene]
        p_values = [
            max(_classical_p_value(tests), own.p_value if own else 0.0)
            for tests, own in zip(tests_by_gene.values(), best, strict=True)
        ]
        q_values = false_discovery_control(p_values).tolist()
        for name, own, p_value, q_value in zip(tests_by_gene, best, p_values, q_values, strict=True):
            answer = own.answer if own else _unchecked(p_value)
            verdicts.append(
                GeneVerdict(name, question, of_selection, is_joined, p_value, q_value, answer if of_selection else None)
            )
    return tuple(verdicts)


def best_answer(gene: GeneOutcome, question: str) -> GeneAnswer | None:
    """The gene's verdict on a question. Under --each-branch it may have several, and this has the smallest p-value."""
    asked = [one for one in gene.verdicts or () if one.question == short_question(question)]
    return min(asked, key=lambda one: one.p_value, default=None)


def answer_to(gene: GeneOutcome, test: GeneTest, verdict: GeneVerdict) -> tuple[Answer | None, str | None]:
    """The answer that goes with one test, and its reason. `verdict` is the gene's, on the test's question."""
    if not test.of_selection or gene.verdicts is None:
        return verdict.answer, None
    wanted = short_question(verdict.question), test.branch
    own = next((one for one in gene.verdicts if (one.question, one.branch) == wanted), None)
    return (own.answer, own.reason) if own else ("no evidence", None)


def _unchecked(p_value: float) -> Answer:
    return "unchecked" if p_value < SIGNIFICANCE else "no evidence"


def question_of(test: GeneTest) -> str:
    """Release 0.4.0 did not store it, so for its tests it is the catalog's."""
    if test.question:
        return test.question
    model = catalog().get(test.alternative)
    asked = [one.test.question for one in model.nested if one.test and one.name == test.null] if model else []
    return asked[0] if asked else f"Does {test.alternative} fit better than {test.null}?"


def _classical_p_value(tests: Sequence[GeneTest]) -> float:
    """The level at which every classical test of the question passes.

    Under --each-branch one branch is enough, after Holm's correction, which for the best branch is Bonferroni's.
    """
    by_branch: dict[str | None, list[float]] = defaultdict(list)
    for test in tests:
        by_branch[test.branch].append(test.p_value)
        # A bootstrap's p-value cannot fall below 1 / replicates, so it counts only where it contradicts the test.
        if test.bootstrap_p is not None and test.bootstrap_p > SIGNIFICANCE:
            by_branch[test.branch].append(test.bootstrap_p)
    return min(len(by_branch) * min(map(max, by_branch.values())), 1.0)


def with_q_values(genes: Sequence[GeneOutcome], rule: str) -> tuple[tuple[GeneOutcome, ...], tuple[TestFamily, ...]]:
    """A gene that failed has no p-value, and so is in no family."""
    from scipy.stats import false_discovery_control

    members = defaultdict(list)
    for test in (test for gene in genes for test in gene.tests):
        members[family_of(test, rule)].append(test)
    q_values = {
        name: false_discovery_control([test.counted_p_value for test in tests]).tolist()
        for name, tests in members.items()
    }
    families = tuple(
        TestFamily(
            name=name,
            p_values=len(tests),
            below_5_percent=sum(test.p_value < SIGNIFICANCE for test in tests),
            discoveries=sum(q_value < SIGNIFICANCE for q_value in q_values[name]),
        )
        for name, tests in members.items()
    )
    in_turn = {name: iter(own) for name, own in q_values.items()}
    return tuple(
        replace(gene, tests=tuple(replace(test, q_value=next(in_turn[family_of(test, rule)])) for test in gene.tests))
        for gene in genes
    ), families
