"""Independent runs on the posterior: warming up, sampling, and judging when there is enough."""

import math
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.mcmc.checkpoint import SamplingProgress
from jaxbeb.dating.mcmc.columns import columns
from jaxbeb.dating.mcmc.diagnostics import effective_size, mixing
from jaxbeb.dating.mcmc.sampler import POSTERIOR, Chains, Sampler, power_posteriors
from jaxbeb.dating.mcmc.schedule import first_steps
from jaxbeb.dating.mcmc.start import starting_state
from jaxbeb.dating.mcmc.state import State, joined, picked, stacked
from jaxbeb.dating.mcmc.sweep import RECORDS
from jaxbeb.dating.model.problem import Problem
from jaxbeb.errors import InputError

GREATEST_R_HAT = 1.02
_TUNING_ROWS = 8
_FIRST_POWER = 0.3  # of the likelihood: a low one lets a run leave a poor starting topology
_HEATED_GAIN = 2.0  # of the tuning of step sizes
_SETTLING_GAIN = 1.5  # over the square root of the round
_MOST_WARM_UP_ROUNDS = 60
_WARM_UP_SHARE = 0.25  # of the budget of sweeps, at most
_FIRST_SAMPLES = 256
_BURN_IN_SHARES = (0, 0.1, 0.25, 0.5)
_GAIN_FOR_BURN_IN = 1.5  # samples are dropped only if that raises the ESS by this factor, since an ESS is noisy
_MARGIN = 1.1  # on the samples that seem to be needed
_LEAST_GROWTH = 0.2  # of the samples, in one step


class Mixing(NamedTuple):
    ess: float  # the least of any quantity
    r_hat: float  # the greatest
    slowest: str


def warm_up(sampler: Sampler, runs: int, most_sweeps: int) -> SamplingProgress:
    """Start the runs, tune their moves until none is still climbing, and take the first samples."""
    problem = sampler.problem
    rng = sampler.rng("start", 0)
    starts = sampler.evaluate(stacked([starting_state(problem, rng) for _ in range(runs)]))
    if not np.isfinite(starts.log_prior + starts.states.log_likelihood).all():
        raise InputError(
            f"Under {problem.kind.name}, no starting tree could be found that the priors allow.",
            "Check that the priors of clock_rate, pop_size and growth_rate are in the unit of the dates.",
        )
    chains = Chains(starts.states, np.tile(first_steps(problem.layout), (runs, 1)))
    heated = power_posteriors(np.linspace(_FIRST_POWER, 1, _TUNING_ROWS))
    chains, found = sampler.tune(chains, heated, _HEATED_GAIN, rng)
    sweeps = found.log_prior.size
    for count in range(1, _MOST_WARM_UP_ROUNDS):
        before = found.states.log_likelihood.mean(1)
        gain = _SETTLING_GAIN / math.sqrt(count)
        chains, found = sampler.tune(chains, np.tile(POSTERIOR, (_TUNING_ROWS, 1)), gain, rng)
        sweeps += found.log_prior.size
        now = found.states.log_likelihood
        has_settled = (now.mean(1) - before < now.std(1) / 2).all()
        if count > 1 and (has_settled or sweeps > _WARM_UP_SHARE * most_sweeps):
            break
    progress = SamplingProgress(chains, picked(found.states, np.s_[:, :0]))
    progress.sweeps["posterior"] = sweeps
    extend(sampler, progress, _FIRST_SAMPLES, _FIRST_SAMPLES)
    return progress


def extend(sampler: Sampler, progress: SamplingProgress, count: int, most_kept: int, stage: str = "posterior") -> State:
    """Take at least `count` more samples of each run, and return them. Those that are kept are thinned as they grow."""
    count += -(count + progress.samples.log_likelihood.shape[1]) % RECORDS
    rng = sampler.rng("posterior", sum(progress.sweeps.values()))
    powers = np.tile(POSTERIOR, (progress.runs, count, 1))
    progress.chains, found, _ = sampler.run(progress.chains, powers, progress.thinning, rng)
    progress.sweeps[stage] += found.log_prior.size * progress.thinning
    progress.samples = joined([progress.samples, found.states], 1)
    while progress.samples.log_likelihood.shape[1] > most_kept:
        progress.samples = picked(progress.samples, np.s_[:, 1::2])
        progress.thinning *= 2
    return found.states


def after_burn_in(progress: SamplingProgress) -> State:
    """The [runs, samples] that are left by the burn-in with the highest ESS (Chodera 2016), which is usually none."""
    samples = progress.samples
    watched = samples.log_likelihood, np.log(samples.heights[..., :-1].max(-1))
    starts = [int(share * samples.log_likelihood.shape[1]) for share in _BURN_IN_SHARES]
    sizes = [min(effective_size(series[:, start:]) for series in watched) for start in starts]
    sizes[0] *= _GAIN_FOR_BURN_IN
    return picked(samples, np.s_[:, starts[int(np.argmax(sizes))] :])


def varies(series: Floats) -> bool:
    return bool(np.ptp(series) > 0)


def mixing_of(problem: Problem, samples: State) -> Mixing:
    """The worst ESS and R-hat of any reported quantity."""
    found = {name: mixing(series) for name, series in columns(problem, samples).items() if varies(series)}
    slowest = min(found, key=lambda name: found[name][0])
    return Mixing(found[slowest][0], max(r_hat for _, r_hat in found.values()), slowest)


def growth_for(shortfall: float, most: float) -> float:
    """By what share to grow a sample in one step, when `shortfall` times its size seems to be needed."""
    return min(max(_MARGIN * shortfall - 1, _LEAST_GROWTH), most)


def next_count(held: int, shortfall: float, sweeps_each: int, sweeps_left: int) -> int:
    """How many more samples of each chain to take: at most as many as are held, and within the sweeps that are left."""
    wanted = held * growth_for(shortfall, most=1.0)
    return max(int(min(wanted, sweeps_left / sweeps_each)), 1)
