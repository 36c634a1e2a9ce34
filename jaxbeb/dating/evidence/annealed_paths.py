"""Generalised stepping-stone (Fan et al. 2011), by annealed importance sampling in both directions.

The stones are the distributions (likelihood x prior)^b x reference^(1 - b), for b between 0 and 1. A path takes one
sweep at each and moves on (Neal 2001), and its log weight is the sum, over its steps, of

    (the change in b) x log(likelihood x prior / reference).

Forward paths start from exact draws of the reference distribution, and backward ones from posterior samples. No stone
needs a burn-in, the paths are independent of one another, and Bennett's bridge between the two sets counts any
posterior mass that the reference distribution misses.
"""

import math

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.evidence.estimators import MonteCarloEstimate, bridge, overlap
from jaxbeb.dating.evidence.reference_distribution import ReferenceDistribution
from jaxbeb.dating.evidence.reference_fit import FittedReference, fit_reference
from jaxbeb.dating.mcmc.checkpoint import PathBatch, SamplingProgress
from jaxbeb.dating.mcmc.posterior import after_burn_in, extend, growth_for
from jaxbeb.dating.mcmc.sampler import Chains, Sampler
from jaxbeb.dating.mcmc.schedule import BACKWARD, FORWARD
from jaxbeb.dating.mcmc.state import State, flattened, picked, thinned
from jaxbeb.runtime.devices import to_device

# Gaps between the median log weights of the two directions, which equal their variance.
_GAP_WITHOUT_STONES = 14.0
_BEST_GAP = 4.0
_STONES_PER_GAP = 1.0
_MOST_STONE_GROWTH = 4  # from one batch to the next
_LEAST_OVERLAP = 0.15
_FEWEST_PATHS = 16  # for each run and direction
_MOST_PATH_GROWTH = 2  # a batch's paths over all those before it
_SAMPLES_BETWEEN_PATHS = 4
_MOST_SWEEPS_AT_ONCE = 16_384
_MOST_FITTED = 2048
_STREAM = "crossing"  # it seeds the paths, so another name would change every seed's results


def estimate(progress: SamplingProgress, run: slice = slice(None)) -> MonteCarloEstimate:
    """The log marginal likelihood from all the paths so far, of all the runs or some."""
    batches = progress.path_batches
    return bridge([batch.forward[run] for batch in batches], [batch.backward[run] for batch in batches])


def _shuffled(states: State, rng: np.random.Generator) -> State:
    """The states with each node's children in random order, without which a backward sweep is not the reverse."""
    children = states.children.copy()
    children[:, :-1] = rng.permuted(children[:, :-1], axis=2)
    return states._replace(children=children)


def _betas(stones: int) -> Floats:
    """[stones + 2] powers from 0 to 1. The log ratio has long tails at both ends, so they lie closer there."""
    even = np.linspace(0, 1, stones + 2)
    return (even + (1 - np.cos(np.pi * even)) / 2) / 2


def _log_weights(
    sampler: Sampler,
    reference: ReferenceDistribution,
    starts: State,
    steps: Floats,
    stones: int,
    direction: int,
    rng: np.random.Generator,
) -> Floats:
    """[paths]: the log weight of a path from each start."""
    first = sampler.evaluate(starts, reference)
    # A start that the other end rules out has an infinite weight whatever happens next.
    is_possible = np.isfinite(first.log_ratio)
    weights = np.where(is_possible, first.log_ratio, -direction * np.inf)
    if stones and is_possible.any():
        betas = _betas(stones)
        inner = betas[1:-1][::direction]
        widths = np.diff(betas)[::direction]
        chains = Chains(_shuffled(picked(first.states, is_possible), rng), steps[is_possible])
        powers = np.tile(np.column_stack([inner, inner, 1 - inner]), (len(chains.steps), 1, 1))
        found = sampler.run(chains, powers, 1, rng, reference, direction, keeps_trees=False)[1]
        weights[is_possible] = widths[0] * weights[is_possible] + found.log_ratio @ widths[1:]
    return weights


def _anneal(sampler: Sampler, progress: SamplingProgress, fitted: FittedReference, starts: State, stones: int) -> None:
    """Record a batch: a backward path from each start, and as many forward ones.

    `starts` are [runs, paths] posterior samples that the reference distribution was not fitted to.
    """
    rng = sampler.rng(_STREAM, len(progress.path_batches))
    shape = starts.log_likelihood.shape
    steps = np.repeat(progress.chains.steps, shape[1], 0)
    reference = to_device(fitted.distribution)
    forward = _log_weights(sampler, reference, fitted.draw(len(steps), rng), steps, stones, FORWARD, rng)
    backward = _log_weights(sampler, reference, flattened(starts), steps, stones, BACKWARD, rng)
    progress.path_batches.append(PathBatch(stones, forward.reshape(shape), backward.reshape(shape)))
    progress.sweeps["gss"] += 2 * stones * len(steps)


def _fitted(sampler: Sampler, samples: State) -> FittedReference:
    return fit_reference(sampler.problem, flattened(thinned(samples, _MOST_FITTED)))


def _next_stones(progress: SamplingProgress) -> int:
    """How many stones the next batch should have.

    More stones close the gap between the two directions. But where some paths get stuck, however slowly they go, it
    never closes, and then it is enough that the rest overlap.
    """
    last = progress.path_batches[-1]
    backward = last.backward[np.isfinite(last.backward)]
    forward = last.forward[np.isfinite(last.forward)]
    if not (backward.size and forward.size):
        return last.stones
    gap = float(np.median(backward) - np.median(forward))
    if not last.stones:
        return math.ceil(_STONES_PER_GAP * gap) if gap > _GAP_WITHOUT_STONES else 0
    if overlap(np.concatenate([backward, forward]), estimate(progress).value) > _LEAST_OVERLAP:
        return last.stones
    return math.ceil(last.stones * np.clip(gap / _BEST_GAP, 1, _MOST_STONE_GROWTH))


def add_paths(sampler: Sampler, progress: SamplingProgress, shortfall: float, sweeps_left: int, most_kept: int) -> None:
    """Run one more batch of paths, from a reference distribution that is fitted to all the samples so far.

    `shortfall` is how many times the paths so far seem to be needed. The first batch has no stones, and takes no new
    samples: it fits to the first half of them, and starts from the second.
    """
    samples = after_burn_in(progress)
    held = samples.log_likelihood.shape[1]
    if not progress.path_batches:
        fitted = _fitted(sampler, picked(samples, np.s_[:, : held // 2]))
        _anneal(sampler, progress, fitted, picked(samples, np.s_[:, held // 2 :]), 0)
        return
    fitted = _fitted(sampler, samples)
    stones = min(_next_stones(progress), sweeps_left // (2 * _FEWEST_PATHS * progress.runs))
    spacing = _SAMPLES_BETWEEN_PATHS if stones else 1
    sweeps_each = progress.runs * (2 * stones + spacing * progress.thinning)

    so_far = sum(batch.forward.shape[1] for batch in progress.path_batches if bool(batch.stones) == bool(stones))
    wanted = so_far * growth_for(shortfall, _MOST_PATH_GROWTH)
    affordable = min(_MOST_SWEEPS_AT_ONCE, sweeps_left) / sweeps_each
    to_fill_lanes = min(sampler.lanes // progress.runs, sweeps_left / sweeps_each)
    paths = int(max(min(wanted, affordable, held), to_fill_lanes, _FEWEST_PATHS))

    fresh = extend(sampler, progress, spacing * paths, most_kept, "gss")
    _anneal(sampler, progress, fitted, picked(fresh, np.s_[:, spacing - 1 : spacing * paths : spacing]), stones)
