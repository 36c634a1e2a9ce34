"""The codon rate matrix, q(i, j) = [kappa] [omega] pi(j) g(i, j) for codons one change apart.

g is 1 in Goldman and Yang's (1994) models. Muse and Gaut's (1994) divide by the mutation frequencies of the two
unchanged bases, and Yang and Nielsen's (2008) mutation-selection models also multiply by the fixation factor.
`xp` is numpy or jax.numpy.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import CODON_BASES
from jaxbeb.selection.likelihood.plan import STATES

_CHANGED = CODON_BASES[:, None] != CODON_BASES[None]  # [64, 64, 3]
_NEIGHBOURS = _CHANGED.sum(-1) == 1
_TRANSITIONS = _NEIGHBOURS & (CODON_BASES[:, None] // 2 == CODON_BASES[None] // 2).all(-1)
_BASE_AT = 1.0 * (CODON_BASES.T[:, None] == np.arange(4)[:, None])  # [3, 4, 64]


class Counted(NamedTuple):
    """Frequencies that come from the data. The only rate parameter is kappa."""

    start: Any  # [rates]
    synonymous: Any  # [64, 64]
    frequencies: Any  # [64]; zero for stops
    factors: Any  # [64, 64]; g

    def frequencies_and_factors(self, rates: Any, xp: Any) -> tuple[Any, Any]:
        return self.frequencies, self.factors


class Estimated(NamedTuple):
    """Frequencies that are log-linear in the rate parameters after kappa. The switches are data, not code."""

    start: Any
    synonymous: Any
    base_weights: Any  # [3, 4]
    base_design: Any  # [3, 4, rates]; 1 where a parameter multiplies that base's weight
    codon_weights: Any  # [64]
    codon_design: Any  # [64, rates]
    follows_mutation: Any  # whether pi(j) has a factor for each of j's bases
    within_amino_acid: Any  # whether those factors only share out each amino acid's frequency
    muse_gaut: Any
    selection: Any
    rarest: Any  # the frequency at which an unseen codon's fitness is taken

    def mutation_frequencies(self, rates: Any, xp: Any) -> Any:
        """[3, 4]"""
        bases = self.base_weights * xp.exp(self.base_design @ xp.log(xp.maximum(rates, 1e-300)))
        return bases / bases.sum(1, keepdims=True)

    def frequencies_and_factors(self, rates: Any, xp: Any) -> tuple[Any, Any]:
        logs = xp.log(xp.maximum(rates, 1e-300))
        first, second, third = by_position = (self.mutation_frequencies(rates, xp)[:, :, None] * _BASE_AT).sum(1)
        mutation = first * second * third
        seen = xp.where(mutation > 0, mutation, 1.0)
        of_amino_acid = xp.where(self.within_amino_acid, self.synonymous @ seen, 1.0)
        weights = self.codon_weights * xp.exp(self.codon_design @ logs)
        weights = weights * xp.where(self.follows_mutation, mutation / of_amino_acid, 1.0)
        frequencies = weights / weights.sum()

        new_base = sum(_CHANGED[:, :, position] * by_position[position] for position in range(3))
        fitness = xp.log(xp.maximum(frequencies, self.rarest) / seen)
        fixation = _fixation(fitness - fitness[:, None], xp) * xp.exp(-fitness)[:, None]
        return frequencies, xp.where(self.muse_gaut, new_base / seen, 1.0) * xp.where(self.selection, fixation, 1.0)

    def at_start(self) -> Counted:
        """For a model whose only rate parameter is kappa."""
        return Counted(self.start, self.synonymous, *self.frequencies_and_factors(self.start, np))


Substitution = Counted | Estimated


def _fixation(advantage: Any, xp: Any) -> Any:
    """S / (exp(S) - 1), by its series near 0, where synonyms of equal fitness lie."""
    small = xp.abs(advantage) < 1e-2
    safe = xp.where(small, 1.0, advantage)
    return xp.where(small, 1 - advantage / 2 + advantage**2 / 12 - advantage**4 / 720, safe / xp.expm1(safe))


def rate_parts(substitution: Substitution, rates: Any, xp: Any) -> tuple[Any, Any, Any]:
    """Synonymous and nonsynonymous rates at omega = 1, and the frequencies."""
    frequencies, factors = substitution.frequencies_and_factors(rates, xp)
    # A codon of frequency zero is never entered, so its own rates must not set the pace of uniformisation.
    changes = xp.where(_TRANSITIONS, rates[0], _NEIGHBOURS) * factors * frequencies * (frequencies > 0)[:, None]
    return changes * substitution.synonymous, changes * ~substitution.synonymous, frequencies


def generators(
    substitution: Substitution, rates: jax.Array, omegas: jax.Array, mean_omegas: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """One class's rate matrix for each label, in units where the mean class has one substitution per codon."""
    synonymous, nonsynonymous, frequencies = rate_parts(substitution, rates, jnp)
    mean_rates = frequencies @ synonymous.sum(1) + mean_omegas * (frequencies @ nonsynonymous.sum(1))
    mean_rates = jnp.where(mean_rates > 0, mean_rates, 1.0)  # no two codons in the data are neighbours
    changes = (synonymous + omegas[:, None, None] * nonsynonymous) / mean_rates[:, None, None]
    return changes - jnp.eye(STATES) * changes.sum(-1, keepdims=True), frequencies


def information_per_change(substitution: Substitution, rates: Floats) -> Floats:
    """Roughly what one substitution tells about the log of each rate parameter, frequencies aside."""
    information = np.zeros(len(rates))
    if isinstance(substitution, Estimated) and substitution.selection:
        information += 0.15 * substitution.base_design.any((0, 1))
    information[0] = 1.5 * rates[0] / (2 + rates[0]) ** 2
    return information


def frequency_scores(substitution: Substitution, rates: Floats) -> Floats:
    """[rates, 64]: twice the slope of the root of each frequency, whose outer product is a codon's information."""
    roots = [
        np.sqrt(substitution.frequencies_and_factors(rates * (1 + step), np)[0])
        for step in 1e-4 * np.eye(len(rates) + 1, len(rates), -1)
    ]
    return 2 * (np.array(roots[1:]) - roots[0]) / (1e-4 * rates[:, None])
