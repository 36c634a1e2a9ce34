"""codeml's eight models of codon frequencies and HyPhy's CF3x4, counted or estimated."""

from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import Alignment
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import BASES, CODON_BASES, CODONS
from jaxbeb.selection.likelihood.plan import STATES
from jaxbeb.selection.likelihood.substitution import Counted, Estimated, Rates, gathered_rates
from jaxbeb.selection.models.frequencies import Counts, corrected_for_stops, count_frequencies
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.models.parameters import CODON_RATIO, Positive, Values
from jaxbeb.selection.simulate.design import Design

_RAREST = 1e-6  # codeml's, for any alignment of under a million codons
# Added to counted frequencies, so that a base or codon that is never seen starts above 0.
_BASE_PSEUDOCOUNT = 0.01
_CODON_PSEUDOCOUNT = 1e-4
_BASE_RATIO = Positive(1e-4, 999, typical=(0.5, 2))


class _Recipe(NamedTuple):
    base_tables: int  # one for all codon positions, one for each, or none
    codon_term: str = ""  # a further factor for each "codon" or "amino acid"
    muse_gaut: bool = False
    selection: bool = False


_RECIPES = {
    "Fequal": _Recipe(0),
    "F1x4": _Recipe(1),
    "F3x4": _Recipe(3),
    "F61": _Recipe(0, "codon"),
    "F1x4MG": _Recipe(1, muse_gaut=True),
    "F3x4MG": _Recipe(3, muse_gaut=True),
    "CF3x4": _Recipe(3, muse_gaut=True),
    "FMutSel0": _Recipe(1, "amino acid", muse_gaut=True, selection=True),
    "FMutSel": _Recipe(1, "codon", muse_gaut=True, selection=True),
}


class _Term(NamedTuple):
    """An estimated factor, with a 1 at each base or codon whose weight it multiplies."""

    kind: Positive
    start: float
    bases: Floats  # [3, 4]
    codons: Floats  # [64]


def frequency_model(
    alignment: Alignment, name: str, estimate: bool, modifiers: Modifiers
) -> tuple[Estimated, dict[str, Positive]]:
    """The substitution model and its frequency terms. Mutation-selection models always estimate mutation bias."""
    recipe = _RECIPES[name]
    counts = count_frequencies(alignment)
    sense = alignment.code.sense
    synonymous = alignment.code.synonymous
    pooled = counts.by_position.mean(0) if recipe.muse_gaut else counts.bases
    bases = {0: np.ones((3, 4)), 1: np.tile(pooled, (3, 1)), 3: counts.by_position}[recipe.base_tables]
    if name == "CF3x4":
        bases = corrected_for_stops(bases, sense)
    codons = {"": 1.0 * sense, "codon": counts.codons, "amino acid": synonymous @ counts.codons}[recipe.codon_term]

    terms: dict[str, _Term] = {}
    if recipe.base_tables and (estimate or recipe.selection):
        terms |= _base_terms(bases, recipe.base_tables)
        bases = np.ones((3, 4))
    if recipe.codon_term and estimate:
        terms |= _codon_terms(alignment, counts, recipe, pooled)
        codons = 1.0 * sense
    follows_mutation = estimate or recipe.codon_term != "codon"
    if name == "F1x4MG" and not estimate:  # with ambiguous data, codeml takes pi and g from different counts
        codons = sense * counts.bases[CODON_BASES].prod(1)
        follows_mutation = False

    base_design = np.zeros((3, 4, len(terms)))
    codon_design = np.zeros((STATES, len(terms)))
    for index, term in enumerate(terms.values()):
        base_design[..., index] = term.bases
        codon_design[..., index] = term.codons
    starts = modifiers.starts() | {key: term.start for key, term in terms.items()}
    model = Estimated(
        start=gathered_rates(rate_names(modifiers, list(terms)), starts, np),
        synonymous=synonymous,
        base_weights=bases,
        base_design=base_design,
        codon_weights=codons,
        codon_design=codon_design,
        follows_mutation=np.bool_(follows_mutation),
        within_amino_acid=np.bool_(recipe.codon_term == "amino acid" and not estimate),
        muse_gaut=np.bool_(recipe.muse_gaut),
        selection=np.bool_(recipe.selection),
        rarest=np.float64(_RAREST),
    )
    return model, {key: term.kind for key, term in terms.items()}


def rate_names(modifiers: Modifiers, frequency_terms: list[str]) -> Rates:
    """The name of each rate parameter, in its block."""
    return Rates(modifiers.exchange_names, modifiers.multiple_hit_names, frequency_terms)


def given_frequencies(design: Design, values: Values) -> Counted:
    """The substitution model with a simulation's frequencies, and these values as its start."""
    mutation = design.mutation_frequencies
    return Estimated(
        start=gathered_rates(rate_names(design.modifiers, []), values, np),
        synonymous=design.code.synonymous,
        base_weights=np.ones((3, 4)) if mutation is None else mutation,
        base_design=np.zeros((3, 4, 0)),
        codon_weights=design.frequencies,
        codon_design=np.zeros((STATES, 0)),
        follows_mutation=False,
        within_amino_acid=False,
        muse_gaut=mutation is not None,
        selection=design.selection_on_codons,
        rarest=_RAREST,
    ).at_start()


def _base_terms(counted: Floats, n_tables: int) -> dict[str, _Term]:
    """Each base's frequency relative to G's."""
    terms = {}
    for table in range(n_tables):
        for base in range(3):
            design = np.zeros((3, 4))
            design[table if n_tables == 3 else slice(None), base] = 1
            start = (counted[table, base] + _BASE_PSEUDOCOUNT) / (counted[table, 3] + _BASE_PSEUDOCOUNT)
            name = f"freq_{BASES[base]}{table + 1 if n_tables == 3 else ''}"
            terms[name] = _Term(_BASE_RATIO, start, design, np.zeros(STATES))
    return terms


def _codon_terms(alignment: Alignment, counts: Counts, recipe: _Recipe, pooled: Floats) -> dict[str, _Term]:
    """A factor for each codon or amino acid, relative to the commonest."""
    sense = alignment.code.sense
    keys = np.array(CODONS if recipe.codon_term == "codon" else list(alignment.code.amino_acids))
    groups = {str(key): 1.0 * (keys == key) for key in dict.fromkeys(keys[sense])}
    expected = (pooled + _BASE_PSEUDOCOUNT)[CODON_BASES].prod(1) if recipe.selection else np.ones(STATES)
    ratios = {
        key: (members @ counts.codons + _CODON_PSEUDOCOUNT) / (members @ expected) for key, members in groups.items()
    }
    reference = max(groups, key=lambda key: groups[key] @ counts.codons)
    prefix = "fitness" if recipe.selection else "freq"
    return {
        f"{prefix}_{key}": _Term(CODON_RATIO, ratios[key] / ratios[reference], np.zeros((3, 4)), members)
        for key, members in groups.items()
        if key != reference
    }
