"""Simulate and fit replicates, one at a time or as a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxbeb.errors import InputError
from jaxbeb.selection.fit.analysis import require_possible
from jaxbeb.selection.fit.description import ratio_tests_of, site_posteriors
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import WarmStart, no_warm_start
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.simulate.alignments import simulate
from jaxbeb.selection.study.job import Job
from jaxbeb.selection.study.results import Replicate, ReplicateFit

BATCH = 32  # replicates
_DECIMALS = 6
_last_fitter: list[Fitter] = []  # in a worker; its buffers are reused by the next replicate's


def run_in_worker(job: Job, number: int) -> Replicate:
    replicate, fitter = _run(job, number)
    _last_fitter[:] = [fitter]
    return replicate


def run_in_turn(job: Job, numbers: Sequence[int]) -> Iterator[Replicate]:
    return (replicate for replicate, _ in map(partial(_run, job), numbers))


def run_batched(job: Job, numbers: Sequence[int], total: int) -> Iterator[Replicate]:
    """A replicate's batch depends only on its number and the `total`, so that a resumed study repeats it exactly."""
    from jaxbeb.selection.fit.batch import Batch

    batch, wanted = Batch(min(BATCH, total)), set(numbers)
    for first in sorted({number - (number - 1) % BATCH for number in wanted}):
        found = batch.map(partial(_run, job), range(first, min(first + BATCH, total + 1)))
        yield from (replicate for replicate, _ in found if replicate.number in wanted)


def _run(job: Job, number: int, warm_start: WarmStart = no_warm_start) -> tuple[Replicate, Fitter]:
    simulated, request = simulate(job.design, (*job.seed, number)), job.request
    gene = Gene(simulated.alignment, job.tree, request.codon_freq, request.estimate_freq)
    fitter = Fitter(gene, request.branch_lengths, job.selection.base, warm_start)
    return _fitted(
        job, Replicate(1, number, simulated.values, (simulated.omegas > 1).astype(int), {}, ()), fitter
    ), fitter


def _fitted(job: Job, replicate: Replicate, fitter: Fitter) -> Replicate:
    for model in job.selection.models:
        fitter.gene.require_parameters(model)
    try:
        require_possible(fitter.one_ratio(), job.request)
        optima = fitter.fit_all(job.selection.models)
        for optimum in optima.values():
            require_possible(optimum, job.request)
    except InputError as error:
        return replace(replicate, failure=error.message)
    for name, optimum in optima.items():
        methods = zip(
            ("NEB", "BEB"), site_posteriors(fitter, optimum, job.request) if job.with_sites else (), strict=False
        )
        p_positive = {
            method: np.round(found.p_positive, _DECIMALS)
            for method, found in methods
            if found and found.p_positive is not None
        }
        replicate.fits[name] = ReplicateFit(optimum.lnL, optimum.converged, dict(optimum.estimate.values), p_positive)
    return replace(replicate, tests=tuple(ratio_tests_of(optima, optima, with_caveats=False)[0]))
