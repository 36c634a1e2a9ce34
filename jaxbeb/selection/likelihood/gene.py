"""One alignment and tree, prepared for fitting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL, Alignment, Patterns, allowed_codons
from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.core.tree import Tree
from jaxbeb.errors import InputError
from jaxbeb.selection.likelihood.frequency_models import frequency_model
from jaxbeb.selection.likelihood.plan import GROUP, PATTERNS_PER_BLOCK, TILE, Plan, TipStates, make_plan
from jaxbeb.selection.likelihood.substitution import Estimated, Substitution, rate_parts
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.parameters import Positive


@dataclass(frozen=True, eq=False)
class Gene:
    alignment: Alignment
    tree: Tree  # its tips are named exactly as the sequences are
    codon_freq: str = "F3x4"
    estimate_freq: bool = False
    site_names: Sequence[str] = ()  # for messages; by default, the alignment's columns

    @cached_property
    def patterns(self) -> Patterns:
        return self.alignment.patterns()

    @cached_property
    def _frequency_model(self) -> tuple[Estimated, dict[str, Positive]]:
        return frequency_model(self.alignment, self.codon_freq, self.estimate_freq)

    @cached_property
    def substitution(self) -> Substitution:
        model, parameters = self._frequency_model
        return model if len(parameters) > 1 else model.at_start()

    def mutation_frequencies(self, rates: Floats) -> Floats | None:
        """[3, 4], in the models whose rates follow the new base rather than the new codon."""
        model = self._frequency_model[0]
        return model.mutation_frequencies(rates, np) if model.muse_gaut else None

    @property
    def rate_parameters(self) -> dict[str, Positive]:
        """The parameters that every class shares."""
        return self._frequency_model[1]

    @property
    def starting_rates(self) -> dict[str, float]:
        return dict(zip(self.rate_parameters, self.substitution.start.tolist(), strict=True))

    def require_parameters(self, model: CodonModel) -> None:
        """Which frequency parameters exist depends on the data, so a request alone cannot check their names."""
        if unknown := {*model.fixed, *model.starts} - {*model.parameters, *self.rate_parameters}:
            raise InputError(
                f"{min(unknown)} cannot be fixed or started: it is not a parameter with {self.codon_freq}.",
                f"The shared parameters are {' '.join(self.rate_parameters)}.",
            )

    @cached_property
    def coverage(self) -> float:
        """The number of codons in a typical sequence, gaps aside."""
        return max(float((self.alignment.cells != UNKNOWN_CELL).sum(1).mean()), 1.0)

    def nonsynonymous_odds(self, rates: Floats) -> float:
        """Nonsynonymous changes per synonymous one at omega = 1, so that the mean rate goes as 1 + odds * omega."""
        synonymous, nonsynonymous, frequencies = rate_parts(self.substitution, rates, np)
        return float((frequencies @ nonsynonymous.sum(1) + 1e-9) / (frequencies @ synonymous.sum(1) + 1e-9))

    def synonymous_sites(self, rates: Floats) -> float:
        return 3 * len(self.alignment.columns) / (1 + self.nonsynonymous_odds(rates))

    def synonymous_distances(self, rates: Floats, lengths: Any, mean_omegas: Any) -> Any:
        """dS, from lengths in substitutions per codon."""
        odds = self.nonsynonymous_odds(rates)
        return lengths * (1 + odds) / (3 * (1 + odds * mean_omegas))

    @cached_property
    def _tip_states(self) -> TipStates:
        cells = np.flatnonzero(np.bincount(self.patterns.cells.ravel()))
        states = np.searchsorted(cells, np.arange(UNKNOWN_CELL + 1)).astype(np.uint16)[self.patterns.cells]
        return TipStates(states, allowed_codons(cells, self.alignment.code), cells == UNKNOWN_CELL)

    def plan(self, labels: Integers, width: int = 1, min_blocks: int = 256, patterns: slice = slice(None)) -> Plan:
        tips = self._tip_states._replace(states=self._tip_states.states[:, patterns])
        tree = Tree(self.tree.parents, self.tree.names, self.tree.lengths, labels)
        return make_plan(tree, tree.sequence_of_tip(self.alignment.names), tips, width, min_blocks)

    def chunked_plans(self, labels: Integers, width: int, most_blocks: int) -> Iterator[tuple[slice, Plan]]:
        """Plans for runs of patterns, each within `most_blocks` if one tile of patterns is.

        How many patterns fit depends on how often they repeat below each node, so each size is judged from the last.
        """
        total, fixed = len(self.patterns.counts), self.tree.n_branches + 3 * GROUP * width
        room = max(most_blocks - fixed, 1)
        start, size = 0, max(4 * TILE * room // len(self.tree.tips), TILE)
        while start < total:
            patterns = slice(start, min(start + size, total))
            plan = self.plan(labels, width, 256 if size >= total else most_blocks, patterns)
            count = patterns.stop - start
            if plan.block_capacity <= most_blocks or count <= TILE:
                yield patterns, plan
                start = patterns.stop
            used = max(int(plan.n_blocks) - self.tree.n_branches, count // PATTERNS_PER_BLOCK, 1)
            size = max(int(count * min(0.9 * room / used, 2 if start == patterns.stop else 0.9)), TILE)
