"""Shadow cells: one for each granule of a region that the kernel may write."""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.native import Record, ints_at, native, words_at


@native
def read_cell(state: Record, region: Record, cell: int) -> int:
    if state.wide_cells:
        return words_at(region.shadow)[cell]  # type: ignore[no-any-return]
    return ints_at(region.shadow)[cell] + 0  # type: ignore[no-any-return]


@native
def write_cell(state: Record, region: Record, cell: int, value: int) -> None:
    if state.wide_cells:
        words_at(region.shadow)[cell] = value
    else:
        ints_at(region.shadow)[cell] = value


@native
def census(shadow: int, cells: int, wide: int, totals: int) -> None:
    """Put the sum of the cells, and how many were written, at `totals`."""
    total = written = 0
    if wide:
        for place in range(cells):
            total += words_at(shadow)[place]
            written += (words_at(shadow)[place] & abi.WRITTEN) != 0
    else:
        for place in range(cells):
            total += ints_at(shadow)[place]
            written += (ints_at(shadow)[place] & abi.WRITTEN) != 0
    words_at(totals)[0], words_at(totals)[1] = total, written
