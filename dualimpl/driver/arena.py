"""Memory that the worker and its host both map: buffers, handles and scratch space.

It is one sparse file, mapped a chunk at a time so that `ulimit -v` still works. Small blocks are cut from
shared chunks in powers of two, and reused. A large block is a chunk of its own.
"""

import mmap
import os
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dualimpl.driver.host import Host
from dualimpl.tensor import Bytes, round_up

ALIGNMENT = 128  # of the largest OpenCL type, long16

_CHUNK_BYTES = 1 << 25
_LARGEST_CUT = 1 << 24
# Bytes of free blocks that keep their pages, since fresh ones cost a fault on both sides.
_MOST_KEPT = 1 << 27
_MAP_FAILED = (1 << 64) - 1


@dataclass(frozen=True, slots=True)
class ArenaBlock:
    """`address` is where the host sees `data`, which begins `start` bytes into `chunk`."""

    data: Bytes
    address: int
    chunk: mmap.mmap
    start: int


class Arena:
    def __init__(self, file: int, host_file: int) -> None:
        self._file, self._host_file, self._file_size = file, host_file, 0
        self._uncut: ArenaBlock | None = None
        self._used = 0
        # Free blocks by their capacity: those that still have their pages, and those that read as zeros.
        self._kept: dict[int, list[ArenaBlock]] = defaultdict(list)
        self._emptied: dict[int, list[ArenaBlock]] = defaultdict(list)
        self._kept_bytes = 0

    def allocate(self, host: Host, size: int) -> ArenaBlock:
        """`size` zero bytes."""
        if size > _LARGEST_CUT:
            return _part(self._map(host, round_up(size, mmap.PAGESIZE)), 0, size)
        capacity = _capacity(size)
        if self._kept[capacity]:
            self._kept_bytes -= capacity
            block = _part(self._kept[capacity].pop(), 0, size)
            block.data.fill(0)
            return block
        if self._emptied[capacity]:
            return _part(self._emptied[capacity].pop(), 0, size)
        start = round_up(self._used, min(capacity, mmap.PAGESIZE))
        if not self._uncut or start + capacity > _CHUNK_BYTES:
            self._uncut, start = self._map(host, _CHUNK_BYTES), 0
        self._used = start + capacity
        return _part(self._uncut, start, size)

    def free(self, host: Host, block: ArenaBlock) -> None:
        size = block.data.size
        if size > _LARGEST_CUT:
            block.chunk.madvise(mmap.MADV_REMOVE)
            host.call("munmap", block.address, size)
            return
        capacity = _capacity(size)
        if capacity < mmap.PAGESIZE or self._kept_bytes + capacity <= _MOST_KEPT:
            self._kept_bytes += capacity
            self._kept[capacity].append(block)
        else:
            block.chunk.madvise(mmap.MADV_REMOVE, block.start, capacity)
            self._emptied[capacity].append(block)

    def _map(self, host: Host, size: int) -> ArenaBlock:
        offset = self._file_size
        try:
            os.ftruncate(self._file, offset + size)
            chunk = mmap.mmap(self._file, size, offset=offset)
        except (OSError, OverflowError) as error:
            raise MemoryError(f"{size:,} bytes could not be mapped: {error}") from None
        self._file_size += size
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        address = host.call("mmap", 0, size, protection, mmap.MAP_SHARED, self._host_file, offset)
        if address == _MAP_FAILED:
            raise MemoryError(f"the program could not map {size:,} bytes")
        return ArenaBlock(np.frombuffer(chunk, np.uint8), address, chunk, 0)


def _capacity(size: int) -> int:
    return max(1 << (size - 1).bit_length(), ALIGNMENT)


def _part(block: ArenaBlock, offset: int, size: int) -> ArenaBlock:
    start = block.start + offset
    return ArenaBlock(
        np.frombuffer(block.chunk, np.uint8, size, start), block.address + offset, block.chunk, start
    )
