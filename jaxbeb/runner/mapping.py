"""Map a task over items: in this process, on local workers, or on a Dask cluster, as the request says."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import count
from typing import Any, NamedTuple, NoReturn, Protocol, Self

from jaxbeb.core.progress import Progress
from jaxbeb.core.settings import DeviceRequest
from jaxbeb.errors import InputError
from jaxbeb.runtime.engine import engine, versions
from jaxbeb.runtime.interrupts import uninterrupted
from jaxbeb.runtime.memory import job_memory
from jaxbeb.runtime.slowdown import report_slowdown
from jaxbeb.runtime.threads import available_cores

WORKER_ENDED = "Its worker was ended again and again, perhaps for lack of memory. Try fewer --workers."
_NO_ITEM: Any = object()


class SmallItems(NamedTuple):
    """Items that go fastest on one core each, and so get a worker for each core or GPU by default."""

    bytes_each: float  # that a worker needs
    fewest: int  # that earn back the start of workers; with 0 they always start, so that no item can crash the run


class _Workers(Protocol):
    def room(self, n_unsent: int) -> int: ...
    def submit(self, ticket: int, call: bytes) -> None: ...
    def next_finished(self) -> tuple[int, bytes | None]: ...
    def close(self) -> None: ...


def check_placement(request: DeviceRequest) -> None:
    if request.scheduler and request.workers:
        raise InputError("--workers starts processes on this machine.", "Leave it out with --scheduler.")


def _give_up(item: object) -> NoReturn:
    raise ChildProcessError(
        "A worker was ended again and again, perhaps for lack of memory. The same command resumes; try fewer --workers."
    )


class Runner:
    """Runs tasks on the request's device. Its workers need no shared disk, and stop when its `with` block ends."""

    def __init__(
        self, request: DeviceRequest, gpu_suits: bool, progress: Progress, small_items: SmallItems | None = None
    ) -> None:
        """`gpu_suits` says whether a GPU should be faster.

        Unless they are `small_items`, each fills many cores by itself. Local workers then start only if the request
        asks for them, and share the cores out.
        """
        check_placement(request)
        self._request = request
        self._small_items = small_items
        self._progress = progress
        self._device = "cpu" if request.device == "auto" and not gpu_suits else request.device
        self._stack = ExitStack()
        self._workers: _Workers | None = None
        self._has_started = False
        self._put_back: deque[Any] = deque()
        self.on_gpu = False  # known once it has started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            self._stack.close()

    def start(self, n_items: int) -> None:
        """Choose where to run so many items. The first choice holds."""
        if self._has_started:
            return
        self._has_started = True
        if self._request.scheduler and n_items:
            self._connect(self._request.scheduler)
            return
        if self._request.scheduler:
            self._device = "cpu"  # nothing is left to run, and the GPUs are elsewhere
        gpus = _gpu_names(self._device)
        if n_workers := self._count_workers(n_items, len(gpus)):
            from jaxbeb.runner.pool import LocalPool

            cores_each = 1 if self._small_items else max(available_cores() // n_workers, 1)
            self._use(LocalPool(n_workers, cores_each, gpus))
            self.on_gpu = bool(gpus)
        else:
            self._stack.enter_context(engine(self._device, gpu_suits=True))
            self.on_gpu = _is_on_gpu()

    def _connect(self, address: str) -> None:
        from jaxbeb.runner.cluster import Cluster

        self._progress("Waiting for a worker", 0.0)
        cluster = Cluster(address)
        self._use(cluster)
        cluster.require_same_version()
        self.on_gpu = self._call(_is_on_gpu)

    def _use(self, workers: _Workers) -> None:
        self._workers = workers
        self._stack.callback(workers.close)

    def _count_workers(self, n_items: int, n_gpus: int) -> int:
        """How many local processes to start; with none, the items run in this one."""
        from jaxbeb.runner.worker import is_worker

        if is_worker():
            return 0
        if self._request.workers:
            return min(self._request.workers, n_items)
        if not self._small_items or n_items < self._small_items.fewest:
            return 0
        with_memory = int(job_memory() // self._small_items.bytes_each)
        if self._small_items.fewest:
            with_memory -= 1  # a driver that could run the items itself has loaded as much as a worker
        n_workers = min(n_gpus or max(min(available_cores(), with_memory), 1), n_items)
        return 0 if n_workers == 1 and self._small_items.fewest else n_workers

    def map[Item, Result](
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        n_items: int,
        if_fatal: Callable[[Item], Result] = _give_up,
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, as they finish. Only a few are taken ahead, so memory does not grow with them.

        A worker that dies is replaced. `if_fatal` gives the result of an item that keeps killing its worker.
        """
        self.start(n_items)
        waiting = iter(items)
        if self._workers:
            yield from self._map_on(self._workers, task, waiting, n_items, if_fatal)
            return
        while (item := self._next(waiting)) is not _NO_ITEM:
            yield item, task(item)

    def put_back(self, item: object) -> None:
        """Add an item to the map that is under way, such as the rest of one that came back unfinished."""
        self._put_back.append(item)

    def versions(self) -> dict[str, str]:
        """Those of the software and device that run the tasks."""
        self.start(0)
        return self._call(versions)

    def _call[Result](self, function: Callable[[], Result]) -> Result:
        ((_, result),) = self.map(lambda _: function(), [None], 1)
        return result

    def _next[Item](self, waiting: Iterator[Item]) -> Item:
        item = next(waiting, _NO_ITEM)
        return self._put_back.popleft() if item is _NO_ITEM and self._put_back else item

    def _map_on[Item, Result](
        self,
        workers: _Workers,
        task: Callable[[Item], Result],
        waiting: Iterator[Item],
        n_unsent: int,
        if_fatal: Callable[[Item], Result],
    ) -> Iterator[tuple[Item, Result]]:
        import cloudpickle

        sent: dict[int, Item] = {}
        tickets = count()
        # An item may die of its neighbours, who take its memory or share its worker. So it gets a last try alone.
        suspects: list[Item] = []

        def send(item: Item) -> None:
            sent[ticket := next(tickets)] = item
            workers.submit(ticket, cloudpickle.dumps(partial(_on_device, self._device, task, item)))

        while True:
            for _ in range(workers.room(n_unsent)):
                if (item := self._next(waiting)) is _NO_ITEM:
                    break
                send(item)
                n_unsent -= 1
            is_last_try = not sent
            if is_last_try and not suspects:
                return
            if is_last_try:
                send(suspects.pop())
            ticket, answer = workers.next_finished()
            item = sent.pop(ticket)
            if answer is not None:
                result, slowdown = pickle.loads(answer)
                report_slowdown(slowdown)
                yield item, result
            elif is_last_try:
                yield item, if_fatal(item)
            else:
                suspects.append(item)


def _on_device[Item, Result](device: str, task: Callable[[Item], Result], item: Item) -> Result:
    with engine(device, gpu_suits=True):
        return task(item)


def _is_on_gpu() -> bool:
    from jaxbeb.runtime.devices import on_gpu

    return on_gpu()


def _gpu_names(device: str) -> list[str]:
    """This machine's GPUs that the job may use, as CUDA_VISIBLE_DEVICES names them."""
    if device == "cpu" or (device == "auto" and not find_spec("jax_plugins")):  # so the driver need not load JAX
        return []
    from jaxbeb.runtime.devices import chosen_gpus

    n_gpus = len(chosen_gpus(device, gpu_suits=True))
    visible = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    return visible[:n_gpus] or [str(index) for index in range(n_gpus)]
