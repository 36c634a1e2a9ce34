"""The sentences of the methods paragraph on the modifiers, and on the checks as they were run for this gene."""

from collections.abc import Mapping
from typing import Any

from jaxbeb.core.words import counted
from jaxbeb.selection.checks.results import Refits
from jaxbeb.selection.report import answers, wording
from jaxbeb.selection.report.wording import in_series
from jaxbeb.selection.results import CONFIDENT, FitResults

_FREQUENCY_SOURCES = {
    "F1x4MG": "Muse and Gaut 1994",
    "F3x4MG": "Muse and Gaut 1994",
    "CF3x4": "Muse and Gaut 1994; Kosakovsky Pond et al. 2010",
}
_ADDITIONS = {"multiple hits", "rate variation"}
_LEFT_OUT = {
    "sequence": "the sequences that contributed most to its statistic, one at a time",
    "codons": "the one or two codons that contributed most",
    "gapped columns": "the columns that were gaps in most sequences",
}


def cited_frequencies(name: str) -> str:
    source = _FREQUENCY_SOURCES.get(name)
    return f"{name} codon frequencies ({source})" if source else f"{name} codon frequencies"


def cited_modifiers(settings: Mapping[str, Any]) -> list[str]:
    added = []
    if settings.get("nucleotide_rates") == "GTR":
        added.append("general time-reversible rates between nucleotides")
    if settings.get("multiple_hits"):
        added.append("instantaneous changes of two and three bases (Lucaci et al. 2021)")
    if (count := settings.get("rate_classes", 1)) > 1:
        added.append(f"{count} classes of site rate that scaled synonymous changes too (Wisotsky et al. 2020)")
    return added


def check_sentences(results: FitResults) -> list[str]:
    verdicts = answers.verdicts_of(results)
    if any(verdict.answer == "unchecked" for verdict in verdicts):
        return ["Significant tests were not checked against violations of the models' assumptions."]
    if not (refits := results.refits):
        return []
    run = {check.name for verdict in verdicts for check in verdict.checks}
    sentences = [_misalignment(refits), *_recombination(refits, run), _wider_model(refits)]
    if run & _ADDITIONS:
        sentences.append("Where a test then failed, we refitted it with the additions separately, to find the cause.")
    if left_out := [words for name, words in _LEFT_OUT.items() if name in run]:
        sentences.append(
            f"Where a test still passed, we refitted the classical models without {'; and without '.join(left_out)}."
        )
    if any(verdict.checks for verdict in verdicts):
        sentences.append(
            "We inferred selection only if all the classical tests of a question were significant at 5% and no check "
            "explained the signal."
        )
    if with_beb := list(dict.fromkeys(one.alternative for one in refits.tests if one.p_positive is not None)):
        sentences.append(
            f"We report a site as selected if its amino acid varied and its probability exceeded {CONFIDENT} under "
            f"both the classical and the wider {in_series(with_beb)}, the latter on a grid that was finer near omega = "
            "1."
        )
    return sentences


def _misalignment(refits: Refits) -> str:
    n_stretches = len(refits.misaligned)
    found = "none"
    if n_stretches:
        found = f"{n_stretches}, which the checks treated as missing data"
    return (
        "To check the tests, we searched every branch for misaligned stretches: runs of codons that fitted the tree "
        f"better at an offset, or as unrelated sequence, than under any selection. We found {found}."
    )


def _recombination(refits: Refits, run: set[str]) -> list[str]:
    if refits.recombination_p_value is None:
        return []
    sentences = [
        "We screened for recombination by a permutation test of whether, by parsimony, one part of the gene favoured a "
        f"rearranged tree and another the original (p = {wording.p_value(refits.recombination_p_value)})."
    ]
    if refits.spans:
        use = ", and we repeated the test with a tree for each" if "recombination" in run else ""
        sentences.append(f"Parsimony divided the gene into {counted(len(refits.spans), 'span')}{use}.")
    return sentences


def _wider_model(refits: Refits) -> str:
    tests = dict.fromkeys(f"{one.null} v {one.alternative} ({one.null_distribution})" for one in refits.tests)
    parts = [cited_frequencies(str(refits.wider_model["codon_freq"])), *cited_modifiers(refits.wider_model)]
    text = f"We refitted {in_series(list(tests))} under a wider model, with {in_series(parts)}."
    text += " Every refit estimated the branch lengths, and the wider model estimated all its rates of substitution."
    if (most := max(one.rate_classes for one in refits.tests)) != refits.wider_model["rate_classes"]:
        text += f" Where the null model needed more classes of site rate, we used up to {most}."
    return text
