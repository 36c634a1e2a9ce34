"""How much memory this process may use."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from jaxbeb.errors import InputError

GIB = 2**30
MEMORY_VARIABLE = "JAXBEB_MEMORY"  # in bytes


@cache
def memory_limit() -> int:
    """The machine's memory or, if less, what a scheduler or container allows through a control group."""
    limits = [psutil.virtual_memory().total]
    limits += [int(asked)] if (asked := os.environ.get(MEMORY_VARIABLE, "")).isdecimal() else []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
            for level in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(int(Path(f"/sys/fs/cgroup/{controllers}{level}", name).read_text()))
    return int(min(limits))


def require_memory(needed: float, job: str, hint: str) -> None:
    if needed > memory_limit():
        raise InputError(
            f"{job} needs about {needed / GIB:.1f} GiB of memory, but {memory_limit() / GIB:.1f} GiB is available.",
            hint,
        )
