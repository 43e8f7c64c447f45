"""Is an access allowed where it lands: inside its region, aligned, writable, and in the tensor?"""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.native import Record, native, words_at

ALLOWED = -1


@native
def within(geometry: int, offset: int, nbytes: int) -> bool:
    """Whether bytes lie in a strided view. `memory.geometry` gives the format; none means everywhere."""
    if not geometry:
        return True
    words = words_at(geometry)
    rest = offset - words[0]
    if rest < 0:
        return False
    for axis in range(words[2]):
        stride, extent = words[3 + 2 * axis], words[4 + 2 * axis]
        if rest // stride >= extent:
            return False
        rest %= stride
    return bool(rest + nbytes <= words[1])


@native
def refusal(region: Record, kind: int, offset: int, nbytes: int) -> int:
    """The fault, if any, that keeps an access from being carried out."""
    if offset < 0 or nbytes < 0 or offset > region.size - nbytes:
        return abi.OUT_OF_BOUNDS
    if kind != abi.LOAD and not region.writable:
        return abi.READ_ONLY_WRITE
    if kind != abi.LOAD and not within(region.allowed, offset, nbytes):
        return abi.STRAY_WRITE
    return ALLOWED
