"""The simulator's own memory, which is not worth asking the system for each time."""

import mmap
import sys
import weakref
from collections import defaultdict
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from dualimpl.tensor import Bytes

_LINUX_MAP_NORESERVE = 0x4000
_SMALLEST_REUSED, _LARGEST_REUSED = 1 << 17, 1 << 24

_KEPT_BLOCKS = 2  # of each size, which makes 64 MiB at most

# Each block, with the array that was last lent from it. A finalizer could swallow a Ctrl-C, so none is used.
_blocks: dict[int, list[tuple[Bytes, "weakref.ref[Bytes]"]]] = defaultdict(list)
_lock = Lock()


def address_of(array: NDArray[np.generic]) -> int:
    return array.ctypes.data


def sparse_zeros(nbytes: int) -> Bytes:
    """Zeros that may be far larger than the machine's memory, as long as few are touched."""
    if sys.platform != "linux" or nbytes < _SMALLEST_REUSED:
        return np.zeros(nbytes, np.uint8)
    pages = mmap.mmap(-1, nbytes or 1, mmap.MAP_PRIVATE | _LINUX_MAP_NORESERVE)
    return np.frombuffer(pages, np.uint8, nbytes)


def scratch(nbytes: int) -> Bytes:
    """Bytes of any value. Blocks of middling size are reused: fresh pages cost more than most checks do.

    The block is free again once the array is gone, so no view of it may outlive it.
    """
    if not _SMALLEST_REUSED <= nbytes <= _LARGEST_REUSED:
        return np.empty(nbytes, np.uint8)
    size = 1 << (nbytes - 1).bit_length()
    with _lock:
        blocks = _blocks[size]
        free = next((place for place, (_, lent) in enumerate(blocks) if lent() is None), None)
        block = np.empty(size, np.uint8) if free is None else blocks.pop(free)[0]
        part = block[:nbytes]
        if len(blocks) < _KEPT_BLOCKS:
            blocks.append((block, weakref.ref(part)))
    return part


def zeros(nbytes: int) -> Bytes:
    if nbytes > _LARGEST_REUSED:
        return np.zeros(nbytes, np.uint8)
    block = scratch(nbytes)
    block.fill(0)
    return block
