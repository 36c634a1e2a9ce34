"""The likelihood and priors of dated trees, against a plain twin."""

import numpy as np
import pytest
from scipy import integrate, stats

from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.mcmc.sampler import POSTERIOR, Chains
from jaxbeb.dating.mcmc.schedule import first_steps
from jaxbeb.dating.mcmc.start import starting_state
from jaxbeb.dating.mcmc.state import durations, flattened, picked, stacked
from jaxbeb.dating.model.parameters import COALESCENTS, PLACE
from jaxbeb.dating.model.priors import read_prior
from jaxbeb.dating.model.problem import sites_of
from tests.dating.helpers import HELD_AS_LOGITS, PRIORS, SCIPY_PRIORS, alignment, prior_draws, sampler_for
from tests.reference import dated as twin


def values_in(problem, state):
    """Each parameter's own value, by name."""
    values = dict(zip(problem.layout.names, np.exp(state.scalars), strict=True))
    return values | {name: values[name] / (1 + values[name]) for name in HELD_AS_LOGITS}


def frequencies_in(values):
    ratios = np.array([values["a_to_t"], values["c_to_t"], values["g_to_t"], 1])
    return ratios / ratios.sum()


def twin_log_likelihood(problem, state):
    values = values_in(problem, state)
    rates = np.array([values.get(f"rate_{pair}", 1) for pair in ("ac", "ag", "at", "cg", "ct", "gt")])
    rates[[1, 4]] *= values["kappa"]
    speeds = twin.site_rates(max(values["alpha"], 0.002), 4, values["p_invariant"])
    relative = twin.branch_rate(problem.kind.clock, state.log_rates[:-1], values["ucld_sigma"], 2 * state.n_tips - 2)
    lengths = durations(state) * relative * values["clock_rate"]
    data = problem.alignment
    return twin.log_likelihood(
        state.parents[:-1], lengths, data.allowed, data.weights, frequencies_in(values), rates, *speeds
    )


@pytest.mark.parametrize(
    ("clock", "model", "batched"), [("strict", "HKY", False), ("uced", "GTR", False), ("ucld", "GTR", True)]
)
def test_likelihoods_that_were_only_updated_are_the_twins(clock, model, batched):
    rng = np.random.default_rng(1)
    substitution = {"model": model, "invariant_sites": True, "frequencies": "estimated"}
    sampler = sampler_for(alignment(rng), clock, batched=batched, substitution=substitution)
    starts = sampler.evaluate(stacked([starting_state(sampler.problem, rng) for _ in range(3)])).states
    chains = Chains(starts, np.tile(4 * first_steps(sampler.problem.layout), (3, 1)))
    found = sampler.run(chains, np.tile([0.1, 1.0, 0.0], (3, 12, 1)), 1, rng)[1]
    states = flattened(found.states)
    assert len(np.unique(states.parents, axis=0)) > 10
    expected = [twin_log_likelihood(sampler.problem, picked(states, index)) for index in range(36)]
    assert states.log_likelihood == pytest.approx(expected, abs=1e-3)
    assert found.log_prior.ravel() == pytest.approx(sampler.evaluate(states).log_prior, abs=1e-9)


def test_a_batch_takes_the_same_steps_as_single_chains():
    rng, found = np.random.default_rng(2), []
    data = alignment(rng)
    for batched in (False, True):
        sampler, rng = sampler_for(data, "ucld", "skyline", batched), np.random.default_rng(3)
        starts = sampler.evaluate(prior_draws(sampler.problem, 5, rng)).states
        chains = Chains(starts, np.tile(first_steps(sampler.problem.layout), (5, 1)))
        found.append(sampler.run(chains, np.tile(POSTERIOR, (5, 3, 1)), 1, rng)[0].states)
    assert (found[0].parents == found[1].parents).all()
    assert found[0].heights == pytest.approx(found[1].heights)


@pytest.mark.parametrize("log_rate", [-60.0, 0.0, 60.0])
@pytest.mark.parametrize("log_alpha", [-50.0, 50.0])
def test_the_likelihood_is_finite_far_out_in_the_priors(log_rate, log_alpha):
    rng = np.random.default_rng(4)
    sampler = sampler_for(alignment(rng), "ucld")
    states = prior_draws(sampler.problem, 4, rng)
    states.scalars[:, [PLACE["clock_rate"], PLACE["alpha"]]] = log_rate, log_alpha
    found = sampler.evaluate(states).states.log_likelihood
    assert (np.isfinite(found) & (found < 0)).all()


def test_long_genomes_get_double_precision():
    data = alignment(np.random.default_rng(5))
    genome = DatedAlignment(data.names, data.patterns, data.weights * 1e4, data.dates)
    assert (sites_of(data, 4).tips.dtype, sites_of(genome, 4).tips.dtype) == (np.float32, np.float64)


@pytest.mark.parametrize("kind", COALESCENTS)
def test_the_prior_is_the_twins(kind):
    sampler = sampler_for(alignment(), "ucld", kind)
    states = prior_draws(sampler.problem, 4, np.random.default_rng(6))
    for index, found in enumerate(sampler.evaluate(states).log_prior):
        state = picked(states, index)
        values = values_in(sampler.problem, state)
        nodes = np.sort(state.heights[6:-1])
        size, r, p, t50 = (values[name] for name in ("pop_size", "growth_rate", "ancestral_proportion", "t50"))
        sizes = np.array([size, values["pop_size_2"], values["pop_size_3"]])
        size_at = {
            "constant": lambda t, size=size: size,
            "exponential": lambda t, size=size, r=r: size * np.exp(-r * t),
            "expansion": lambda t, size=size, r=r, p=p: size * (p + (1 - p) * np.exp(-r * t)),
            "logistic": lambda t, size=size, r=r, t50=t50: size / (1 + np.expm1(r * t) / np.expm1(r * t50)),
            "skyline": lambda t, sizes=sizes, ends=nodes[state.group_ends - 1]: sizes[np.searchsorted(ends, t)],
        }[kind]
        expected = twin.log_coalescent(state.heights[:6], nodes, size_at)
        for name in sampler.problem.priors:
            jacobian = values[name] * (1 - values[name]) if name in HELD_AS_LOGITS else values[name]
            expected += SCIPY_PRIORS[name].logpdf(values[name]) + np.log(jacobian)
        expected += np.log(6 * np.prod(frequencies_in(values)))
        sigma = values["ucld_sigma"]
        expected += stats.norm(-(sigma**2) / 2, sigma).logpdf(state.log_rates[:-1]).sum()
        if kind == "skyline":
            expected += (stats.expon(scale=sizes[:-1]).logpdf(sizes[1:]) + np.log(sizes[1:])).sum() - np.log(6)
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", PRIORS)
def test_each_family_of_priors_has_mass_one(name):
    terms = read_prior(name, PRIORS[name]).terms()

    def density(v):
        powers = v**terms.log_power * abs(1 - v) ** terms.rest_power
        return powers * np.exp(
            terms.constant - terms.linear * v - terms.square * v**2 - terms.log_square * (np.log(v) - terms.centre) ** 2
        )

    upper = min(terms.upper, 1 if name in ("p_invariant", "clock_rate") else 200)
    assert integrate.quad(density, terms.lower, upper, points=[terms.lower + 0.02])[0] == pytest.approx(1, abs=1e-6)
