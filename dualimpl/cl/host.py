"""Runs bound launches on host memory.

A CPU device works in the arrays themselves. For any other, large inputs are staged, and large results are
born in pinned memory.
"""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from dualimpl.cl.bound import Bound
from dualimpl.cl.transfer import staging
from dualimpl.cl.transfer.copies import Copies
from dualimpl.cl.transfer.pool import pool_of, require_room
from dualimpl.errors import DeviceError
from dualimpl.launch import HostMemory
from dualimpl.tensor import Bytes

LARGE = 4 << 20  # Below this, the driver's own copy and NumPy's own allocation are as fast.
RECYCLED_BYTES = 4 << 30  # Results beyond this much, in use or idle, are ordinary NumPy memory.

_BYTE = np.dtype(np.uint8)


class Part(NamedTuple):
    """Launches whose first input is `pieces`, end to end, and whose result belongs in `output`."""

    bound: Bound
    pieces: Sequence[Bytes]
    output: Bytes
    scratch: Sequence[int]


class HostTransfers:
    """Moves data between NumPy arrays and the device of an in-order queue."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self._context, self._device = queue.context, queue.device
        self.shares_memory = bool(queue.device.type & cl.device_type.CPU)
        self._alignment = queue.device.mem_base_addr_align // 8
        self._budget = min(RECYCLED_BYTES, queue.device.global_mem_size // 8)
        self._pool = pool_of(queue)
        # Each block with the result that it backs. No callback says when that dies, since a Ctrl-C that
        # arrived in one would be lost.
        self._blocks: list[tuple[Bytes, weakref.ref[Bytes]]] = []
        self._recycling = threading.Lock()

    @property
    def part_bytes(self) -> int | None:
        """The most input that a Part may have, or None where streaming gains nothing."""
        return None if self.shares_memory else staging.STAGE_BYTES

    def empty(self, nbytes: int) -> Bytes:
        """Memory for a result. A large block is used again once its last view is gone.

        Fresh pages cost more to fault in, or to pin, than to fill.
        """
        require_room(self._device, nbytes)
        result = self._recycled(nbytes) if LARGE <= nbytes <= self._budget else None
        return self._aligned(nbytes) if result is None else result

    def run(self, bound: Bound, memory: HostMemory) -> None:
        """Run anyone's kernels. They work on copies, so that a refused launch changes nothing."""
        with self._reporting():
            copies = Copies(self.queue, bound.pointers, bound.windows, memory, self._private_copy)
            bound.enqueue(self.queue, copies.arguments).wait()
            copies.bring_back()

    def compute(self, bound: Bound, inputs: HostMemory, output: Bytes, scratch: Sequence[int]) -> None:
        """Run kernels that only read `inputs`, fill `output`, and need no more alignment than those have."""
        flags = cl.mem_flags
        with self._reporting():
            if self.shares_memory:
                buffers = [self._share(block, flags.READ_ONLY) for block in inputs]
                result = self._share(output, flags.READ_WRITE)
            else:
                buffers = [self._upload(block, self._pool.take(block.size)) for block in inputs]
                result = self._pool.take(output.size)
            buffers += [result, *map(self._pool.take, scratch)]
            bound.enqueue(self.queue, buffers)
            # OpenCL lets a buffer be read into its own host memory. That copies nothing, and is one command
            # where mapping is two.
            cl.enqueue_copy(self.queue, output, result)

    def stream(self, parts: Sequence[Part], shared_inputs: HostMemory) -> None:
        """Compute the parts in turn. Each one's result comes down while the next one's input goes up."""
        take = self._pool.take
        downloads: list[tuple[cl.Event, Any]] = []

        def launch(part: Part, source: Any) -> None:
            result = take(part.output.size)
            done = part.bound.enqueue(self.queue, [source, *shared, result, *map(take, part.scratch)])
            self.queue.flush()
            download = cl.enqueue_copy(
                self._downward, part.output, result, wait_for=[done], is_blocking=False
            )
            self._downward.flush()
            downloads.append((download, result))  # The pool must not get the buffer back yet.

        with self._reporting():
            shared = [self._upload(block, take(block.size)) for block in shared_inputs]
            try:
                self._stager.send(
                    staging.Upload(part.pieces, take(sum(map(len, part.pieces))), then=partial(launch, part))
                    for part in parts
                )
            finally:
                self._downward.finish()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            try:
                yield
            finally:  # No kernel may outlive the arrays that it works in.
                self.queue.finish()
        except cl.Error as error:
            raise DeviceError(f"{self.queue.device.name} failed: {error}") from None

    def _share(self, block: Bytes, flags: int) -> Any:
        require_room(self._device, block.size)
        flags |= cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self._context, flags, hostbuf=block) if block.size else None

    def _private_copy(self, block: Bytes) -> Any:
        """An empty array still gets a buffer, so that its pointer is not null."""
        require_room(self._device, block.size)
        if self.shares_memory:
            copy = self._aligned(max(block.size, 1))
            copy[: block.size] = block
            return cl.Buffer(self._context, cl.mem_flags.USE_HOST_PTR, hostbuf=copy)
        return self._upload(block, cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(block.size, 1)))

    def _upload(self, block: Bytes, buffer: Any) -> Any:
        if block.size >= 2 * LARGE:
            self._stager.upload(block, buffer)
        elif block.size:
            cl.enqueue_copy(self.queue, buffer, block)
        return buffer

    @cached_property
    def _stager(self) -> staging.Stager:
        return staging.Stager(self.queue, self._new_block)

    @cached_property
    def _downward(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._context, self._device)

    def _recycled(self, nbytes: int) -> Bytes | None:
        """Memory in an idle block that is not much too large, or in a new one if the budget allows."""
        with self._recycling:
            idle = [place for place, (_, result) in enumerate(self._blocks) if result() is None]
            fitting = [place for place in idle if nbytes <= self._blocks[place][0].size <= nbytes * 5 // 4]
            if fitting:
                block = self._blocks.pop(fitting[0])[0]
            else:
                excess = sum(block.size for block, _ in self._blocks) + nbytes - self._budget
                while idle and excess > 0:
                    excess -= self._blocks.pop(idle.pop())[0].size
                if excess > 0:
                    return None
                try:
                    block = self._new_block(nbytes)
                except cl.Error:  # Pinned memory ran out; ordinary memory may not have.
                    return None
            # NumPy bases every view on this array, since what lies behind it is no ndarray.
            owner = np.frombuffer(block.data, np.uint8, nbytes)
            self._blocks.append((block, weakref.ref(owner)))
            return owner

    def _aligned(self, nbytes: int) -> Bytes:
        spare = np.empty(nbytes + self._alignment, np.uint8)
        return spare[-spare.ctypes.data % self._alignment :][:nbytes]

    def _new_block(self, nbytes: int) -> Bytes:
        if self.shares_memory:
            return self._aligned(nbytes)
        pinned = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
        flags: Any = cl.map_flags.READ | cl.map_flags.WRITE
        block: Bytes = cl.enqueue_map_buffer(self.queue, pinned, flags, 0, (nbytes,), _BYTE)[0]
        return block
