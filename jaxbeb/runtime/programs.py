"""Float64 JAX programs that are compiled once per machine and shape.

JAX's own persistent cache is keyed by the traced program, so every process must trace and lower before it can
look anything up, and turning it on changes the host program's settings. These programs are keyed by jaxbeb's
source and their arguments' shapes instead, and loaded as finished executables.
"""

import hashlib
import os
import pickle
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
from jax.experimental import serialize_executable

from jaxbeb.runtime import cache as disk
from jaxbeb.runtime.process import ASYNC_VARIABLE

if os.environ.get(ASYNC_VARIABLE) == "0":  # JAX reads most of its settings from the environment, but not this one
    jax.config.update("jax_cpu_enable_async_dispatch", False)


class Program:
    """A function of arrays. It must depend on nothing but its arguments and jaxbeb's source."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str = "",
        donate: tuple[int, ...] = (),
        cpu_options: dict[str, Any] | None = None,
    ) -> None:
        """With `cpu_options`, which are the compiler's, it is for the CPU whatever the default device."""
        self._cpu_options = cpu_options
        self._name = name or f"{function.__module__}.{function.__qualname__}"
        self._jitted = jax.jit(function, donate_argnums=donate, keep_unused=True)
        self._executables: dict[object, Callable[..., Any]] = {}
        self._locks: dict[object, threading.Lock] = {}

    def __call__(self, *arguments: Any) -> Any:
        with jax.enable_x64(True):
            return self.prepare(*arguments)(*arguments)

    def prepare(self, *arguments: Any) -> Callable[..., Any]:
        """Load or compile the executable for arguments, or `jax.ShapeDtypeStruct`s, of these shapes."""
        leaves, structure = jax.tree.flatten(arguments)
        signature = (structure, *((leaf.shape, leaf.dtype) for leaf in leaves))
        if signature not in self._executables:
            with self._locks.setdefault(signature, threading.Lock()), jax.enable_x64(True):
                if signature not in self._executables:
                    device = device_for(on_cpu=self._cpu_options is not None)
                    place = jax.sharding.SingleDeviceSharding(device)
                    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), arguments)
                    key = hashlib.sha256(f"{_environment(device)} {self._name} {signature}".encode()).hexdigest()[:32]
                    self._executables[signature] = _load(key, device) or self._compile(key, shapes)
        return self._executables[signature]

    def _compile(self, key: str, shapes: Any) -> Callable[..., Any]:
        compiled = self._jitted.lower(*shapes).compile(self._cpu_options)
        with suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):  # a backend that cannot serialise
            disk.save(key, zlib.compress(pickle.dumps(serialize_executable.serialize(compiled)), 1))
        return compiled


def _load(key: str, device: Any) -> Callable[..., Any] | None:
    if content := disk.load(key):
        with suppress(zlib.error, jax.errors.JaxRuntimeError):  # zlib's checksum catches a damaged entry
            code, inputs, outputs = pickle.loads(zlib.decompress(content))
            return serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])
    return None


@cache
def _environment(device: Any) -> str:
    package = Path(__file__).parents[1]
    source = hashlib.sha256()
    for layer in ("data", "engine", "models", "codon", "dated", "runtime"):
        for path in sorted((package / layer).glob("*.py")):
            source.update(path.read_bytes())
    return str((
        source.hexdigest(), engine_versions(device.platform == "cpu"), device.client.platform_version,
        disk.processor_identity(), os.environ.get("XLA_FLAGS"),
    ))  # fmt: skip


def device_for(on_cpu: bool) -> Any:
    return jax.devices("cpu" if on_cpu else None)[0]


def to_device(arrays: Any, on_cpu: bool = False) -> Any:
    with jax.enable_x64(True):
        return jax.device_put(arrays, device_for(on_cpu), may_alias=False)


def on_accelerator() -> bool:
    return bool(jax.default_backend() != "cpu")


def device_bytes() -> int | None:
    """An accelerator's memory."""
    return (jax.devices()[0].memory_stats() or {}).get("bytes_limit") if on_accelerator() else None


def engine_versions(on_cpu: bool = False) -> dict[str, str]:
    return {"jax": jax.__version__, "jaxlib": jaxlib.version.__version__, "device": device_for(on_cpu).device_kind}
