"""Where a run starts: average linkage on a bootstrap sample of the sites, so that runs start apart."""

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.mcmc.state import State
from jaxbeb.dating.model.log_prior import log_scalars_prior
from jaxbeb.dating.model.parameters import PLACE
from jaxbeb.dating.model.problem import Problem

_IMAGINED_SITES = 0.5  # that differ as the typical pair does, for pairs that share no sites
_IMAGINED_DIFFERENCES = 0.1  # so that no distance is 0
_SATURATION = 0.75  # the share of sites at which unrelated sequences differ
_MOST_DIFFERING = 0.7
_RATE_RANGE = 20  # the greatest starting rate over the least
_RATE_JITTER = 0.2  # the SD of the log of a run's starting rate
_GAPS_PER_TIP = 20  # a node's least height above its children is the root's height over this many for each tip
_TRIAL_VALUES = 21
_PLAUSIBLE_DROP = 20  # in the log prior density, from that at the prior's middle


def _distances(alignment: DatedAlignment, rng: np.random.Generator) -> Floats:
    """[tips, tips] under Jukes and Cantor's model, with the sites weighted by a Bayesian bootstrap."""
    weights = rng.gamma(alignment.weights).astype(np.float32)
    bases = [(alignment.patterns == 1 << base).astype(np.float32) for base in range(4)]
    known = np.sum(bases, 0)
    same = sum((base * weights) @ base.T for base in bases)
    compared = (known * weights) @ known.T
    typical = 1 - np.sum(same) / compared.sum()
    differing = (compared - same + _IMAGINED_SITES * typical + _IMAGINED_DIFFERENCES) / (compared + _IMAGINED_SITES)
    return -_SATURATION * np.log1p(-np.minimum(differing, _MOST_DIFFERING) / _SATURATION).astype(float)


def _rough_rate(distances: Floats, heights: Floats, typical: float) -> float:
    """A clock rate from how much closer the older tips are to the others, kept within what the tree allows."""
    if not heights.any():
        return typical
    slope = -np.polyfit(heights / heights.max(), distances.mean(1), 1)[0]
    greatest = distances.max() / 2
    return float(np.clip(slope, greatest / _RATE_RANGE, greatest) / heights.max())


def _within_prior(problem: Problem, name: str, log_value: float) -> float:
    """A parameter's value, pulled towards its prior's middle until it is plausible there."""
    place = PLACE[name]
    if not problem.model.is_free[place]:
        return float(problem.scalars[place])
    trials = np.tile(problem.scalars, (_TRIAL_VALUES, 1))
    trials[:, place] = np.linspace(log_value, problem.scalars[place], _TRIAL_VALUES)
    with np.errstate(all="ignore"):
        densities = log_scalars_prior(np, problem.model, trials)[:, place]
    return float(trials[np.argmax(densities > densities[-1] - _PLAUSIBLE_DROP), place])


def _linked_tree(tips: Floats, meetings: Floats, rng: np.random.Generator) -> tuple[Integers, Integers, Floats]:
    """A state's parents, children and heights, from the [tips, tips] heights at which each pair would meet."""
    from scipy.cluster.hierarchy import linkage

    n_tips = len(tips)
    joins = linkage(meetings[np.triu_indices(n_tips, 1)], "average")
    parents = np.full(2 * n_tips, 2 * n_tips - 1, np.int32)
    children = np.full((2 * n_tips, 2), -1, np.int32)
    heights = np.append(tips, np.full(n_tips, np.inf))
    least_gap = joins[-1, 2] / n_tips / _GAPS_PER_TIP
    for node, (first, second, height, _) in enumerate(joins, start=n_tips):
        pair = rng.permutation([int(first), int(second)])
        children[node] = pair
        parents[pair] = node
        heights[node] = max(height, heights[pair].max()) + least_gap * rng.uniform(0.5, 1)
    children[-1, 0] = 2 * n_tips - 2
    return parents, children, heights


def starting_state(problem: Problem, rng: np.random.Generator) -> State:
    """A rough tree and parameters that suit it. The log-likelihood is yet to be filled in."""
    tips = problem.tip_heights
    scalars = problem.scalars.copy()
    distances = _distances(problem.alignment, rng)
    rate = _rough_rate(distances, tips, np.exp(scalars[PLACE["clock_rate"]])) * rng.lognormal(0, _RATE_JITTER)
    log_rate = _within_prior(problem, "clock_rate", np.log(rate))
    parents, children, heights = _linked_tree(tips, (distances / np.exp(log_rate) + tips + tips[:, None]) / 2, rng)

    log_root_height = np.log(heights[-2])
    growth = PLACE["growth_rate"]
    scalars[PLACE["clock_rate"]] = log_rate
    scalars[problem.layout.sizes] = _within_prior(problem, "pop_size", log_root_height)
    scalars[growth] = _within_prior(problem, "growth_rate", min(scalars[growth], -log_root_height))
    ends = np.ceil(np.arange(1, problem.n_groups + 1) * (len(tips) - 1) / problem.n_groups).astype(np.int32)
    return State(parents, children, heights, np.zeros_like(heights), scalars, ends, np.float64(np.nan))
