"""The Bayes factor between two demographic models, from their posterior trees alone.

They have the same likelihood, so a tree's weight is the ratio of its two prior densities, with each model's own
parameters integrated out. That is done by importance sampling. Counting a tree's own parameters among the draws makes
the bridge exact however few they are.
"""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.evidence.estimators import Estimate, bridge
from jaxbeb.dating.evidence.reference_fit import random_group_ends
from jaxbeb.dating.evidence.student import Student
from jaxbeb.dating.mcmc.columns import lineages_below, log_genealogy
from jaxbeb.dating.mcmc.diagnostics import each_run
from jaxbeb.dating.mcmc.state import POP_SIZE, State, flattened, picked
from jaxbeb.dating.model.log_prior import log_scalars_prior
from jaxbeb.dating.model.parameters import DEMOGRAPHIC
from jaxbeb.dating.model.problem import Problem

_DRAWS = 24
_MOST_TREES = 1024
_VALUES_AT_ONCE = 2**16


class Sampled(NamedTuple):
    problem: Problem
    states: State  # [runs, samples]


def can_share(first: Problem, second: Problem) -> bool:
    def rest(problem: Problem) -> object:
        priors = {name: own for name, own in problem.priors.items() if name not in DEMOGRAPHIC[problem.kind.coalescent]}
        return problem.kind.clock, problem.kind.use_dates, priors

    return rest(first) == rest(second)


def _log_marginal(model: Sampled, trees: State, are_its_own: bool, rng: np.random.Generator) -> Floats:
    problem, count = model.problem, len(trees.heights)
    is_drawn = problem.model.is_free & (np.arange(len(problem.scalars)) >= POP_SIZE)
    proposal = Student.fitted(flattened(model.states).scalars[:, is_drawn])
    scalars = np.tile(problem.scalars, (count, _DRAWS, 1))
    scalars[..., is_drawn] = proposal.draw(count * _DRAWS, rng).reshape(count, _DRAWS, -1)
    is_skyline = problem.kind.coalescent == "skyline"
    ends = np.repeat(trees.group_ends[:, None], _DRAWS, 1)
    ends = random_group_ends(problem, count * _DRAWS, rng).reshape(ends.shape) if is_skyline else ends
    if are_its_own:
        scalars[:, 0], ends[:, 0] = trees.scalars, trees.group_ends
    with np.errstate(all="ignore"):
        weights = log_scalars_prior(np, problem.model, scalars)[..., is_drawn].sum(-1)
    weights -= proposal.log_density(scalars[..., is_drawn])
    paired = jax.tree.map(lambda leaf: leaf[:, None], trees)._replace(scalars=scalars, group_ends=ends)
    lineages, stride = lineages_below(paired), max(_VALUES_AT_ONCE // (_DRAWS * trees.above_root), 1)
    for part in (slice(first, first + stride) for first in range(0, count, stride)):
        weights[part] += log_genealogy(problem, picked(paired, part), lineages[part])
    return logsumexp(np.where(np.isnan(weights), -np.inf, weights), 1)


def log_bayes_factor(model: Sampled, against: Sampled, rng: np.random.Generator) -> list[Estimate]:
    """From all the runs, and then from each."""
    sides = []
    for source in (against, model):
        thinned = picked(source.states, np.s_[:, :: -(-source.states.log_likelihood.size // _MOST_TREES)])
        own, other = (_log_marginal(one, flattened(thinned), one is source, rng) for one in (model, against))
        sides.append((own - other).reshape(thinned.log_likelihood.shape))
    return [bridge([sides[0][run]], [sides[1][run]]) for run in each_run(len(sides[0]))]
