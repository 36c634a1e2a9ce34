"""A worker's part of a scan. Genes arrive as text and leave as text, so it needs none of the driver's files."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxbeb._version import __version__
from jaxbeb.api.fit import analyse_gene
from jaxbeb.api.inputs import read_inputs
from jaxbeb.api.output import engine
from jaxbeb.config.request import FitRequest
from jaxbeb.errors import InputError
from jaxbeb.io.alignment import FINAL_STOPS
from jaxbeb.io.text import Source
from jaxbeb.io.tree import PRUNED
from jaxbeb.report import wording
from jaxbeb.results.records import FitResults
from jaxbeb.results.scans import GeneOutcome, GeneTest, SelectedSite
from jaxbeb.results.storage import to_json
from jaxbeb.runtime.process import claim_process
from jaxbeb.runtime.threads import CORES_VARIABLE

if TYPE_CHECKING:
    from jaxbeb.codon.batch import Batch

BATCH = 32  # genes
GPUS_VARIABLE = "JAXBEB_GPUS"  # those that a local cluster's workers share out


class GeneJob(NamedTuple):
    name: str
    key: str
    request: FitRequest
    sources: dict[Path, Source]
    shares_tree: bool


Finished = tuple[GeneOutcome, str | None]  # with the text of its results.json


def failure(name: str, key: str, reason: str) -> Finished:
    text = reason.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
    return GeneOutcome(1, name, key, "failed", " ".join(text.split())), None


@cache
def _start_worker() -> None:
    """Before JAX loads. Dask gives a worker one task for each core, so a task must keep to one."""
    from distributed import get_worker

    os.environ.setdefault(CORES_VARIABLE, "1")
    claim_process()
    if shared := os.environ.get(GPUS_VARIABLE, "").split():
        os.environ["CUDA_VISIBLE_DEVICES"] = shared[int(get_worker().name) % len(shared)]
    if GPUS_VARIABLE not in os.environ:  # the user's worker outlives this scan, and the next may want its GPU
        from jaxbeb.runtime.devices import gpus

        gpus()


def describe_worker(device: str) -> tuple[str, bool]:
    """Its version of jaxbeb, and whether it will use a GPU."""
    _start_worker()
    from jaxbeb.runtime.devices import chosen_gpus

    return __version__, bool(chosen_gpus(device, gpu_suits=True))


@cache
def _batch(size: int) -> "Batch":
    from jaxbeb.codon.batch import Batch

    return Batch(size)


def fit_genes(jobs: Sequence[GeneJob], batch_size: int, device: str) -> list[Finished]:
    """With a `batch_size` of 0, one after another."""
    _start_worker()
    with engine(device, gpu_suits=True):
        return _batch(batch_size).map(_fit_gene, jobs) if batch_size else [_fit_gene(job) for job in jobs]


def _fit_gene(job: GeneJob, lift: Any = None) -> Finished:
    try:
        inputs = read_inputs(job.request, job.sources.__getitem__, in_scan=True)
        if job.shares_tree and inputs.tips_by_position:
            raise InputError(
                f"{job.request.tree}: its tips are numbers, which would mean other species in each gene.",
                "Name the tips as the sequences are named.",
            )
        results = analyse_gene(inputs, job.request, lift=lift)
        return _outcome(job, results), to_json(results)
    except InputError as error:
        return failure(job.name, job.key, str(error))
    except Exception as error:  # a fault of ours on one gene must not cost the user the others
        return failure(job.name, job.key, f"jaxbeb failed on this gene with {error!r}; `jaxbeb fit` on it shows where.")


def _outcome(job: GeneJob, results: FitResults) -> GeneOutcome:
    def branch(number: int | None) -> str | None:
        return results.branches.names[number - 1] if number else None

    sites, bootstrapped = results.sites, {(one.null, one.alternative): one.p_value for one in results.bootstraps or ()}
    groups = [(None, results.tests), *((one.branch, one.tests) for one in results.each_branch)]
    tests = tuple(
        GeneTest(
            t.null,
            t.alternative,
            t.of_selection,
            t.statistic,
            t.p_value,
            branch(number),
            bootstrapped.get((t.null, t.alternative)),
        )
        for number, own in groups
        for t in own
    )
    selected = tuple(
        SelectedSite(
            one.model,
            int(sites.column[s]),
            int(sites.position[s]),
            sites.residue[s],
            float(one.probabilities[s]),
            branch(one.branch),
        )
        for one in wording.site_lists(results)
        if one.fit.beb
        for s in np.flatnonzero(one.probabilities > wording.CONFIDENT)
    )
    warnings = [text for text in results.notices if not text.startswith((PRUNED, FINAL_STOPS))]
    warnings += [text for _, own in groups for text in wording.caveats(own)]
    size = len(results.sequences), len(sites.column)
    return GeneOutcome(1, job.name, job.key, "ok", None, *size, tests, selected, tuple(warnings), sites.reference)
