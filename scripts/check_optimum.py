"""Does the default fit find the best optimum? python -m scripts.check_optimum

Simulates genes (a third of them without selection, a fifth of them tiny), fits each as `jaxbeb fit` does, and
then climbs from random starts. A gene passes if no start beats any model's default fit by more than 0.01, every
fit converged, and no test statistic is negative.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from jaxbeb.runtime.process import claim_process

claim_process()

import numpy as np

from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import refine
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.objective import Estimate
from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.settings import FitRequest
from tests.reference.simulate import evolve, random_frequencies, random_tree, write_gene
from tests.reference.twin import site_classes

MARGIN = 0.01


def simulate(seed, folder):
    """A gene with one branch or clade labelled. Its selected sites are so everywhere, or on that foreground alone."""
    rng = np.random.default_rng(seed)
    tiny = seed % 5 == 0
    n_tips, n_codons = rng.integers((4, 20), (7, 70)) if tiny else rng.integers((6, 80), (16, 250))
    tree = random_tree(rng, n_tips, total_length=np.exp(rng.uniform(np.log(0.3), np.log(8))))
    marked = tree.branches()[rng.integers(len(tree.branches()))]
    for node in marked.walk() if rng.random() < 0.4 else [marked]:
        node.label = 1
    selected = 0.0 if seed % 3 == 0 else rng.uniform(0.01, 0.2)
    omega = np.exp(rng.uniform(np.log(1.5), np.log(10)))
    p0 = rng.uniform(0.3, 0.95) * (1 - selected)
    if model := ("M2a", "A", "C", None)[seed % 4]:
        omegas = {"omega0": rng.uniform(0, 0.4), "omega2": omega, "omega3": rng.exponential()}
        classes = site_classes(model, p0, 1 - selected - p0, **omegas)
    else:
        classes = site_classes("M8", 1 - selected, p=rng.uniform(0.1, 2), q=rng.uniform(0.2, 4), omega_s=omega)
    classes = [(max(proportion, 0), omegas) for proportion, omegas in classes]
    sequences, _ = evolve(rng, tree, n_codons, classes, rng.uniform(1, 6), random_frequencies(rng))
    return write_gene(folder, tree, sequences)


def random_start(rng, optimum):
    space, own = optimum.objective.space, optimum.estimate
    lower, upper = space.typical_box()
    lengths = (own.lengths + 0.01) * np.exp(rng.normal(0, 0.5, len(own.lengths)))
    return Estimate(space.settled_values(rng.uniform(lower, upper)), lengths)


def faults_of(seed, models, n_starts):
    with tempfile.TemporaryDirectory() as folder:
        alignment, tree = simulate(seed, Path(folder))
        request = FitRequest(alignment=alignment, tree=tree, models=models)
        inputs = read_inputs(request)
    optima = Fitter(Gene(inputs.alignment, inputs.tree)).fit_all(inputs.selection.models)
    rng, faults = np.random.default_rng([seed, 1]), []
    for name, optimum in optima.items():
        rivals = [
            refine(optimum.objective, random_start(rng, optimum), to_beat=optimum.lnL, tolerance=5e-4)
            for _ in range(n_starts)
        ]
        best = max([optimum, *rivals], key=lambda rival: rival.lnL)
        if best.lnL > optimum.lnL + MARGIN:
            default, better = ({k: round(v, 3) for k, v in o.estimate.values.items()} for o in (optimum, best))
            faults.append(f"{name} is {best.lnL - optimum.lnL:.3f} short: {default} against {better}")
        if not optimum.converged:
            faults.append(f"{name} did not converge")
        for nested in optimum.objective.model.nested:
            if nested.test and nested.name in optima and optimum.lnL < optima[nested.name].lnL - 1e-6:
                faults.append(f"{nested.name} v {name} is negative")
    for fault in faults:
        print(f"gene {seed} ({len(inputs.alignment.names)} x {len(inputs.alignment.columns)}): {fault}", flush=True)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--genes", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--models", default=",".join(catalog()))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.genes)
    passed = sum(
        not faults for faults in map_on_cores(lambda seed: faults_of(seed, options.models, options.starts), seeds)
    )
    print(f"{passed} of {options.genes} genes pass")
    return passed < 0.99 * options.genes


if __name__ == "__main__":
    sys.exit(main())
