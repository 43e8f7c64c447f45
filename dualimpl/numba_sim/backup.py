"""Copies of buffers, so that a launch can be run again, and memory that costs nothing until it is touched."""

import mmap
import sys

import numpy as np
from numpy.typing import NDArray

from dualimpl.numba_sim import abi

Bytes = NDArray[np.uint8]

_LINUX_MAP_NORESERVE = 0x4000


def address_of(array: NDArray[np.generic]) -> int:
    return array.__array_interface__["data"][0]  # type: ignore[no-any-return]


def sparse_zeros(nbytes: int) -> Bytes:
    """Zeros that may be far larger than the machine's memory, as long as few are touched."""
    if sys.platform != "linux":
        return np.zeros(nbytes, np.uint8)
    pages = mmap.mmap(-1, nbytes or 1, mmap.MAP_PRIVATE | _LINUX_MAP_NORESERVE)
    return np.frombuffer(pages, np.uint8, nbytes)


class Backup:
    """A buffer's first contents. A sparse one is filled by the runtime, page by page, as they are reached."""

    def __init__(self, data: Bytes, sparse: bool) -> None:
        self.data = data
        self.contents = sparse_zeros(data.size) if sparse else data.copy()
        self.saved_pages = sparse_zeros((data.size >> abi.PAGE_SHIFT) + 1) if sparse else None

    def reached(self) -> list[slice]:
        if self.saved_pages is None:
            return [slice(0, self.data.size)]
        pages = np.flatnonzero(self.saved_pages).tolist()
        return [slice(page << abi.PAGE_SHIFT, page + 1 << abi.PAGE_SHIFT) for page in pages]

    def restore(self) -> None:
        for part in self.reached():
            self.data[part] = self.contents[part]
