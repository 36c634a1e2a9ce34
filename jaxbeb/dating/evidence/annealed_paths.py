"""Generalised stepping-stone (Fan et al. 2011), with the stones crossed in both directions.

The stones are (likelihood x prior)^b x working^(1 - b). Rather than wait at each, a path takes one sweep there and
moves on, as in annealed importance sampling (Neal 2001). Forward paths start from exact draws of the working
distribution, and backward ones from posterior samples. No stone needs a burn-in, the paths are independent of one
another, and Bennett's bridge between the two sets counts any posterior mass that the working distribution misses.
"""

import math

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.evidence.estimators import Estimate, bridge, overlap
from jaxbeb.dating.evidence.reference_distribution import Working
from jaxbeb.dating.evidence.reference_fit import Fitted, fit_working
from jaxbeb.dating.mcmc.checkpoint import Crossings, Progress
from jaxbeb.dating.mcmc.posterior import after_burn_in, extend
from jaxbeb.dating.mcmc.sampler import Chains, Sampler
from jaxbeb.dating.mcmc.state import State, flattened, picked
from jaxbeb.runtime.devices import to_device

# Gaps between the median log weights of the two directions, which equal their variance.
_GAP_WITHOUT_STONES = 14.0
_BEST_GAP = 4.0
_STONES_PER_GAP = 1.0
_LEAST_OVERLAP = 0.15
_FEWEST_PATHS = 16  # for each run and direction
_SAMPLES_BETWEEN_PATHS = 4
_MOST_SWEEPS_AT_ONCE = 16_384
_MOST_FITTED = 2048


def estimate(progress: Progress, run: slice = slice(None)) -> Estimate:
    return bridge([own.forward[run] for own in progress.crossings], [own.backward[run] for own in progress.crossings])


def _shuffled(states: State, rng: np.random.Generator) -> State:
    """A sweep is the reverse of a backward one only if the children come in random order."""
    children = states.children.copy()
    children[:, :-1] = rng.permuted(children[:, :-1], axis=2)
    return states._replace(children=children)


def _log_weights(
    sampler: Sampler,
    working: Working,
    starts: State,
    steps: Floats,
    stones: int,
    direction: int,
    rng: np.random.Generator,
) -> Floats:
    first = sampler.evaluate(starts, working)
    # A start that the other end rules out has an infinite weight whatever happens next.
    is_possible = np.isfinite(first.log_ratio)
    weights = np.where(is_possible, first.log_ratio, -direction * np.inf)
    if stones and is_possible.any():
        # The log ratio has long tails at both ends, so the stones lie closer there.
        even = np.linspace(0, 1, stones + 2)
        betas = (even + (1 - np.cos(np.pi * even)) / 2) / 2
        inner, widths = betas[1:-1][::direction], np.diff(betas)[::direction]
        chains = Chains(_shuffled(picked(first.states, is_possible), rng), steps[is_possible])
        powers = np.tile(np.column_stack([inner, inner, 1 - inner]), (len(chains.steps), 1, 1))
        found = sampler.run(chains, powers, 1, rng, working, direction, keeps_trees=False)[1]
        weights[is_possible] = widths[0] * weights[is_possible] + found.log_ratio @ widths[1:]
    return weights


def _cross(sampler: Sampler, progress: Progress, fitted: Fitted, starts: State, stones: int) -> None:
    """`starts` are [runs, paths] that the working distribution was not fitted to."""
    rng, shape = sampler.rng("crossing", len(progress.crossings)), starts.log_likelihood.shape
    steps, working = np.repeat(progress.chains.steps, shape[1], 0), to_device(fitted.working)
    sides = (
        _log_weights(sampler, working, own, steps, stones, direction, rng).reshape(shape)
        for own, direction in ((fitted.draw(len(steps), rng), 1), (flattened(starts), -1))
    )
    progress.crossings.append(Crossings(stones, *sides))
    progress.sweeps["gss"] += 2 * stones * len(steps)


def _fitted(sampler: Sampler, samples: State) -> Fitted:
    stride = -(-samples.log_likelihood.size // _MOST_FITTED)
    return fit_working(sampler.problem, flattened(picked(samples, np.s_[:, ::stride])))


def _next_stones(progress: Progress) -> int:
    """More stones close the gap between the two directions. But where some paths get stuck, however slowly they go,
    it never closes, and then it is enough that the rest overlap."""
    last = progress.crossings[-1]
    sides = [side[np.isfinite(side)] for side in (last.backward, last.forward)]
    if not all(map(len, sides)):
        return last.stones
    gap = float(np.median(sides[0]) - np.median(sides[1]))
    if not last.stones:
        return math.ceil(_STONES_PER_GAP * gap) if gap > _GAP_WITHOUT_STONES else 0
    is_enough = overlap(np.concatenate(sides), estimate(progress).value) > _LEAST_OVERLAP
    return last.stones if is_enough else math.ceil(last.stones * np.clip(gap / _BEST_GAP, 1, 4))


def cross_once(sampler: Sampler, progress: Progress, shortfall: float, sweeps_left: int, most_kept: int) -> None:
    """One more batch of paths, from a working distribution that is fitted to all the samples so far."""
    samples = after_burn_in(progress)
    held = samples.log_likelihood.shape[1]
    if not progress.crossings:
        fitted = _fitted(sampler, picked(samples, np.s_[:, : held // 2]))
        return _cross(sampler, progress, fitted, picked(samples, np.s_[:, held // 2 :]), 0)
    fitted, fewest = _fitted(sampler, samples), max(_FEWEST_PATHS, sampler.lanes // progress.runs)
    stones = min(_next_stones(progress), sweeps_left // (2 * _FEWEST_PATHS * progress.runs))
    so_far = sum(own.forward.shape[1] for own in progress.crossings if bool(own.stones) == bool(stones))
    spacing = _SAMPLES_BETWEEN_PATHS if stones else 1
    sweeps_each = progress.runs * (2 * stones + spacing * progress.thinning)
    paths = min(
        so_far * min(max(1.1 * shortfall - 1, 0.2), 2), min(_MOST_SWEEPS_AT_ONCE, sweeps_left) / sweeps_each, held
    )
    paths = int(max(paths, min(fewest, sweeps_left / sweeps_each), _FEWEST_PATHS))
    fresh = extend(sampler, progress, spacing * paths, most_kept, "gss")
    return _cross(sampler, progress, fitted, picked(fresh, np.s_[:, spacing - 1 : spacing * paths : spacing]), stones)
