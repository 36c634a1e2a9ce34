"""Power posteriors from the posterior down to the prior, for path sampling and stepping-stone."""

import numpy as np

from jaxbeb.data.arrays import Floats
from jaxbeb.dated.progress import Progress
from jaxbeb.dated.sampler import Sampler
from jaxbeb.dated.state import joined
from jaxbeb.dated.sweep import RECORDS
from jaxbeb.inference.evidence import ladder_powers

_TUNING_ROWS = 4
_FIRST_SAMPLES = 64
_MOST_KEPT = 2048
_BURN_IN = 0.15  # a chain that lags behind its falling power gives too high an estimate


def descend(sampler: Sampler, progress: Progress, steps: int) -> None:
    """As in BEAST, each power starts where the one above it ended. Then each goes on as a chain of its own."""
    chains, rungs, rng, sweeps = progress.chains, [], sampler.rng("descent", 0), 0
    for power in ladder_powers(steps)[::-1]:
        chains, found = sampler.tune(chains, np.tile([power, 1.0, 0.0], (_TUNING_ROWS, 1)), 0.8, rng)
        rungs.append(chains)
        sweeps += found.log_prior.size
    progress.rungs, progress.sweeps["ladder"] = joined(rungs[::-1]), sweeps
    progress.rung_samples = np.zeros((len(progress.rungs.steps), 0))
    extend_rungs(sampler, progress, _FIRST_SAMPLES)


def extend_rungs(sampler: Sampler, progress: Progress, count: int) -> None:
    assert progress.rungs
    count += -(count + progress.rung_samples.shape[1]) % (RECORDS // 2)
    betas = np.repeat(ladder_powers(len(progress.rung_samples) // progress.runs - 1), progress.runs)
    powers = np.repeat(np.column_stack([betas, np.ones_like(betas), np.zeros_like(betas)])[:, None], count, 1)
    rng = sampler.rng("ladder", progress.sweeps["ladder"])
    progress.rungs, found, _ = sampler.run(progress.rungs, powers, progress.rung_thinning, rng, keeps_trees=False)
    progress.sweeps["ladder"] += found.log_prior.size * progress.rung_thinning
    progress.rung_samples = np.hstack([progress.rung_samples, found.states.log_likelihood])
    if progress.rung_samples.shape[1] > _MOST_KEPT:
        progress.rung_samples, progress.rung_thinning = progress.rung_samples[:, 1::2], 2 * progress.rung_thinning


def rung_samples(progress: Progress) -> tuple[Floats, Floats]:
    """The powers, and the log-likelihoods after burn-in as [powers, runs, samples]."""
    kept = progress.rung_samples[:, int(_BURN_IN * progress.rung_samples.shape[1]) :]
    by_power = kept.reshape(-1, progress.runs, kept.shape[1])
    return ladder_powers(len(by_power) - 1), by_power
