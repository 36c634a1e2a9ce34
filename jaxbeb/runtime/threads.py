"""The threads on which compiled programs run side by side."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES_VARIABLE = "JAXBEB_CORES"
POOL_NAME = "jaxbeb-worker"


def available_cores() -> int:
    """The cores this process may use, which on a cluster is fewer than the node has."""
    if (asked := os.environ.get(CORES_VARIABLE, "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(available_cores(), thread_name_prefix=POOL_NAME)


def in_this_context(function: Callable[..., Result]) -> Callable[..., Result]:
    """For another thread, which would not otherwise know the job's device."""
    context = copy_context()
    return lambda *arguments: context.copy().run(function, *arguments)


def _must_run_in_place() -> bool:
    return available_cores() == 1 or threading.current_thread().name.startswith(POOL_NAME)


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in order, on every core. Within such a map it runs in place, or the pool could wait on itself."""
    listed = list(items)
    if len(listed) < 2 or _must_run_in_place():
        return [function(item) for item in listed]
    return list(_pool().map(in_this_context(function), listed))


def concurrently(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map functions that themselves call `side_by_side`, so that one's Python overlaps another's kernels."""
    if _must_run_in_place():
        return [function(item) for item in items]
    with ThreadPoolExecutor(2, thread_name_prefix="jaxbeb-driver") as drivers:
        return list(drivers.map(in_this_context(function), items))


def in_background(task: Callable[[], object]) -> None:
    """Start work whose result will be found in a cache; whoever needs it meets any error again."""
    executor = ThreadPoolExecutor(1, thread_name_prefix="jaxbeb-prepare")
    executor.submit(in_this_context(task))
    executor.shutdown(wait=False)
