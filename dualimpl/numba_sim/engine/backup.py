"""Copies of buffers, so that a launch can be run again."""

import numpy as np

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.scratch import scratch, sparse_zeros
from dualimpl.numba_sim.native import Record, copy_bytes, fetch_add, native, words_at
from dualimpl.tensor import Bytes


class Pages:
    """Which pages of a buffer have been reached, for a launch that is likely to leave most of them alone."""

    def __init__(self, nbytes: int) -> None:
        self.states = sparse_zeros(8 * ((nbytes >> abi.PAGE_SHIFT) + 1))

    def reached(self) -> list[slice]:
        """As ranges of bytes."""
        pages = np.flatnonzero(self.states.view(np.int64))
        runs = np.split(pages, np.flatnonzero(np.diff(pages) > 1) + 1) if pages.size else []
        return [slice(int(run[0]) << abi.PAGE_SHIFT, int(run[-1]) + 1 << abi.PAGE_SHIFT) for run in runs]


class Backup:
    """An array's first contents. With `pages`, the runtime copies each page when it is first reached."""

    def __init__(self, data: Bytes, pages: Pages | None) -> None:
        self.data, self._pages = data, pages
        self.contents = sparse_zeros(data.size) if pages else scratch(data.size)
        if not pages:
            self.contents[:] = data

    def restore(self) -> None:
        for part in self._pages.reached() if self._pages else [slice(None)]:
            self.data[part] = self.contents[part]


@native
def save_pages(region: Record, offset: int, nbytes: int) -> None:
    """Back up the pages that an access is the first to reach. If another thread was first, wait for it."""
    for page in range(offset >> abi.PAGE_SHIFT, ((offset + nbytes - 1) >> abi.PAGE_SHIFT) + 1):
        state = region.pages + 8 * page
        if words_at(state)[0] >= abi.PAGE_SAVED:
            continue
        if fetch_add(state, 1) == 0:
            start = page << abi.PAGE_SHIFT
            size = min(1 << abi.PAGE_SHIFT, region.size - start)
            if region.backup:
                copy_bytes(region.backup + start, region.base + start, size)
            if region.defined_backup:
                copy_bytes(region.defined_backup + start, region.defined + start, size)
            fetch_add(state, abi.PAGE_SAVED)
        while fetch_add(state, 0) < abi.PAGE_SAVED:
            pass
