"""The top of the main file: the settings, and counts taken from the alignment."""

from collections.abc import Callable

import numpy as np
from Bio.Data.IUPACData import protein_letters_1to3

from jaxbeb._version import __version__
from jaxbeb.codeml.control import Control
from jaxbeb.codeml.files import names, sequences
from jaxbeb.codeml.files.names import Lines, row
from jaxbeb.codeml.results import DataSetResults
from jaxbeb.core.alignment import Alignment, is_resolved, plain_codons
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import BASES, CODON_BASES, CODONS

_SEQUENCES_PER_TABLE = 6


def description(results: DataSetResults, control: Control) -> Lines:
    alignment = results.alignment
    counts = _codon_counts(alignment)
    lines = sequences.listing(results, with_map=control.verbose > 1) if control.verbose else []
    lines += _settings(results, control)
    # Here, above all results, no parser takes a notice's numbers for one.
    lines += [f"Notice: {notice}" for notice in results.notices]
    if results.notices:
        lines.append("")
    lines += ["Codon usage in sequences", *_usage_by_sequence(counts, alignment)]
    lines.append("Codon position x base (3x4) table for each sequence.")
    for number, (name, own) in enumerate(zip(alignment.names, counts, strict=True), start=1):
        lines += ["", f"#{number}: {name:<15}", *_base_table(own)]
    lines += ["", "Sums of codon usage counts", *_summed_usage(counts.sum(0), alignment), ""]
    if not is_resolved(alignment.cells).all():
        lines += ["(Ambiguity data are not used in the counts.)", ""]
    lines += ["", "Codon position x base (3x4) table, overall", "", *_base_table(counts.sum(0)), ""]
    if control.verbose:
        lines += ["Codon frequencies under model, for use in evolver (TTT TTC TTA TTG ... GGG):"]
        lines += [*names.codon_rows(results.frequencies), ""]
    return lines + _counted_distances(results)


def _settings(results: DataSetResults, control: Control) -> Lines:
    model = f"Model: {names.BRANCH_MODELS[control.model]}, "
    if control.fix_kappa:
        model += f" kappa = {control.kappa:.3f} fixed\n"
    if control.fixes_omega:
        model += f" omega = {control.omega:.3f} fixed\n"
    lines = [f"CODONML (in paml version 4.10.10, as written by jaxbeb {__version__})  {control.seqfile}", model]
    lines.append(f"Codon frequency model: {names.frequency_model(control)}")
    if control.is_batch:
        lines.append("Site-class models: ")
    elif site_model := control.NSsites[0]:
        name = names.SITE_MODELS[site_model] if site_model < 3 else names.with_categories(results.trees[0].fits[0])
        lines.append(f"Site-class models:  {name}")
    return [*lines, f"ns = {len(results.alignment.names):3d}  ls = {len(results.alignment.columns):3d}", ""]


def _codon_counts(alignment: Alignment) -> Floats:
    """[sequences, 64], of the cells that are plain codons."""
    codons = plain_codons(alignment.cells, alignment.code)
    return np.array([np.bincount(row, minlength=len(CODONS) + 1)[:-1] for row in codons], float)


def _base_table(counts: Floats) -> Lines:
    shares = np.array([np.bincount(bases, counts) for bases in CODON_BASES.T]) / max(counts.sum(), 1.0)
    titles = "position  1:", "position  2:", "position  3:", "Average     "
    return [
        title + "".join(f"    {base}:{share:.5f}" for base, share in zip(BASES, own, strict=True))
        for title, own in zip(titles, [*shares, shares.mean(0)], strict=True)
    ]


def _usage_by_sequence(counts: Floats, alignment: Alignment) -> Lines:
    """`counts` is [sequences, 64]."""
    lines = []
    for first in range(0, len(counts), _SEQUENCES_PER_TABLE):
        some = counts[first : first + _SEQUENCES_PER_TABLE]
        figures = [row(own, "3.0f") for own in some.T.tolist()]
        lines += [*_code_table(figures, alignment, _three_letters, width=38 + 16 * len(some)), ""]
    return lines


def _summed_usage(counts: Floats, alignment: Alignment) -> Lines:
    figures = [f" {count:7.0f}" for count in counts]
    return _code_table(figures, alignment, lambda letter: f"{_three_letters(letter)} {letter}", width=78)


def _three_letters(amino_acid: str) -> str:
    return str(protein_letters_1to3.get(amino_acid, "***"))


def _code_table(figures: list[str], alignment: Alignment, name_of: Callable[[str], str], width: int) -> Lines:
    """The genetic code in its usual layout, with each codon's figures. A run of synonyms is named once."""
    letters = alignment.code.amino_acids

    def cell(codon: int) -> str:
        name = name_of(letters[codon])
        if codon % 4 and letters[codon - 1] == letters[codon]:
            name = " " * len(name)
        return f"{name} {CODONS[codon]}{figures[codon]}"

    rule = "-" * width
    lines = [rule]
    for first in range(0, 64, 16):
        lines += [" | ".join(cell(first + second + third) for second in range(0, 16, 4)) for third in range(4)]
        lines.append(rule)
    return lines


def _counted_distances(results: DataSetResults) -> Lines:
    lines = ["", "Nei & Gojobori 1986. dN/dS (dN, dS)", "(Note: This matrix is not used in later ML. analysis."]
    lines += ["Use runmode = -2 for ML pairwise comparison.)", ""]
    for name, dn, ds in zip(results.alignment.names, results.counted.dN, results.counted.dS, strict=True):
        ratios = np.where((ds > 0) & (dn >= 0), dn / np.where(ds > 0, ds, 1.0), -1.0)
        figures = tuple(np.stack([ratios, dn, ds], 1).ravel().tolist())
        lines.append(f"{name:<19} " + "%7.4f (%6.4f %6.4f)" * len(dn) % figures)
    return [*lines, ""]
