"""Which of the genes that an earlier run of a scan stored can stand as they are."""

import numpy as np

from jaxbeb._version import __version__
from jaxbeb.errors import InputError
from jaxbeb.selection.inputs import Inputs
from jaxbeb.selection.report.answers import verdicts_of
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.scan.gene_store import GeneStore
from jaxbeb.selection.scan.genes import GeneJob, read_gene
from jaxbeb.selection.scan.outcome import gene_outcome
from jaxbeb.selection.scan.results import GeneOutcome


def kept_outcome(store: GeneStore, job: GeneJob) -> GeneOutcome | None:
    """Nothing if the gene must be fitted: it is missing, damaged or failed, or its inputs have changed.

    A gene that another release fitted keeps that release's version, and stands if this one reads its files the same.
    """
    if not (stored := store.load(job.name)):
        return None
    outcome, results = stored
    if outcome.key != job.key:
        return None
    if results.verdicts is None and any(verdict.answer == "unchecked" for verdict in verdicts_of(results)):
        return None  # a significant test, from a release that had no checks
    if outcome.version == __version__ and outcome.verdicts is not None:
        return outcome
    if outcome.version is None and _needs_checks_of_this_release(results):
        return None
    try:
        inputs = read_gene(job)
    except InputError:
        return None  # fitting it records the reason
    if not _were_read_the_same(inputs, results):
        return None
    return gene_outcome(job.name, job.key, results, inputs.foreground_is_joined)


def _were_read_the_same(inputs: Inputs, results: FitResults) -> bool:
    return inputs.sites.codons == results.sites.codons and np.array_equal(inputs.tree.labels, results.branches.labels)


def _needs_checks_of_this_release(results: FitResults) -> bool:
    """Releases that stored no version with a gene neither checked fixed lengths nor widened a clade's grid."""
    left_the_grid = any(
        fit.beb and fit.beb.p_divergent is not None and fit.beb.held_at for fit in results.fits.values()
    )
    return left_the_grid or results.settings["branch_lengths"] == "fixed"
