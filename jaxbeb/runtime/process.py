"""Settings for a process that is jaxbeb's alone. A library call never makes them."""

import gc
import os
import sys
from typing import NoReturn

from jaxbeb.runtime.allocator import address_space_limit, share_one_arena

_is_claimed = False
_has_had_workers = False


def is_claimed() -> bool:
    return _is_claimed


def claim_process() -> None:
    """Call before NumPy or JAX is imported."""
    global _is_claimed
    _is_claimed = True
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A thread that returns from a program would wait 5 ms, longer than the program took, for one that runs Python.
    sys.setswitchinterval(1e-4)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a GPU may be shared
    if address_space_limit():
        share_one_arena()
    # Importing JAX makes many objects and no garbage.
    gc.set_threshold(200_000, 20, 100)


def note_workers() -> None:
    """Workers that are cut short leave semaphores, which only an orderly exit frees."""
    global _has_had_workers
    _has_had_workers = True


def leave_process(status: int) -> NoReturn:
    """Exit at once: all files are closed, and an orderly exit would wait for JAX and for any compilation."""
    if status and _has_had_workers:
        sys.exit(status)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            status = status or 1
    os._exit(status)
