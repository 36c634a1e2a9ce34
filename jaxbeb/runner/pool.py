"""Worker processes of one core each. Much of a small fit is Python, which threads cannot run side by side."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from itertools import islice
from typing import Any, Self, TypeVar

from jaxbeb.runtime.interrupts import starting_workers, uninterrupted
from jaxbeb.runtime.memory import job_memory
from jaxbeb.runtime.process import claim_process, note_workers
from jaxbeb.runtime.slowdown import leave_report_to_driver, report_slowdown, slowdown
from jaxbeb.runtime.threads import available_cores
from jaxbeb.runtime.variables import CORES_VARIABLE, MEMORY_VARIABLE

Result = TypeVar("Result")

_COMPILER_BYTES = 2**29  # on a first run, every worker compiles at once


class Workers:
    """Started on first use. They are loky's, which need no guard in the user's script and can be sent lambdas."""

    def __init__(self, bytes_each: float) -> None:
        self.count = max(min(available_cores(), int(job_memory() // (bytes_each + _COMPILER_BYTES)) - 1), 1)
        self._executor: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            with uninterrupted():
                self._executor.shutdown(kill_workers=True)
            self._executor = None

    def map(self, function: Callable[[Any, int], Result], shared: Any, items: Iterable[int]) -> Iterator[Result]:
        """Results in the order in which they finish."""
        if not self._executor:
            from loky import ProcessPoolExecutor

            share = {
                CORES_VARIABLE: "1",
                MEMORY_VARIABLE: str(job_memory() // self.count),
                "OPENBLAS_NUM_THREADS": "1",
            }
            note_workers()
            with uninterrupted():
                self._executor = ProcessPoolExecutor(self.count, initializer=_start, initargs=(os.getpid(),), env=share)
        waiting, running = iter(items), set[Any]()
        try:
            while True:
                room = 2 * self.count - len(running)
                with starting_workers():  # loky starts them when it is given work
                    running |= {self._executor.submit(_call, function, shared, item) for item in islice(waiting, room)}
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    result, reason = future.result()
                    report_slowdown(reason)
                    yield result
        except BrokenExecutor as error:
            raise ChildProcessError(
                f"A worker was ended, perhaps for lack of memory. Run again, with {CORES_VARIABLE} lower if need be; "
                "a study resumes from its folder."
            ) from error


def _call(function: Callable[[Any, int], Result], shared: Any, item: int) -> tuple[Result, str]:
    return function(shared, item), slowdown()


def _start(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    claim_process()
    leave_report_to_driver()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends its workers
    if os.getppid() == parent:
        threading.Thread(target=leave_with_parent, daemon=True).start()
