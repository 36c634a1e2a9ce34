"""What each check changed and what its failure means, in plain words."""

from collections.abc import Sequence

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.core.words import listed
from jaxbeb.output.text import short
from jaxbeb.selection.checks.results import Check, MisalignedStretch, Refits

_MOST_STRETCHES = 4  # named in one sentence
STRETCH_KINDS = {"frameshift": "out of frame", "shifted": "shifted by whole codons", "unrelated": "unlike the others"}

SPANS_SKIPPED = (
    "The gene looks recombinant, but this test could not be refitted on the spans' trees: they are too large, or none "
    "has the foreground."
)
DESCRIPTIONS = {
    "bootstrap": "by parametric bootstrap",
    "misalignment": "with the misaligned stretches masked",
    "recombination": "with a tree for each span",
    "multiple hits": "with two- and three-base changes",
    "rate variation": "with site-rate variation",
    "wider model": "under the wider model",
    "gapped columns": "without the columns that are gaps in most sequences",
}
_CAUSES = {
    "bootstrap": "The chi-square distribution does not suit this gene",
    "other test": "The tests disagree",
    "recombination": "Recombination can explain the signal, since parts of the gene follow different trees",
    "nucleotide rates": "The signal does not survive a more general model of mutation",
    "multiple hits": "Mutations that change two or three bases of a codon at once can explain the signal",
    "rate variation": "These data cannot tell selected sites from ones that are fast in their synonymous changes too",
    "wider model": "Rate variation among sites and multiple-base changes together can explain the signal, though "
    "neither does alone",
    "sequence": "The signal rests on one sequence, which may be miscalled, misaligned or a paralogue",
    "gapped columns": "The signal rests on columns that most sequences lack, which are often misaligned",
}


def stretches_in_words(stretches: Sequence[MisalignedStretch]) -> str:
    """The strongest few, as in "codons 10-21 of 'human' (out of frame)"."""
    strongest = sorted(stretches, key=lambda one: -one.log_odds)[:_MOST_STRETCHES]
    named = [
        f"codons {one.first}-{one.last} of {listed(one.sequences, 3)} ({STRETCH_KINDS[one.kind]})" for one in strongest
    ]
    if len(stretches) > len(named):
        named.append(f"and {len(stretches) - len(named)} more")
    return "; ".join(named)


def without_codons(columns: Sequence[int]) -> str:
    return f"without codon{'s' if columns[1:] else ''} {' and '.join(map(str, columns))}"


def without_sequence(name: str) -> str:
    return f"without the sequence {short(name, 60)!r}"


def reason(check: Check, misaligned: Sequence[MisalignedStretch] = ()) -> str:
    """Why a verdict is fragile, given the check that explains it."""
    if check.name == "no convergence":
        return "The test could not be checked, because its fit under the wider model did not converge."
    if check.name == "misalignment":
        cause = f"Misalignment can explain the signal, in {stretches_in_words(misaligned)}"
    else:
        cause = _CAUSES[check.name]
    return f"{cause}: {check.description}, p = {check.p_value:.2g}."


def weak_null(null: str, alternative: str, is_alone: bool) -> str:
    """Why a test whose null has no neutral class is no evidence. It `is_alone` if no other test was fitted."""
    text = f"Only {null} v {alternative} is significant, and sites that evolve neutrally are enough to pass it."
    return f"{text} To test for selection, fit M8a and M8, or M1a and M2a." if is_alone else text


def warning(check: Check) -> str:
    """For a check that weakens a verdict."""
    return (
        f"The test is not significant {check.description} (p = {check.p_value:.2g}). Check the alignment and the "
        "sequences there."
    )


def caveat(check: Check) -> str:
    """The same, to complete "The result ..."."""
    return f"is not significant {check.description} (p = {check.p_value:.2g}, after refitting)."


def screen_notices(refits: Refits, checks: Sequence[Check]) -> list[Notice]:
    """What the screens found, and any refit that stopped short."""
    notices = []
    if refits.misaligned:
        columns = np.unique(np.concatenate([np.arange(one.first, one.last + 1) for one in refits.misaligned]))
        text = (
            f"These stretches look misaligned: {stretches_in_words(refits.misaligned)}. The checks leave them out, "
            "and the classical fits do not. A full output folder has the alignment without them as masked.fasta."
        )
        notices.append(Notice("misaligned", text, "warning", columns=columns))
    if refits.spans:
        text = (
            f"The gene looks recombinant (p = {refits.recombination_p_value:.2g}), or else the tree is wrong for part "
            f"of it: codons {', '.join(span.columns for span in refits.spans)} favour different trees. "
            "The classical fits do not use them. A full output folder has them as "
            "span_trees.nex, which --tree takes."
        )
        notices.append(Notice("recombinant", text, "warning"))
    if stopped := list(dict.fromkeys(check.description for check in checks if not check.converged)):
        text = f"The refit did not converge {'; '.join(stopped)}. Do not rely on that check."
        notices.append(Notice("unconverged-check", text, "warning"))
    return notices
