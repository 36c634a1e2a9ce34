"""Compile a whole function, loops and all, to one CPU kernel.

XLA's CPU runtime otherwise dispatches each operation on its own, which costs a sampler's many small steps far more
than their arithmetic. XLA does the same for loops that it judges small, by the attribute that is set here. Such a
function should hold no sort or linear algebra, which are several times slower than the steps around them.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxbeb.runtime.programs import Program

_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # a kernel cannot call that library
    # Nor can it hold another kernel, or fork; and a sum that is split into windows is not vectorised.
    "xla_disable_hlo_passes": "small-while-loop-hoisting,cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,
}
_is_tracing_kernel = ContextVar("is_tracing_kernel", default=False)


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], **attributes: str) -> Any:
    (first, *rest), structure = jax.tree.flatten(jax.jit(function)(*arguments))
    return jax.tree.unflatten(structure, [set_xla_metadata(first, inlineable="false", **attributes), *rest])


def cpu_kernel(function: Callable[..., Any], name: str) -> Program:
    """It runs on the CPU even where there is a GPU; and operation by operation, if XLA cannot make the kernel."""

    def kernel(*arguments: Any) -> Any:
        token = _is_tracing_kernel.set(True)
        try:
            return _call(function, arguments, xla_cpu_small_call="true")
        finally:
            _is_tracing_kernel.reset(token)

    return Program(kernel, name, cpu_options=_OPTIONS, plain=function)


def computed_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Within a kernel, keep XLA from fusing a result into its users, which would each work it out again."""
    return lambda *arguments: _call(function, arguments) if _is_tracing_kernel.get() else function(*arguments)
