"""The device on which a job's programs run. It is the CPU unless the job chose a GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import jax
import jaxlib.version

from jaxbeb.errors import InputError
from jaxbeb.runtime.memory import require_address_space
from jaxbeb.runtime.process import is_claimed
from jaxbeb.runtime.threads import available_cores, permitted_cores

if is_claimed():
    # XLA would size its thread pool to the machine, which costs a worker 70% more CPU time and gains nothing.
    os.environ["PJRT_NPROC"] = str(min(available_cores(), permitted_cores()))
    # Our own threads run the programs; handing each to one more thread only adds latency.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "cpu" not in (platforms := os.environ.get("JAX_PLATFORMS") or "cpu"):  # some programs always run there
        jax.config.update("jax_platforms", f"{platforms},cpu")

_chosen: ContextVar[Any] = ContextVar("chosen_device", default=None)
_has_looked_for_gpu = False


def gpus() -> list[Any]:
    """Looking starts their driver, which takes time and some of their memory."""
    global _has_looked_for_gpu
    _has_looked_for_gpu = True
    return [device for device in _devices() if device.platform != "cpu"]


@cache
def cpu() -> Any:
    if is_claimed() and not _has_looked_for_gpu:
        jax.config.update("jax_platforms", "cpu")  # or JAX would start every backend that it has
    return _devices("cpu")[0]


def _devices(platform: str | None = None) -> list[Any]:
    require_address_space()
    try:
        return list(jax.devices(platform))
    except (RuntimeError, AssertionError) as error:  # the second is how JAX says that it has no backend at all
        raise InputError(
            f"JAX could not start the {platform or 'default'} device. {error!s:.300}",
            "If JAX_PLATFORMS is set, unset it, or end it with ',cpu'.",
        ) from error


def chosen_gpus(asked: str, gpu_suits: bool) -> list[Any]:
    """Those that a job is to use. `asked` is "auto", "cpu" or "gpu"; `gpu_suits` says if one should be faster."""
    found = gpus() if asked == "gpu" or (asked == "auto" and gpu_suits) else []
    if asked == "gpu" and not found:
        hider = next((name for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES") if name in os.environ), None)
        raise InputError(
            "device: a GPU was asked for, but JAX finds none.",
            (f"Check {hider}, install" if hider else "Install")
            + " NVIDIA support with pip install '.[cuda]' in jaxbeb's folder, or leave the device to be chosen.",
        )
    return found


@contextmanager
def on_device(asked: str, gpu_suits: bool) -> Iterator[None]:
    """The choice holds in this thread and in those that `runtime.threads` starts from it."""
    token = _chosen.set(next(iter(chosen_gpus(asked, gpu_suits)), None))
    try:
        with jax.default_device(current_device()):
            yield
    finally:
        _chosen.reset(token)


def current_device() -> Any:
    return _chosen.get() or cpu()


def on_gpu() -> bool:
    return _chosen.get() is not None


def device_bytes() -> int:
    """The memory of the GPU, or 0 on the CPU. An allocator that does not say is taken to have a small card's."""
    return (current_device().memory_stats() or {}).get("bytes_limit", 2**32) if on_gpu() else 0


def to_device(arrays: Any) -> Any:
    with jax.enable_x64(True):
        return jax.device_put(arrays, current_device(), may_alias=False)


def engine_versions(device: Any) -> dict[str, str]:
    return {"jax": jax.__version__, "jaxlib": jaxlib.version.__version__, "device": device.device_kind}
