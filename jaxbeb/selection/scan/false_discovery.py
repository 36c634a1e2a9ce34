"""Benjamini and Hochberg's (1995) q-values across the genes of a scan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from jaxbeb.selection.results import SIGNIFICANCE
from jaxbeb.selection.scan.results import GeneOutcome, TestFamily, family_of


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
