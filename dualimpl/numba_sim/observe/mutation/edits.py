"""The table that tells a run which values to replace, and the native function that applies it.

Each lane of each hooked value has a slot. For the slots that a mutant names, each work-item keeps the value
that passed last, and when.
"""

import ctypes
import math
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.numba_sim.native import Record, exported, native, region_in, state_at, view, words_at
from dualimpl.numba_sim.observe.mutation.formulas import NUMBERS, SAME, apply_formula, read_element

NONE = -1  # in place of a slot or a work-item
CLOCK = -2  # in place of the slot `c`: `constant`, plus a number that grows throughout the run


class Edit(NamedTuple):
    """Sets a slot to a formula of two slots, where NONE stands for `constant`.

    With `unless`, it does nothing if that slot holds `constant`; or, with `since` too, if a value has passed
    through that slot since one last passed through `since`. With `span`, the formula combines what `a` holds
    in a run of so many work-items. With `target`, the result goes to that slot instead.

    With `region`, `b` is a subscript, and stands for the `size` bytes of `element_type` at
    `start + b * stride` there. With `inner`, the second operand is that formula of `b` and `c`.
    """

    slot: int
    formula: str
    a: int
    b: int = NONE
    constant: float = 0
    unless: int = NONE
    since: int = NONE
    span: int = 0
    target: int = NONE
    inner: str = ""
    c: int = NONE
    region: int = 0
    element_type: int = 0
    size: int = 0
    start: int = 0
    stride: int = 0


class Items(NamedTuple):
    """Every so many work-items of a group. `first` is less than `step`."""

    first: int
    step: int


ALL_ITEMS = Items(0, 1)


class Header(ctypes.Structure):
    """`state.watcher_data` points at it, and a Row for each slot follows."""

    _fields_ = abi.words("first_item item_step clock slot_count values times")


class Row(ctypes.Structure):
    """An edit, whose formula is 0 if the slot is not in use."""

    _fields_ = (
        *abi.words("formula a b"),
        ("constant", ctypes.c_double),
        *abi.words("unless since span target inner c region element_type size start stride"),
    )


HEADER_SIZE, ROW_SIZE = ctypes.sizeof(Header), ctypes.sizeof(Row)
_ROW = struct.Struct("3qd11q")
_header_at, _row_at, _doubles_at = map(view, (Header, Row, np.float64))


@native
def second_operand(state: Record, row: Record, b: float, c: float) -> float:
    if row.region:
        region, offset = region_in(state, row.region), row.start + b * row.stride
        if not 0 <= offset <= region.size - row.size:
            return math.nan
        b = read_element(row.element_type, region.base + offset, 0.0)
    return apply_formula(row.inner, b, c) if row.inner else b


@exported
def pass_through_slot(state_address: int, slot: int, bits: int) -> int:
    """Takes and returns the bits of a double."""
    state = state_at(state_address)
    header, row = _header_at(state.watcher_data), _row_at(state.watcher_data + HEADER_SIZE + slot * ROW_SIZE)
    start = 8 * state.item * header.slot_count
    words, values = words_at(header.values + start), _doubles_at(header.values + start)
    times = words_at(header.times + start)
    words[slot] = bits
    if row.since != NONE:
        applies = times[row.unless] <= times[row.since]
    else:
        applies = row.unless == NONE or values[row.unless] != row.constant
    if row.span:
        first = state.item - state.item % row.span
        column = _doubles_at(header.values + 8 * row.a)
        total = column[first * header.slot_count]
        for item in range(first + 1, min(first + row.span, state.item_count)):
            total = apply_formula(row.formula, total, column[item * header.slot_count])
        values[slot] = total
    elif applies:
        a = row.constant if row.a == NONE else values[row.a]
        b = row.constant if row.b == NONE else values[row.b]
        c = values[row.c] if row.c >= 0 else row.constant + header.clock * (row.c == CLOCK)
        result_slot = slot if row.target == NONE else row.target
        values[result_slot] = apply_formula(row.formula, a, second_operand(state, row, b, c))
    header.clock += 1
    times[slot] = header.clock
    result: int = words[slot]
    return result


class EditTable:
    """`values` and `times` have a row for each work-item of a group. A time of 0 means never."""

    def __init__(self, slot_count: int, group_size: int) -> None:
        self.values = np.zeros((group_size, slot_count))
        self.times = np.zeros((group_size, slot_count), np.int64)
        self._memory = bytearray(HEADER_SIZE + slot_count * ROW_SIZE)
        self._header = Header.from_buffer(self._memory)
        Header.__init__(self._header, 0, 1, 0, slot_count, address_of(self.values), address_of(self.times))
        self._rows = (Row * slot_count).from_buffer(self._memory, HEADER_SIZE)
        self.address = ctypes.addressof(self._header)
        self._in_use: Iterable[int] = ()

    @property
    def clock(self) -> int:
        """Counts the values that passed through slots in use in the last run."""
        return int(self._header.clock)

    def watching_all(self, edits: Sequence[Edit] = ()) -> list[Edit]:
        """The same mutant with every slot in use, so that `values` and `times` describe the whole run."""
        return [*(Edit(slot, SAME, slot) for slot in range(len(self._rows))), *edits]

    def load(self, edits: Sequence[Edit], items: Items = ALL_ITEMS) -> None:
        """A group's other work-items than `items` end at once."""
        (self._header.first_item, self._header.item_step), self._header.clock = items, 0
        for slot in self._in_use:
            self._rows[slot].formula = 0
        used = ((one.slot, one.a, one.b, one.c, one.unless, one.since) for one in edits)
        self._in_use = {slot for slots in used for slot in slots if slot >= 0}
        for slot in self._in_use:
            _ROW.pack_into(self._memory, HEADER_SIZE + slot * ROW_SIZE, *_unchanged(slot))
        for one in edits:
            _ROW.pack_into(self._memory, HEADER_SIZE + one.slot * ROW_SIZE, *_fields(one))
        if edits and edits[0].since != NONE:
            self.times[:] = 0


def _fields(edit: Edit) -> tuple[float, ...]:
    return NUMBERS[edit.formula], *edit[2:9], NUMBERS[edit.inner], *edit[10:]


@cache
def _unchanged(slot: int) -> tuple[float, ...]:
    return _fields(Edit(slot, SAME, slot))
