"""Small dated problems. All but the three-tip ones have one shape, so that one compiled sampler serves them."""

import numpy as np
from scipy import stats

from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.evidence.estimation import problems_of
from jaxbeb.dating.mcmc.sampler import Sampler
from jaxbeb.dating.mcmc.state import State, stacked
from jaxbeb.dating.model.demography import Demography
from jaxbeb.dating.model.parameters import FREQUENCY_RATIOS, PLACE
from jaxbeb.dating.settings import EvidenceSettings
from jaxbeb.dating.simulate.genealogy import simulate_genealogy

DATES = np.array([2000.0, 2000.0, 1999.0, 1997.5, 1997.5, 1994.0])
NAMES = tuple("ABCDEF")
GROUPS = 3
PRIORS = {
    "clock_rate": "lognormal(-4, 0.6)",
    "kappa": "gamma(3, 1.5)",
    "alpha": "exponential(0.8)",
    "p_invariant": "beta(2, 5)",
    "pop_size": "lognormal(1.5, 0.5)",
    "growth_rate": "exponential(0.15)",
    "ancestral_proportion": "loguniform(0.05, 1)",
    "t50": "normal(3, 4)",
    "ucld_sigma": "uniform(0.1, 1.2)",
}
SCIPY_PRIORS = {  # the same, in SciPy's terms
    "clock_rate": stats.lognorm(0.6, scale=np.exp(-4)),
    "kappa": stats.gamma(3, scale=1.5),
    "alpha": stats.expon(scale=0.8),
    "p_invariant": stats.beta(2, 5),
    "pop_size": stats.lognorm(0.5, scale=np.exp(1.5)),
    "growth_rate": stats.expon(scale=0.15),
    "ancestral_proportion": stats.loguniform(0.05, 1),
    "t50": stats.truncnorm(-0.75, np.inf, 3, 4),
    "ucld_sigma": stats.uniform(0.1, 1.1),
}
HELD_AS_LOGITS = ("p_invariant", "ancestral_proportion")
RICH = {"model": "HKY", "invariant_sites": True, "frequencies": "estimated"}


def alignment(rng=None):
    """Without `rng` every base is missing, so the likelihood is 1, yet the moves act as on real data."""
    patterns = np.full((6, 12), 15) if rng is None else rng.choice([1, 2, 4, 8, 1, 1, 1, 5, 15], (6, 12))
    patterns[:, :2] = patterns[:1, :2]
    return DatedAlignment(NAMES, patterns.astype(np.uint8), np.arange(12, 0, -1.0) * (10 if rng is None else 1), DATES)


def sampler_for(data, clock="strict", coalescent="constant", batched=False, **settings):
    given = {"priors": PRIORS, "substitution": RICH, "skyline_groups": GROUPS, "clock": clock, "coalescent": coalescent}
    (problem,) = problems_of(data, EvidenceSettings.checked(given | settings)).values()
    return Sampler(problem, (1,), batched, lambda: None)


def held(name, value):
    """A parameter's value as the sampler holds it."""
    return np.log(value / (1 - value) if name in HELD_AS_LOGITS else value)


def as_state(parents, heights, scalars, log_rates=0.0, group_ends=(1,)):
    """A state of the sampler, from [2n - 1] parents with -1 for the root."""
    top = len(parents)
    parents = np.append(np.where(parents < 0, top, parents), top)
    children = np.full((top + 1, 2), -1)
    for node in range(top // 2 + 1, top + 1):
        below = np.flatnonzero(parents[:-1] == node)
        children[node, : len(below)] = below
    whole = parents.astype(np.int32), children.astype(np.int32), np.append(heights, np.inf)
    return State(*whole, np.zeros(top + 1) + log_rates, scalars, np.array(group_ends, np.int32), np.float64(0))


def prior_draws(problem, count, rng):
    """States that are simulated directly from `SCIPY_PRIORS`, with no Markov chain."""
    clock, kind, _ = problem.kind
    tips = problem.tip_heights
    is_free = problem.model.is_free
    drawn = {name: prior.rvs(count, random_state=rng) for name, prior in SCIPY_PRIORS.items()}
    states = []
    for index in range(count):
        scalars = problem.scalars.copy()
        values = {name: column[index] for name, column in drawn.items()}
        for name, value in values.items():
            if is_free[PLACE[name]]:
                scalars[PLACE[name]] = held(name, value)
        if is_free[PLACE["a_to_t"]]:
            frequencies = rng.dirichlet(np.ones(4))
            scalars[[PLACE[name] for name in FREQUENCY_RATIOS]] = np.log(frequencies[:3] / frequencies[3])
        sizes = values["pop_size"] * np.cumprod([1, *rng.exponential(size=GROUPS - 1)])
        ends = [*sorted(1 + rng.choice(len(tips) - 2, GROUPS - 1, replace=False)), len(tips) - 1]
        scalars[problem.layout.later_sizes] = np.log(sizes[1:])
        shape = (values[name] for name in ("pop_size", "growth_rate", "ancestral_proportion", "t50"))
        tree = simulate_genealogy(tips, kind, Demography(*shape, np.repeat(sizes, np.diff([0, *ends]))), rng)
        sigma = values["ucld_sigma"]
        nodes = 2 * len(tips)
        log_rates = {
            "strict": 0,
            "uced": np.log(rng.exponential(size=nodes)),
            "ucld": rng.normal(-(sigma**2) / 2, sigma, nodes),
        }
        state = as_state(*tree, scalars, log_rates[clock], ends)
        state.children[len(tips) : -1] = rng.permuted(state.children[len(tips) : -1], axis=1)
        states.append(state)
    return stacked(states)
