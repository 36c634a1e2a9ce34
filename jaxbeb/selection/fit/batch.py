"""Fit the same models to many genes, with their climbs vmapped together.

This is for a GPU, which one small gene would leave idle. Each gene is searched as it would be alone; only the
climbs of the exact likelihood, which are most of the work, are gathered into batches.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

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
from jaxbeb.selection.likelihood.plan import SMALLEST_STORE, Plan, bucket
from jaxbeb.selection.likelihood.site_rates import SiteRates
from jaxbeb.selection.likelihood.substitution import Rates, Substitution, gathered_rates
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.models.parameters import LENGTH_SCALE, ParameterSpace

_FEWEST_BRANCHES = 16  # that a tree is padded to
_STORES_PER_CLASS = 8  # the forward and reverse passes' and the compiler's copies, within half the memory


class _Climb(NamedTuple):
    objective: Objective
    start: Floats  # [coordinates]
    information: Floats  # [coordinates]; a guess at the Hessian's diagonal


class _GeneData(NamedTuple):
    """One gene's arrays, padded to the batch's shapes."""

    plan: Plan
    substitution: Substitution
    counts: Any  # [pattern capacity]
    length_units: Any  # [branch capacity]; the held lengths, or those of one substitution


class Batch:
    """Keeps each model's compiled climb, for batch after batch of up to `size` genes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._ascents: dict[object, Any] = {}

    def map[Item, Result](self, fit: Callable[[Item, WarmStart], Result], items: Sequence[Item]) -> list[Result]:
        """Call `fit` on every item together. It is to give its `WarmStart` to a `Fitter`."""
        return in_lockstep(lambda item, ask: fit(item, partial(_warm_start, ask, {})), items, self._serve)

    def _serve(self, climbs: list[_Climb]) -> list[Floats]:
        """The point at which each climb ends."""
        groups = defaultdict(list)
        for index, climb in enumerate(climbs):
            groups[_program_key(climb.objective)].append(index)
        ends: dict[int, Floats] = {}
        for key, members in groups.items():
            ends |= dict(zip(members, self._climb(key, [climbs[index] for index in members]), strict=True))
        return [ends[index] for index in range(len(climbs))]

    def _climb(self, key: object, climbs: list[_Climb]) -> list[Floats]:
        """The same, for climbs that share a program."""
        first = climbs[0].objective
        gene = first.likelihood.gene
        if key not in self._ascents:
            function = partial(_log_likelihood, first.model, first.space, gene.rate_names, gene.modifiers)
            self._ascents[key] = batched_ascent(function)
        likelihoods = [climb.objective.likelihood for climb in climbs]
        blocks = max(one.gene.plan(one.labels, min_blocks=SMALLEST_STORE).block_capacity for one in likelihoods)
        branches = bucket(max(len(one.labels) for one in likelihoods), _FEWEST_BRANCHES)
        n_classes = first.model.n_classes * gene.modifiers.rate_classes
        lane_bytes = _STORES_PER_CLASS * n_classes * blocks * memory.BLOCK_BYTES
        size = min(max((device_bytes() or memory.buffer_bytes()) // lane_bytes, 1), self._size)
        lanes = [_lane(climb, max(blocks, branches), branches) for climb in climbs]
        lanes += lanes[-1:] * (-len(lanes) % size)  # so that one program serves every group
        ends: list[Floats] = []
        for start in range(0, len(lanes), size):
            stacked = jax.tree.map(lambda *rows: np.stack(rows), *lanes[start : start + size])
            ends.extend(self._ascents[key](*stacked))
        return [end[: len(climb.start)] for end, climb in zip(ends, climbs, strict=False)]


def _warm_start(
    ask: Ask, stages: dict[str, int], objective: Objective, start: Estimate, searched: Floats | None
) -> Estimate:
    """Where the batch's climb from `start` ends.

    `stages` numbers one gene's models as they come; every gene fits them in the same order.
    """
    if objective.model.label_per_branch or not len(objective.upper):  # the first would compile anew for every tree
        return start
    point = objective.coordinates(start)
    stage = stages.setdefault(objective.model.name, len(stages))
    information = guess_curvature(objective, point, searched).diagonal
    return objective.estimate(ask(stage, _Climb(objective, point, information)))


def _program_key(objective: Objective) -> object:
    """Climbs that agree in this can share a program, whatever their trees."""
    model = objective.model
    return (
        model.name,
        repr(model.central_rows),
        *objective.space.free.items(),
        *objective.space.fixed.items(),
        bool(objective.n_lengths),
        objective.likelihood.kernels[0].n_ambiguities,
    )


def _lane(climb: _Climb, blocks: int, branches: int) -> tuple[Floats, Floats, Floats, _GeneData]:
    """One climb's arguments to `batched_ascent`. A branch that pads the tree has a coordinate but no length."""
    objective = climb.objective
    gene = objective.likelihood.gene
    plan = gene.plan(objective.likelihood.labels, min_blocks=blocks)
    if objective.held_lengths is None:
        size = len(objective.space) + branches
        units = np.full(gene.tree.n_branches, 1 / gene.coverage)
    else:
        size = len(objective.space)
        units = objective.held_lengths
    counts = padded(objective.likelihood.counts, plan.pattern_capacity)
    upper, start, information = (padded(own, size, fill=1) for own in (objective.upper, climb.start, climb.information))
    return upper, start, information, _GeneData(plan, gene.substitution, counts, padded(units, branches))


def _log_likelihood(
    model: CodonModel, space: ParameterSpace, rate_names: Rates, modifiers: Modifiers, point: jax.Array, gene: _GeneData
) -> jax.Array:
    """`Objective.value`, under JAX."""
    values = space.values(point, jnp.expm1)
    free_lengths = point[len(space) :]
    lengths = gene.length_units * (jnp.expm1(free_lengths) if len(free_lengths) else values.get(LENGTH_SCALE, 1.0))
    rates = gathered_rates(rate_names, values, jnp)
    site_rates = SiteRates(*modifiers.site_rates(values))
    return (
        pattern_log_likelihoods(model, values, rates, site_rates, lengths, gene.plan, gene.substitution) @ gene.counts
    )
