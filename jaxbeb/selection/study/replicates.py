"""Simulate and fit replicates, one at a time or as a batch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from jaxbeb.core.progress import Progress
from jaxbeb.errors import InputError
from jaxbeb.output.checkpoints import Store
from jaxbeb.runner.mapping import Runner
from jaxbeb.runner.replicates import Series, gather_replicates
from jaxbeb.selection.checks.verdicts import Tested, judge
from jaxbeb.selection.fit.analysis import require_possible
from jaxbeb.selection.fit.description import ratio_tests_of, site_posteriors
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import WarmStart, no_warm_start
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.simulate.alignments import simulate
from jaxbeb.selection.study.job import Job
from jaxbeb.selection.study.results import Replicate, ReplicateFit, ReplicateVerdict

if TYPE_CHECKING:
    from jaxbeb.selection.fit.batch import Batch

BATCH = 32  # replicates
_DECIMALS = 6
_last_fitter: list[Fitter] = []  # while it lives, the next replicate's reuses its buffers


def fit_replicates(
    job: Job,
    total: int,
    batched: bool | None,
    runner: Runner,
    store: Store | None,
    progress: Progress,
    prefix: str = "",
) -> list[Replicate]:
    """The replicates 1 to `total`, from the store or else fitted now. `prefix` begins the names of their files."""
    run_batch = partial(_run_batch, job, min(BATCH, total))
    series = Series(Replicate, total, partial(_run_one, job), run_batch, BATCH, batched, prefix)
    try:
        return gather_replicates(series, runner, store, progress)
    finally:
        _last_fitter.clear()
        _batch.cache_clear()


def _run_one(job: Job, number: int) -> Replicate:
    replicate, fitter = _run(job, number)
    _last_fitter[:] = [fitter]
    return replicate


@cache
def _batch(size: int) -> "Batch":
    from jaxbeb.selection.fit.batch import Batch

    return Batch(size)


def _run_batch(job: Job, size: int, numbers: Sequence[int]) -> list[Replicate]:
    return [replicate for replicate, _ in _batch(size).map(partial(_run, job), numbers)]


def _run(job: Job, number: int, warm_start: WarmStart = no_warm_start) -> tuple[Replicate, Fitter]:
    simulated = simulate(job.design, (*job.seed, number))
    request = job.request
    gene = Gene.as_requested(simulated.alignment, job.tree, request)
    fitter = Fitter(gene, request.branch_lengths, job.selection.base, warm_start)
    unfitted = Replicate(1, number, simulated.values, (simulated.omegas > 1).astype(int), {}, ())
    return _fitted(job, unfitted, fitter), fitter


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
    beb = {}
    for name, optimum in optima.items():
        methods = zip(
            ("NEB", "BEB"), site_posteriors(fitter, optimum, job.request) if job.with_sites else (), strict=False
        )
        p_positive = {method: found.p_positive for method, found in methods if found and found.p_positive is not None}
        if "BEB" in p_positive:
            beb[name] = p_positive["BEB"]
        rounded = {method: np.round(values, _DECIMALS) for method, values in p_positive.items()}
        replicate.fits[name] = ReplicateFit(optimum.lnL, optimum.converged, dict(optimum.estimate.values), rounded)
    tests = tuple(ratio_tests_of(optima, optima)[0])
    verdicts = _verdicts(job, fitter, Tested(job.tree.labels, tests, optima, beb)) if job.with_sites else None
    return replace(replicate, tests=tests, verdicts=verdicts)


def _verdicts(job: Job, fitter: Fitter, tested: Tested) -> tuple[ReplicateVerdict, ...]:
    request = job.request
    if request.checks == "all":  # its further refits change no verdict, and a study keeps nothing else of them
        request = request.model_copy(update={"checks": "auto"})
    verdicts, _ = judge(fitter.one_ratio(), fitter.gene.alignment.names, [tested], request)
    return tuple(ReplicateVerdict(one.question, one.answer, one.p_value, one.sites, one.cause) for one in verdicts)
