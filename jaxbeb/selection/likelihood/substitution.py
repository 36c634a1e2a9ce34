"""The codon rate matrix, q(i, j) = [kappa] [omega] pi(j) g(i, j) for codons one change apart.

g is 1 in Goldman and Yang's (1994) models. Muse and Gaut's (1994) divide by the mutation frequencies of the two
unchanged bases, and Yang and Nielsen's (2008) mutation-selection models also multiply by the fixation factor.
GTR has a rate for each pair of bases in place of kappa. With multiple hits any two codons are joined: the rate has
that factor for each changed base, and a further one if there are two or three (Lucaci et al. 2021).
`xp` is numpy or jax.numpy.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import BASES, CODON_BASES
from jaxbeb.selection.likelihood.generators import NEIGHBOURS, AnyChanges, Generators, SingleChanges
from jaxbeb.selection.likelihood.plan import STATES

_CHANGED = CODON_BASES[:, None] != CODON_BASES[None]  # [64, 64, 3]
_CODONS = np.arange(STATES)[:, None]
_EVERY_CODON = np.tile(_CODONS.T, (STATES, 1))
_N_CHANGED = _CHANGED.sum(-1)
_PAIRS = "AG", "AC", "AT", "CG", "CT", "GT"
_IS_TRANSITION = np.array([pair in ("AG", "CT") for pair in _PAIRS])
_PAIR_OF_BASES = 1.0 * np.array([[[{a, b} == set(pair) for pair in _PAIRS] for b in BASES] for a in BASES])  # [4, 4, 6]
_PAIR_OF_NEIGHBOUR = _PAIR_OF_BASES[CODON_BASES[:, None], CODON_BASES[NEIGHBOURS]].sum(2)  # [64, 12, 6]
_BASE_AT = 1.0 * (CODON_BASES.T[:, None] == np.arange(4)[:, None])  # [3, 4, 64]
_SMALLEST_TERM = 1e-300  # so that a term that is fixed at 0 has a logarithm
_SERIES_BELOW = 1e-2  # for smaller differences in fitness, the fixation factor's series is exact to rounding
# Roughly, the share of visible changes that are double and triple for each unit of their rates, and the rate below
# which successive single changes hide them.
_SHARES_OF_HITS = np.array([0.15, 0.03])
_HIDDEN_HITS = 0.05
_RELATIVE_STEP = 1e-4  # of the differences in `frequency_scores`


class Rates(NamedTuple):
    """The rate parameters, which all site classes share, in blocks. Their names and gradients have the same form."""

    exchanges: Any  # [1], kappa; or [5], GTR's rates beside that between A and G
    multiple_hits: Any  # [2], the rates of double and triple changes; empty if there are none
    frequency_terms: Any  # [terms]; ratios of base or codon frequencies, or of fitnesses; empty if all are counted


def gathered_rates(names: Rates, values: Mapping[str, Any], xp: Any) -> Rates:
    """The named values, with each block as an array."""
    return Rates(*(xp.array(block, float) for block in jax.tree.map(values.__getitem__, names)))


class Counted(NamedTuple):
    """Frequencies that come from the data, so that there are no frequency terms."""

    start: Rates
    synonymous: Any  # [64, 64]
    frequencies: Any  # [64]; zero for stops
    factors: Any  # [64, 64]; g

    def frequencies_and_factors(self, rates: Rates, xp: Any) -> tuple[Any, Any]:
        return self.frequencies, self.factors


class Estimated(NamedTuple):
    """Frequencies that are log-linear in the frequency terms. The switches are data, not code."""

    start: Rates
    synonymous: Any  # [64, 64]
    base_weights: Any  # [3, 4]
    base_design: Any  # [3, 4, terms]; 1 where a term multiplies that base's weight
    codon_weights: Any  # [64]
    codon_design: Any  # [64, terms]
    follows_mutation: Any  # whether pi(j) has a factor for each of j's bases
    within_amino_acid: Any  # whether those factors only share out each amino acid's frequency
    muse_gaut: Any  # whether a rate follows the new base's frequency rather than the new codon's
    selection: Any  # whether it is also multiplied by the fixation factor
    rarest: Any  # the frequency at which an unseen codon's fitness is taken

    def mutation_frequencies(self, rates: Rates, xp: Any) -> Any:
        """[3, 4]: of each base at each codon position."""
        bases = self.base_weights * xp.exp(self.base_design @ _log_terms(rates, xp))
        return bases / bases.sum(1, keepdims=True)

    def frequencies_and_factors(self, rates: Rates, xp: Any) -> tuple[Any, Any]:
        """pi [64] and g [64, 64]."""
        first, second, third = by_position = (self.mutation_frequencies(rates, xp)[:, :, None] * _BASE_AT).sum(1)
        mutation = first * second * third
        seen = xp.where(mutation > 0, mutation, 1.0)
        of_amino_acid = xp.where(self.within_amino_acid, self.synonymous @ seen, 1.0)
        weights = self.codon_weights * xp.exp(self.codon_design @ _log_terms(rates, xp))
        weights = weights * xp.where(self.follows_mutation, mutation / of_amino_acid, 1.0)
        frequencies = weights / weights.sum()

        new_bases = xp.where(_CHANGED, by_position.T, 1.0).prod(-1)
        fitness = xp.log(xp.maximum(frequencies, self.rarest) / seen)
        fixation = _fixation(fitness - fitness[:, None], xp) * xp.exp(-fitness)[:, None]
        return frequencies, xp.where(self.muse_gaut, new_bases / seen, 1.0) * xp.where(self.selection, fixation, 1.0)

    def at_start(self) -> Counted:
        """The same model with its frequencies worked out once, for when it has no frequency terms."""
        return Counted(self.start, self.synonymous, *self.frequencies_and_factors(self.start, np))


Substitution = Counted | Estimated


def _log_terms(rates: Rates, xp: Any) -> Any:
    return xp.log(xp.maximum(rates.frequency_terms, _SMALLEST_TERM))


def _fixation(advantage: Any, xp: Any) -> Any:
    """S / (exp(S) - 1), by its series near 0, where synonyms of equal fitness lie."""
    small = xp.abs(advantage) < _SERIES_BELOW
    safe = xp.where(small, 1.0, advantage)
    return xp.where(small, 1 - advantage / 2 + advantage**2 / 12 - advantage**4 / 720, safe / xp.expm1(safe))


def _mutation_rates(rates: Rates, xp: Any) -> tuple[Any, Any]:
    """The codons [64, targets] that each can change to, and the factor that the changed bases give each rate."""
    if len(rates.exchanges) == 1:
        by_pair = xp.where(_IS_TRANSITION, rates.exchanges[0], 1.0)
    else:
        by_pair = xp.concatenate([xp.ones(1), rates.exchanges])
    if not len(rates.multiple_hits):
        return NEIGHBOURS, _PAIR_OF_NEIGHBOUR @ by_pair
    # Relative to A and G under HKY too, so that the multiple-hit rates mean the same under both, and in HyPhy.
    by_base = _PAIR_OF_BASES @ (by_pair / by_pair[0]) + np.eye(4)
    double, triple = rates.multiple_hits
    by_count = (_N_CHANGED == 1) + double * (_N_CHANGED == 2) + triple * (_N_CHANGED == 3)
    return _EVERY_CODON, xp.kron(by_base, xp.kron(by_base, by_base)) * by_count


def rate_parts(substitution: Substitution, rates: Rates, xp: Any) -> tuple[Any, Any, Any]:
    """Synonymous and nonsynonymous rates at omega = 1, and the frequencies.

    The rates are [64, 12], to each codon's `NEIGHBOURS`; with multiple hits they are [64, 64].
    """
    frequencies, factors = substitution.frequencies_and_factors(rates, xp)
    targets, mutation = _mutation_rates(rates, xp)
    is_synonymous = substitution.synonymous
    if targets is NEIGHBOURS:
        changes = mutation * factors[_CODONS, NEIGHBOURS] * frequencies[NEIGHBOURS]
        is_synonymous = is_synonymous[_CODONS, NEIGHBOURS]
    else:
        changes = mutation * factors * frequencies
    # A codon of frequency zero is never entered, so its own rates must not set the pace of uniformisation.
    changes = changes * (frequencies > 0)[:, None]
    return changes * is_synonymous, changes * ~is_synonymous, frequencies


def _scaled_changes(
    substitution: Substitution, rates: Rates, omegas: Any, mean_omegas: Any, xp: Any
) -> tuple[Any, Any]:
    """Rates [labels, 64, targets] in the unit of time in which the mean class has one substitution per codon."""
    synonymous, nonsynonymous, frequencies = rate_parts(substitution, rates, xp)
    mean_rates = frequencies @ synonymous.sum(1) + mean_omegas * (frequencies @ nonsynonymous.sum(1))
    mean_rates = xp.where(mean_rates > 0, mean_rates, 1.0)  # no two codons in the data are neighbours
    return (synonymous + omegas[:, None, None] * nonsynonymous) / mean_rates[:, None, None], frequencies


def class_generators(
    substitution: Substitution, rates: Rates, omegas: jax.Array, mean_omegas: jax.Array
) -> tuple[Generators, jax.Array]:
    """One class's generator for each label, and the frequencies. `omegas` and `mean_omegas` are [labels]."""
    changes, frequencies = _scaled_changes(substitution, rates, omegas, mean_omegas, jnp)
    return AnyChanges(changes) if len(rates.multiple_hits) else SingleChanges(changes), frequencies


def rate_matrices(
    substitution: Substitution, rates: Rates, omegas: Floats, mean_omegas: Floats
) -> tuple[Floats, Floats]:
    """The same on the host, as plain matrices [labels, 64, 64]."""
    changes, frequencies = _scaled_changes(substitution, rates, omegas, mean_omegas, np)
    matrices = np.zeros((len(omegas), STATES, STATES))
    matrices[:, _CODONS, _mutation_rates(rates, np)[0]] = changes
    return matrices - np.eye(STATES) * matrices.sum(-1, keepdims=True), frequencies


def multiple_hit_share(substitution: Substitution, rates: Rates, mean_omega: float) -> float:
    """The share of substitutions that change two or three bases at once."""
    omega = np.array([mean_omega])
    (matrix,), frequencies = rate_matrices(substitution, rates, omega, omega)
    return float(frequencies @ (matrix * (_N_CHANGED > 1)).sum(1))


def information_per_change(substitution: Substitution, rates: Rates) -> Rates:
    """Roughly what one substitution tells about the log of each rate parameter, beyond what the frequencies tell."""
    by_term = np.zeros(len(rates.frequency_terms))
    if isinstance(substitution, Estimated) and substitution.selection:  # mutation bias shows only in the changes
        by_term += 0.15 * substitution.base_design.any((0, 1))
    # A change is a transition with odds of about kappa to 2, or joins one of six pairs: a binomial's information.
    others = 2.0 if len(rates.exchanges) == 1 else 1 + rates.exchanges.sum() - rates.exchanges
    by_exchange = 0.75 * others * rates.exchanges / (others + rates.exchanges) ** 2
    hits = rates.multiple_hits
    return Rates(by_exchange, _SHARES_OF_HITS[: len(hits)] * hits**2 / (hits + _HIDDEN_HITS), by_term)


def frequency_scores(substitution: Substitution, rates: Rates) -> Floats:
    """[terms, 64]: twice the slope of the root of each frequency, whose outer product is a codon's information."""

    def roots(terms: Floats) -> Floats:
        return np.sqrt(substitution.frequencies_and_factors(rates._replace(frequency_terms=terms), np)[0])

    terms = rates.frequency_terms
    moved = np.array([roots(terms * (1 + step)) for step in _RELATIVE_STEP * np.eye(len(terms))])
    return 2 * (moved - roots(terms)) / (_RELATIVE_STEP * terms[:, None])
