"""Set up a Dask worker's process for fitting genes."""

import os
import threading
from functools import cache

from jaxbeb._version import __version__
from jaxbeb.runtime.allocator import keep_freed_memory
from jaxbeb.runtime.memory import memory_limit
from jaxbeb.runtime.process import claim_process
from jaxbeb.runtime.slowdown import leave_report_to_driver
from jaxbeb.runtime.variables import CORES_VARIABLE, MEMORY_VARIABLE
from jaxbeb.selection.likelihood.memory import PROGRAM_BYTES

GPUS_VARIABLE = "JAXBEB_GPUS"  # those that a local cluster's workers share out

_starting = threading.Lock()


def start_worker() -> None:
    """Call at the start of every task. The first sets the process up, while the others wait."""
    with _starting:
        _set_up()


@cache
def _set_up() -> None:
    """Before JAX loads. Dask gives a worker one task for each core, so a task must keep to one."""
    from distributed import get_worker

    worker = get_worker()
    os.environ.setdefault(CORES_VARIABLE, "1")
    os.environ[MEMORY_VARIABLE] = str(_memory_of_task(worker.memory_manager.memory_limit, worker.state.nthreads))
    claim_process()
    if "MALLOC_TRIM_THRESHOLD_" in os.environ:  # Dask's nanny sets it
        keep_freed_memory()
    if GPUS_VARIABLE in os.environ:  # the worker is of the scan's own cluster
        leave_report_to_driver()
        if shared := os.environ[GPUS_VARIABLE].split():
            os.environ["CUDA_VISIBLE_DEVICES"] = shared[int(worker.name) % len(shared)]
    else:  # the user's worker outlives this scan, and the next may want its GPU
        from jaxbeb.runtime.devices import gpus

        gpus()


def _memory_of_task(worker_limit: int | None, n_threads: int) -> int:
    """A worker's threads share its memory. Each gene's estimate counts Python and JAX, which are loaded only once."""
    whole = min(worker_limit or memory_limit(), memory_limit())
    return int(min(whole, PROGRAM_BYTES + (whole - PROGRAM_BYTES) / n_threads))


def describe_worker(device: str) -> tuple[str, bool]:
    """Its version of jaxbeb, and whether it will use a GPU."""
    start_worker()
    from jaxbeb.runtime.devices import chosen_gpus

    return __version__, bool(chosen_gpus(device, gpu_suits=True))
