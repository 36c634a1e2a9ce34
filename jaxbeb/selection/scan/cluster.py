"""Run genes on a Dask cluster: a local one, or the user's."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import islice
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed

from jaxbeb._version import __version__
from jaxbeb.errors import InputError
from jaxbeb.runtime.interrupts import starting_workers, uninterrupted
from jaxbeb.runtime.memory import GIB, job_memory, require_address_space
from jaxbeb.runtime.slowdown import report_slowdown, slowdown
from jaxbeb.runtime.threads import available_cores
from jaxbeb.runtime.variables import CORES_VARIABLE, MEMORY_VARIABLE
from jaxbeb.selection.scan import genes
from jaxbeb.selection.scan.genes import Finished, GeneJob
from jaxbeb.selection.scan.settings import ScanRequest
from jaxbeb.selection.scan.worker import GPUS_VARIABLE, describe_worker

_WORKER_BYTES = GIB
_SECONDS_TO_STOP = 1.0  # a worker that is still fitting after this is killed
_LOCAL_SETTINGS: dict[str, Any] = {
    "distributed.worker.profile.enabled": False,
    # Dask would have glibc hand memory back at once, and every pass of the kernel would then fault its pages in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def _gpus(device: str) -> list[str]:
    if device == "auto" and not find_spec("jax_plugins"):  # JAX has no GPU support, so the driver need not load it
        return []
    from jaxbeb.runtime.devices import chosen_gpus

    count = len(chosen_gpus(device, gpu_suits=True))
    return [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name][:count] or list(
        map(str, range(count))
    )


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask passes thread counts and a hash seed to its workers by setting them in this process."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


@contextmanager
def connected(request: ScanRequest, n_genes: int) -> Iterator[Any]:
    """A client of the user's scheduler, or of a local cluster that ends with the block."""
    stack = ExitStack()
    try:
        stack.enter_context(_environment_kept())
        address = request.scheduler
        if not address:
            with starting_workers():
                address = stack.enter_context(_local_cluster(request, n_genes))
        try:
            client = Client(address, set_as_default=False, timeout=30)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {request.scheduler}: {error}", "Check that it is running there.") from None
        yield stack.enter_context(client)
    finally:
        with uninterrupted():
            stack.close()


@contextmanager
def _local_cluster(request: ScanRequest, n_genes: int) -> Iterator[Any]:
    require_address_space()
    gpus = [] if request.device == "cpu" else _gpus(request.device)
    count = request.workers or len(gpus) or max(min(available_cores(), job_memory() // _WORKER_BYTES), 1)
    count = min(count, n_genes)
    environment = {
        CORES_VARIABLE: "1",
        MEMORY_VARIABLE: str(job_memory() // count),
        GPUS_VARIABLE: " ".join(gpus),
    }
    routes = {key: value for key, value in _LOCAL_SETTINGS.items() if not (request.dashboard and "http" in key)}
    with (
        dask.config.set(routes),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            security=True,  # a worker runs what it is sent, and a cluster's nodes have other users
            dashboard_address="127.0.0.1:8787" if request.dashboard else "127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": request.dashboard},
            memory_limit=0,  # jaxbeb rations its own
            silence_logs=logging.CRITICAL,
            env=environment,
        ) as cluster,
    ):
        yield cluster
        cluster.sync(_stop_workers, cluster)


async def _stop_workers(cluster: Any) -> None:
    """Dask would wait for genes whose results nobody will collect."""
    closing = [nanny.close(timeout=_SECONDS_TO_STOP) for nanny in cluster.workers.values()]
    await asyncio.gather(*closing, return_exceptions=True)


def run_genes(
    client: Any, jobs: Iterator[GeneJob], n_genes: int, request: ScanRequest, announce: Callable[[str], None]
) -> Iterator[Finished]:
    """As they finish. Only a few are sent ahead, so memory does not grow with their number."""
    announce("Waiting for a worker")
    try:
        version, has_gpu = client.submit(describe_worker, request.device, pure=False).result()
    except KilledWorker:
        raise ChildProcessError(
            "The workers die as they start. Check that they have jaxbeb and enough memory."
        ) from None
    if version != __version__:
        raise InputError(
            f"The workers have jaxbeb {version}, but this is {__version__}.", "Install one version on all."
        )
    size = min(genes.BATCH, n_genes) if (has_gpu if request.batched is None else request.batched) else 0
    device = request.device
    finishing, sent = as_completed(loop=client.loop), dict[Any, list[GeneJob]]()

    def send(group: list[GeneJob], batch_size: int) -> None:
        # A closure, since Dask would search a list of arguments for tasks.
        future = client.submit(
            lambda: (genes.fit_genes(group, batch_size, device), slowdown()), key=f"genes-{uuid4().hex}"
        )
        sent[future] = group
        finishing.add(future)

    def fill() -> None:
        while len(sent) < 2 * sum(client.nthreads().values()) + 2 and (group := list(islice(jobs, size or 1))):
            send(group, size)

    # Dask blames a death on every task that waits at that worker, so each of them gets one more try, alone.
    suspects: list[GeneJob] = []
    alone = False
    fill()
    for future in finishing:
        group = sent.pop(future)
        try:
            finished, reason = future.result()
            report_slowdown(reason)
            yield from finished
        except CancelledError:
            raise ConnectionError("The scheduler was lost. The same command resumes the scan.") from None
        except Exception as error:
            if len(group) > 1:  # to find the gene at fault
                for job in group:
                    send([job], 0)
            elif isinstance(error, KilledWorker) and not alone:
                suspects += group
            else:
                reason = "Its worker was ended again and again, perhaps for lack of memory. Try fewer --workers."
                yield genes.failure(
                    group[0].name, group[0].key, reason if isinstance(error, KilledWorker) else repr(error)
                )
        future.release()
        fill()
        if suspects and not sent:
            alone = True
            send([suspects.pop()], 0)
