"""A worker's part of a scan. Genes arrive as text and leave as text, so it needs none of the driver's files."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxbeb.errors import InputError
from jaxbeb.io.text import Source
from jaxbeb.output.storage import to_json
from jaxbeb.selection.inputs import Inputs, read_inputs
from jaxbeb.selection.run import analyse_gene
from jaxbeb.selection.scan.outcome import gene_outcome
from jaxbeb.selection.scan.results import GeneOutcome
from jaxbeb.selection.settings import FitRequest

if TYPE_CHECKING:
    from jaxbeb.selection.fit.batch import Batch

BATCH = 32  # genes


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
def _batch(size: int) -> "Batch":
    from jaxbeb.selection.fit.batch import Batch

    return Batch(size)


def fit_genes(batch_size: int, jobs: Sequence[GeneJob]) -> list[Finished]:
    """Fit the genes as one batch or, with a `batch_size` of 0, one after another."""
    if batch_size:
        with suppress(Exception):  # one after another, only the gene at fault fails
            return _batch(batch_size).map(_fit_gene, jobs)
    return [_fit_gene(job) for job in jobs]


def read_gene(job: GeneJob) -> Inputs:
    inputs = read_inputs(job.request, job.sources.__getitem__, in_scan=True)
    if job.shares_tree and inputs.tips_by_position:
        raise InputError(
            f"{job.request.tree}: its tips are numbers, which would mean other species in each gene.",
            "Name the tips as the sequences are named.",
        )
    return inputs


def _fit_gene(job: GeneJob, warm_start: Any = None) -> Finished:
    try:
        inputs = read_gene(job)
        results = analyse_gene(inputs, job.request, warm_start=warm_start)
        return gene_outcome(job.name, job.key, results, inputs.foreground_is_joined), to_json(results)
    except InputError as error:
        return failure(job.name, job.key, str(error))
    except Exception as error:  # a fault of ours on one gene must not cost the user the others
        return failure(job.name, job.key, f"jaxbeb failed on this gene with {error!r}; `jaxbeb fit` on it shows where.")
