"""One alignment and tree, prepared for fitting."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL, Alignment, Patterns, allowed_codons
from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.core.tree import Tree
from jaxbeb.errors import InputError
from jaxbeb.selection.likelihood.frequency_models import frequency_model, rate_names
from jaxbeb.selection.likelihood.plan import GROUP, MIN_BLOCKS, PATTERNS_PER_BLOCK, TILE, Plan, TipStates, make_plan
from jaxbeb.selection.likelihood.substitution import Estimated, Rates, Substitution, gathered_rates, rate_parts
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.models.parameters import Number, Parameter, Positive
from jaxbeb.selection.settings import FitSettings

_SLOWEST_RATE = 1e-9  # added to both kinds of rate, since a few codons may allow no change of one kind
_CHUNK_FILL = 0.9  # the share of a store that the next chunk aims at


@dataclass(frozen=True, eq=False)
class Gene:
    alignment: Alignment
    tree: Tree  # its tips are named exactly as the sequences are
    codon_freq: str = "F3x4"
    estimate_freq: bool = False
    modifiers: Modifiers = field(default_factory=Modifiers)

    @classmethod
    def as_requested(cls, alignment: Alignment, tree: Tree, settings: FitSettings) -> Self:
        return cls(alignment, tree, settings.codon_freq, settings.estimate_freq, settings.modifiers)

    @cached_property
    def patterns(self) -> Patterns:
        return self.alignment.patterns()

    @cached_property
    def _frequency_model(self) -> tuple[Estimated, dict[str, Positive]]:
        return frequency_model(self.alignment, self.codon_freq, self.estimate_freq, self.modifiers)

    @cached_property
    def substitution(self) -> Substitution:
        model, terms = self._frequency_model
        return model if terms else model.at_start()

    def mutation_frequencies(self, rates: Rates) -> Floats | None:
        """[3, 4], in the models whose rates follow the new base rather than the new codon."""
        model = self._frequency_model[0]
        return model.mutation_frequencies(rates, np) if model.muse_gaut else None

    @cached_property
    def rate_parameters(self) -> dict[str, Parameter]:
        """The parameters that every class shares."""
        return {**self.modifiers.parameters, **self._frequency_model[1]}

    @cached_property
    def rate_names(self) -> Rates:
        """The names of those that are in the rate matrix, each in its block."""
        return rate_names(self.modifiers, list(self._frequency_model[1]))

    def rates_of(self, values: Mapping[str, Number], xp: Any = np) -> Rates:
        """The rate parameters among these values, as arrays of `xp`, which is numpy or jax.numpy."""
        return gathered_rates(self.rate_names, values, xp)

    @property
    def starting_rates(self) -> dict[str, float]:
        terms = zip(self.rate_names.frequency_terms, self.substitution.start.frequency_terms.tolist(), strict=True)
        return self.modifiers.starts() | dict(terms)

    def require_parameters(self, model: CodonModel) -> None:
        """Refuse a fixed or starting value for a shared parameter that this gene lacks, as only its data may show."""
        if unknown := {*model.fixed, *model.starts} - {*model.parameters, *self.rate_parameters}:
            raise InputError(
                f"{min(unknown)} cannot be fixed or started: it is not a parameter with {self.codon_freq} and these "
                "options.",
                f"The shared parameters are {' '.join(self.rate_parameters)}.",
            )

    @cached_property
    def coverage(self) -> float:
        """The number of codons in a typical sequence, gaps aside."""
        return max(float((self.alignment.cells != UNKNOWN_CELL).sum(1).mean()), 1.0)

    def nonsynonymous_odds(self, rates: Rates) -> float:
        """Nonsynonymous changes per synonymous one at omega = 1, so that the mean rate goes as 1 + odds * omega."""
        synonymous, nonsynonymous, frequencies = rate_parts(self.substitution, rates, np)
        return float(
            (frequencies @ nonsynonymous.sum(1) + _SLOWEST_RATE) / (frequencies @ synonymous.sum(1) + _SLOWEST_RATE)
        )

    def synonymous_sites(self, rates: Rates) -> float:
        return 3 * len(self.alignment.columns) / (1 + self.nonsynonymous_odds(rates))

    def synonymous_distances(self, rates: Rates, lengths: Any, mean_omegas: Any) -> Any:
        """dS, from lengths in substitutions per codon."""
        odds = self.nonsynonymous_odds(rates)
        return lengths * (1 + odds) / (3 * (1 + odds * mean_omegas))

    @cached_property
    def _tip_states(self) -> TipStates:
        cells = np.flatnonzero(np.bincount(self.patterns.cells.ravel()))
        states = np.searchsorted(cells, np.arange(UNKNOWN_CELL + 1)).astype(np.uint16)[self.patterns.cells]
        return TipStates(states, allowed_codons(cells, self.alignment.code), cells == UNKNOWN_CELL)

    def plan(
        self, labels: Integers, width: int = 1, min_blocks: int = MIN_BLOCKS, patterns: slice = slice(None)
    ) -> Plan:
        """The plan that prunes these patterns, with `labels` [branches] in place of the tree's."""
        tips = self._tip_states._replace(states=self._tip_states.states[:, patterns])
        tree = Tree(self.tree.parents, self.tree.names, self.tree.lengths, labels)
        return make_plan(tree, tree.sequence_of_tip(self.alignment.names), tips, width, min_blocks)

    def chunked_plans(self, labels: Integers, width: int, most_blocks: int) -> Iterator[tuple[slice, Plan]]:
        """Plans for runs of patterns, each within `most_blocks` if one tile of patterns is.

        How many patterns fit depends on how often they repeat below each node, so each size is judged from the last.
        """
        total = len(self.patterns.counts)
        room = max(most_blocks - self.tree.n_branches - 3 * GROUP * width, 1)  # beside the matrices and overhangs
        start = 0
        size = max(4 * TILE * room // len(self.tree.tips), TILE)  # as if repeats saved three rows in four
        while start < total:
            patterns = slice(start, min(start + size, total))
            plan = self.plan(labels, width, MIN_BLOCKS if size >= total else most_blocks, patterns)
            count = patterns.stop - start
            if plan.block_capacity <= most_blocks or count <= TILE:
                yield patterns, plan
                start = patterns.stop
            used = max(int(plan.n_blocks) - self.tree.n_branches, count // PATTERNS_PER_BLOCK, 1)
            most_growth = 2 if start == patterns.stop else _CHUNK_FILL  # a plan that was too large must shrink
            size = max(int(count * min(_CHUNK_FILL * room / used, most_growth)), TILE)
