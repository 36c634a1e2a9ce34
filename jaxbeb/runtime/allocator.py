"""The limit on address space, and the settings of glibc's malloc for a process that is jaxbeb's alone."""

import os
import sys

# The parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MMAP_THRESHOLD_BYTES = 2**25  # the most to which glibc raises it by itself; it then trims at twice that


def address_space_limit() -> int | None:
    """The lower of `ulimit -v` and `ulimit -d`, in bytes. They bind each process, and only Linux enforces them."""
    if sys.platform != "linux":
        return None
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def share_one_arena() -> None:
    """In this process and its workers. glibc otherwise reserves 64 MiB of address space for each thread."""
    _mallopt(_M_ARENA_MAX, 1)
    os.environ["MALLOC_ARENA_MAX"] = "1"


def keep_freed_memory() -> None:
    """Undo MALLOC_TRIM_THRESHOLD_, which glibc read when the process started.

    With it, freed buffers go back to the system at once, and every pass of the kernel faults their pages in again.
    """
    _mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
    _mallopt(_M_TRIM_THRESHOLD, 2 * _MMAP_THRESHOLD_BYTES)


def _mallopt(parameter: int, value: int) -> None:
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
