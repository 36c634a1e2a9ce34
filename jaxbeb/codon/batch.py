"""Fit the same models to many genes of one shape at once: genes, starts and classes are all vmapped.

This is for a GPU, which a single small gene would leave idle. The search of `explorer` runs on the host, so here
each model is simply climbed from several starts.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.codon import memory
from jaxbeb.codon.curvature import guess_curvature
from jaxbeb.codon.differentiable import pattern_log_likelihoods
from jaxbeb.codon.fitting import Fitter, embedded, simplest_first
from jaxbeb.codon.objective import Estimate, Objective
from jaxbeb.codon.search import with_last_class
from jaxbeb.data.arrays import padded
from jaxbeb.inference.batched_ascent import batched_ascent
from jaxbeb.models.model import CodonModel
from jaxbeb.models.parameters import LENGTH_SCALE
from jaxbeb.runtime.programs import device_bytes

_NEW_CLASSES = ((1.5, 0.3), (4.0, 0.05), (30.0, 0.005), (0.2, 0.2))  # (omega, share)
_DRAWN_STARTS = 4

Found = dict[str, tuple[Estimate, float]]  # each model's best estimate, and its lnL


class BatchFitter:
    """Keeps each model's compiled step, for batch after batch of genes on one tree."""

    def __init__(self, base: CodonModel, models: Sequence[CodonModel]) -> None:
        self._base, self._models = base, [model for model in simplest_first(models) if model is not base]
        self._ascents: dict[CodonModel, Any] = {}

    def fit(self, fitters: Sequence[Fitter]) -> list[Found]:
        """Each fitter is left with its one-ratio fit made."""
        firsts = self._climb(self._base, fitters, [fitter.one_ratio_starts() for fitter in fitters])
        found = [{self._base.name: first} for first in firsts]
        for fitter, (estimate, _) in zip(fitters, firsts, strict=True):
            fitter.one_ratio(estimate)
        for model in self._models:
            starts = [_starts(model, own, first) for own, (first, _) in zip(found, firsts, strict=True)]
            for own, best in zip(found, self._climb(model, fitters, starts), strict=True):
                own[model.name] = best
        return found

    def _climb(
        self, model: CodonModel, fitters: Sequence[Fitter], starts: list[list[Estimate]]
    ) -> list[tuple[Estimate, float]]:
        """Every gene has the same number of starts."""
        objectives = [fitter.objective(model) for fitter in fitters]
        if model not in self._ascents:
            self._ascents[model] = batched_ascent(partial(_log_likelihood, objectives[0]))
        blocks = max(
            one.likelihood.gene.plan(one.likelihood.labels, min_blocks=64).block_capacity for one in objectives
        )
        data = [_data(objective, blocks) for objective in objectives]
        lanes = [(gene, objectives[gene].coordinates(start)) for gene, own in enumerate(starts) for start in own]
        n_classes = len(objectives[0].expand(lanes[0][1]).mixture.proportions)
        most = max((device_bytes() or memory.working_bytes()) // (8 * n_classes * blocks * memory.BLOCK_BYTES), 1)
        size = -(-len(lanes) // -(-len(lanes) // most))  # equal groups, so that one program serves them all
        upper, points, heights = np.max([objective.upper for objective in objectives], 0), [], []
        for first in range(0, len(lanes), size):
            group = [lanes[min(lane, len(lanes) - 1)] for lane in range(first, first + size)]
            information = [guess_curvature(objectives[gene], point, None).diagonal for gene, point in group]
            stacked = jax.tree.map(lambda *rows: np.stack(rows), *(data[gene] for gene, _ in group))
            reached = self._ascents[model](upper, np.array([p for _, p in group]), np.array(information), stacked)
            points += list(reached[0])
            heights += list(reached[1])
        each = len(starts[0])
        best = [first + int(np.argmax(heights[first : first + each])) for first in range(0, len(lanes), each)]
        return [(one.estimate(points[lane]), float(heights[lane])) for one, lane in zip(objectives, best, strict=True)]


def _data(objective: Objective, blocks: int) -> Any:
    gene = objective.likelihood.gene
    plan = gene.plan(objective.likelihood.labels, min_blocks=blocks)
    counts = padded(objective.likelihood.counts, plan.pattern_capacity)
    return plan, gene.substitution, counts, np.float64(gene.coverage), objective.held_lengths


def _log_likelihood(like: Objective, point: jax.Array, data: Any) -> jax.Array:
    """`like` gives only the layout of the point, which all the genes share."""
    plan, substitution, counts, coverage, held = data
    values = like.space.values(point, jnp.expm1)
    lengths = jnp.expm1(point[len(like.space) :]) / coverage if held is None else values.get(LENGTH_SCALE, 1.0) * held
    rates = jnp.array([values[name] for name in like.likelihood.gene.rate_parameters], float)
    return pattern_log_likelihoods(like.model, values, rates, lengths, plan, substitution) @ counts


def _starts(model: CodonModel, found: Found, one_ratio: Estimate) -> list[Estimate]:
    """The nested models' optima, the first of them with a class added, and a fixed sample."""
    starts = [embedded(model, found[one.name][0], one) for one in model.nested if one.name in found]
    first = starts[0] if starts else embedded(model, one_ratio)
    space, values = model.space, []
    if model.is_mixture and space.omegas:
        values += [with_last_class(space, first.values, omega, share) for omega, share in _NEW_CLASSES]
    if model.is_mixture or model.label_per_branch:
        lower, upper = space.typical_box()
        drawn = lower + (upper - lower) * np.random.default_rng(0).random((_DRAWN_STARTS, len(lower)))
        values += map(space.settled_values, drawn)
    values += [dict(model.starts)] * bool(model.starts)
    return (starts or [first]) + [Estimate({**first.values, **own}, first.lengths) for own in values]
