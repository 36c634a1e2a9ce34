"""Independent runs on the posterior: warming up, sampling, and judging when there is enough."""

import math
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.mcmc.checkpoint import Progress
from jaxbeb.dating.mcmc.columns import columns
from jaxbeb.dating.mcmc.diagnostics import effective_size, mixing
from jaxbeb.dating.mcmc.sampler import POSTERIOR, Chains, Sampler
from jaxbeb.dating.mcmc.schedule import first_steps
from jaxbeb.dating.mcmc.start import starting_state
from jaxbeb.dating.mcmc.state import State, joined, picked, stacked
from jaxbeb.dating.mcmc.sweep import RECORDS
from jaxbeb.dating.model.problem import Problem
from jaxbeb.errors import InputError

GREATEST_R_HAT = 1.02
_TUNING_ROWS = 8
_MOST_WARM_UP_ROUNDS = 60
_FIRST_SAMPLES = 256


class Mixing(NamedTuple):
    ess: float  # the least of any quantity
    r_hat: float  # the greatest
    slowest: str


def warm_up(sampler: Sampler, runs: int, most_sweeps: int) -> Progress:
    """Tune the moves until no run is still climbing."""
    rng, problem = sampler.rng("start", 0), sampler.problem
    starts = sampler.evaluate(stacked([starting_state(problem, rng) for _ in range(runs)]))
    if not np.isfinite(starts.log_prior + starts.states.log_likelihood).all():
        raise InputError(
            f"Under {problem.kind.name}, no starting tree could be found that the priors allow.",
            "Check that the priors of clock_rate, pop_size and growth_rate are in the unit of the dates.",
        )
    chains = Chains(starts.states, np.tile(first_steps(problem), (runs, 1)))
    # A lower power lets a run leave a poor starting topology.
    heated = np.column_stack([np.linspace(0.3, 1, _TUNING_ROWS), np.ones(_TUNING_ROWS), np.zeros(_TUNING_ROWS)])
    chains, found = sampler.tune(chains, heated, 2.0, rng)
    sweeps = found.log_prior.size
    for count in range(1, _MOST_WARM_UP_ROUNDS):
        before = found.states.log_likelihood.mean(1)
        chains, found = sampler.tune(chains, np.tile(POSTERIOR, (_TUNING_ROWS, 1)), 1.5 / math.sqrt(count), rng)
        now, sweeps = found.states.log_likelihood, sweeps + found.log_prior.size
        if count > 1 and ((now.mean(1) - before < now.std(1) / 2).all() or 4 * sweeps > most_sweeps):
            break
    progress = Progress(chains, picked(found.states, np.s_[:, :0]))
    progress.sweeps["posterior"] = sweeps
    extend(sampler, progress, _FIRST_SAMPLES, _FIRST_SAMPLES)
    return progress


def extend(sampler: Sampler, progress: Progress, count: int, most_kept: int, stage: str = "posterior") -> State:
    """At least `count` more samples of each run, which are returned. Those that are kept are thinned as they grow."""
    count += -(count + progress.samples.log_likelihood.shape[1]) % RECORDS
    rng, powers = sampler.rng("posterior", sum(progress.sweeps.values())), np.tile(POSTERIOR, (progress.runs, count, 1))
    progress.chains, found, _ = sampler.run(progress.chains, powers, progress.thinning, rng)
    progress.sweeps[stage] += found.log_prior.size * progress.thinning
    progress.samples = joined([progress.samples, found.states], 1)
    while progress.samples.log_likelihood.shape[1] > most_kept:
        progress.samples, progress.thinning = picked(progress.samples, np.s_[:, 1::2]), 2 * progress.thinning
    return found.states


def after_burn_in(progress: Progress) -> State:
    """The warm-up is usually enough. If not, leave out as much as gives the highest ESS (Chodera 2016)."""
    samples = progress.samples
    series = samples.log_likelihood, np.log(samples.heights[..., :-1].max(-1))
    starts = [int(share * series[0].shape[1]) for share in (0, 0.1, 0.25, 0.5)]
    sizes = [min(effective_size(own[:, start:]) for own in series) * (1 if start else 1.5) for start in starts]
    return picked(samples, np.s_[:, starts[int(np.argmax(sizes))] :])


def varies(series: Floats) -> bool:
    return bool(np.ptp(series) > 0)


def mixing_of(problem: Problem, samples: State) -> Mixing:
    found = {name: mixing(series) for name, series in columns(problem, samples).items() if varies(series)}
    slowest = min(found, key=lambda name: found[name][0])
    return Mixing(found[slowest][0], max(r_hat for _, r_hat in found.values()), slowest)


def next_count(held: int, shortfall: float, sweeps_each: int, sweeps_left: int) -> int:
    """How many more samples of each chain to take, when `shortfall` times those that are held seem to be needed."""
    wanted = held * min(max(1.1 * shortfall - 1, 0.2), 1.0)
    return max(int(min(wanted, sweeps_left / sweeps_each)), 1)
