"""Columns that are called selected although their amino acid never changes."""

from collections.abc import Mapping

import numpy as np

from jaxbeb.core.alignment import Alignment, allowed_codons
from jaxbeb.core.arrays import Integers, as_ranges
from jaxbeb.core.notices import Notice
from jaxbeb.selection.results import CONFIDENT, ModelFit


def constant_residues(alignment: Alignment, sites: Integers) -> dict[int, str]:
    """Those of the sites at which every sequence could have one and the same amino acid, with that amino acid."""
    letters = np.array(list(alignment.code.amino_acids))
    found = {}
    for site in sites.tolist():
        by_cell = allowed_codons(np.unique(alignment.cells[:, site]), alignment.code)
        if shared := set.intersection(*(set(letters[codons].tolist()) for codons in by_cell)):
            found[site] = min(shared)
    return found


def silent_site_notices(alignment: Alignment, fits: Mapping[str, ModelFit]) -> list[Notice]:
    """A notice of the columns that BEB calls selected with no change of amino acid to show for it."""
    called = {
        name: np.flatnonzero(fit.beb.p_positive > CONFIDENT)
        for name, fit in fits.items()
        if fit.beb and fit.beb.p_positive is not None
    }
    silent = constant_residues(alignment, np.unique(np.concatenate([np.zeros(0, int), *called.values()])))
    if not silent:
        return []
    models = [name for name, sites in called.items() if silent.keys() & set(sites.tolist())]
    columns = alignment.columns[sorted(silent)]
    text = f"No amino acid changes at codon {as_ranges(columns)}, so BEB's call there is no evidence of selection."
    if "S" in silent.values():
        text += (
            " The sequences have serine, whose two families of codons (TCN and AGY) are two changes apart; the "
            "classical models count a switch between them as two changes of amino acid."
        )
    return [Notice("no-amino-acid-change", text, "warning", models, columns)]
