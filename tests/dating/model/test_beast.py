"""Likelihoods and priors at fixed states, against BEAST 1.10's. scripts/record_beast.py recorded its answers."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from jaxbeb.dating.evidence.estimation import problems_of
from jaxbeb.dating.inputs import read_dated_inputs
from jaxbeb.dating.mcmc.columns import columns
from jaxbeb.dating.mcmc.sampler import Sampler
from jaxbeb.dating.mcmc.state import stacked
from jaxbeb.dating.model.parameters import CLOCKS, COALESCENTS, FREQUENCY_RATIOS, PARAMETERS, PLACE
from jaxbeb.dating.settings import EvidenceRequest
from tests.dating.helpers import HELD_AS_LOGITS, as_state, held
from tests.helpers import ROOT, fasta

RECORD = json.loads((ROOT / "tests/reference/beast-1.10.json").read_text())
CASES = {case["name"]: case for case in RECORD["cases"]}
GROUP_SIZES = RECORD["group_sizes"]
PRECISIONS = {"gene": np.float32, "genome": np.float64}  # which jaxbeb chooses by itself for their sizes
OFF_CENTRE = 1.01  # a rate is set beside its category's middle, to which it must be rounded
EXACT = 1e-6


def problem_and_state(case, folder):
    """The case's model, read from files as a user's would be, and the state at which BEAST evaluated it."""
    data = RECORD["alignments"][case["alignment"]]
    values = case["values"]
    (folder / "rows.fasta").write_text(fasta(data["sequences"]))
    (folder / "dates.tsv").write_text("".join(f"{name}\t{date}\n" for name, date in data["dates"].items()))
    files = {"alignment": folder / "rows.fasta", "dates": folder / "dates.tsv"}
    priors = {name: prior for name, prior in RECORD["priors"].items() if name in values}
    request = EvidenceRequest.checked(case["settings"] | files | {"priors": priors, "skyline_groups": len(GROUP_SIZES)})
    (problem,) = problems_of(read_dated_inputs(request).alignment, request).values()

    scalars = problem.scalars.copy()
    for name, value in values.items():
        scalars[PLACE[name] if name in PLACE else problem.layout.names.index(name)] = held(name, value)
    if request.substitution.frequencies == "estimated":
        *others, t = RECORD["estimated_frequencies"]
        scalars[[PLACE[name] for name in FREQUENCY_RATIOS]] = np.log(np.array(others) / t)
    log_rates = 0.0
    if "branch_rates" in case:
        log_rates = np.append(np.log(OFF_CENTRE * np.array(case["branch_rates"]) / values["clock_rate"]), [0, 0])
    heights = np.append(problem.tip_heights, data["heights"][len(data["dates"]) :])
    return problem, as_state(np.array(data["parents"]), heights, scalars, log_rates, np.cumsum(GROUP_SIZES))


def likelihood_tolerance(problem):
    """In single precision each branch puts a relative error of about half an epsilon into a pattern's likelihood.

    Those add like a random walk over the 2n branches, and at worst with one sign over the sites.
    """
    if problem.sites.tips.dtype == np.float64:
        return EXACT
    return np.finfo(np.float32).eps * math.sqrt(2 * len(problem.tip_heights)) * problem.sites.weights.sum()


def log_change_of_variables(case, state):
    """From BEAST's density, of the parameters and rate categories, to that of what the sampler holds."""
    values = case["values"]
    change = sum(math.log(value * (1 - value) if name in HELD_AS_LOGITS else value) for name, value in values.items())
    if case["settings"]["substitution"]["frequencies"] == "estimated":
        change += np.log(RECORD["estimated_frequencies"]).sum()
    if "branch_rates" in case:
        if case["settings"]["clock"] == "uced":
            log_rates = stats.gumbel_l()  # the log of a unit exponential
        else:
            sigma = values.get("ucld_sigma") or math.sqrt(math.log1p(values["ucld_cv"] ** 2))
            log_rates = stats.norm(-(sigma**2) / 2, sigma)
        branches = len(case["branch_rates"])
        change += branches * math.log(branches) + log_rates.logpdf(state.log_rates[:-1]).sum()
    return change


@pytest.mark.parametrize("name", CASES)
def test_the_likelihood_and_prior_are_beasts(name, tmp_path):
    case = CASES[name]
    problem, state = problem_and_state(case, tmp_path)
    assert problem.sites.tips.dtype == PRECISIONS[case["alignment"]]
    sampled = Sampler(problem, (1,), False, lambda: None).evaluate(stacked([state]))
    reported = {key: series[0] for key, series in columns(problem, sampled.states).items()}
    beast = case["beast"]
    log_prior = beast["log_prior"]
    if problem.kind.coalescent == "skyline":  # BEAST leaves out the constant of its flat prior on the groups' sizes
        log_prior -= math.log(math.comb(sum(GROUP_SIZES) - 1, len(GROUP_SIZES) - 1))
    assert reported["log_likelihood"] == pytest.approx(beast["log_likelihood"], abs=likelihood_tolerance(problem))
    assert reported["log_coalescent"] == pytest.approx(beast["log_coalescent"], abs=EXACT)
    assert reported["log_prior"] == pytest.approx(log_prior, abs=EXACT)
    assert sampled.log_prior[0] == pytest.approx(log_prior + log_change_of_variables(case, state), abs=EXACT)


def test_every_clock_coalescent_and_parameter_has_been_recorded():
    """After adding one, give it a case in scripts/record_beast.py."""
    models = {(case["settings"]["clock"], case["settings"]["coalescent"]) for case in CASES.values()}
    assert models == {(clock, kind) for clock in CLOCKS for kind in COALESCENTS}
    assert {name for case in CASES.values() for name in case["values"]} >= set(PARAMETERS)
