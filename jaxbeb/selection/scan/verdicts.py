"""Benjamini and Hochberg's (1995) q-values across a scan's genes: for each gene's verdicts, and for each test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.results import SIGNIFICANCE
from jaxbeb.selection.scan.results import GeneOutcome, GeneTest, GeneVerdict, ScanResults, TestFamily, family_of


def verdicts_of(results: ScanResults) -> tuple[GeneVerdict, ...]:
    """Release 0.4.0 stored the tests alone, from which the verdicts follow."""
    return gene_verdicts(results.genes) if results.verdicts is None else results.verdicts


def gene_verdicts(genes: Sequence[GeneOutcome]) -> tuple[GeneVerdict, ...]:
    """One family for each question, with one p-value for each gene. Joined foregrounds form a family apart."""
    from scipy.stats import false_discovery_control

    families: dict[tuple[str, bool, bool], dict[str, list[GeneTest]]] = defaultdict(lambda: defaultdict(list))
    for gene in genes:
        for test in gene.tests:
            families[question_of(test), test.of_selection, test.foreground_is_joined][gene.gene].append(test)
    verdicts = []
    for family, tests_by_gene in families.items():
        p_values = [_gene_p_value(tests) for tests in tests_by_gene.values()]
        q_values = false_discovery_control(p_values).tolist()
        for name, p_value, q_value in zip(tests_by_gene, p_values, q_values, strict=True):
            verdicts.append(GeneVerdict(name, *family, p_value, q_value))
    return tuple(verdicts)


def question_of(test: GeneTest) -> str:
    """Release 0.4.0 did not store it, so for its tests it is the catalog's."""
    if test.question:
        return test.question
    model = catalog().get(test.alternative)
    asked = [one.test.question for one in model.nested if one.test and one.name == test.null] if model else []
    return asked[0] if asked else f"Does {test.alternative} fit better than {test.null}?"


def _gene_p_value(tests: Sequence[GeneTest]) -> float:
    """The level at which the gene's own report would say yes, which takes every test of the question to pass.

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

    p_values = defaultdict(list)
    for test in (test for gene in genes for test in gene.tests):
        p_values[family_of(test, rule)].append(test.p_value)
    q_values = {name: false_discovery_control(own).tolist() for name, own in p_values.items()}
    families = tuple(
        TestFamily(name, len(own), sum(p < SIGNIFICANCE for p in own), sum(q < SIGNIFICANCE for q in q_values[name]))
        for name, own in p_values.items()
    )
    in_turn = {name: iter(own) for name, own in q_values.items()}
    return tuple(
        replace(gene, tests=tuple(replace(test, q_value=next(in_turn[family_of(test, rule)])) for test in gene.tests))
        for gene in genes
    ), families
