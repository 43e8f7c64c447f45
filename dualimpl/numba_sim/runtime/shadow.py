"""Shadow cells: one for each granule of a region that the kernel may write."""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.native import Record, bytes_at, ints_at, native, word, words_at


@native
def read_cell(region: Record, cell: int) -> int:
    if region.cell_size == 8:
        return word(words_at(region.shadow)[cell])
    return word(ints_at(region.shadow)[cell] if region.cell_size == 4 else bytes_at(region.shadow)[cell])


@native
def write_cell(region: Record, cell: int, value: int) -> None:
    if region.cell_size == 8:
        words_at(region.shadow)[cell] = value
    elif region.cell_size == 4:
        ints_at(region.shadow)[cell] = value
    else:
        bytes_at(region.shadow)[cell] = value


@native
def tally(cells: Record, count: int) -> tuple[int, int]:
    total = written = 0
    for place in range(count):
        total += cells[place]
        written += (cells[place] & abi.WRITTEN) != 0
    return total, written


@native
def census(shadow: int, count: int, cell_size: int, totals: int) -> None:
    """Put the sum of the cells, and how many were written, at `totals`."""
    if cell_size == 8:
        total, written = tally(words_at(shadow), count)
    elif cell_size == 4:
        total, written = tally(ints_at(shadow), count)
    else:
        total, written = tally(bytes_at(shadow), count)
    words_at(totals)[0], words_at(totals)[1] = total, written
