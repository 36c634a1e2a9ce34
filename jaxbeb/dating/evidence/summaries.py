"""From what was sampled to the records of results.json."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.evidence import estimators, ladder
from jaxbeb.dating.evidence.estimation import Finding
from jaxbeb.dating.mcmc.clades import sampled_clades
from jaxbeb.dating.mcmc.columns import branch_rates, columns, demography_in
from jaxbeb.dating.mcmc.diagnostics import each_run, highest_density, mixing
from jaxbeb.dating.mcmc.posterior import varies
from jaxbeb.dating.mcmc.state import State, flattened
from jaxbeb.dating.model.demography import curve
from jaxbeb.dating.model.parameters import ESTIMATORS
from jaxbeb.dating.model.problem import Problem
from jaxbeb.dating.results import (
    BayesFactor,
    Estimated,
    Measured,
    ModelEvidence,
    PathCurve,
    PopulationCurve,
    Summary,
    SummaryTree,
)

_FROM_POSTERIOR = {
    "hme": estimators.harmonic_mean,
    "shme": estimators.stabilised_harmonic_mean,
    "aicm": estimators.aicm,
}
_FROM_LADDER = {"ps": estimators.path_sampling, "ss": estimators.stepping_stone}
_TRACED = ("log_likelihood", "root_height", "clock_rate")
_TRACE_POINTS = 256
_CURVE_POINTS = 60
_CLADE_DISAGREEMENT = 0.5
_GREATEST_LOG_SIZE = 700  # whose exponential is still finite


def _measured(found: estimators.MonteCarloEstimate) -> Measured:
    return Measured(*(float(value) if math.isfinite(value) else None for value in (found.value, found.se)))


def estimates_of(found: Finding, wanted: Sequence[str]) -> dict[str, Estimated]:
    """The wanted estimators of one model, and gss always: from all the runs, and from each."""
    runs = each_run(found.progress.runs)
    log_likelihoods = found.sampled().states.log_likelihood
    estimates = {name: [method(log_likelihoods[run]) for run in runs] for name, method in _FROM_POSTERIOR.items()}
    if set(wanted) & set(_FROM_LADDER):
        powers, rungs = ladder.rung_samples(found.progress)
        estimates |= {name: [method(powers, rungs[:, run]) for run in runs] for name, method in _FROM_LADDER.items()}
    estimates["gss"] = found.log_marginal_likelihood
    measured = {name: list(map(_measured, estimates[name])) for name in ESTIMATORS if name in (*wanted, "gss")}
    return {name: Estimated(pooled.estimate, pooled.se, tuple(each)) for name, (pooled, *each) in measured.items()}


def _summary(series: Floats) -> Summary:
    size, r_hat = mixing(series) if varies(series) else (None, None)
    lower, upper = map(float, highest_density(series.ravel()))
    sd = float(series.std(ddof=1)) if varies(series) else 0.0
    return Summary(float(series.mean()), sd, float(np.median(series)), lower, upper, size, r_hat)


def _population(problem: Problem, states: State) -> PopulationCurve:
    heights = np.linspace(0, np.median(states.heights[:, :-1].max(1)), _CURVE_POINTS)
    with np.errstate(all="ignore"):
        log_sizes, _ = curve(np, problem.kind.coalescent, demography_in(states), heights)
        sizes = np.exp(np.clip(log_sizes, -_GREATEST_LOG_SIZE, _GREATEST_LOG_SIZE)).T
    return PopulationCurve(heights, np.median(sizes, 1), *highest_density(sizes))


def _ancestor_heights(states: State, best: int) -> Floats:
    """[2n - 1, trees]: in each tree, the height of the common ancestor of each of one tree's clades."""
    trees = np.arange(len(states.heights))
    n_tips = states.n_tips
    ancestors = np.tile(np.arange(2 * n_tips - 1)[:, None], len(trees))
    for node in n_tips + np.argsort(states.heights[best, n_tips:-1]):
        first, second = ancestors[states.children[best, node]]
        while (apart := first != second).any():
            is_lower = states.heights[trees, first] <= states.heights[trees, second]
            first = np.where(apart & is_lower, states.parents[trees, first], first)
            second = np.where(apart & ~is_lower, states.parents[trees, second], second)
        ancestors[node] = first
    return states.heights[trees, ancestors]


def summary_tree(problem: Problem, samples: State) -> tuple[SummaryTree, float]:
    """The maximum clade credibility tree, and the most that two runs differ on any clade's probability.

    Heights are those of common ancestors (Heled and Bouckaert 2013), so that no branch is negative.
    """
    states = flattened(samples)
    keys = sampled_clades(states).keys
    _, clades, counts = np.unique(keys, return_inverse=True, return_counts=True)
    clades = clades.reshape(keys.shape)  # [trees, 2n - 1]: each node's clade, by number
    best = int(np.log(counts[clades]).sum(1).argmax())
    heights = _ancestor_heights(states, best)
    lower, upper = highest_density(heights)
    mean_rates = np.bincount(clades.ravel(), branch_rates(problem, states).ravel()) / counts
    tree = SummaryTree(
        parents=np.where(states.parents[best, :-1] == states.above_root, -1, states.parents[best, :-1]),
        heights=np.median(heights, 1),
        hpd_lower=lower,
        hpd_upper=upper,
        support=counts[clades[best]] / len(keys),
        rates=mean_rates[clades[best]],
    )
    runs = len(samples.heights)
    by_run = np.array([np.bincount(run, minlength=len(counts)) for run in clades.reshape(runs, -1)]) * runs / len(keys)
    return tree, float(np.ptp(by_run, axis=0).max())


def model_evidence(
    name: str, findings: Mapping[str, Finding], wanted: Sequence[str], files: Sequence[str]
) -> ModelEvidence:
    """The record of one model. Its probability is among all the `findings`."""
    found = findings[name]
    problem, samples = found.sampled()
    series = columns(problem, samples)
    stride = math.ceil(samples.log_likelihood.shape[1] / _TRACE_POINTS)
    values = np.array([one.log_marginal_likelihood[0].value for one in findings.values()])
    with np.errstate(invalid="ignore"):
        probability = math.exp(found.log_marginal_likelihood[0].value - np.logaddexp.reduce(values))
    path = None
    if set(wanted) & set(_FROM_LADDER):
        powers, rungs = ladder.rung_samples(found.progress)
        path = PathCurve(powers, rungs.mean(2).T, estimators.quadrature_bias(powers, rungs))
    tree, disagreement = summary_tree(problem, samples)
    unmet = list(found.unmet)
    if disagreement > _CLADE_DISAGREEMENT:
        unmet.append(f"the runs differ by {disagreement:.2f} on a clade's probability")
    return ModelEvidence(
        clock=problem.kind.clock,
        coalescent=problem.kind.coalescent,
        use_dates=problem.kind.use_dates,
        priors={parameter: str(prior) for parameter, prior in problem.priors.items()},
        log_marginal_likelihood=_measured(found.log_marginal_likelihood[0]),
        probability=None if math.isnan(probability) else probability,
        shares_trees_with=None if found.anchor == name else found.anchor,
        estimators=estimates_of(found, wanted),
        posterior={key: _summary(column) for key, column in series.items()},
        sweeps=dict(found.progress.sweeps),
        unmet=tuple(unmet),
        traces={key: series[key][:, ::stride] for key in _TRACED},
        population=_population(problem, flattened(samples)),
        tree=tree,
        files=tuple(files),
        path=path,
    )


def bayes_factors(findings: Mapping[str, Finding]) -> Iterator[BayesFactor]:
    """Every pair of models, the better first. Two with one anchor share its error, which cancels."""
    totals = {name: one.log_marginal_likelihood[0] for name, one in findings.items()}
    for better, worse in combinations(sorted(totals, key=lambda name: -totals[name].value), 2):
        is_shared = findings[better].anchor == findings[worse].anchor
        first, second = (findings[name].from_anchor[0] if is_shared else totals[name] for name in (better, worse))
        factor = _measured(first.plus(second._replace(value=-second.value)))
        yield BayesFactor(better, worse, factor.estimate, factor.se)
