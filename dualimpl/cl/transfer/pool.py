"""Device buffers that are used again, since allocating one costs more than a small kernel."""

import threading
import warnings
import weakref
from functools import lru_cache
from typing import Any

import pyopencl as cl
from pyopencl.tools import DeferredAllocator, MemoryPool

from dualimpl.errors import DeviceError

_LARGE = 1 << 20
# Not a WeakSet: that runs Python code when a pool dies, and a Ctrl-C that arrived there would be lost.
_POOLS: list["weakref.ref[Pool]"] = []
_LISTING = threading.Lock()


class Pool:
    """Allocates for one queue. A freed buffer is handed out again only if that queue runs in order."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._device = queue.device
        self._largest = self._device.max_mem_alloc_size
        self._most_idle = self._device.global_mem_size // 8
        self._context = queue.context
        # The immediate allocator enqueues a command, which crashes NVIDIA's driver behind a user event.
        # With this one a lack of memory may show only at the launch, so Bound frees idle buffers too.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self._pool = MemoryPool(DeferredAllocator(queue.context))
        with _LISTING:
            _POOLS[:] = [*(pool for pool in _POOLS if pool() is not None), weakref.ref(self)]

    def __call__(self, nbytes: int) -> Any:
        """A fresh buffer. As a result's allocator this serves pyopencl, whose arrays may change queues."""
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, nbytes) if nbytes else None

    def take(self, nbytes: int) -> Any:
        """A buffer for use on this queue, or None for no bytes."""
        pool = self._pool
        allocate = pool.allocate if self.in_order else self
        if nbytes >= _LARGE:
            if 2 * nbytes > self._largest:
                require_room(self._device, nbytes)
                allocate = self  # The pool rounds sizes up, perhaps past the limit.
            if pool.managed_bytes - pool.active_bytes > max(self._most_idle, 2 * nbytes):
                pool.free_held()
        try:
            return allocate(nbytes) if nbytes else None
        except cl.Error:
            release_memory()
        try:
            return allocate(nbytes)
        except cl.Error as error:
            raise DeviceError(f"{self._device.name} has no room for {nbytes:,} bytes: {error}") from None

    def release(self) -> None:
        self._pool.free_held()


def release_memory() -> None:
    """Give the drivers back every device buffer that is waiting to be used again."""
    for reference in list(_POOLS):
        if pool := reference():
            pool.release()


def require_room(device: cl.Device, nbytes: int) -> None:
    if nbytes > (largest := device.max_mem_alloc_size):
        raise DeviceError(f"a buffer of {nbytes:,} bytes is too large: {device.name} allows {largest:,}")


@lru_cache(maxsize=64)
def pool_of(queue: cl.CommandQueue) -> Pool:
    return Pool(queue)
