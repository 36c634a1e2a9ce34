"""Set up a Dask worker's process for fitting genes."""

import os
from functools import cache

from jaxbeb._version import __version__
from jaxbeb.runtime.process import claim_process
from jaxbeb.runtime.threads import CORES_VARIABLE

GPUS_VARIABLE = "JAXBEB_GPUS"  # those that a local cluster's workers share out


@cache
def start_worker() -> None:
    """Before JAX loads. Dask gives a worker one task for each core, so a task must keep to one."""
    from distributed import get_worker

    os.environ.setdefault(CORES_VARIABLE, "1")
    claim_process()
    if shared := os.environ.get(GPUS_VARIABLE, "").split():
        os.environ["CUDA_VISIBLE_DEVICES"] = shared[int(get_worker().name) % len(shared)]
    if GPUS_VARIABLE not in os.environ:  # the user's worker outlives this scan, and the next may want its GPU
        from jaxbeb.runtime.devices import gpus

        gpus()


def describe_worker(device: str) -> tuple[str, bool]:
    """Its version of jaxbeb, and whether it will use a GPU."""
    start_worker()
    from jaxbeb.runtime.devices import chosen_gpus

    return __version__, bool(chosen_gpus(device, gpu_suits=True))
