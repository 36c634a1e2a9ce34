"""The threads on which compiled programs run side by side."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache

from jaxbeb.runtime.variables import asked_cores

DRIVERS = 2  # functions that `map_overlapping` runs at a time

_departures: ContextVar[tuple[threading.Event, ...]] = ContextVar("departures", default=())
_keeps_to_thread: ContextVar[bool] = ContextVar("keeps_to_thread", default=False)


@cache
def permitted_cores() -> int:
    """The machine's cores or, if fewer, those of the process's affinity or of its container's CPU quota."""
    from loky import cpu_count  # here, since `jaxbeb --help` should not wait for it

    return int(cpu_count())


def available_cores() -> int:
    """The cores that a job uses."""
    return asked_cores() or permitted_cores()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(available_cores(), thread_name_prefix="jaxbeb-worker")


def in_this_context[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Wrap a function for another thread, which would not otherwise know the job's device."""
    context = copy_context()
    return lambda *arguments: context.copy().run(function, *arguments)


def on_one_thread[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Like `in_this_context`, for one of many calls that run side by side. The maps within it run in place."""

    def call(*arguments: object) -> Result:
        _keeps_to_thread.set(True)
        return function(*arguments)

    return in_this_context(call)


def _must_run_in_place() -> bool:
    return available_cores() == 1 or _keeps_to_thread.get()


def map_on_cores[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in order, on every core. Within such a map it runs in place, or the pool could wait on itself."""

    def unless_abandoned(item: Item) -> Result:
        if any(left.is_set() for left in _departures.get()):
            raise CancelledError
        return function(item)

    listed = list(items)
    if len(listed) < 2 or _must_run_in_place():
        return list(map(unless_abandoned, listed))
    return list(_pool().map(on_one_thread(unless_abandoned), listed))


def map_overlapping[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map functions that themselves call `map_on_cores`, so that one's Python overlaps another's kernels.

    If the caller leaves early, as on Ctrl-C, each is stopped at its next such call.
    """
    if _must_run_in_place():
        yield from map(function, items)
        return
    left = threading.Event()
    outer = _departures.get()

    def until_left(item: Item) -> Result:
        _departures.set((*outer, left))
        return function(item)

    drivers = ThreadPoolExecutor(DRIVERS, thread_name_prefix="jaxbeb-driver")
    try:
        yield from drivers.map(in_this_context(until_left), items)
    finally:
        left.set()
        drivers.shutdown(wait=False, cancel_futures=True)


def in_background(task: Callable[[], object]) -> None:
    """Start work whose result will be found in a cache; whoever needs it meets any error again."""
    executor = ThreadPoolExecutor(1, thread_name_prefix="jaxbeb-prepare")
    executor.submit(in_this_context(task))
    executor.shutdown(wait=False)
