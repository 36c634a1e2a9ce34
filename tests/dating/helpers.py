"""Small dated problems. All but the three-tip ones have one shape, so that one compiled sampler serves them."""

import numpy as np
from scipy import stats

from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.evidence.estimation import problems_of
from jaxbeb.dating.mcmc import state as layout
from jaxbeb.dating.mcmc.sampler import Sampler
from jaxbeb.dating.mcmc.state import State, stacked
from jaxbeb.dating.model.demography import Demography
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
LAWS = {  # the same, in SciPy's terms
    layout.RATE: stats.lognorm(0.6, scale=np.exp(-4)),
    layout.KAPPA: stats.gamma(3, scale=1.5),
    layout.ALPHA: stats.expon(scale=0.8),
    layout.INVARIANT: stats.beta(2, 5),
    layout.POP_SIZE: stats.lognorm(0.5, scale=np.exp(1.5)),
    layout.GROWTH: stats.expon(scale=0.15),
    layout.ANCESTRAL: stats.loguniform(0.05, 1),
    layout.T50: stats.truncnorm(-0.75, np.inf, 3, 4),
    layout.SPREAD: stats.uniform(0.1, 1.1),
}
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


def as_state(parents, heights, scalars, log_rates=0.0, group_ends=(1,)):
    """`parents` has -1 for the root."""
    top = len(parents)
    parents, children = np.append(np.where(parents < 0, top, parents), top), np.full((top + 1, 2), -1)
    for node in range(top // 2 + 1, top + 1):
        below = np.flatnonzero(parents[:-1] == node)
        children[node, : len(below)] = below
    whole = parents.astype(np.int32), children.astype(np.int32), np.append(heights, np.inf)
    return State(*whole, np.zeros(top + 1) + log_rates, scalars, np.array(group_ends, np.int32), np.float64(0))


def prior_draws(problem, count, rng):
    """Simulated directly."""
    (clock, kind, _), states, tips = problem.kind, [], problem.tip_heights
    drawn = {place: law.rvs(count, random_state=rng) for place, law in LAWS.items()}
    for index in range(count):
        scalars, values = problem.scalars.copy(), {place: own[index] for place, own in drawn.items()}
        for place in (place for place in values if problem.model.is_free[place]):
            is_proportion = place in (layout.INVARIANT, layout.ANCESTRAL)
            scalars[place] = np.log(values[place] / (1 - values[place] if is_proportion else 1))
        if problem.model.is_free[layout.FREQUENCIES]:
            frequencies = rng.dirichlet(np.ones(4))
            scalars[layout.FREQUENCIES : layout.FREQUENCIES + 3] = np.log(frequencies[:3] / frequencies[3])
        sizes = values[layout.POP_SIZE] * np.cumprod([1, *rng.exponential(size=GROUPS - 1)])
        ends = [*sorted(1 + rng.choice(len(tips) - 2, GROUPS - 1, replace=False)), len(tips) - 1]
        scalars[layout.LATER_SIZES :] = np.log(sizes[1:])
        shape = (values[place] for place in (layout.POP_SIZE, layout.GROWTH, layout.ANCESTRAL, layout.T50))
        tree = simulate_genealogy(tips, kind, Demography(*shape, np.repeat(sizes, np.diff([0, *ends]))), rng)
        sigma, nodes = values[layout.SPREAD], 2 * len(tips)
        log_rates = {
            "strict": 0,
            "uced": np.log(rng.exponential(size=nodes)),
            "ucld": rng.normal(-(sigma**2) / 2, sigma, nodes),
        }
        state = as_state(*tree, scalars, log_rates[clock], ends)
        state.children[len(tips) : -1] = rng.permuted(state.children[len(tips) : -1], axis=1)
        states.append(state)
    return stacked(states)
