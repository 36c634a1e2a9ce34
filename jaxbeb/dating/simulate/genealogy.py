"""Simulate a dated genealogy, rates on its branches, and nucleotide sequences down it."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm
from scipy.special import gammaincinv, ndtri

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.model.demography import Demography, curve
from jaxbeb.dating.model.parameters import DEMOGRAPHIC, NUCLEOTIDES
from jaxbeb.dating.simulate.settings import DatedSimulation
from jaxbeb.errors import InputError

_HALVINGS = 64
_LOG_RANGE = 150.0  # within which a bisection looks, on either side of 0
_SIZE_RANGE = 1e-60, 1e60  # beyond these, it has run into its bounds
_GREATEST_HEIGHT = 1e30
_LEAST_ALPHA = 0.002  # below it, all the rate is in the last category
_SATURATED = 1e6  # substitutions per site


class Genealogy(NamedTuple):
    """The tips come first, then the coalescences from youngest to oldest."""

    parents: Integers  # -1 for the root
    heights: Floats


class Simulated(NamedTuple):
    dates: Floats
    genealogy: Genealogy
    rates: Floats  # of the branch above each node
    bases: Integers  # [tips, sites], in the order ACGT
    parameters: dict[str, float]


def _solved(rising: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """Where a rising function of a positive number reaches each target, by bisection on a log scale."""
    low, high = np.full_like(targets, -_LOG_RANGE), np.full_like(targets, _LOG_RANGE)
    with np.errstate(all="ignore"):
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_short = rising(np.exp(middle)) < targets
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return np.exp(high)


def coalescence_heights(tips: Floats, kind: str, demography: Demography, waits: Floats) -> tuple[Floats, Integers]:
    """The n - 1 heights of the coalescences, from unit exponential `waits`; and how many tips each comes after.

    On the scale of the intensity, every pair meets at rate 1. A skyline's groups are as equal as can be.
    """
    arrivals = np.sort(tips)
    if kind == "skyline":
        groups = np.arange(len(waits)) * len(demography.sizes) // len(waits)
        return _meeting_times(arrivals, waits * demography.sizes[groups])
    with np.errstate(all="ignore"):
        intensities, after = _meeting_times(curve(np, kind, demography, arrivals)[1], waits)
    return _solved(lambda t: curve(np, kind, demography, t)[1], intensities), after


def _meeting_times(arrivals: Floats, waits: Floats) -> tuple[Floats, Integers]:
    """When each wait runs out, if every pair of lineages uses it up at rate 1; and how many tips have arrived."""
    upcoming = [*arrivals.tolist(), math.inf]
    now = 0.0
    arrived = 0
    times = []
    after = []
    for done, wait in enumerate(waits.tolist()):
        while True:
            pairs = math.comb(arrived - done, 2)
            if arrived == len(arrivals) or wait < pairs * (upcoming[arrived] - now):
                break
            wait -= pairs * (upcoming[arrived] - now)
            now = upcoming[arrived]
            arrived += 1
        now += wait / pairs
        times.append(now)
        after.append(arrived)
    return np.array(times), np.array(after)


def simulate_genealogy(
    tips: Floats, kind: str, demography: Demography, rng: np.random.Generator, waits: Floats | None = None
) -> Genealogy:
    """A coalescent tree on tips of these heights. `waits` are those of `coalescence_heights`, if already drawn."""
    waits = rng.exponential(size=len(tips) - 1) if waits is None else waits
    heights, after = coalescence_heights(tips, kind, demography, waits)
    parents = np.full(2 * len(tips) - 1, -1)
    by_age = np.argsort(tips).tolist()
    arrived = 0
    alive: list[int] = []
    for node, present in enumerate(after.tolist(), start=len(tips)):
        alive += by_age[arrived:present]
        arrived = present
        parents[[alive.pop(rng.integers(len(alive))) for _ in range(2)]] = node
        alive.append(node)
    return Genealogy(parents, np.append(tips, heights))


def simulate_rates(clock: str, values: dict[str, float], n_nodes: int, rng: np.random.Generator) -> Floats:
    """The rate above each node. A relaxed clock's come from as many categories as there are branches."""
    places = (rng.integers(n_nodes - 1, size=n_nodes) + 0.5) / (n_nodes - 1)
    sigma = values.get("ucld_sigma", 0.0)
    return values["clock_rate"] * (
        -np.log1p(-places) if clock == "uced" else np.exp(sigma * ndtri(places) - sigma**2 / 2)
    )


def _rate_matrix(values: dict[str, float], frequencies: Floats) -> Floats:
    """HKY or GTR, whichever `values` has the parameters of, scaled to one substitution per site."""
    generator = np.zeros((4, 4))
    for i, j in combinations(range(4), 2):
        pair = (NUCLEOTIDES[i] + NUCLEOTIDES[j]).lower()
        under_hky = values.get("kappa", 1.0) if pair in ("ag", "ct") else 1.0
        generator[[i, j], [j, i]] = values.get(f"rate_{pair}", under_hky) * frequencies[[j, i]]
    return (generator - np.diag(generator.sum(1))) / (frequencies @ generator.sum(1))


def _evolved(settings: DatedSimulation, parents: Integers, lengths: Floats, rng: np.random.Generator) -> Integers:
    """[tips, sites] bases, evolved down branches of these lengths in substitutions per site."""
    values = settings.parameters
    given = settings.substitution.frequencies
    frequencies = np.array(given) / sum(given) if isinstance(given, list) else np.full(4, 0.25)
    generator = _rate_matrix(values, frequencies)
    count = max(settings.substitution.gamma_categories, 1)
    invariant = values.get("p_invariant", 0.0)
    speeds = gammaincinv(max(values.get("alpha", 1.0), _LEAST_ALPHA), (np.arange(count) + 0.5) / count)
    speeds = np.append(speeds / speeds.mean() / (1 - invariant), 0.0)
    categories = rng.choice(count + 1, settings.sites, p=[*[(1 - invariant) / count] * count, invariant])
    bases = np.empty((len(parents), settings.sites), np.uint8)
    bases[-1] = rng.choice(4, settings.sites, p=frequencies)
    for node in range(len(parents) - 2, -1, -1):
        totals = expm(generator * np.minimum(lengths[node] * speeds, _SATURATED)[:, None, None]).cumsum(-1)
        bases[node] = (rng.random((settings.sites, 1)) > totals[categories, bases[parents[node]], :3]).sum(1)
    return bases[: len(parents) // 2 + 1]


def simulate_dated(settings: DatedSimulation, rng: np.random.Generator) -> Simulated:
    """Draw the genealogy, its rates and the sequences. With `root_date`, pop_size is solved for first."""
    spread = (settings.tips or len(settings.tip_dates)) - len(settings.tip_dates)
    first, last = settings.period or (0.0, 0.0)
    dates = np.array([*settings.tip_dates, *np.linspace(first, last, spread)])
    tips = dates.max() - dates
    values = dict(settings.parameters)
    kind = settings.coalescent
    waits = rng.exponential(size=len(dates) - 1)

    def demography(size: float) -> Demography:
        others = {name: values[name] for name in DEMOGRAPHIC[kind] if name != "pop_size"}
        return Demography(size, sizes=size * np.array(settings.skyline_sizes), **others)

    if root := settings.root_date:
        while (root_date := rng.normal(root.mean, root.sd)) >= dates.min():
            pass
        size = _solved(
            lambda size: coalescence_heights(tips, kind, demography(size[0]), waits)[0][-1:],
            np.array([dates.max() - root_date]),
        )
        if not _SIZE_RANGE[0] < size[0] < _SIZE_RANGE[1]:
            raise InputError(f"No population size puts the root at {root_date:.6g}.", "Change root_date or the growth.")
        values["pop_size"] = float(size[0])
    genealogy = parents, heights = simulate_genealogy(tips, kind, demography(values["pop_size"]), rng, waits)
    durations = heights[parents] - heights
    if not (durations[:-1] > 0).all() or not heights[-1] < _GREATEST_HEIGHT:
        raise InputError(
            "The population is so small or large, at some time, that the heights cannot be held as numbers.",
            "Check that pop_size and growth_rate are in the unit of the dates.",
        )
    rates = simulate_rates(settings.clock, values, len(parents), rng)
    return Simulated(dates, genealogy, rates, _evolved(settings, parents, rates * durations, rng), values)
