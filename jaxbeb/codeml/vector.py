"""A fit's parameters as the one vector that codeml prints, and reads from in.codeml."""

import numpy as np
from numpy.typing import ArrayLike

from jaxbeb.codeml.results import AMINO_ACIDS
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import CODONS
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.models.parameters import LENGTH_SCALE

_LARGEST_LOG = 99  # of a ratio in in.codeml, so that none overflows


def _bounded_exp(logs: ArrayLike) -> Floats:
    return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))


class CodemlVector:
    """Branch lengths or their scale, kappa, frequency parameters, then the model's own.

    codeml gives a codon's or amino acid's term as a log ratio to the last one, where ours are ratios to the commonest.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        gene = objective.likelihood.gene
        free = objective.space.free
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
        """The vector for an estimate."""
        values = estimate.values
        logs = np.log([values.get(name, 1.0) for name in self._terms])
        return np.concatenate([
            estimate.lengths[: self._objective.n_lengths],
            [values[name] for name in self._shared],
            logs[:-1] - logs[-1:],
            [values[name] for name in self._own],
        ])  # fmt: skip

    def estimate(self, vector: Floats, as_start: bool) -> Estimate:
        """The estimate that a vector stands for. In a start, two or more proportions are log ratios to the last."""
        objective = self._objective
        space = objective.space
        edges = np.cumsum([objective.n_lengths, len(self._shared), len(self._terms[1:])])
        lengths, shared, logs, own = np.split(vector, edges)
        values = dict(zip([*self._shared, *self._own], [*shared, *own], strict=True))
        ratios = dict(zip(self._terms, _bounded_exp(np.append(logs, 0.0)), strict=False))
        commonest = next((ratio for name, ratio in ratios.items() if name not in space.free), 1.0)
        values |= {name: ratio / commonest for name, ratio in ratios.items()}
        for simplex in space.simplexes:
            if as_start and len(simplex.free) > 1:
                odds = _bounded_exp([values[name] for name in simplex.free])
                values |= dict(zip(simplex.free, odds / (1 + odds.sum()), strict=True))
        return Estimate(values, np.maximum(lengths, 0.0))
