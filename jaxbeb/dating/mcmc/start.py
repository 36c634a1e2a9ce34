"""Where a run starts: average linkage on a bootstrap sample of the sites, so that runs start apart."""

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.mcmc.state import GROWTH, LATER_SIZES, POP_SIZE, RATE, State
from jaxbeb.dating.model.log_prior import log_scalars_prior
from jaxbeb.dating.model.problem import Problem


def _distances(alignment: DatedAlignment, rng: np.random.Generator) -> Floats:
    """Under Jukes and Cantor's model."""
    weights = rng.gamma(alignment.weights).astype(np.float32)
    bases = [(alignment.patterns == 1 << base).astype(np.float32) for base in range(4)]
    known = np.sum(bases, 0)
    same, compared = sum((base * weights) @ base.T for base in bases), (known * weights) @ known.T
    typical = 1 - np.sum(same) / compared.sum()  # for pairs that share no sites
    differing = (compared - same + 0.5 * typical + 0.1) / (compared + 0.5)
    return -0.75 * np.log1p(-np.minimum(differing, 0.7) / 0.75).astype(float)


def _rough_rate(distances: Floats, heights: Floats, typical: float) -> float:
    """An older tip is closer to the others. Where that does not show, the rate is put within what the tree allows."""
    if not heights.any():
        return typical
    slope, greatest = -np.polyfit(heights / heights.max(), distances.mean(1), 1)[0], distances.max() / 2
    return float(np.clip(slope, greatest / 20, greatest) / heights.max())


def _within_prior(problem: Problem, place: int, log_value: float) -> float:
    """Pulled towards the prior's middle until it is plausible there."""
    trials = np.tile(problem.scalars, (21, 1))
    trials[:, place] = np.linspace(log_value, problem.scalars[place], 21)
    with np.errstate(all="ignore"):
        densities = log_scalars_prior(np, problem.model, trials)[:, place]
    return float(trials[np.argmax(densities > densities[-1] - 20) if problem.model.is_free[place] else -1, place])


def starting_state(problem: Problem, rng: np.random.Generator) -> State:
    """Its log-likelihood is yet to be filled in."""
    from scipy.cluster.hierarchy import linkage

    tips, scalars = problem.tip_heights, problem.scalars.copy()
    n_tips, distances = len(tips), _distances(problem.alignment, rng)
    rate = _rough_rate(distances, tips, np.exp(scalars[RATE])) * rng.lognormal(0, 0.2)
    scalars[RATE] = _within_prior(problem, RATE, np.log(rate))
    meeting = (distances / np.exp(scalars[RATE]) + tips + tips[:, None]) / 2
    joins = linkage(meeting[np.triu_indices(n_tips, 1)], "average")
    parents, children = np.full(2 * n_tips, 2 * n_tips - 1, np.int32), np.full((2 * n_tips, 2), -1, np.int32)
    heights, least_gap = np.append(tips, np.full(n_tips, np.inf)), joins[-1, 2] / n_tips / 20
    for node, (first, second, height, _) in enumerate(joins, start=n_tips):
        children[node] = pair = rng.permutation([int(first), int(second)])
        parents[pair], heights[node] = node, max(height, heights[pair].max()) + least_gap * rng.uniform(0.5, 1)
    children[-1, 0] = 2 * n_tips - 2

    scalars[LATER_SIZES:] = scalars[POP_SIZE] = _within_prior(problem, POP_SIZE, np.log(heights[-2]))
    scalars[GROWTH] = _within_prior(problem, GROWTH, min(scalars[GROWTH], -np.log(heights[-2])))
    ends = np.ceil(np.arange(1, problem.n_groups + 1) * (n_tips - 1) / problem.n_groups).astype(np.int32)
    return State(parents, children, heights, np.zeros(2 * n_tips), scalars, ends, np.float64(np.nan))
