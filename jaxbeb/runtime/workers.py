"""Worker processes of one core each. Much of a small fit is Python, which threads cannot run side by side."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from itertools import islice
from typing import Any, Self, TypeVar

from jaxbeb.runtime.memory import MEMORY_VARIABLE, memory_limit
from jaxbeb.runtime.process import claim_process
from jaxbeb.runtime.threads import CORES_VARIABLE, available_cores

Result = TypeVar("Result")

_COMPILER_BYTES = 2**29  # on a first run, every worker compiles at once


class Workers:
    """Started on first use. They are loky's, which need no guard in the user's script and can be sent lambdas."""

    def __init__(self, bytes_each: float) -> None:
        self.count = max(min(available_cores(), int(memory_limit() // (bytes_each + _COMPILER_BYTES)) - 1), 1)
        self._executor: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
            self._executor = None

    def map(self, function: Callable[[Any, int], Result], shared: Any, items: Iterable[int]) -> Iterator[Result]:
        """Results in the order in which they finish."""
        if not self._executor:
            from loky import ProcessPoolExecutor

            share = {
                CORES_VARIABLE: "1",
                MEMORY_VARIABLE: str(memory_limit() // self.count),
                "OPENBLAS_NUM_THREADS": "1",
            }
            self._executor = ProcessPoolExecutor(self.count, initializer=_start, initargs=(os.getpid(),), env=share)
        waiting, running = iter(items), set[Any]()
        try:
            while True:
                room = 2 * self.count - len(running)
                running |= {self._executor.submit(function, shared, item) for item in islice(waiting, room)}
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except BrokenExecutor as error:
            raise ChildProcessError(
                f"A worker was ended, perhaps for lack of memory. Run again, with {CORES_VARIABLE} lower if need be; "
                "a study resumes from its folder."
            ) from error


def _start(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    claim_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends its workers
    if os.getppid() == parent:
        threading.Thread(target=leave_with_parent, daemon=True).start()
