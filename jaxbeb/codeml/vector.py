"""A fit's parameters as the one vector that codeml prints, and reads from in.codeml."""

import numpy as np

from jaxbeb.codeml.results import AMINO_ACIDS
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import CODONS
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.models.parameters import LENGTH_SCALE


class CodemlVector:
    """Branch lengths or their scale, kappa, frequency parameters, then the model's own.

    codeml gives a codon's or amino acid's term as a log ratio to the last one, where ours are ratios to the commonest.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective, gene, free = objective, objective.likelihood.gene, objective.space.free
        sense = [codon for codon, kept in zip(CODONS, gene.alignment.code.sense, strict=True) if kept]
        families = [
            [f"{prefix}_{key}" for key in keys]
            for prefix, keys in (("freq", sense), ("fitness", sense), ("fitness", AMINO_ACIDS))
        ]
        self._terms = next((names for names in families if any(name in free for name in names)), [])
        shared = [name for name in (LENGTH_SCALE, *gene.rate_parameters) if name in free]
        self._shared = [name for name in shared if name not in self._terms]
        self._own = list(objective.model.space.free)
        self.n_times = objective.n_lengths + (LENGTH_SCALE in free)

    def __len__(self) -> int:
        return len(self._objective.upper)

    def of(self, estimate: Estimate) -> Floats:
        values, logs = estimate.values, np.log([estimate.values.get(name, 1.0) for name in self._terms])
        return np.concatenate([
            estimate.lengths[: self._objective.n_lengths],
            [values[name] for name in self._shared],
            logs[:-1] - logs[-1:],
            [values[name] for name in self._own],
        ])  # fmt: skip

    def estimate(self, vector: Floats, as_start: bool) -> Estimate:
        """In a start, two or more proportions are log ratios to the last class's."""
        objective, space = self._objective, self._objective.space
        edges = np.cumsum([objective.n_lengths, len(self._shared), len(self._terms[1:])])
        lengths, shared, logs, own = np.split(vector, edges)
        values = dict(zip([*self._shared, *self._own], [*shared, *own], strict=True))
        ratios = dict(zip(self._terms, np.exp(np.clip(np.append(logs, 0.0), -99, 99)), strict=False))
        commonest = next((ratio for name, ratio in ratios.items() if name not in space.free), 1.0)
        values |= {name: ratio / commonest for name, ratio in ratios.items()}
        if as_start and len(space.free_shares) > 1:
            odds = np.exp(np.clip([values[name] for name in space.free_shares], -99, 99))
            values |= dict(zip(space.free_shares, odds / (1 + odds.sum()), strict=True))
        return Estimate(values, np.maximum(lengths, 0.0))
