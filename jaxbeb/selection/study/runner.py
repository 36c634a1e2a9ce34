"""Share replicates among the cores, or batch them on a GPU."""

from collections.abc import Iterator, Sequence

from jaxbeb.runner.pool import Workers
from jaxbeb.runtime.devices import on_gpu
from jaxbeb.selection.study import replicates
from jaxbeb.selection.study.job import Job
from jaxbeb.selection.study.results import Replicate

_FEWEST_FOR_WORKERS = 4  # each takes over a second to start


def run_replicates(
    job: Job, numbers: Sequence[int], total: int, workers: Workers, batched: bool | None = None
) -> Iterator[Replicate]:
    """Those `numbers` out of 1 to `total`, as they finish."""
    if on_gpu() if batched is None else batched:
        return replicates.run_batched(job, numbers, total)
    if len(numbers) < _FEWEST_FOR_WORKERS or workers.count < 2 or on_gpu():
        return replicates.run_in_turn(job, numbers)
    return workers.map(replicates.run_in_worker, job, numbers)
