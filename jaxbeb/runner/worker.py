"""Set up a worker's process, before it loads JAX: one of the local pool, or one of the user's Dask cluster."""

import os
import pickle
import signal
import sys
import threading
import time
from functools import cache

import cloudpickle

from jaxbeb.runtime.allocator import keep_freed_memory
from jaxbeb.runtime.memory import PROGRAM_BYTES, memory_limit
from jaxbeb.runtime.process import claim_process
from jaxbeb.runtime.slowdown import leave_report_to_driver, slowdown
from jaxbeb.runtime.variables import CORES_VARIABLE, MEMORY_VARIABLE

WORKERS_DO_NOT_START = "The workers die as they start. Check that they have enough memory."

_SECONDS_BETWEEN_LOOKS = 0.5  # at whether the driver is alive

_starting = threading.Lock()
_is_worker = False


def is_worker() -> bool:
    return _is_worker


def run_call(call: bytes) -> bytes:
    """Make a pickled call, and return its result with any slowdown to report.

    It travels as bytes, since unpickling it may import JAX, and since Dask would search its arguments for tasks.
    """
    return cloudpickle.dumps((pickle.loads(call)(), slowdown()))


def start_local_worker(driver: int) -> None:
    """`driver` is the id of the process with which this one is to end."""
    global _is_worker

    def leave_with_driver() -> None:
        while os.getppid() == driver:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    _is_worker = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver hears Ctrl-C too, and ends its workers
    if sys.platform != "win32" or os.getppid() == driver:  # there, a launcher may stand between the two
        threading.Thread(target=leave_with_driver, daemon=True).start()
    claim_process()
    leave_report_to_driver()
    import jaxbeb.runtime.devices  # noqa: F401  # so that no item is blamed if JAX cannot be loaded


def run_call_on_cluster(call: bytes) -> bytes:
    """The first call in a process sets it up, while the others wait."""
    with _starting:
        _start_cluster_worker()
    return run_call(call)


@cache
def _start_cluster_worker() -> None:
    global _is_worker
    from distributed import get_worker

    _is_worker = True
    worker = get_worker()
    os.environ.setdefault(CORES_VARIABLE, "1")  # Dask gives a worker one task for each core
    os.environ[MEMORY_VARIABLE] = str(_memory_of_task(worker.memory_manager.memory_limit, worker.state.nthreads))
    claim_process()
    if "MALLOC_TRIM_THRESHOLD_" in os.environ:  # Dask's nanny sets it
        keep_freed_memory()
    from jaxbeb.runtime.devices import gpus

    gpus()  # the worker outlives this run, and the next may want its GPU


def _memory_of_task(worker_limit: int | None, n_threads: int) -> int:
    """A worker's threads share its memory. Each item's estimate counts Python and JAX, which are loaded only once."""
    whole = min(worker_limit or memory_limit(), memory_limit())
    return int(min(whole, PROGRAM_BYTES + (whole - PROGRAM_BYTES) / n_threads))
