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
from jaxbeb.dating.model.parameters import DEMOGRAPHIC, GTR_RATES
from jaxbeb.dating.simulate.settings import DatedSimulation
from jaxbeb.errors import InputError

_HALVINGS = 64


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
    """By bisection on a log scale."""
    low, high = np.full_like(targets, -150.0), np.full_like(targets, 150.0)
    with np.errstate(all="ignore"):
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_short = rising(np.exp(middle)) < targets
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return np.exp(high)


def coalescence_heights(tips: Floats, kind: str, own: Demography, waits: Floats) -> tuple[Floats, Integers]:
    """From unit exponential `waits`; with how many tips each comes after.

    On the scale of the intensity, every pair meets at rate 1. A skyline's groups are as equal as can be.
    """
    arrivals, is_skyline = np.sort(tips), kind == "skyline"
    sizes = own.sizes[np.arange(len(waits)) * len(own.sizes) // len(waits)] if is_skyline else np.ones(len(waits))
    with np.errstate(all="ignore"):
        arrivals = arrivals if is_skyline else curve(np, kind, own, arrivals)[1]
    upcoming, now, arrived, times, after = [*arrivals.tolist(), math.inf], 0.0, 0, [], []
    for done, wait in enumerate((waits * sizes).tolist()):
        while True:
            pairs = math.comb(arrived - done, 2)
            if arrived == len(tips) or wait < pairs * (upcoming[arrived] - now):
                break
            wait, now, arrived = wait - pairs * (upcoming[arrived] - now), upcoming[arrived], arrived + 1
        now += wait / pairs
        times.append(now)
        after.append(arrived)
    heights = np.array(times) if is_skyline else _solved(lambda t: curve(np, kind, own, t)[1], np.array(times))
    return heights, np.array(after)


def simulate_genealogy(
    tips: Floats, kind: str, own: Demography, rng: np.random.Generator, waits: Floats | None = None
) -> Genealogy:
    waits = rng.exponential(size=len(tips) - 1) if waits is None else waits
    heights, after = coalescence_heights(tips, kind, own, waits)
    parents, by_age, arrived = np.full(2 * len(tips) - 1, -1), np.argsort(tips).tolist(), 0
    alive: list[int] = []
    for node, present in enumerate(after.tolist(), start=len(tips)):
        alive, arrived = alive + by_age[arrived:present], present
        parents[[alive.pop(rng.integers(len(alive))) for _ in range(2)]] = node
        alive.append(node)
    return Genealogy(parents, np.append(tips, heights))


def simulate_rates(clock: str, values: dict[str, float], n_nodes: int, rng: np.random.Generator) -> Floats:
    """A relaxed clock's come from as many categories as there are branches."""
    places, sigma = (rng.integers(n_nodes - 1, size=n_nodes) + 0.5) / (n_nodes - 1), values.get("ucld_sigma", 0.0)
    return values["clock_rate"] * (
        -np.log1p(-places) if clock == "uced" else np.exp(sigma * ndtri(places) - sigma**2 / 2)
    )


def _evolved(settings: DatedSimulation, parents: Integers, lengths: Floats, rng: np.random.Generator) -> Integers:
    values, given = settings.parameters, settings.substitution.frequencies
    frequencies = np.array(given) / sum(given) if isinstance(given, list) else np.full(4, 0.25)
    generator, kappa = np.zeros((4, 4)), values.get("kappa", 1.0)
    for (i, j), name in zip(combinations(range(4), 2), (*GTR_RATES[:4], "rate_ct", GTR_RATES[4]), strict=True):
        generator[[i, j], [j, i]] = values.get(name, kappa if j - i == 2 else 1.0) * frequencies[[j, i]]
    generator = (generator - np.diag(generator.sum(1))) / (frequencies @ generator.sum(1))
    count, invariant = max(settings.substitution.gamma_categories, 1), values.get("p_invariant", 0.0)
    speeds = gammaincinv(max(values.get("alpha", 1.0), 0.002), (np.arange(count) + 0.5) / count)
    speeds = np.append(speeds / speeds.mean() / (1 - invariant), 0.0)
    categories = rng.choice(count + 1, settings.sites, p=[*[(1 - invariant) / count] * count, invariant])
    bases = np.empty((len(parents), settings.sites), np.uint8)
    bases[-1] = rng.choice(4, settings.sites, p=frequencies)
    for node in range(len(parents) - 2, -1, -1):
        totals = expm(generator * np.minimum(lengths[node] * speeds, 1e6)[:, None, None]).cumsum(-1)
        bases[node] = (rng.random((settings.sites, 1)) > totals[categories, bases[parents[node]], :3]).sum(1)
    return bases[: len(parents) // 2 + 1]


def simulate_dated(settings: DatedSimulation, rng: np.random.Generator) -> Simulated:
    spread = (settings.tips or len(settings.tip_dates)) - len(settings.tip_dates)
    first, last = settings.period or (0.0, 0.0)
    dates = np.array([*settings.tip_dates, *np.linspace(first, last, spread)])
    tips, values, kind = dates.max() - dates, dict(settings.parameters), settings.coalescent
    waits = rng.exponential(size=len(dates) - 1)

    def demography(size: float) -> Demography:
        others = {name: values[name] for name in DEMOGRAPHIC[kind][1:]}
        return Demography(size, sizes=size * np.array(settings.skyline_sizes), **others)

    if root := settings.root_date:
        while (root_date := rng.normal(root.mean, root.sd)) >= dates.min():
            pass
        size = _solved(
            lambda size: coalescence_heights(tips, kind, demography(size[0]), waits)[0][-1:],
            np.array([dates.max() - root_date]),
        )
        if not 1e-60 < size[0] < 1e60:
            raise InputError(f"No population size puts the root at {root_date:.6g}.", "Change root_date or the growth.")
        values["pop_size"] = float(size[0])
    genealogy = parents, heights = simulate_genealogy(tips, kind, demography(values["pop_size"]), rng, waits)
    durations = heights[parents] - heights
    if not (durations[:-1] > 0).all() or not heights[-1] < 1e30:
        raise InputError(
            "The population is so small or large, at some time, that the heights cannot be held as numbers.",
            "Check that pop_size and growth_rate are in the unit of the dates.",
        )
    rates = simulate_rates(settings.clock, values, len(parents), rng)
    return Simulated(dates, genealogy, rates, _evolved(settings, parents, rates * durations, rng), values)
