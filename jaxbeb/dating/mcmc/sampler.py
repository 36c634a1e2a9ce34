"""Run many chains of one model: side by side on the cores, or as one vmapped batch."""

import math
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.evidence.reference_distribution import ReferenceDistribution
from jaxbeb.dating.evidence.reference_fit import blank_reference
from jaxbeb.dating.mcmc.chain import ChainTask, SweepPlan
from jaxbeb.dating.mcmc.schedule import BACKWARD, EVALUATE, FORWARD, schedule, tuned
from jaxbeb.dating.mcmc.state import Sites, State, flattened, joined, picked, stacked
from jaxbeb.dating.mcmc.sweep import RECORDS, ChainRecords, advance
from jaxbeb.dating.model.problem import Problem
from jaxbeb.runtime.devices import device_bytes, to_device
from jaxbeb.runtime.native import cpu_kernel
from jaxbeb.runtime.programs import Program
from jaxbeb.runtime.threads import map_on_cores

_ONE_CHAIN = cpu_kernel(advance, "dated.advance")
_BATCH = Program(jax.vmap(advance, (None, 0)), "dated.advance_batch")
_MOST_LANES = 256
_LANES_ON_CPU = 4
_MEMORY_MARGIN = 8  # a batch's partial likelihoods take at most one part in this many of the device's memory
_TUNING_SWEEPS = 8

POSTERIOR = np.array([1.0, 1.0, 0.0])  # the powers of the likelihood, the prior and the reference distribution


def power_posteriors(betas: Floats) -> Floats:
    """[betas, 3]: the powers of the targets likelihood^beta x prior."""
    return np.column_stack([betas, np.ones_like(betas), np.zeros_like(betas)])


class Chains(NamedTuple):
    states: State  # [chains]
    steps: Floats  # [chains, moves], in the order of `schedule.move_names`


class Samples(NamedTuple):
    """Each [chains, records]."""

    states: State
    log_prior: Floats
    log_reference: Floats

    @property
    def log_ratio(self) -> Floats:
        """The log of the unnormalised posterior density over the reference density."""
        with np.errstate(invalid="ignore"):
            return self.states.log_likelihood + self.log_prior - self.log_reference


def _lanes(sites: Sites) -> int:
    """How many chains a batch holds. There is one size, since each is slow to compile and idle lanes cost little."""
    if not device_bytes():
        return _LANES_ON_CPU
    # There are 3n slots, and four partial likelihoods share one exponent of four bytes.
    lane_bytes = 3 * sites.tips.size * sites.gamma_rates.shape[1] * (sites.tips.itemsize + 1)
    room = device_bytes() // (_MEMORY_MARGIN * lane_bytes)
    return int(min(2 ** max(room.bit_length() - 1, 0), _MOST_LANES))


def _without_trees(states: State) -> State:
    return State._make(None for _ in State._fields)._replace(log_likelihood=states.log_likelihood)


class Sampler:
    def __init__(self, problem: Problem, seed: tuple[int, ...], batched: bool, pulse: Callable[[], None]) -> None:
        """`pulse` is called between compiled calls, and may raise to stop the work."""
        self.problem = problem
        self.lanes = _lanes(problem.sites) if batched else 0
        self._seed = seed
        self._pulse = pulse
        self._schedules = {direction: schedule(problem, direction) for direction in (BACKWARD, EVALUATE, FORWARD)}
        self._sites, self._model, self._blank = to_device((problem.sites, problem.model, blank_reference(problem)))

    def rng(self, purpose: str, count: int) -> np.random.Generator:
        """The random stream of one step of the work, so that neither a restart nor the cores change a result."""
        return np.random.default_rng([*self._seed, zlib.crc32(purpose.encode()), count])

    def run(
        self,
        chains: Chains,
        powers: Floats,
        sweeps_each: int | Integers,
        rng: np.random.Generator,
        reference: ReferenceDistribution | None = None,
        direction: int = FORWARD,
        keeps_trees: bool = True,
    ) -> tuple[Chains, Samples, Any]:
        """Advance the chains, with one record for each row of `powers`, [chains, records, 3].

        Returns the chains, their records, and [chains, moves, 2] counts of tries and acceptances.
        """
        tuned_as = self._schedules[direction].tuned_as
        n_chains = len(powers)
        blocks = []
        counts = np.zeros((*chains.steps.shape, 2))
        for first in range(0, powers.shape[1], RECORDS):
            block_powers = powers[:, first : first + RECORDS]
            n_records = block_powers.shape[1]
            starts = jax.tree.map(
                lambda leaf: np.broadcast_to(leaf[:, None], (n_chains, RECORDS, *leaf.shape[1:])), chains.states
            )
            tasks = ChainTask(
                states=starts,
                steps=chains.steps[:, tuned_as],
                powers=np.pad(block_powers, ((0, 0), (0, RECORDS - n_records), (0, 0))),
                sweeps_each=np.full(n_chains, sweeps_each, np.int32),
                seed=rng.integers(2**32, size=(n_chains, 2), dtype=np.uint32),
            )
            found = self._call(self._plan(direction, reference, n_records), tasks)
            states, densities = picked((found.states, found.log_densities), np.s_[:, :n_records])
            chains = chains._replace(states=jax.tree.map(lambda leaf: leaf[:, -1].copy(), states))
            kept = states if keeps_trees else _without_trees(states)
            blocks.append(Samples(kept, densities[..., 0], densities[..., 1]))
            np.add.at(counts.swapaxes(0, 1), tuned_as, found.counts.swapaxes(0, 1))
        return chains, joined(blocks, 1), counts

    def tune(self, chains: Chains, powers: Floats, gain: float, rng: np.random.Generator) -> tuple[Chains, Samples]:
        """Run a few sweeps for each row of `powers`, [rows, 3], and adjust the step sizes after each row."""
        blocks = []
        for row in powers:
            chains, found, counts = self.run(chains, np.tile(row, (len(chains.steps), _TUNING_SWEEPS, 1)), 1, rng)
            chains = chains._replace(steps=tuned(chains.steps, counts, gain))
            blocks.append(found)
        return chains, joined(blocks, 1)

    def evaluate(self, states: State, reference: ReferenceDistribution | None = None) -> Samples:
        """[count] states with their log-likelihoods filled in, and their other densities."""
        count = len(states.heights)
        n_records = min(math.ceil(count / max(self.lanes, 1)), RECORDS)
        n_tasks = math.ceil(count / n_records)
        # [tasks, RECORDS]; the records that are left over repeat the last state.
        index = np.arange(n_tasks)[:, None] * n_records + np.minimum(np.arange(RECORDS), n_records - 1)
        tasks = ChainTask(
            states=picked(states, np.minimum(index, count - 1)),
            steps=np.zeros((n_tasks, len(self._schedules[EVALUATE].tuned_as))),
            powers=np.zeros((n_tasks, RECORDS, 3)),
            sweeps_each=np.ones(n_tasks, np.int32),
            seed=np.zeros((n_tasks, 2), np.uint32),
        )
        found = self._call(self._plan(EVALUATE, reference, n_records), tasks)
        values = found.states.log_likelihood, found.log_densities[..., 0], found.log_densities[..., 1]
        log_likelihood, *densities = picked(flattened(picked(values, np.s_[:, :n_records])), slice(count))
        return Samples(states._replace(log_likelihood=log_likelihood), *densities)

    def _plan(self, direction: int, reference: ReferenceDistribution | None, n_records: int) -> SweepPlan:
        table = self._schedules[direction]
        return SweepPlan(
            sites=self._sites,
            model=self._model,
            reference=reference or self._blank,
            uses_reference=np.bool_(reference is not None),
            moves=table.moves,
            bounds=table.bounds,
            tree_moves=table.tree_moves,
            n_records=np.int32(n_records),
            only_evaluates=np.bool_(direction == EVALUATE),
        )

    def _call(self, plan: SweepPlan, tasks: ChainTask) -> ChainRecords:
        count = len(tasks.seed)

        def call(program: Program, index: Any) -> ChainRecords:
            self._pulse()
            return jax.device_get(program(plan, picked(tasks, index)))

        if not self.lanes:
            return stacked(map_on_cores(lambda index: call(_ONE_CHAIN, index), range(count)))
        batches = [
            picked(call(_BATCH, np.minimum(first + np.arange(self.lanes), count - 1)), slice(count - first))
            for first in range(0, count, self.lanes)
        ]
        return joined(batches)
