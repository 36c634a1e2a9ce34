"""Power posteriors from the posterior down to the prior, for path sampling and stepping-stone."""

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.evidence.estimators import ladder_powers
from jaxbeb.dating.mcmc.checkpoint import SamplingProgress
from jaxbeb.dating.mcmc.diagnostics import effective_size
from jaxbeb.dating.mcmc.posterior import next_count
from jaxbeb.dating.mcmc.sampler import Sampler, power_posteriors
from jaxbeb.dating.mcmc.state import joined

_TUNING_ROWS = 4
_TUNING_GAIN = 0.8
_FIRST_SAMPLES = 32
_SAMPLE_MULTIPLE = 4  # of each chain's count, so that thinning by halves keeps the last sample
_SMOOTHED_RUNGS = 5  # one rung's autocorrelation time is too noisy to act on
_WIDEST_SPACING = 32
_MOST_SWEEPS_AT_ONCE = 32_768
_MOST_KEPT = 2048
_BURN_IN = 0.15  # a chain that lags behind its falling power gives too high an estimate


def descend(sampler: Sampler, progress: SamplingProgress, steps: int) -> None:
    """Start a chain at each power, and take its first samples. As in BEAST, each starts where the one above ended."""
    rng = sampler.rng("descent", 0)
    chains = progress.chains
    rungs = []
    sweeps = 0
    for powers in power_posteriors(ladder_powers(steps))[::-1]:
        chains, found = sampler.tune(chains, np.tile(powers, (_TUNING_ROWS, 1)), _TUNING_GAIN, rng)
        rungs.append(chains)
        sweeps += found.log_prior.size
    progress.rungs = joined(rungs[::-1])
    progress.sweeps["ladder"] = sweeps
    progress.rung_samples = np.zeros((len(progress.rungs.steps), 0))
    progress.rung_spacing = np.ones(steps + 1, int)
    extend_rungs(sampler, progress, 1.0, 0)


def _spacing(progress: SamplingProgress) -> Integers:
    """Sweeps to a sample at each power: most where the estimate's variance comes from, and the chains are slow.

    That is a narrow band of powers, where the tree takes shape, and this is worth a factor of about three.
    """
    powers, rungs = rung_samples(progress)
    sweeps_apart = progress.rung_spacing * [rung.size / effective_size(rung) for rung in rungs]
    padded_logs = np.pad(np.log(sweeps_apart), _SMOOTHED_RUNGS // 2, "edge")
    slowness = np.exp(np.convolve(padded_logs, np.full(_SMOOTHED_RUNGS, 1 / _SMOOTHED_RUNGS), "valid"))
    # Neyman's allocation. It is kept above 0 for data whose likelihood never varies.
    worth = np.gradient(powers) * rungs.std((1, 2)) * np.sqrt(slowness) + np.finfo(float).tiny
    return np.clip(np.round(np.minimum(2 * worth / worth.mean(), slowness / 2)), 1, _WIDEST_SPACING).astype(int)


def extend_rungs(sampler: Sampler, progress: SamplingProgress, shortfall: float, sweeps_left: int) -> None:
    """Take more samples at every power, when `shortfall` times those that are held seem to be needed."""
    assert progress.rungs
    held = progress.rung_samples.shape[1]
    if held:
        # In a batch every chain makes as many sweeps as the slowest, so nothing is gained by spacing them.
        progress.rung_spacing = np.ones_like(progress.rung_spacing) if sampler.lanes else _spacing(progress)
    spacing = np.repeat(progress.rung_spacing * progress.rung_thinning, progress.runs)
    count = _FIRST_SAMPLES
    if held:
        count = next_count(held, shortfall, int(spacing.sum()), min(sweeps_left, _MOST_SWEEPS_AT_ONCE))
    count += -(count + held) % _SAMPLE_MULTIPLE

    betas = np.repeat(ladder_powers(len(progress.rung_spacing) - 1), progress.runs)
    powers = np.repeat(power_posteriors(betas)[:, None], count, 1)
    rng = sampler.rng("ladder", progress.sweeps["ladder"])
    progress.rungs, found, _ = sampler.run(progress.rungs, powers, spacing, rng, keeps_trees=False)
    progress.sweeps["ladder"] += count * int(spacing.sum())
    progress.rung_samples = np.hstack([progress.rung_samples, found.states.log_likelihood])
    if progress.rung_samples.shape[1] > _MOST_KEPT:
        progress.rung_samples = progress.rung_samples[:, 1::2]
        progress.rung_thinning *= 2


def rung_samples(progress: SamplingProgress) -> tuple[Floats, Floats]:
    """The powers, and the log-likelihoods after burn-in as [powers, runs, samples]."""
    kept = progress.rung_samples[:, int(_BURN_IN * progress.rung_samples.shape[1]) :]
    by_power = kept.reshape(-1, progress.runs, kept.shape[1])
    return ladder_powers(len(by_power) - 1), by_power
