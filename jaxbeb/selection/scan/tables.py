"""The tables of a genome scan."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from jaxbeb.output.tables import Table
from jaxbeb.selection.models.catalog import short_question
from jaxbeb.selection.scan.results import ScanResults, family_of
from jaxbeb.selection.scan.verdicts import question_of, verdicts_of

_TEST_COLUMNS = "null", "alternative", "statistic", "p_value", "q_value", "branch", "bootstrap_p"
_GENE_COLUMNS = (
    *("gene", "status", *_TEST_COLUMNS, "family", "n_sequences", "n_codons", "reason", "warnings"),
    *("question", "gene_p_value", "gene_q_value", "foreground_is_joined", "version"),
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
                yield {
                    **of_gene,
                    **vars(test),
                    "family": family_of(test, results.settings["family"]),
                    "warnings": " ".join(test.warnings + gene.warnings) or None,
                    "question": short_question(verdict.question),
                    "gene_p_value": verdict.p_value,
                    "gene_q_value": verdict.q_value,
                }

    return Table(_GENE_COLUMNS, ([row.get(column) for column in _GENE_COLUMNS] for row in rows()))


def sites(results: ScanResults) -> Table:
    """Each site has the q-value of its gene's verdict on the question that the site's model asks."""
    q_values = {(verdict.gene, verdict.question): verdict.q_value for verdict in verdicts_of(results)}
    rows = []
    for gene in results.genes:
        for site in gene.sites:
            tests = [test for test in gene.tests if (test.alternative, test.branch) == (site.model, site.branch)]
            deciding = [test for test in tests if test.of_selection] or tests
            q_value = max((q_values[gene.gene, question_of(test)] for test in deciding), default=None)
            place = site.column, gene.reference, site.position or None, site.residue
            rows.append((gene.gene, site.model, site.branch, *place, site.probability, q_value))
    fields = "model", "branch", "column", "reference", "position", "residue", "probability"
    return Table(("gene", *fields, "gene_q_value"), rows)


def families(results: ScanResults) -> Table:
    fields = "p_values", "below_5_percent", "discoveries"
    return Table(("family", *fields), map(attrgetter("name", *fields), results.families))
