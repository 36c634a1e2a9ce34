"""Power posteriors from the posterior down to the prior, for path sampling and stepping-stone."""

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.evidence.estimators import ladder_powers
from jaxbeb.dating.mcmc.checkpoint import Progress
from jaxbeb.dating.mcmc.diagnostics import effective_size
from jaxbeb.dating.mcmc.posterior import next_count
from jaxbeb.dating.mcmc.sampler import Sampler
from jaxbeb.dating.mcmc.state import joined

_TUNING_ROWS = 4
_FIRST_SAMPLES = 32
_WIDEST_SPACING = 32
_MOST_SWEEPS_AT_ONCE = 32_768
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
    progress.rung_samples, progress.rung_spacing = np.zeros((len(progress.rungs.steps), 0)), np.ones(steps + 1, int)
    extend_rungs(sampler, progress, 1.0, 0)


def _spacing(progress: Progress) -> Integers:
    """Sweeps to a sample at each power: most where the estimate's variance comes from, and the chains are slow.

    That is a narrow band of powers, where the tree takes shape, and this is worth a factor of about three.
    """
    powers, rungs = rung_samples(progress)
    sweeps_apart = progress.rung_spacing * [rung.size / effective_size(rung) for rung in rungs]
    slowness = np.exp(np.convolve(np.pad(np.log(sweeps_apart), 2, "edge"), np.full(5, 0.2), "valid"))
    worth = np.gradient(powers) * rungs.std((1, 2)) * np.sqrt(slowness) + 1e-300
    return np.clip(np.round(np.minimum(2 * worth / worth.mean(), slowness / 2)), 1, _WIDEST_SPACING).astype(int)


def extend_rungs(sampler: Sampler, progress: Progress, shortfall: float, sweeps_left: int) -> None:
    assert progress.rungs
    if held := progress.rung_samples.shape[1]:
        progress.rung_spacing = np.ones_like(progress.rung_spacing) if sampler.lanes else _spacing(progress)
    spacing = np.repeat(progress.rung_spacing * progress.rung_thinning, progress.runs)
    count = (
        next_count(held, shortfall, int(spacing.sum()), min(sweeps_left, _MOST_SWEEPS_AT_ONCE))
        if held
        else _FIRST_SAMPLES
    )
    count += -(count + held) % 4
    betas = np.repeat(ladder_powers(len(progress.rung_spacing) - 1), progress.runs)
    powers = np.repeat(np.column_stack([betas, np.ones_like(betas), np.zeros_like(betas)])[:, None], count, 1)
    rng = sampler.rng("ladder", progress.sweeps["ladder"])
    progress.rungs, found, _ = sampler.run(progress.rungs, powers, spacing, rng, keeps_trees=False)
    progress.sweeps["ladder"] += count * int(spacing.sum())
    progress.rung_samples = np.hstack([progress.rung_samples, found.states.log_likelihood])
    if progress.rung_samples.shape[1] > _MOST_KEPT:
        progress.rung_samples, progress.rung_thinning = progress.rung_samples[:, 1::2], 2 * progress.rung_thinning


def rung_samples(progress: Progress) -> tuple[Floats, Floats]:
    """The powers, and the log-likelihoods after burn-in as [powers, runs, samples]."""
    kept = progress.rung_samples[:, int(_BURN_IN * progress.rung_samples.shape[1]) :]
    by_power = kept.reshape(-1, progress.runs, kept.shape[1])
    return ladder_powers(len(by_power) - 1), by_power
