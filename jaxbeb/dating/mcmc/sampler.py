"""Run many chains of one model: side by side on the cores, or as one vmapped batch."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.evidence.reference_distribution import Working
from jaxbeb.dating.evidence.reference_fit import blank_working
from jaxbeb.dating.mcmc.schedule import schedule, tuned
from jaxbeb.dating.mcmc.state import Sites, State, flattened, joined, picked, stacked
from jaxbeb.dating.mcmc.sweep import RECORDS, Outcome, Plan, Task, advance
from jaxbeb.dating.model.problem import Problem
from jaxbeb.runtime.devices import device_bytes, to_device
from jaxbeb.runtime.native import cpu_kernel
from jaxbeb.runtime.programs import Program
from jaxbeb.runtime.threads import map_on_cores

_ONE_CHAIN = cpu_kernel(advance, "dated.advance")
_BATCH = Program(jax.vmap(advance, (None, 0)), "dated.advance_batch")
_MOST_LANES = 256
_LANES_ON_CPU = 4
_TUNING_SWEEPS = 8

POSTERIOR = np.array([1.0, 1.0, 0.0])


class Chains(NamedTuple):
    states: State  # [chains]
    steps: Floats  # [chains, moves]


class Samples(NamedTuple):
    """Each [chains, records]."""

    states: State
    log_prior: Floats
    log_working: Floats

    @property
    def log_ratio(self) -> Floats:
        """Of the unnormalised posterior to the working distribution."""
        with np.errstate(invalid="ignore"):
            return self.states.log_likelihood + self.log_prior - self.log_working


def _lanes(sites: Sites) -> int:
    """One size for every batch, since each size takes long to compile and idle lanes cost a GPU little."""
    each = 3 * sites.tips.size * sites.gamma_rates.shape[1] * (sites.tips.itemsize + 1)
    room = device_bytes() // (8 * each)
    return int(min(2 ** max(room.bit_length() - 1, 0), _MOST_LANES)) if device_bytes() else _LANES_ON_CPU


class Sampler:
    def __init__(self, problem: Problem, seed: tuple[int, ...], batched: bool, pulse: Callable[[], None]) -> None:
        """`pulse` is called between compiled calls, and may raise to stop the work."""
        self.problem, self._seed, self._pulse = problem, seed, pulse
        self.lanes = _lanes(problem.sites) if batched else 0
        self._schedules = {direction: schedule(problem, direction) for direction in (-1, 0, 1)}
        self._constant = to_device((problem.sites, problem.model, blank_working(problem)))

    def rng(self, purpose: str, count: int) -> np.random.Generator:
        """The same stream for the same step, so that neither a restart nor the number of cores changes a result."""
        return np.random.default_rng([*self._seed, zlib.crc32(purpose.encode()), count])

    def run(
        self,
        chains: Chains,
        powers: Floats,
        sweeps_each: int | Integers,
        rng: np.random.Generator,
        working: Working | None = None,
        direction: int = 1,
        keeps_trees: bool = True,
    ) -> tuple[Chains, Samples, Any]:
        """One record for each row of `powers`, [chains, records, 3]; and each move's tries and acceptances."""
        tuned_as, blocks, counts = self._schedules[direction].tuned_as, [], np.zeros((*chains.steps.shape, 2))
        for first in range(0, powers.shape[1], RECORDS):
            own = powers[:, first : first + RECORDS]
            starts = jax.tree.map(
                lambda leaf: np.broadcast_to(leaf[:, None], (len(leaf), RECORDS, *leaf.shape[1:])), chains.states
            )
            seeds = rng.integers(2**32, size=(len(own), 2), dtype=np.uint32)
            rows = np.pad(own, ((0, 0), (0, RECORDS - own.shape[1]), (0, 0)))
            tasks = Task(starts, chains.steps[:, tuned_as], rows, np.full(len(own), sweeps_each, np.int32), seeds)
            found = self._call(self._plan(direction, working, own.shape[1]), tasks)
            states, densities = picked((found.states, found.log_densities), np.s_[:, : own.shape[1]])
            chains = chains._replace(states=jax.tree.map(lambda leaf: leaf[:, -1].copy(), states))
            states = states if keeps_trees else State._make([None] * 6 + [states.log_likelihood])
            blocks.append(Samples(states, densities[..., 0], densities[..., 1]))
            np.add.at(counts.swapaxes(0, 1), tuned_as, found.counts.swapaxes(0, 1))
        return chains, joined(blocks, 1), counts

    def tune(self, chains: Chains, powers: Floats, gain: float, rng: np.random.Generator) -> tuple[Chains, Samples]:
        """A few sweeps for each row of `powers`, [rows, 3], with the step sizes adjusted after each row."""
        blocks = []
        for row in powers:
            chains, found, counts = self.run(chains, np.tile(row, (len(chains.steps), _TUNING_SWEEPS, 1)), 1, rng)
            chains = chains._replace(steps=tuned(chains.steps, counts, gain))
            blocks.append(found)
        return chains, joined(blocks, 1)

    def evaluate(self, states: State, working: Working | None = None) -> Samples:
        """[count] states with their log-likelihoods filled in, and their other densities."""
        count = len(states.heights)
        each = min(-(-count // max(self.lanes, 1)), RECORDS)
        calls = -(-count // each)
        index = np.minimum(np.arange(calls)[:, None] * each + np.minimum(np.arange(RECORDS), each - 1), count - 1)
        steps = np.zeros((calls, len(self._schedules[0].tuned_as)))
        once, seeds = np.ones(calls, np.int32), np.zeros((calls, 2), np.uint32)
        tasks = Task(picked(states, index), steps, np.zeros((calls, RECORDS, 3)), once, seeds)
        found = self._call(self._plan(0, working, each), tasks)
        values = found.states.log_likelihood, found.log_densities[..., 0], found.log_densities[..., 1]
        log_likelihood, *densities = picked(flattened(picked(values, np.s_[:, :each])), slice(count))
        return Samples(states._replace(log_likelihood=log_likelihood), *densities)

    def _plan(self, direction: int, working: Working | None, records: int) -> Plan:
        (sites, model, blank), (moves, bounds, tree_moves, _) = self._constant, self._schedules[direction]
        flags = np.bool_(working is not None), np.bool_(direction == 0)
        return Plan(sites, model, working or blank, flags[0], moves, bounds, tree_moves, np.int32(records), flags[1])

    def _call(self, plan: Plan, tasks: Task) -> Outcome:
        count = len(tasks.seed)

        def call(program: Program, index: Any) -> Outcome:
            self._pulse()
            return jax.device_get(program(plan, picked(tasks, index)))

        if not self.lanes:
            return stacked(map_on_cores(lambda index: call(_ONE_CHAIN, index), range(count)))
        batches = [
            picked(call(_BATCH, np.minimum(first + np.arange(self.lanes), count - 1)), slice(count - first))
            for first in range(0, count, self.lanes)
        ]
        return joined(batches)
