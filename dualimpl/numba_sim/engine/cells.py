"""Reads and writes race cells of any size. `checks/races/cells.py` says what they mean."""

from dualimpl.numba_sim.native import Record, bytes_at, exported, ints_at, native, word, words_at


@native
def read_cell(region: Record, cell: int) -> int:
    if region.cell_size == 8:
        return word(words_at(region.cells)[cell])
    return word(ints_at(region.cells)[cell] if region.cell_size == 4 else bytes_at(region.cells)[cell])


@native
def write_cell(region: Record, cell: int, value: int) -> None:
    if region.cell_size == 8:
        words_at(region.cells)[cell] = value
    elif region.cell_size == 4:
        ints_at(region.cells)[cell] = value
    else:
        bytes_at(region.cells)[cell] = value


@native
def _total(cells: Record, count: int) -> int:
    total = 0
    for place in range(count):
        total += word(cells[place])
    return total


@exported
def sum_cells(cells: int, count: int, cell_size: int) -> int:
    if cell_size == 8:
        return _total(words_at(cells), count)
    return _total(ints_at(cells), count) if cell_size == 4 else _total(bytes_at(cells), count)
