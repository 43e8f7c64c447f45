"""A tape: what a probe records of each work-item, densely and in the order that it ran."""

import ctypes
from collections.abc import Collection

import numpy as np

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.events import in_focus, stop
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import exported, state_at, view

_SPARE_BYTES = 1 << 12  # past the tape's end, for the values of an entry that is not kept


class TapeEntry(ctypes.Structure):
    """One run of one of the probe's operations. Its values come before it, for reading backwards."""

    _fields_ = abi.words("operation item word")


ENTRY_SIZE = ctypes.sizeof(TapeEntry)
entry_at = view(TapeEntry)


class Tape:
    """An observer. The run stops once the tape is full. An empty `focus` has all work-items."""

    def __init__(self, capacity: int, focus: Collection[int] = ()) -> None:
        self._capacity, self._focus = capacity, np.array(sorted(focus), np.int64)
        self.words = sparse_zeros(capacity + _SPARE_BYTES).view(np.int64)

    def __call__(self, workspace: Workspace) -> None:
        self._state = state = workspace.state
        state.payload, state.payload_capacity = address_of(self.words), self._capacity
        state.focus, state.focus_count = address_of(self._focus), self._focus.size

    @property
    def size(self) -> int:
        """In bytes."""
        return int(self._state.payload_size)


@exported
def add_tape_entry(address: int, operation: int, value_bytes: int, word: int, out_of_focus_too: int) -> int:
    """Return where the operation's values go."""
    state = state_at(address)
    item = state.group * state.group_size + state.item
    start: int = state.payload + state.payload_size
    if not (out_of_focus_too or in_focus(state, item)):
        return start
    if state.payload_size + value_bytes + ENTRY_SIZE > state.payload_capacity:
        stop(state, abi.LOG_FULL)
        return start
    entry = entry_at(start + value_bytes)
    entry.operation, entry.item, entry.word = operation, item, word
    state.payload_size += value_bytes + ENTRY_SIZE
    return start


def pointer_word(out: Writer, site: Translate) -> str:
    """The simulated pointer of an access that has been checked, or 0 if it was refused."""
    refused = out.is_sink(out.word("ptr", site.result))
    return out.let(f"select i1 {refused}, i64 0, i64 {out.word(site.types[0], site.operands[0])}")
