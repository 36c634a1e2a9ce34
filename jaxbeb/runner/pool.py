"""Worker processes on this machine. Much of a small fit is Python, which threads cannot run side by side.

They are loky's, which open no socket, need no guard in the user's script, and start in a fifth of the time of Dask's.
"""

import os
import sys
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, field
from typing import Any

from jaxbeb.runner.worker import WORKERS_DO_NOT_START, run_call, start_local_worker
from jaxbeb.runtime.interrupts import starting_workers
from jaxbeb.runtime.memory import job_memory, require_address_space
from jaxbeb.runtime.process import note_workers
from jaxbeb.runtime.variables import CORES_VARIABLE, MEMORY_VARIABLE

_TRIES = 2  # of a call whose worker dies; the first death may have had another cause
_FAILED_STARTS = 3  # in a row, before the run gives up
_FILES_PER_WORKER = 10  # the ends of its pipes, in the driver
_OTHER_FILES = 256


@dataclass
class _Call:
    ticket: int
    pickled: bytes
    deaths: int = 0
    future: Future[bytes] = field(default_factory=Future)


class _Worker:
    """One process, with an executor of its own. In a shared one, its death would end every other worker's call too."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.calls: deque[_Call] = deque()  # the first is running
        self._environment = environment
        self._executor: Any = None
        self._started: Future[int] = Future()
        self._failed_starts = 0

    def submit(self, call: _Call) -> None:
        from loky import ProcessPoolExecutor

        with starting_workers():
            try:
                if not self._executor:
                    self._executor = ProcessPoolExecutor(
                        1, initializer=start_local_worker, initargs=(os.getpid(),), env=self._environment
                    )
                    self._started = self._executor.submit(os.getpid)
                call.future = self._executor.submit(run_call, call.pickled)
            except BrokenExecutor as error:  # it is replaced when this call's turn comes
                call.future = Future()
                call.future.set_exception(error)
        self.calls.append(call)

    def restart(self) -> _Call | None:
        """Replace the process, which died. Return the call that it was making, if that has had all its tries."""
        self.stop()
        if self._started.exception():
            self._failed_starts += 1
        else:
            self._failed_starts = 0
            self.calls[0].deaths += 1
        if self._failed_starts == _FAILED_STARTS:
            raise ChildProcessError(WORKERS_DO_NOT_START)
        given_up = self.calls.popleft() if self.calls[0].deaths == _TRIES else None
        for _ in range(len(self.calls)):
            self.submit(self.calls.popleft())
        return given_up

    def stop(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
            self._executor = None


class LocalPool:
    """Each worker starts when it is first given work, and has an equal share of the memory."""

    def __init__(self, count: int, cores_each: int, gpus: Sequence[str]) -> None:
        require_address_space()
        note_workers()
        _allow_open_files(_FILES_PER_WORKER * count + _OTHER_FILES)
        share = {CORES_VARIABLE: str(cores_each), MEMORY_VARIABLE: str(job_memory() // count)}
        share |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        # loky would take a large gene's buffers for a leak, and restart its worker with a warning.
        share["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(job_memory())
        self._workers = []
        for index in range(count):
            own_gpu = {"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}
            self._workers.append(_Worker(share | own_gpu))

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def room(self, n_unsent: int) -> int:
        """How many more calls to send now. Each worker has its next one waiting, until few are left."""
        count = len(self._workers)
        if n_unsent > 2 * count:
            return 2 * count - sum(len(worker.calls) for worker in self._workers)
        return sum(not worker.calls for worker in self._workers)

    def submit(self, ticket: int, call: bytes) -> None:
        min(self._workers, key=lambda worker: len(worker.calls)).submit(_Call(ticket, call))

    def next_finished(self) -> tuple[int, bytes | None]:
        """A call's ticket and its answer, which is None if its worker kept dying."""
        while True:
            running = {worker.calls[0].future: worker for worker in self._workers if worker.calls}
            done = wait(running, return_when=FIRST_COMPLETED).done
            future = min(done, key=lambda future: running[future].calls[0].ticket)
            if not isinstance(future.exception(), BrokenExecutor):
                return running[future].calls.popleft().ticket, future.result()
            if given_up := running[future].restart():
                return given_up.ticket, None


def _allow_open_files(count: int) -> None:
    """Raise `ulimit -n` if need be: the usual 1,024 is too few for a node with a hundred cores."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:  # no limit is -1 on Linux
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
