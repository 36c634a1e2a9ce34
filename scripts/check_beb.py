"""Is BEB calibrated when an omega lies above its prior? python -m scripts.check_beb

Simulates genes under A, M2a, M8, C and D, and runs BEB on each by codeml's rule ("mle") and by the default ("prior"),
which refits the lengths or widens the grid. The "prior" designs draw their parameters from the BEB prior, so a
calibrated method gives sites the right probabilities on average. Most others have few synonymous changes, which
is what sends an omega past its prior. "C omega3=2, short" is a control, with every true omega inside the paper's grid.
"""

import argparse
import tempfile
from pathlib import Path

from jaxbeb.runtime.process import claim_process

claim_process()

import numpy as np

from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.settings import FitRequest
from jaxbeb.selection.sites.beb_range import beb_posteriors
from tests.reference.simulate import evolve, random_tree, write_gene
from tests.reference.twin import site_classes

# model, tree length, foreground length (None: no foreground), fixed parameters (None: drawn from the prior)
DESIGNS = {
    "A prior": ("A", 3.0, 0.3, None),
    "A prior, short": ("A", 3.0, 0.05, None),
    "A omega2=30": ("A", 3.0, 0.3, {"p0": 0.6, "p1": 0.3, "omega0": 0.1, "omega2": 30.0}),
    "M2a prior, short": ("M2a", 0.15, None, None),
    "M2a omega2=30": ("M2a", 1.0, None, {"p0": 0.65, "p1": 0.3, "omega0": 0.1, "omega2": 30.0}),
    "M8 prior, short": ("M8", 0.15, None, None),
    "C prior": ("C", 3.0, 0.3, None),
    "C omega3=30": ("C", 3.0, 0.3, {"p0": 0.6, "p1": 0.25, "omega0": 0.1, "omega2": 0.3, "omega3": 30.0}),
    "C omega3=300, short": ("C", 3.0, 0.05, {"p0": 0.6, "p1": 0.35, "omega0": 0.1, "omega2": 0.3, "omega3": 300.0}),
    "D omega3=300, short": ("D", 3.0, 0.05, {"p0": 0.6, "p1": 0.35, "omega0": 0.1, "omega2": 0.3, "omega3": 300.0}),
    "M2a omega2=300, short": ("M2a", 0.15, None, {"p0": 0.65, "p1": 0.3, "omega0": 0.1, "omega2": 300.0}),
    "M8 omega_s=300, short": ("M8", 0.15, None, {"p0": 0.95, "p": 0.3, "q": 0.7, "omega_s": 300.0}),
    "C omega3=2, short": ("C", 3.0, 0.05, {"p0": 0.6, "p1": 0.35, "omega0": 0.1, "omega2": 0.3, "omega3": 2.0}),
    "C omega2=8": ("C", 3.0, 0.3, {"p0": 0.5, "p1": 0.3, "omega0": 0.1, "omega2": 8.0, "omega3": 0.3}),
    "C omega4=30": (
        "C", 3.0, 0.3, {"p0": 0.6, "p1": 0.25, "omega0": 0.1, "omega2": 0.3, "omega3": 1.0, "omega4": 30.0},
    ),
    "D prior": ("D", 3.0, 0.3, None),
    "D omega3=30": ("D", 3.0, 0.3, {"p0": 0.6, "p1": 0.25, "omega0": 0.1, "omega2": 0.3, "omega3": 30.0}),
    "D omega1=6": ("D", 3.0, 0.6, {"p0": 0.5, "p1": 0.2, "omega0": 0.1, "omega1": 6.0, "omega2": 0.5, "omega3": 2.5}),
}  # fmt: skip
RULES = ("mle", "prior")


def from_prior(rng, model):
    p0, p1, _ = rng.dirichlet([1, 1, 1])
    if model == "M8":
        return {"p0": rng.random(), "p": rng.uniform(0, 2), "q": rng.uniform(0, 2), "omega_s": rng.uniform(1, 11)}
    if model in ("C", "D"):
        last = {"omega2": rng.uniform(0, 3), "omega3": rng.uniform(0, 3)}
    else:
        last = {"omega2": rng.uniform(1, 11)}
    if model == "D":
        last["omega1"] = rng.uniform(0.01, 1.5)
    return {"p0": p0, "p1": p1, "omega0": rng.random(), **last}


def replicate(design, seed):
    """Whether the rules differ, the true status of each site, and its probability under each rule."""
    name, length, foreground, values = DESIGNS[design]
    rng = np.random.default_rng([seed, list(DESIGNS).index(design)])
    tree = random_tree(rng, 8, length)
    if foreground:
        marked = tree.branches()[rng.integers(13)]
        marked.label, marked.length = 1, foreground
    if values and "omega4" in values:
        marked = rng.choice([branch for branch in tree.branches() if not branch.label])
        marked.label, marked.length = 2, foreground
    classes = site_classes(name, **(values or from_prior(rng, name)))
    sequences, site_class = evolve(rng, tree, 200, classes)
    with tempfile.TemporaryDirectory() as folder:
        alignment, newick = write_gene(Path(folder), tree, sequences)
        inputs = read_inputs(FitRequest(alignment=alignment, tree=newick, models=name))
    model = inputs.selection.models[0]
    fitter = Fitter(Gene(inputs.alignment, inputs.tree))
    optimum = fitter.fit_all([model])[name]  # which sorts the classes of D, as an analysis does
    default = beb_posteriors(fitter, optimum, 10, "prior")
    differs = bool(default.held_at or default.widened_axes)
    codemls = beb_posteriors(fitter, optimum, 10, "mle") if differs else default
    chosen = [one.p_divergent if model.divergent else one.p_positive for one in (codemls, default)]
    return differs, site_class >= (10 if name == "M8" else 2), *chosen


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--genes", type=int, default=50)
    parser.add_argument("designs", nargs="*", metavar="DESIGN")
    options = parser.parse_args()
    print(
        "| Design | Rules differ | Rule | Mean P minus true share | Sites with P > 0.95 | Of them true | Brier score |"
    )
    print("|---" * 7 + "|")
    for design in options.designs or DESIGNS:
        runs = map_on_cores(lambda seed, design=design: replicate(design, seed), range(options.genes))
        differs, truth, *rules = map(np.array, zip(*runs, strict=True))
        for rule, found in zip(RULES, rules, strict=True):
            called, excess = found > 0.95, (found - truth).mean(1)
            error = excess.std(ddof=1) / len(excess) ** 0.5
            right = f"{truth[called].mean():.3f}" if called.any() else "-"
            print(
                f"| {design} | {differs.sum()} | {rule} | {excess.mean():+.3f} +- {error:.3f} | "
                f"{called.sum()} | {right} | {((found - truth) ** 2).mean():.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
