"""Which bytes of a buffer belong to a tensor that does not fill it."""

import numpy as np
from numpy.typing import NDArray

from dualimpl.numba_sim.native import native, words_at
from dualimpl.tensor import View


def part_of_tensor(view: View, offset: int) -> str:
    """Whether a byte of the buffer is "data", "padding" or "a gap"."""
    if view.holds(offset):
        return "data"
    return "padding" if view.with_padding().holds(offset) else "a gap"


def geometry(view: View, buffer_size: int) -> NDArray[np.int64] | None:
    """A view as `within` reads it, or None if it leaves no gaps that can be told.

    That is its first byte, the length of a dense run, the number of outer axes, and each one's stride and
    extent from the outermost in.
    """
    if view.size * view.dtype.itemsize >= buffer_size:
        return None
    run = reach = view.dtype.itemsize if view.size else 0
    axes: list[int] = []
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride and view.size:
            if stride < reach:
                return None
            if stride == run and not axes:
                run *= extent
            else:
                axes = [stride, extent, *axes]
            reach += stride * (extent - 1)
    return np.array([view.span()[0], run, len(axes) // 2, *axes], np.int64)


@native
def within(geometry: int, offset: int, nbytes: int) -> bool:
    """Whether bytes lie in a view. It is given by the address of its geometry, where 0 means everywhere."""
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
