"""Device buffers that are used again, since allocating one costs more than a small kernel."""

from functools import lru_cache
from typing import Any

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from dualimpl.errors import DeviceError

_LARGE = 1 << 20


class Pool:
    """Allocates for one queue. A freed buffer is handed out again only if that queue runs in order."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._device = queue.device
        self._largest = self._device.max_mem_alloc_size
        self._most_idle = self._device.global_mem_size // 8
        self._allocate = ImmediateAllocator(queue)
        self._pool = MemoryPool(self._allocate)

    def __call__(self, nbytes: int) -> Any:
        pool = self._pool
        try:
            if nbytes >= _LARGE:
                require_room(self._device, nbytes, self._largest)
                if pool.managed_bytes - pool.active_bytes > max(self._most_idle, 2 * nbytes):
                    pool.free_held()
                if 2 * nbytes > self._largest:  # The pool rounds sizes up, perhaps past the limit.
                    return self._allocate(nbytes)
            return pool.allocate(nbytes) if self.in_order else self._allocate(nbytes)
        except cl.Error as error:
            raise DeviceError(f"{self._device.name} has no room for {nbytes:,} bytes: {error}") from None


def require_room(device: cl.Device, nbytes: int, largest: int) -> None:
    if nbytes > largest:
        raise DeviceError(f"a buffer of {nbytes:,} bytes is too large: {device.name} allows {largest:,}")


@lru_cache(maxsize=16)
def pool_of(queue: cl.CommandQueue) -> Pool:
    return Pool(queue)
