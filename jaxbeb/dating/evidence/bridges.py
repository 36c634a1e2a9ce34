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
from jaxbeb.dating.evidence.estimators import MonteCarloEstimate, bridge
from jaxbeb.dating.evidence.reference_fit import random_group_ends
from jaxbeb.dating.evidence.student import Student
from jaxbeb.dating.mcmc.columns import lineages_below, log_genealogy
from jaxbeb.dating.mcmc.diagnostics import each_run
from jaxbeb.dating.mcmc.state import State, flattened, picked, thinned
from jaxbeb.dating.model.log_prior import log_scalars_prior
from jaxbeb.dating.model.parameters import DEMOGRAPHIC
from jaxbeb.dating.model.problem import Problem

_DRAWS = 24  # of the coalescent's parameters, for each tree
_MOST_TREES = 1024
_VALUES_AT_ONCE = 2**16


class Sampled(NamedTuple):
    """A model and its posterior sample."""

    problem: Problem
    states: State  # [runs, samples]


def can_share(first: Problem, second: Problem) -> bool:
    """Whether two models differ in nothing but the coalescent and its priors."""

    def rest(problem: Problem) -> object:
        demographic = DEMOGRAPHIC[problem.kind.coalescent]
        priors = {name: prior for name, prior in problem.priors.items() if name not in demographic}
        return problem.kind.clock, problem.kind.use_dates, priors

    return rest(first) == rest(second)


def _log_marginal(model: Sampled, trees: State, are_its_own: bool, rng: np.random.Generator) -> Floats:
    """[trees]: each one's log prior density with the coalescent's parameters integrated out, up to log `_DRAWS`."""
    problem = model.problem
    count = len(trees.heights)
    is_drawn = problem.model.is_free & problem.layout.affecting("coalescent")
    proposal = Student.fitted(flattened(model.states).scalars[:, is_drawn])
    scalars = np.tile(problem.scalars, (count, _DRAWS, 1))
    scalars[..., is_drawn] = proposal.draw(count * _DRAWS, rng).reshape(count, _DRAWS, -1)
    ends = np.repeat(trees.group_ends[:, None], _DRAWS, 1)
    if problem.kind.coalescent == "skyline":
        ends = random_group_ends(problem, count * _DRAWS, rng).reshape(ends.shape)
    if are_its_own:
        scalars[:, 0] = trees.scalars
        ends[:, 0] = trees.group_ends

    with np.errstate(all="ignore"):
        weights = log_scalars_prior(np, problem.model, scalars)[..., is_drawn].sum(-1)
    weights -= proposal.log_density(scalars[..., is_drawn])
    paired = jax.tree.map(lambda leaf: leaf[:, None], trees)._replace(scalars=scalars, group_ends=ends)
    lineages = lineages_below(paired)
    stride = max(_VALUES_AT_ONCE // (_DRAWS * trees.above_root), 1)
    for first in range(0, count, stride):
        part = slice(first, first + stride)
        weights[part] += log_genealogy(problem, picked(paired, part), lineages[part])
    return logsumexp(np.where(np.isnan(weights), -np.inf, weights), 1)


def log_bayes_factor(model: Sampled, against: Sampled, rng: np.random.Generator) -> list[MonteCarloEstimate]:
    """The log Bayes factor of `model` over `against`: from all the runs, and then from each."""

    def log_weights(source: Sampled) -> Floats:
        states = thinned(source.states, _MOST_TREES)
        trees = flattened(states)
        under_model = _log_marginal(model, trees, model is source, rng)
        under_other = _log_marginal(against, trees, against is source, rng)
        return (under_model - under_other).reshape(states.log_likelihood.shape)

    forward = log_weights(against)
    backward = log_weights(model)
    return [bridge([forward[run]], [backward[run]]) for run in each_run(len(forward))]
