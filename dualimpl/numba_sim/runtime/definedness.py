"""Reads of memory that nothing wrote.

Such a read gets poison, and is only a suspicion: `undefined.py` decides whether it reached an output.
"""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.bounds import within
from dualimpl.numba_sim.runtime.native import Record, bytes_at, native, word
from dualimpl.numba_sim.runtime.shadow import read_cell


@native
def poison_at(region: Record, place: int) -> int:
    """Varied poison keeps `x - y` from cancelling. Its numbers are negative, and large enough to show."""
    if region.poison >= 0:
        return word(region.poison)
    digit = (place + 977 * (region.origin >> abi.SLOT_SHIFT)) * 0x9E3779B1 >> 28 & 15
    return word(0xC0 | (digit if region.poison == abi.VARIED_POISON else 15 - digit))


@native
def poison_undefined(region: Record, start: int, nbytes: int) -> int:
    """Poison the unwritten cells of a read. Return how far into it the first lies, or -1."""
    first, shift = -1, region.granule_shift
    for cell in range(start >> shift, ((start + nbytes - 1) >> shift) + 1):
        begin, end = max(cell << shift, start), min((cell + 1) << shift, start + nbytes)
        if not read_cell(region, cell) & abi.WRITTEN and within(region.elements, begin, end - begin):
            for place in range(begin, end):
                bytes_at(region.base)[place] = poison_at(region, place)
            first = begin - start if first < 0 else first
    return first
