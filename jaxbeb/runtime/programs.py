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
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.experimental import serialize_executable

from jaxbeb.runtime import cache as disk
from jaxbeb.runtime.allocator import address_space_limit
from jaxbeb.runtime.devices import cpu, current_device, engine_versions
from jaxbeb.runtime.slowdown import report_slowdown

# Our threads already fill the cores, so an operation that XLA splits among them again only adds waiting.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}
_compiling = threading.Lock()  # each compilation takes hundreds of MiB, and XLA aborts if `ulimit` denies it any


class _Executable(NamedTuple):
    call: jax.stages.Compiled
    slowdown: str  # why it is slower than it should be, if it is


class Program:
    """A function of arrays. It must depend on nothing but its arguments and jaxbeb's source."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str = "",
        donate: tuple[int, ...] = (),
        cpu_options: dict[str, Any] | None = None,
        plain: Callable[..., Any] | None = None,
    ) -> None:
        """With `cpu_options`, which are the compiler's, it is for the CPU whatever the job's device.

        `plain` gives the same results more slowly, and is compiled if `function` cannot be.
        """
        self._cpu_options = cpu_options
        self._name = name or f"{function.__module__}.{function.__qualname__}"
        self._jitted = jax.jit(function, donate_argnums=donate, keep_unused=True)
        self._plain = plain and jax.jit(plain, donate_argnums=donate, keep_unused=True)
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
                    self._executables[signature] = self._load_or_compile(signature, shapes, device)
        return self._executables[signature]

    def _load_or_compile(self, signature: object, shapes: Any, device: Any) -> Callable[..., Any]:
        options = _CPU_OPTIONS | (self._cpu_options or {}) if device.platform == "cpu" else {}
        key = hashlib.sha256(f"{_environment(device)} {self._name} {options} {signature}".encode()).hexdigest()[:32]
        if not (executable := _load(key, device)):
            with _compiling if address_space_limit() else nullcontext():
                executable = self._compile(shapes, options)
            _save(key, executable)
        report_slowdown(executable.slowdown)
        return executable.call

    def _compile(self, shapes: Any, options: dict[str, Any]) -> _Executable:
        """XLA's options are no stable interface, so one that this version refuses is left out."""
        lowered = self._jitted.lower(*shapes)
        try:
            return _Executable(lowered.compile(options), "")
        except jax.errors.JaxRuntimeError:
            refused = [name for name, value in options.items() if not _is_accepted(name, value)]
            if not refused and not self._plain:
                raise
        accepted = {name: value for name, value in options.items() if name not in refused}
        version = f"JAX {jax.__version__}"
        try:
            return _Executable(lowered.compile(accepted), f"{version} refuses the compiler option {', '.join(refused)}")
        except jax.errors.JaxRuntimeError:
            if not self._plain:
                raise
        slowdown = f"{version} cannot compile {self._name} to one kernel"
        return _Executable(self._plain.lower(*shapes).compile(accepted), slowdown)


@cache
def _is_accepted(option: str, value: Any) -> bool:
    """Tried on a program that does nothing, since the wording of XLA's refusal may change too."""
    try:
        jax.jit(lambda x: x).lower(jax.device_put(0, cpu())).compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _save(key: str, executable: _Executable) -> None:
    with suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):  # a backend that cannot serialise
        serialised = serialize_executable.serialize(executable.call)
        disk.save(key, zlib.compress(pickle.dumps((*serialised, executable.slowdown)), 1))


def _load(key: str, device: Any) -> _Executable | None:
    if content := disk.load(key):
        with suppress(zlib.error, jax.errors.JaxRuntimeError):  # zlib's checksum catches a damaged entry
            code, inputs, outputs, slowdown = pickle.loads(zlib.decompress(content))
            call = serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])
            return _Executable(call, slowdown)
    return None


def source_digest(package: Path) -> str:
    """It changes with any edit to any module, since a program may be traced through any of them."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.relative_to(package).as_posix().encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def _environment(device: Any) -> str:
    """All that decides a program's machine code, but for its name, options and shapes."""
    source = source_digest(Path(__file__).parents[1])
    engine = engine_versions(device), device.client.platform_version, os.environ.get("XLA_FLAGS")
    return str((source, engine, disk.processor_identity()))
