"""The quantities that are reported for each sampled state, on the host."""

import math

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.mcmc.state import FREQUENCIES, LATER_SIZES, RATE, State, durations
from jaxbeb.dating.model.clocks import relative_rates, sigma_of
from jaxbeb.dating.model.demography import Demography, log_coalescent
from jaxbeb.dating.model.log_prior import demography_of, log_scalars_prior, values_of
from jaxbeb.dating.model.parameters import NUCLEOTIDES
from jaxbeb.dating.model.problem import Problem, place_of
from jaxbeb.dating.model.substitution import frequencies_of


def branch_rates(problem: Problem, states: State) -> Floats:
    """[..., 2n - 1]."""
    sigma, quantiles = sigma_of(np, problem.model, states.scalars)[..., None], problem.sites.normal_quantiles
    relative = relative_rates(np, problem.model, quantiles, sigma, states.log_rates[..., :-1])
    return relative * np.exp(states.scalars[..., RATE, None])


def lineages_below(states: State) -> Integers:
    """[..., 2n - 1]."""
    order = np.argsort(states.heights[..., :-1], kind="stable")
    changes, counts = np.where(order < states.n_tips, 1, -1), np.empty_like(order)
    np.put_along_axis(counts, order, changes.cumsum(-1) - changes, -1)
    return counts


def demography_in(states: State) -> Demography:
    ends = np.take_along_axis(np.sort(states.heights[..., states.n_tips : -1]), states.group_ends - 1, -1)
    return demography_of(np, states.scalars, ends)


def log_genealogy(problem: Problem, states: State, lineages: Integers) -> Floats:
    with np.errstate(all="ignore"):
        return log_coalescent(np, problem.kind.coalescent, demography_in(states), states.heights[..., :-1], lineages)


def columns(problem: Problem, states: State) -> dict[str, Floats]:
    """The densities are with respect to the parameters themselves and the rate categories, as in BEAST."""
    model, kind, (log_values, log_rest) = problem.model, problem.kind, values_of(np, states.scalars)
    lengths, rates = durations(states), branch_rates(problem, states)
    found = {"root_height": states.heights[..., :-1].max(-1), "tree_length": lengths.sum(-1)}
    if kind.use_dates and problem.alignment.dates is not None:
        found["tmrca"] = problem.alignment.dates.max() - found["root_height"]
    found |= {name: np.exp(log_values[..., place_of(name)]) for name in problem.priors}
    if kind.clock == "ucld":
        found["ucld_sigma"] = sigma_of(np, model, states.scalars)
        found["ucld_cv"] = np.sqrt(np.expm1(found["ucld_sigma"] ** 2))
    if kind.clock != "strict":
        found["mean_rate"] = (rates * lengths).sum(-1) / found["tree_length"]
        found["rate_cv"] = rates.std(-1, ddof=1, where=lengths > 0) / rates.mean(-1, where=lengths > 0)
    if model.is_free[FREQUENCIES]:
        frequencies = frequencies_of(np, states.scalars)
        found |= {f"frequency_{base.lower()}": frequencies[..., k] for k, base in enumerate(NUCLEOTIDES)}
    if kind.coalescent == "skyline":
        found |= {f"pop_size_{k + 2}": np.exp(log_values[..., LATER_SIZES + k]) for k in range(problem.n_groups - 1)}
    terms = log_scalars_prior(np, model, states.scalars) - (log_values + log_rest) * model.is_free
    terms[..., FREQUENCIES : FREQUENCIES + 3] = 0
    branches, coalescent = 2 * states.n_tips - 2, log_genealogy(problem, states, lineages_below(states))
    prior = terms.sum(-1) + model.log_constant + coalescent - (kind.clock != "strict") * branches * math.log(branches)
    return found | {
        "log_likelihood": states.log_likelihood,
        "log_coalescent": coalescent,
        "log_prior": prior,
        "log_joint": prior + states.log_likelihood,
    }
