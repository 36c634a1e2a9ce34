"""Dated genealogies against msprime's (pip install msprime): python -m scripts.check_genealogy

msprime has no expansion or logistic curve, so it is given each as 400 constant steps.
"""

import sys

import msprime
import numpy as np
from scipy import stats

from jaxbeb.dating.model.demography import Demography
from jaxbeb.dating.simulate.genealogy import simulate_genealogy

TIPS = np.array([0, 0, 0, 1, 2.5, 2.5, 4, 7, 7, 11.0])
COUNT = 2000
STEPS, STEP_LENGTH = 400, 1 / 8
LEAST_P = 0.001
SIZE, RATE, SHARE, T50 = 20.0, 0.15, 0.1, 6.0
CURVES = {
    "constant": None,
    "exponential": None,
    "expansion": lambda t: SIZE * (SHARE + (1 - SHARE) * np.exp(-RATE * t)),
    "logistic": lambda t: SIZE / (1 + np.expm1(RATE * t) / np.expm1(RATE * T50)),
}


def features(parents, heights):
    inner = np.sort(heights[len(TIPS) :])
    cherries = np.bincount(parents[: len(TIPS)]) == 2
    return (
        inner[0],
        inner[4],
        inner[-1],
        (heights[parents] - heights)[parents >= 0].sum(),
        heights[parents[9]],
        cherries.sum(),
    )


def peer(kind):
    demography = msprime.Demography()
    samples = [msprime.SampleSet(1, time=time, ploidy=1) for time in TIPS]
    demography.add_population(initial_size=SIZE, growth_rate=RATE if kind == "exponential" else 0)
    for start in np.arange(STEPS) * STEP_LENGTH if CURVES[kind] else ():
        demography.add_population_parameters_change(start, initial_size=CURVES[kind](start + STEP_LENGTH / 2))
    for made in msprime.sim_ancestry(samples, demography=demography, ploidy=1, num_replicates=COUNT, random_seed=1):
        yield features(made.first().parent_array[:-1], made.nodes_time)


def main():
    rng = np.random.default_rng(1)
    least = 1.0
    print("p-values for the first, middle and root heights, the tree's length, the oldest tip's parent, and cherries")
    for kind in CURVES:
        ours = [
            features(*simulate_genealogy(TIPS, kind, Demography(SIZE, RATE, SHARE, T50), rng)) for _ in range(COUNT)
        ]
        p_values = stats.ks_2samp(ours, list(peer(kind))).pvalue
        print(kind, p_values.round(3))
        least = min(least, p_values.min())
    sys.exit(bool(least < LEAST_P))


if __name__ == "__main__":
    main()
