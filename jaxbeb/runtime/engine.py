"""Start JAX for a job, and record what computed it."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from jaxbeb._version import __version__
from jaxbeb.runtime.memory import require_address_space


@contextmanager
def engine(device: str, gpu_suits: bool = False) -> Iterator[None]:
    """Load JAX, and compute on the device that was asked for or, under "auto", that suits the job."""
    require_address_space()
    from threadpoolctl import threadpool_limits

    from jaxbeb.runtime.devices import on_device

    # BLAS's idle threads spin on the cores that the kernel needs.
    with on_device(device, gpu_suits), threadpool_limits(1, "blas"):
        yield


def versions() -> dict[str, str]:
    """With the device of the job that is under way."""
    from jaxbeb.runtime.devices import current_device, engine_versions

    return {
        "jaxbeb": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        **engine_versions(current_device()),
    }
