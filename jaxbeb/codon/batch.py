"""Fit the same models to many genes on one tree, with their climbs vmapped together.

This is for a GPU, which one small gene would leave idle. Each gene is searched as it would be alone; only the
climbs of the exact likelihood, which are most of the work, are gathered into batches.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.codon import memory
from jaxbeb.codon.curvature import guess_curvature
from jaxbeb.codon.differentiable import pattern_log_likelihoods
from jaxbeb.codon.fitting import simplest_first
from jaxbeb.codon.objective import Estimate, Objective
from jaxbeb.codon.optimum import Lift
from jaxbeb.data.arrays import Floats, padded
from jaxbeb.inference.batched_ascent import batched_ascent
from jaxbeb.models.model import CodonModel
from jaxbeb.models.parameters import LENGTH_SCALE
from jaxbeb.runtime.lockstep import Ask, in_lockstep
from jaxbeb.runtime.programs import device_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

_STORES_PER_CLASS = 8  # the forward and reverse passes' and the compiler's copies, within half the memory


class _Climb(NamedTuple):
    objective: Objective
    start: Floats
    information: Floats


class Batch:
    """Keeps each model's compiled climb, for batch after batch of up to `size` genes."""

    def __init__(self, base: CodonModel, models: Sequence[CodonModel], size: int) -> None:
        self._stages = {model: stage for stage, model in enumerate(dict.fromkeys([base, *simplest_first(models)]))}
        self._size = size
        self._ascents: dict[CodonModel, Any] = {}

    def map(self, fit: Callable[[Item, Lift], Result], items: Sequence[Item]) -> list[Result]:
        """`fit` is to give its `Lift` to a `Fitter`."""
        return in_lockstep(lambda item, ask: fit(item, partial(self._lift, ask)), items, self._serve)

    def _lift(self, ask: Ask, objective: Objective, start: Estimate, searched: Floats | None) -> Estimate:
        # A variant of a model, as BEB refits, is too rare to be worth compiling.
        if objective.model not in self._stages or not len(objective.upper):
            return start
        point = objective.coordinates(start)
        information = guess_curvature(objective, point, searched).diagonal
        return objective.estimate(ask(self._stages[objective.model], _Climb(objective, point, information)))

    def _serve(self, climbs: list[_Climb]) -> list[Floats]:
        first = climbs[0].objective
        if first.model not in self._ascents:
            self._ascents[first.model] = batched_ascent(partial(_log_likelihood, first))
        likelihoods = [climb.objective.likelihood for climb in climbs]
        blocks = max(one.gene.plan(one.labels, min_blocks=64).block_capacity for one in likelihoods)
        n_classes = len(first.expand(climbs[0].start).mixture.proportions)
        lane_bytes = _STORES_PER_CLASS * n_classes * blocks * memory.BLOCK_BYTES
        size = min(max((device_bytes() or memory.buffer_bytes()) // lane_bytes, 1), self._size)
        lanes = [(climb.start, climb.information, _data(climb.objective, blocks)) for climb in climbs]
        lanes += lanes[-1:] * (-len(lanes) % size)  # so that one program serves every group
        upper, summits = np.max([climb.objective.upper for climb in climbs], 0), []
        for start in range(0, len(lanes), size):
            stacked = jax.tree.map(lambda *rows: np.stack(rows), *lanes[start : start + size])
            summits += list(self._ascents[first.model](upper, *stacked))
        return summits[: len(climbs)]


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
