"""Fit the same models to many genes, with their climbs vmapped together.

This is for a GPU, which one small gene would leave idle. Each gene is searched as it would be alone; only the
climbs of the exact likelihood, which are most of the work, are gathered into batches.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.core.arrays import Floats, padded
from jaxbeb.optimize.batched_ascent import batched_ascent
from jaxbeb.runtime.devices import device_bytes
from jaxbeb.runtime.lockstep import Ask, in_lockstep
from jaxbeb.selection.fit.curvature import guess_curvature
from jaxbeb.selection.fit.optimum import WarmStart
from jaxbeb.selection.likelihood import memory
from jaxbeb.selection.likelihood.differentiable import pattern_log_likelihoods
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.likelihood.plan import bucket
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.parameters import LENGTH_SCALE, ParameterSpace

Item = TypeVar("Item")
Result = TypeVar("Result")

_STORES_PER_CLASS = 8  # the forward and reverse passes' and the compiler's copies, within half the memory


class _Climb(NamedTuple):
    objective: Objective
    start: Floats
    information: Floats


class Batch:
    """Keeps each model's compiled climb, for batch after batch of up to `size` genes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._ascents: dict[object, Any] = {}

    def map(self, fit: Callable[[Item, WarmStart], Result], items: Sequence[Item]) -> list[Result]:
        """`fit` is to give its `WarmStart` to a `Fitter`."""
        return in_lockstep(lambda item, ask: fit(item, partial(_warm_start, ask, {})), items, self._serve)

    def _serve(self, climbs: list[_Climb]) -> list[Floats]:
        groups, summits = defaultdict(list), dict[int, Floats]()
        for index, climb in enumerate(climbs):
            groups[_layout(climb.objective)].append(index)
        for layout, members in groups.items():
            summits |= dict(zip(members, self._climb(layout, [climbs[index] for index in members]), strict=True))
        return [summits[index] for index in range(len(climbs))]

    def _climb(self, layout: object, climbs: list[_Climb]) -> list[Floats]:
        first, likelihoods = climbs[0].objective, [climb.objective.likelihood for climb in climbs]
        if layout not in self._ascents:
            rate_names = list(first.likelihood.gene.rate_parameters)
            self._ascents[layout] = batched_ascent(partial(_log_likelihood, first.model, first.space, rate_names))
        blocks = max(one.gene.plan(one.labels, min_blocks=64).block_capacity for one in likelihoods)
        branches = bucket(max(len(one.labels) for one in likelihoods), 16)
        n_classes = len(first.expand(climbs[0].start).mixture.proportions)
        lane_bytes = _STORES_PER_CLASS * n_classes * blocks * memory.BLOCK_BYTES
        size = min(max((device_bytes() or memory.buffer_bytes()) // lane_bytes, 1), self._size)
        lanes = [_lane(climb, max(blocks, branches), branches) for climb in climbs]
        lanes += lanes[-1:] * (-len(lanes) % size)  # so that one program serves every group
        summits = []
        for start in range(0, len(lanes), size):
            summits += list(
                self._ascents[layout](*jax.tree.map(lambda *rows: np.stack(rows), *lanes[start : start + size]))
            )
        return [summit[: len(climb.start)] for summit, climb in zip(summits, climbs, strict=False)]


def _warm_start(
    ask: Ask, stages: dict[str, int], objective: Objective, start: Estimate, searched: Floats | None
) -> Estimate:
    """`stages` numbers one gene's models as they come; every gene fits them in the same order."""
    if objective.model.label_per_branch or not len(objective.upper):  # the first would compile anew for every tree
        return start
    point, stage = objective.coordinates(start), stages.setdefault(objective.model.name, len(stages))
    information = guess_curvature(objective, point, searched).diagonal
    return objective.estimate(ask(stage, _Climb(objective, point, information)))


def _layout(objective: Objective) -> object:
    """Climbs that agree in this can share a program, whatever their trees."""
    model, space = objective.model, objective.space
    table, ambiguities = repr(model.rows(model.central_values)), objective.likelihood.kernels[0].n_ambiguities
    return model.name, table, *space.free.items(), *space.fixed.items(), bool(objective.n_lengths), ambiguities


def _lane(climb: _Climb, blocks: int, branches: int) -> Any:
    """A branch that pads the tree has a coordinate, which gives it no length."""
    objective, gene = climb.objective, climb.objective.likelihood.gene
    plan = gene.plan(objective.likelihood.labels, min_blocks=blocks)
    size, held = len(objective.space) + branches * bool(objective.n_lengths), objective.held_lengths
    units = padded(np.full(gene.tree.n_branches, 1 / gene.coverage) if held is None else held, branches)
    data = plan, gene.substitution, padded(objective.likelihood.counts, plan.pattern_capacity), units
    return *(padded(own, size, fill=1) for own in (objective.upper, climb.start, climb.information)), data


def _log_likelihood(
    model: CodonModel, space: ParameterSpace, rate_names: list[str], point: jax.Array, data: Any
) -> jax.Array:
    plan, substitution, counts, units = data
    values = space.values(point, jnp.expm1)
    lengths = units * (jnp.expm1(point[len(space) :]) if len(point) > len(space) else values.get(LENGTH_SCALE, 1.0))
    rates = jnp.array([values[name] for name in rate_names], float)
    return pattern_log_likelihoods(model, values, rates, lengths, plan, substitution) @ counts
