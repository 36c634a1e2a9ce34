"""The kernel's buffers, which are reused, and rationed so that more threads do not mean unbounded memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import jax
import numpy as np

from jaxbeb.runtime.devices import device_bytes, on_gpu, to_device
from jaxbeb.runtime.threads import available_cores
from jaxbeb.selection.likelihood import memory
from jaxbeb.selection.likelihood.chain import Workspace

Shapes = tuple[tuple[int, ...], ...]

_LARGEST_PASS = 4  # workspaces in a Hessian product's reverse pass: values and tangents, and a spare for each


class WorkspacePool:
    """Workspaces of one shape. However many threads ask, they stay within its ration, or else one pass runs alone."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = Workspace(*(jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes))
        self.idle: list[Workspace] = []
        size = 8 * sum(shape.size for shape in self.shapes)
        self._most = (device_bytes() // 2 if on_gpu() else memory.buffer_bytes()) // size
        self._working = self._kept = 0
        self._changed = threading.Condition()

    def borrow(self, count: int) -> tuple[Workspace, ...]:
        """Idle workspaces, or new ones. The borrower puts them back in `idle`."""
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

        It never waits: without room for those and for the passes beside them, it gives None. A pass does not wait for
        kept workspaces either, since their holder may need its thread; so room is left for the largest that may come.
        """
        next_pass = _LARGEST_PASS if available_cores() > 1 else each
        with self._changed:
            fits = self._kept + count * each + max(self._working, next_pass) <= self._most
            held = count * each if fits else 0
            self._kept += held

        def release(number: int = each) -> None:
            nonlocal held
            with self._changed:
                number = min(number, held)
                held -= number
                self._kept -= number
                self._changed.notify_all()

        try:
            yield release if held else None
        finally:
            release(held)


_POOLS: WeakValueDictionary[tuple[bool, Shapes], WorkspacePool] = WeakValueDictionary()


def pool_of(shapes: Shapes) -> WorkspacePool:
    """The pool that kernels of this shape and device share. It is freed with the last of them."""
    return _POOLS.setdefault((on_gpu(), shapes), WorkspacePool(shapes))
