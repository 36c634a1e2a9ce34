"""The quantities that are reported for each sampled state, on the host."""

import math

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.mcmc.state import State, durations
from jaxbeb.dating.model.clocks import relative_rates, sigma_of
from jaxbeb.dating.model.demography import Demography, log_coalescent
from jaxbeb.dating.model.log_prior import demography_of, log_scalars_prior, log_values_of
from jaxbeb.dating.model.parameters import NUCLEOTIDES, PLACE
from jaxbeb.dating.model.problem import Problem
from jaxbeb.dating.model.substitution import frequencies_of


def branch_rates(problem: Problem, states: State) -> Floats:
    """[..., 2n - 1]: the rate of the branch above each node, in substitutions per site and unit of time."""
    sigma = sigma_of(np, problem.model, states.scalars)[..., None]
    relative = relative_rates(np, problem.model, problem.sites.normal_quantiles, sigma, states.log_rates[..., :-1])
    return relative * np.exp(states.scalars[..., PLACE["clock_rate"], None])


def lineages_below(states: State) -> Integers:
    """[..., 2n - 1]: how many lineages there are just below each node."""
    order = np.argsort(states.heights[..., :-1], kind="stable")
    changes = np.where(order < states.n_tips, 1, -1)
    counts = np.empty_like(order)
    np.put_along_axis(counts, order, changes.cumsum(-1) - changes, -1)
    return counts


def demography_in(states: State) -> Demography:
    """The coalescent's parameters, with the heights at which a skyline's groups end."""
    ends = np.take_along_axis(np.sort(states.heights[..., states.n_tips : -1]), states.group_ends - 1, -1)
    return demography_of(np, states.scalars, ends)


def log_genealogy(problem: Problem, states: State, lineages: Integers) -> Floats:
    """The coalescent's log density of each state's tree."""
    with np.errstate(all="ignore"):
        return log_coalescent(np, problem.kind.coalescent, demography_in(states), states.heights[..., :-1], lineages)


def columns(problem: Problem, states: State) -> dict[str, Floats]:
    """Each reported quantity by name, in the shape of the states' leading axes."""
    model, kind, layout = problem.model, problem.kind, problem.layout
    values = np.exp(log_values_of(np, states.scalars)[0])
    lengths = durations(states)
    found = {"root_height": states.heights[..., :-1].max(-1), "tree_length": lengths.sum(-1)}
    if kind.use_dates and problem.alignment.dates is not None:
        found["tmrca"] = problem.alignment.dates.max() - found["root_height"]
    found |= {name: values[..., PLACE[name]] for name in problem.priors}
    if kind.clock == "ucld":
        found["ucld_sigma"] = sigma_of(np, model, states.scalars)
        found["ucld_cv"] = np.sqrt(np.expm1(found["ucld_sigma"] ** 2))
    if kind.clock != "strict":
        rates = branch_rates(problem, states)
        found["mean_rate"] = (rates * lengths).sum(-1) / found["tree_length"]
        found["rate_cv"] = rates.std(-1, ddof=1, where=lengths > 0) / rates.mean(-1, where=lengths > 0)
    if model.is_free[layout.is_frequency].any():
        frequencies = frequencies_of(np, states.scalars)
        found |= {f"frequency_{base.lower()}": frequencies[..., index] for index, base in enumerate(NUCLEOTIDES)}
    if kind.coalescent == "skyline":
        found |= {layout.names[place]: values[..., place] for place in layout.sizes[1:]}
    return found | _densities(problem, states)


def _densities(problem: Problem, states: State) -> dict[str, Floats]:
    """As in BEAST, these are with respect to the untransformed parameters and the branches' rate categories."""
    model = problem.model
    log_values, log_rest = log_values_of(np, states.scalars)
    terms = log_scalars_prior(np, model, states.scalars) - np.where(model.is_free, log_values + log_rest, 0.0)
    terms[..., problem.layout.is_frequency] = 0  # their Dirichlet's whole density is in the constant
    coalescent = log_genealogy(problem, states, lineages_below(states))
    prior = terms.sum(-1) + model.log_constant + coalescent
    if problem.kind.clock != "strict":
        n_branches = 2 * states.n_tips - 2
        prior -= n_branches * math.log(n_branches)
    return {
        "log_likelihood": states.log_likelihood,
        "log_coalescent": coalescent,
        "log_prior": prior,
        "log_joint": prior + states.log_likelihood,
    }
