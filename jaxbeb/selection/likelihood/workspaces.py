"""The kernel's buffers, which are reused, and rationed so that more threads do not mean unbounded memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import jax
import numpy as np

from jaxbeb.runtime.devices import device_bytes, on_gpu, to_device
from jaxbeb.selection.likelihood import memory
from jaxbeb.selection.likelihood.chain import Workspace

Shapes = tuple[tuple[int, ...], ...]


class WorkspacePool:
    """Workspaces of one shape."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = Workspace(*(jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes))
        self.idle: list[Workspace] = []
        size = 8 * sum(shape.size for shape in self.shapes)
        self._most = (device_bytes() // 2 if on_gpu() else memory.buffer_bytes()) // size
        self.is_roomy = self._most >= 16  # so that one pass beyond the ration adds little
        self._working = self._kept = 0
        self._changed = threading.Condition()

    def borrow(self, count: int) -> tuple[Workspace, ...]:
        borrowed = []
        for _ in range(count):
            try:
                borrowed.append(self.idle.pop())
            except IndexError:
                borrowed.append(to_device(Workspace(*(np.zeros(shape.shape) for shape in self.shapes))))
        return tuple(borrowed)

    @contextmanager
    def working(self, count: int) -> Iterator[None]:
        """Wait for room for `count` workspaces. The holder must wait on no other thread."""
        with self._changed:
            self._changed.wait_for(lambda: not self._working or self._kept + self._working + count <= self._most)
            self._working += count
        try:
            yield
        finally:
            with self._changed:
                self._working -= count
                self._changed.notify_all()

    @contextmanager
    def keeping(self, count: int, each: int) -> Iterator[Callable[[], None] | None]:
        """Room to hold `each` workspaces for `count` reverse passes, and a call to make as each pass ends.

        It never waits: without room for those and for one pass, it gives None.
        """
        with self._changed:
            held = count * each if self._kept + (count + 1) * each <= self._most else 0
            self._kept += held

        def release(number: int = each) -> None:
            nonlocal held
            with self._changed:
                number = min(number, held)
                held, self._kept = held - number, self._kept - number
                self._changed.notify_all()

        try:
            yield release if held else None
        finally:
            release(held)


_POOLS: WeakValueDictionary[tuple[bool, Shapes], WorkspacePool] = WeakValueDictionary()


def pool_of(shapes: Shapes) -> WorkspacePool:
    """Kernels of one shape and device share their workspaces, which are freed with the last of them."""
    return _POOLS.setdefault((on_gpu(), shapes), WorkspacePool(shapes))
