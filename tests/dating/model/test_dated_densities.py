"""The likelihood and priors of dated trees, against BEAST's values and a plain twin."""

import json

import dendropy
import numpy as np
import pytest
from scipy import integrate, stats

from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.inputs import read_dated_inputs
from jaxbeb.dating.mcmc import state as layout
from jaxbeb.dating.mcmc.columns import columns, lineages_below
from jaxbeb.dating.mcmc.sampler import POSTERIOR, Chains
from jaxbeb.dating.mcmc.schedule import first_steps
from jaxbeb.dating.mcmc.start import starting_state
from jaxbeb.dating.mcmc.state import durations, flattened, picked, stacked
from jaxbeb.dating.model.demography import Demography, log_coalescent
from jaxbeb.dating.model.parameters import CLOCKS, COALESCENTS
from jaxbeb.dating.model.priors import read_prior
from jaxbeb.dating.model.problem import sites_of
from jaxbeb.dating.settings import EvidenceRequest
from tests.dating.helpers import LAWS, PRIORS, alignment, as_state, prior_draws, sampler_for
from tests.reference import dated as twin


@pytest.fixture(scope="module")
def dengue(shared):
    folder = shared / "reference/dengue4"
    request = EvidenceRequest.checked({"alignment": folder / "dengue4.fasta", "dates": folder / "dates.tsv"})
    return read_dated_inputs(request).alignment, json.loads((folder / "reference.json").read_text())["fixed"]


def read_tree(newick, data):
    """Parents, heights and rate categories."""
    tree = dendropy.Tree.get(data=newick, schema="newick", extract_comment_metadata=True)
    nodes = sorted(tree.leaf_nodes(), key=lambda tip: data.names.index(tip.taxon.label))
    nodes += list(tree.postorder_internal_node_iter())
    depths = np.array([node.distance_from_root() for node in nodes])
    heights = np.append(data.heights, (depths.max() - depths)[len(data.names) :])
    parents = np.array([nodes.index(node.parent_node) if node.parent_node else -1 for node in nodes])
    return parents, heights, np.array([int(node.annotations.get_value("category", 0)) for node in nodes])


def test_fixed_tree_likelihoods_are_beasts(dengue, monkeypatch):
    data, fixed = dengue
    monkeypatch.setattr("jaxbeb.dating.model.problem._SINGLE_PRECISION_UP_TO", 0)
    cases = {name: case for name, case in fixed["log_likelihood"].items() if name != "hky_g4_category_means"}
    assert len(cases) == 7
    for name, case in cases.items():
        clock = name[-4:] if name[-4:] in CLOCKS else "strict"
        values = {f"rate_{pair.lower()}": rate for pair, rate in case.get("rates", {}).items() if pair != "CT"}
        values |= {
            "kappa": case.get("kappa", 1),
            "alpha": case.get("alpha", 1e-9),
            "ucld_cv": 0.5,
            "clock_rate": 0.0008,
        }
        substitution = {
            "model": name[:3],
            "gamma_categories": 4 * ("g4" in name),
            "frequencies": [0.3, 0.2, 0.28, 0.22],
        }
        sampler = sampler_for(data, clock, priors=values, substitution=substitution)
        parents, heights, categories = read_tree(case.get("newick", fixed["newick"]), data)
        sigma = fixed["log_likelihood"]["hky_g4_ucld"]["sigma"]
        law = stats.expon() if clock == "uced" else stats.lognorm(sigma, scale=np.exp(-(sigma**2) / 2))
        log_rates = np.append(np.log(law.ppf((categories + 0.3) / 32)), 0)
        state = as_state(parents, heights, sampler.problem.scalars, log_rates, (5, 8, 16))
        (found,) = sampler.evaluate(stacked([state])).states.log_likelihood
        assert found == pytest.approx(case.get("beast", case["numpy"]), abs=1e-6), name


def test_fixed_tree_priors_are_beasts(dengue):
    data, fixed = dengue
    parents, heights, _ = read_tree(fixed["newick"], data)
    lineages = lineages_below(as_state(parents, heights, None))
    for name, case in fixed["log_coalescent"].items():
        shape = (case.get(key) for key in ("N0", "r", "p", "t50"))
        own = Demography(*shape, *(np.array(case.get(key, ())) for key in ("pop_sizes", "group_end_heights")))
        assert log_coalescent(np, name.split("_")[0], own, heights, lineages) == pytest.approx(case["beast"], abs=1e-6)

    case, terms = fixed["log_coalescent"]["skyline"], fixed["log_prior_terms"]
    values = {"pop_size": 15, "kappa": 15, "alpha": 0.25, "clock_rate": 0.0008}
    problem = sampler_for(data, "uced", "skyline", priors=values, substitution="HKY+G4", skyline_groups=4).problem
    problem.scalars[layout.LATER_SIZES :] = np.log(case["pop_sizes"][1:])
    found = columns(problem, as_state(parents, heights, problem.scalars, 0.0, np.cumsum(case["group_sizes"])))
    expected = case["beast"] + sum(term["beast"] for term in terms.values()) - np.log(15 * 14 * 13 / 6)
    assert found["log_prior"] == pytest.approx(expected, abs=1e-6)


def twin_log_likelihood(problem, state):
    values, data = np.exp(state.scalars), problem.alignment
    frequencies = np.append(values[layout.FREQUENCIES : layout.FREQUENCIES + 3], 1)
    rates = np.insert(values[layout.GTR : layout.GTR + 5], 4, 1) * values[layout.KAPPA] ** np.array([0, 1, 0, 0, 1, 0])
    speeds = twin.site_rates(
        max(values[layout.ALPHA], 0.002), 4, values[layout.INVARIANT] / (1 + values[layout.INVARIANT])
    )
    relative = twin.branch_rate(problem.kind.clock, state.log_rates[:-1], values[layout.SPREAD], 2 * state.n_tips - 2)
    lengths = durations(state) * relative * values[layout.RATE]
    return twin.log_likelihood(
        state.parents[:-1], lengths, data.allowed, data.weights, frequencies / frequencies.sum(), rates, *speeds
    )


@pytest.mark.parametrize(
    ("clock", "model", "batched"), [("strict", "HKY", False), ("uced", "GTR", False), ("ucld", "GTR", True)]
)
def test_likelihoods_that_were_only_updated_are_the_twins(clock, model, batched):
    rng = np.random.default_rng(1)
    substitution = {"model": model, "invariant_sites": True, "frequencies": "estimated"}
    sampler = sampler_for(alignment(rng), clock, batched=batched, substitution=substitution)
    starts = sampler.evaluate(stacked([starting_state(sampler.problem, rng) for _ in range(3)])).states
    chains = Chains(starts, np.tile(4 * first_steps(sampler.problem), (3, 1)))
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
        chains = Chains(starts, np.tile(first_steps(sampler.problem), (5, 1)))
        found.append(sampler.run(chains, np.tile(POSTERIOR, (5, 3, 1)), 1, rng)[0].states)
    assert (found[0].parents == found[1].parents).all()
    assert found[0].heights == pytest.approx(found[1].heights)


@pytest.mark.parametrize("log_rate", [-60.0, 0.0, 60.0])
@pytest.mark.parametrize("log_alpha", [-50.0, 50.0])
def test_the_likelihood_is_finite_far_out_in_the_priors(log_rate, log_alpha):
    rng = np.random.default_rng(4)
    sampler = sampler_for(alignment(rng), "ucld")
    states = prior_draws(sampler.problem, 4, rng)
    states.scalars[:, [layout.RATE, layout.ALPHA]] = log_rate, log_alpha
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
        values, is_free, nodes = np.exp(state.scalars), sampler.problem.model.is_free, np.sort(state.heights[6:-1])
        values[[layout.INVARIANT, layout.ANCESTRAL]] /= 1 + values[[layout.INVARIANT, layout.ANCESTRAL]]
        (size, r, p, t50), sizes = values[layout.POP_SIZE : layout.LATER_SIZES], values[[layout.POP_SIZE, -2, -1]]
        size_at = {
            "constant": lambda t, size=size: size,
            "exponential": lambda t, size=size, r=r: size * np.exp(-r * t),
            "expansion": lambda t, size=size, r=r, p=p: size * (p + (1 - p) * np.exp(-r * t)),
            "logistic": lambda t, size=size, r=r, t50=t50: size / (1 + np.expm1(r * t) / np.expm1(r * t50)),
            "skyline": lambda t, sizes=sizes, ends=nodes[state.group_ends - 1]: sizes[np.searchsorted(ends, t)],
        }[kind]
        expected, sigma = twin.log_coalescent(state.heights[:6], nodes, size_at), values[layout.SPREAD]
        for place in (place for place in LAWS if is_free[place]):
            slope = values[place] * (1 - values[place] * (place in (layout.INVARIANT, layout.ANCESTRAL)))
            expected += LAWS[place].logpdf(values[place]) + np.log(slope)
        frequencies = np.append(values[layout.FREQUENCIES : layout.FREQUENCIES + 3], 1)
        expected += np.log(6 * np.prod(frequencies / frequencies.sum()))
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
