"""Reads of memory that nothing wrote.

Such a read gets poison, and is only a suspicion: `undefined.py` decides whether it reached an output.
"""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.bounds import within
from dualimpl.numba_sim.runtime.native import Record, fill_bytes, native
from dualimpl.numba_sim.runtime.shadow import read_cell


@native
def poison_undefined(region: Record, start: int, nbytes: int) -> int:
    """Poison the unwritten cells of a read. Return how far into it the first lies, or -1."""
    first, shift = -1, region.granule_shift
    for cell in range(start >> shift, ((start + nbytes - 1) >> shift) + 1):
        begin, end = max(cell << shift, start), min((cell + 1) << shift, start + nbytes)
        if not read_cell(region, cell) & abi.WRITTEN and within(region.elements, begin, end - begin):
            fill_bytes(region.base + begin, region.poison, end - begin)
            first = begin - start if first < 0 else first
    return first
