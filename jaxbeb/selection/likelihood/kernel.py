"""The compiled programs for site classes.

Every model calls the same programs. A class reaches them as one flat vector, since passing each array costs time.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.optimize.layout import Layout
from jaxbeb.runtime.devices import to_device
from jaxbeb.runtime.programs import Program
from jaxbeb.runtime.threads import available_cores, in_background, map_on_cores
from jaxbeb.selection.likelihood import chain, pruning, wide_pruning
from jaxbeb.selection.likelihood.chain import Chain, Workspace
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.plan import Plan
from jaxbeb.selection.likelihood.substitution import Rates, Substitution, class_generators
from jaxbeb.selection.likelihood.transitions import Exponentials
from jaxbeb.selection.likelihood.underflow import may_have_underflowed
from jaxbeb.selection.likelihood.workspaces import Shapes, pool_of

_NO_WEIGHT = 1e-12  # a class whose patterns weigh less in all is empty, and has no say in the gradient


class ClassPoint(NamedTuple):
    """All that one class's likelihood depends on."""

    omegas: Any  # [label capacity]
    mean_omegas: Any  # [label capacity]; the mixture's, which set the unit of length
    rates: Rates
    site_rate: Any  # []; multiplies the lengths
    lengths: Any  # [branches]; last, so that a kernel pads them to its capacity by padding the flat vector


def point_layout(label_capacity: int, substitution: Substitution, n_lengths: int) -> Layout[ClassPoint]:
    by_label = np.zeros(label_capacity)
    return Layout(ClassPoint(by_label, by_label, substitution.start, 1.0, np.zeros(n_lengths)))


class Constants(NamedTuple):
    """What a gene's classes all share."""

    plan: Plan
    substitution: Substitution


class Batching(NamedTuple):
    lanes: int  # classes in one call
    width: int  # tiles in one step

    @staticmethod
    def for_device(is_gpu: bool) -> "Batching":
        """Small steps for a CPU, which runs classes on threads; large for a GPU, where a small one is all latency."""
        return Batching(lanes=12, width=8) if is_gpu else Batching(lanes=1, width=1)


def chain_of(flat_point: jax.Array, constants: Constants) -> Chain:
    """The Markov chain of the class whose padded `ClassPoint` is given."""
    plan, substitution = constants
    point = point_layout(plan.label_capacity, substitution, plan.block_capacity).unravel(flat_point)
    generators, frequencies = class_generators(substitution, point.rates, point.omegas, point.mean_omegas)
    return Chain(Exponentials(generators, point.site_rate * point.lengths), frequencies)


def _forward(passes: ModuleType, constants: Constants, point: jax.Array, workspace: Workspace) -> Any:
    return chain.forward(passes, chain_of(point, constants), constants.plan, workspace)


def _backward(
    passes: ModuleType,
    constants: Constants,
    point: jax.Array,
    workspace: Workspace,
    weights: jax.Array,
    spare: jax.Array,
) -> Any:
    markov_chain, pull_back = jax.vjp(partial(chain_of, constants=constants), point)
    gradient, spare = chain.backward(passes, markov_chain, constants.plan, workspace, weights, spare)
    return pull_back(gradient)[0], spare


def _by_lane_and_order(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give every array a leading axis of lanes, and make each argument and result a (value,) or (value, tangent)."""

    def by_order(constants: Constants, *arguments: Any) -> Any:
        bound = partial(function, constants)
        orders = tuple(zip(*arguments, strict=True))
        results = jax.jvp(bound, orders[0], orders[1]) if len(orders) == 2 else (bound(*orders[0]),)
        return tuple(zip(*results, strict=True))

    def by_lane(constants: Constants, *arguments: Any) -> Any:
        if len(jax.tree.leaves(arguments)[0]) > 1:
            return jax.vmap(partial(by_order, constants))(*arguments)
        results = by_order(constants, *jax.tree.map(lambda array: array[0], arguments))
        return jax.tree.map(lambda array: array[None], results)

    return by_lane


class _Programs(NamedTuple):
    forward: Program
    backward: Program
    workspace_shapes: Callable[[Plan], Shapes]


def _programs(passes: ModuleType) -> _Programs:
    return _Programs(
        Program(_by_lane_and_order(partial(_forward, passes)), f"{passes.__name__}.forward", donate=(2,)),
        Program(_by_lane_and_order(partial(_backward, passes)), f"{passes.__name__}.backward", donate=(4,)),
        partial(chain.workspace_shapes, passes, Exponentials),
    )


_FAST = _programs(pruning)
_WIDE = _programs(wide_pruning)

Workspaces = tuple[Workspace, ...]  # one for each order


class Kernel:
    """The programs bound to one chunk of a gene's patterns.

    Arrays here are [orders, classes, ...]. Order 0 holds values; order 1, if present, their directional derivatives.
    An evaluation that may have underflowed is repeated with the slower programs that cannot.
    """

    def __init__(
        self, gene: Gene, labels: Integers, patterns: slice, plan: Plan, lanes: int, programs: _Programs = _FAST
    ) -> None:
        self._gene = gene
        self._labels = labels
        self._programs = programs
        self._lanes = lanes
        self.patterns = patterns
        self._n_patterns = len(gene.patterns.counts[patterns])
        self._pattern_capacity = plan.pattern_capacity
        self.label_capacity = plan.label_capacity
        self.n_ambiguities = len(plan.ambiguities)
        self.layout = point_layout(plan.label_capacity, gene.substitution, gene.tree.n_branches)
        self._point_size = point_layout(plan.label_capacity, gene.substitution, plan.block_capacity).size
        self._constants = to_device(Constants(plan, gene.substitution))
        resuming = self._constants.plan._replace(resume=to_device(np.int32(1)))
        self._resuming = self._constants._replace(plan=resuming) if labels.any() else None
        self._pool = pool_of(tuple((lanes, *shape) for shape in programs.workspace_shapes(plan)))
        each_label = np.arange(plan.label_capacity)
        shared = jax.tree.map(np.zeros_like, gene.substitution.start)
        label_of_entry = self.layout.ravel(ClassPoint(each_label, each_label, shared, 0, labels))
        self._of_background = np.flatnonzero(label_of_entry == 0)

    @cached_property
    def _wide(self) -> "Kernel":
        plan = jax.device_get(self._constants.plan)
        return Kernel(self._gene, self._labels, self.patterns, plan, self._lanes, _WIDE)

    def _needs_wide(self, points: Floats, log_likelihoods: Floats) -> bool:
        point = self.layout.unravel(points[0])
        lengths = point.site_rate[:, None] * point.lengths
        return self._programs is _FAST and may_have_underflowed(self._gene, self.patterns, lengths, log_likelihoods[0])

    def prepare(self, orders: int) -> None:
        """Start loading or compiling the programs, so that they are ready when they are needed."""
        points, weights = (np.zeros((self._lanes, size)) for size in (self._point_size, self._pattern_capacity))
        for program, arguments in (
            (self._programs.forward, (points, self._pool.shapes)),
            (self._programs.backward, (points, self._pool.shapes, weights, self._pool.shapes.store)),
        ):
            in_background(partial(program.prepare, self._constants, *((item,) * orders for item in arguments)))

    def log_likelihoods(self, points: Floats) -> Floats:
        """[orders, classes, patterns], from flat `ClassPoint`s [orders, classes, size]."""
        found = self._own_log_likelihoods(points)
        return self._wide.log_likelihoods(points) if self._needs_wide(points, found) else found

    def _own_log_likelihoods(self, points: Floats) -> Floats:
        """The same, by these programs alone. Consecutive classes with the same background share the work on it."""
        batches = self._in_lanes(points, self._point_size)
        backgrounds = [batch[..., self._of_background] for batch in batches]
        longest = -(-len(batches) // available_cores()) if self._resuming else 1
        runs = [batches[:1]]
        for batch, (previous, own) in zip(batches[1:], pairwise(backgrounds), strict=True):
            if len(runs[-1]) == longest or not np.array_equal(previous, own):
                runs.append([])
            runs[-1].append(batch)

        def forward(run: list[Floats]) -> Floats:
            parts: list[Floats] = []
            workspaces: Workspaces = ()
            with self._pool.working(len(points)):
                for batch in run:
                    part, workspaces = self._forward(batch, resume_from=workspaces)
                    parts.append(part)
                self._pool.idle.extend(workspaces)
            return np.concatenate(parts, 1)

        return np.concatenate(map_on_cores(forward, runs), 1)[:, : points.shape[1]]

    def differentiate(self, points: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
        """Each class's gradient of its log-likelihoods, summed with the weights that `weigh` derives from them all."""
        orders, n_classes, size = points.shape
        batches = self._in_lanes(points, self._point_size)
        with self._pool.keeping(len(batches), orders) as release:
            if release:
                parts, kept = zip(*map_on_cores(self._forward, batches), strict=True)
                log_likelihoods = np.concatenate(parts, 1)[:, :n_classes]
            else:
                log_likelihoods = self._own_log_likelihoods(points)
                kept = ((),) * len(batches)
            if not self._needs_wide(points, log_likelihoods):
                jobs = zip(batches, self._in_lanes(weigh(log_likelihoods), self._pattern_capacity), kept, strict=True)
                gradients = map_on_cores(lambda job: self._backward(*job, release), jobs)
                return np.concatenate(gradients, 1)[:, :n_classes, :size]
            for workspaces in kept:
                self._pool.idle.extend(workspaces)
        return self._wide.differentiate(points, weigh)

    def _backward(
        self, batch: Floats, weights: Floats, workspaces: Workspaces, release: Callable[[], None] | None
    ) -> Floats:
        """One batch's gradients. Without `workspaces`, the forward pass is repeated."""
        gradients = np.zeros(batch.shape)
        idle = self._pool.idle
        with self._pool.working(len(batch) * (1 if workspaces else 2)):
            if np.abs(weights).sum() > _NO_WEIGHT:
                workspaces = workspaces or self._forward(batch)[1]
                spares = self._pool.borrow(len(batch))
                found, stores = self._programs.backward(
                    self._constants, tuple(batch), workspaces, tuple(weights), tuple(spare.store for spare in spares)
                )
                gradients[:] = [np.asarray(part) for part in found]
                idle.extend([spare._replace(store=store) for spare, store in zip(spares, stores, strict=True)])
            idle.extend(workspaces)
            if release:
                release()
        return gradients

    def _forward(self, batch: Floats, resume_from: Workspaces = ()) -> tuple[Floats, Workspaces]:
        constants = self._resuming if resume_from else self._constants
        log_likelihoods, workspaces = self._programs.forward(
            constants, tuple(batch), resume_from or self._pool.borrow(len(batch))
        )
        return np.array([np.asarray(part)[:, : self._n_patterns] for part in log_likelihoods]), workspaces

    def _in_lanes(self, array: Floats, size: int) -> list[Floats]:
        """Batches of [orders, lanes, size], padded with zeros."""
        orders, n_classes, used = array.shape
        padded = np.zeros((orders, n_classes + -n_classes % self._lanes, size))
        padded[:, :n_classes, :used] = array
        return [padded[:, start : start + self._lanes] for start in range(0, n_classes, self._lanes)]
