"""The tables of a genome scan."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, get_args

from jaxbeb.output.tables import Table
from jaxbeb.selection.checks.results import Answer
from jaxbeb.selection.models.catalog import short_question
from jaxbeb.selection.results import SIGNIFICANCE
from jaxbeb.selection.scan.results import ScanResults, family_of
from jaxbeb.selection.scan.verdicts import answer_to, question_of, verdicts_of

_TEST_COLUMNS = "null", "alternative", "statistic", "p_value", "q_value", "branch", "bootstrap_p"
_GENE_COLUMNS = (
    *("gene", "status", *_TEST_COLUMNS, "family", "n_sequences", "n_codons", "reason", "warnings"),
    *("question", "gene_p_value", "gene_q_value", "foreground_is_joined", "version", "verdict", "checked_p_value"),
)


def genes(results: ScanResults) -> Table:
    """A row for each gene and test. A gene without a test still has one."""
    verdicts = {(verdict.gene, verdict.question): verdict for verdict in verdicts_of(results)}

    def rows() -> Iterator[dict[str, Any]]:
        for gene in results.genes:
            of_gene = vars(gene) | {"warnings": " ".join(gene.warnings) or None}
            if not gene.tests:
                yield of_gene
            for test in gene.tests:
                verdict = verdicts[gene.gene, question_of(test)]
                answer, reason = answer_to(gene, test, verdict)
                yield {
                    **of_gene,
                    **vars(test),
                    "family": family_of(test, results.settings["family"]),
                    "warnings": " ".join(test.warnings + gene.warnings) or None,
                    "question": short_question(verdict.question),
                    "gene_p_value": verdict.p_value,
                    "gene_q_value": verdict.q_value,
                    "verdict": answer,
                    "reason": reason,
                }

    return Table(_GENE_COLUMNS, ([row.get(column) for column in _GENE_COLUMNS] for row in rows()))


def sites(results: ScanResults) -> Table:
    """Each site has its gene's verdict on the question that the site's model asks, with that verdict's q-value."""
    verdicts = {(verdict.gene, verdict.question): verdict for verdict in verdicts_of(results)}
    rows = []
    for gene in results.genes:
        for site in gene.sites:
            tests = [test for test in gene.tests if (test.alternative, test.branch) == (site.model, site.branch)]
            deciding = [test for test in tests if test.of_selection] or tests
            asked = [(test, verdicts[gene.gene, question_of(test)]) for test in deciding]
            q_value = max((verdict.q_value for _, verdict in asked), default=None)
            answer = answer_to(gene, *asked[0])[0] if asked else None
            place = site.column, gene.reference, site.position or None, site.residue
            rows.append((gene.gene, site.model, site.branch, *place, site.probability, q_value, answer, site.holds))
    fields = "model", "branch", "column", "reference", "position", "residue", "probability"
    return Table(("gene", *fields, "gene_q_value", "verdict", "holds"), rows)


def answer_counts(results: ScanResults) -> Table:
    """How many genes have each answer to each question of selection, and how many are discoveries."""
    by_question = defaultdict(list)
    for verdict in verdicts_of(results):
        if verdict.of_selection:
            by_question[short_question(verdict.question)].append(verdict)
    return Table(
        ("question", *(answer.replace(" ", "_") for answer in get_args(Answer)), "discoveries"),
        (
            (
                question,
                *(sum(verdict.answer == answer for verdict in own) for answer in get_args(Answer)),
                sum(verdict.q_value < SIGNIFICANCE for verdict in own),
            )
            for question, own in by_question.items()
        ),
    )


def families(results: ScanResults) -> Table:
    fields = "p_values", "below_5_percent", "discoveries"
    return Table(("family", *fields), map(attrgetter("name", *fields), results.families))
