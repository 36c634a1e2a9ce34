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
from jax.experimental import serialize_executable

from jaxbeb.runtime import cache as disk
from jaxbeb.runtime.devices import cpu, current_device, engine_versions

# Our threads already fill the cores, so an operation that XLA splits among them again only adds waiting.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}


class Program:
    """A function of arrays. It must depend on nothing but its arguments and jaxbeb's source."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str = "",
        donate: tuple[int, ...] = (),
        cpu_options: dict[str, Any] | None = None,
    ) -> None:
        """With `cpu_options`, which are the compiler's, it is for the CPU whatever the job's device."""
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
        device = current_device() if self._cpu_options is None else cpu()
        signature = (device.id, device.platform, structure, *((leaf.shape, leaf.dtype) for leaf in leaves))
        if signature not in self._executables:
            with self._locks.setdefault(signature, threading.Lock()), jax.enable_x64(True):
                if signature not in self._executables:
                    place = jax.device_put(0, device).sharding  # its class has no one name across our JAX versions
                    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), arguments)
                    key = hashlib.sha256(f"{_environment(device)} {self._name} {signature}".encode()).hexdigest()[:32]
                    self._executables[signature] = _load(key, device) or self._compile(key, shapes, device)
        return self._executables[signature]

    def _compile(self, key: str, shapes: Any, device: Any) -> Callable[..., Any]:
        options = _CPU_OPTIONS | (self._cpu_options or {}) if device.platform == "cpu" else None
        compiled = self._jitted.lower(*shapes).compile(options)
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
        source.hexdigest(), engine_versions(device), device.client.platform_version,
        disk.processor_identity(), os.environ.get("XLA_FLAGS"),
    ))  # fmt: skip
