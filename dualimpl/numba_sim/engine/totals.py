"""Lets a kernel whose global atomics only accumulate run on several threads.

If no result of an atomic is used, and all atomics on a buffer do the same thing, their order cannot show.
So each further thread accumulates in a copy of its own, and the copies are combined in the end.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.numba_sim.compile.layout import Layout
from dualimpl.numba_sim.compile.tracking import Tracking
from dualimpl.numba_sim.engine.memory import Memory

_LARGEST_COPY = 1 << 22
_COMBINE: dict[str, Any] = {
    **{"add": np.add, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"min": np.minimum, "max": np.maximum, "umin": np.minimum, "umax": np.maximum},
}


def can_be_split(layout: Layout, memory: Memory) -> bool:
    """Whether every buffer that atomics update can have a copy for each thread."""
    for slot in layout.atomic_slots:
        buffer = memory.buffers.get(slot)
        if not buffer or slot not in layout.accumulations or buffer.slots != [slot]:
            return False
        has_tables = memory.tracking[slot] != Tracking(memory.tracking[slot].space, at_origin=True)
        if has_tables or buffer.data.size > _LARGEST_COPY or buffer.data.size % layout.accumulations[slot][1]:
            return False
    return True


class Totals:
    """One thread's copy of a buffer. It starts with values that change nothing when they are combined."""

    def __init__(self, data: NDArray[np.uint8], operator: str, nbytes: int) -> None:
        self._combine = _COMBINE[operator]
        self._whole = data.view(f"{'i' if operator in ('min', 'max') else 'u'}{nbytes}")
        limits = np.iinfo(self._whole.dtype)
        neutral = limits.max if operator in ("and", "min", "umin") else limits.min
        self.own = np.full(self._whole.size, neutral, self._whole.dtype)

    def combine(self) -> None:
        self._combine(self._whole, self.own, out=self._whole)
