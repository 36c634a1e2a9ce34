"""Does the batched fit, which a GPU uses, reach the single fit's optimum? python -m scripts.check_batch

It runs on whatever device JAX has. The ends of optax's climbs are compared as it leaves them, unrefined.
"""

import argparse
import sys
import time
from functools import partial

from jaxbeb.runtime.process import claim_process

claim_process()

import jax
import numpy as np

from jaxbeb.selection.fit.batch import Batch
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.simulate.alignments import simulate
from jaxbeb.selection.study.run import check_study
from jaxbeb.selection.study.settings import StudyRequest

TOLERANCE = 0.01


def batched_heights(base, models, gene, warm_start):
    """Each model's best lnL among the batch's own results, before the host has touched them."""
    heights = {}

    def recorded(objective, start, searched):
        name = objective.model.name
        reached = warm_start(objective, start, searched)
        heights[name] = max(heights.get(name, -np.inf), objective.value(objective.coordinates(reached)))
        return reached

    Fitter(gene, base=base, warm_start=recorded).fit_all(models)
    return heights


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", default="M0,M1a,M2a,M7,M8,A-null,A")
    parser.add_argument("--classes", default="0.6:0.1,0.35:1,0.05:3")
    for name, default in (("genes", 16), ("tips", 5), ("codons", 150), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    simulation = {"tips": options.tips, "tree_length": 3, "classes": options.classes, "codons": options.codons}
    settings = {"simulate": simulation | {"foreground": "t1"}, "fit": {"models": options.models}, "seed": options.seed}
    job = check_study(StudyRequest.checked(settings)).job
    genes = [Gene(simulate(job.design, (*job.seed, n + 1)).alignment, job.tree) for n in range(options.genes)]
    base, models = job.selection.base, job.selection.models

    began = time.perf_counter()
    batched = Batch(len(genes)).map(partial(batched_heights, base, models), genes)
    between = time.perf_counter()
    single = [Fitter(gene, base=base).fit_all(models) for gene in genes]
    print(f"On {jax.devices()[0].device_kind}: batched {between - began:.0f} s,", end=" ")
    print(f"singly {time.perf_counter() - between:.0f} s")
    worst = 0.0
    for name in single[0]:
        gaps = np.array([own[name] - other[name].lnL for own, other in zip(batched, single, strict=True)])
        print(
            f"{name}: {(gaps > -TOLERANCE).sum()} of {len(gaps)} reach it; from {gaps.min():+.5f} to {gaps.max():+.5f}"
        )
        worst = min(worst, gaps.min())
    sys.exit(bool(worst < -TOLERANCE))


if __name__ == "__main__":
    main()
