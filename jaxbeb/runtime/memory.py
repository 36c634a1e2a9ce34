"""How much memory a job, and each of its processes, may use."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from jaxbeb.errors import InputError
from jaxbeb.runtime.allocator import address_space_limit
from jaxbeb.runtime.threads import available_cores
from jaxbeb.runtime.variables import MEMORY_VARIABLE, asked_bytes

GIB = 2**30
PROGRAM_BYTES = 0.4 * GIB  # Python and JAX
# Address space that `ulimit -v` counts beside a job's data.
_LIBRARY_BYTES = 0.4 * GIB
_COMPILER_BYTES = 0.5 * GIB  # at the peak of a first run
_STACK_BYTES_PER_CORE = 32 * 2**20  # of one thread of ours, and three of XLA's
_SMALLEST_JOB_BYTES = 0.5 * GIB


@cache
def _machine_bytes() -> int:
    """The machine's memory or, if less, what a scheduler or container allows through a control group."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
            for level in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(int(Path(f"/sys/fs/cgroup/{controllers}{level}", name).read_text()))
    return int(min(limits))


def job_memory() -> int:
    """What this process and its workers share."""
    return min(_machine_bytes(), asked_bytes() or _machine_bytes())


def memory_limit() -> int:
    """What this process may use: the job's memory or, if less, what `ulimit` leaves for data."""
    if limit := address_space_limit():
        # Under a limit too low for JAX, files are still read and checked.
        return int(min(job_memory(), max(limit - _overhead_bytes(), limit / 2)))
    return job_memory()


def _overhead_bytes() -> float:
    return _LIBRARY_BYTES + _COMPILER_BYTES + _STACK_BYTES_PER_CORE * available_cores()


def require_memory(needed: float, job: str, hint: str) -> None:
    available = memory_limit()
    if needed <= available:
        return
    limited_by = ""
    if available == asked_bytes():
        limited_by = f" under {MEMORY_VARIABLE}"
    elif address_space_limit() and available < job_memory():
        require_address_space()  # if it is too low for any job, a smaller one is no remedy
        limited_by = " under `ulimit -v` or `ulimit -d`"
    raise InputError(
        f"{job} needs about {needed / GIB:.1f} GiB of memory, but {available / GIB:.1f} GiB is available{limited_by}.",
        hint,
    )


def require_address_space() -> None:
    """Call before JAX starts, since it aborts or hangs when it cannot have a thread or a page."""
    if not (limit := address_space_limit()):
        return
    needed = _overhead_bytes() + _SMALLEST_JOB_BYTES
    if limit < needed:
        raise InputError(
            f"JAX needs about {needed / GIB:.1f} GiB of address space, but `ulimit -v` or `ulimit -d` allows "
            f"{limit / GIB:.1f} GiB.",
            "Raise that limit, or ask the scheduler for more virtual memory (h_vmem in Grid Engine, vmem in PBS).",
        )
