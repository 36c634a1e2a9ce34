"""The workers of the user's Dask cluster."""

from concurrent.futures import CancelledError
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, KilledWorker, as_completed

from jaxbeb._version import __version__
from jaxbeb.errors import InputError
from jaxbeb.runner.worker import WORKERS_DO_NOT_START, run_call_on_cluster

_SECONDS_TO_CONNECT = 30
# A model's chains travel with its call, and are sent once.
_LARGE_CALLS = {"distributed.admin.large-graph-warning-threshold": "1TB"}


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            self._client = Client(address, set_as_default=False, timeout=_SECONDS_TO_CONNECT)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {address}: {error}", "Check that it is running there.") from None
        self._finishing = as_completed(loop=self._client.loop)
        self._tickets: dict[Any, int] = {}

    def close(self) -> None:
        self._client.close()

    def require_same_version(self) -> None:
        """Wait for a worker, and refuse one whose jaxbeb is not this one."""

        def version() -> str:  # a closure is sent whole, so the worker needs none of this release's modules
            from jaxbeb._version import __version__ as installed

            return installed

        try:
            found = self._client.submit(version, pure=False).result()
        except ImportError:
            raise InputError("The workers do not have jaxbeb.", "Install one version on all.") from None
        except KilledWorker:
            raise ChildProcessError(WORKERS_DO_NOT_START) from None
        if found != __version__:
            raise InputError(
                f"The workers have jaxbeb {found}, but this is {__version__}.", "Install one version on all."
            )

    def room(self, n_unsent: int) -> int:
        """How many more calls to send now: enough that no thread waits, even that of a worker that has just come."""
        return 2 * sum(self._client.nthreads().values()) + 2 - len(self._tickets)

    def submit(self, ticket: int, call: bytes) -> None:
        with dask.config.set(_LARGE_CALLS):
            future = self._client.submit(run_call_on_cluster, call, key=f"jaxbeb-{uuid4().hex}")
        self._tickets[future] = ticket
        self._finishing.add(future)

    def next_finished(self) -> tuple[int, bytes | None]:
        """A call's ticket and its answer, which is None if Dask gave up on it because its workers kept dying."""
        future = next(self._finishing)
        ticket = self._tickets.pop(future)
        try:
            return ticket, future.result()
        except KilledWorker:
            return ticket, None
        except CancelledError:
            raise ConnectionError("The scheduler was lost. The same command resumes.") from None
        finally:
            future.release()
