"""The list of a group's copies, and finding those of an event in it.

Each copy has two spans there, its target's and its source's. They are in the order of `started_at`, from
which a new copy's event is made, so a bisection finds an event's first copy. That links to the others.
A wait sets `waited_at`. The event stays valid during that call, since its list may have an event twice.
"""

import ctypes

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.native import Record, copy_bytes, native, view

span_at = view(abi.CopySpan)
SPAN_SIZE = ctypes.sizeof(abi.CopySpan)
NO_COPY = -1


@native
def span_number(state: Record, place: int) -> Record:
    return span_at(state.copies + place * SPAN_SIZE)


@native
def copy_started_at(state: Record, stop: int) -> int:
    """The place of the first span that is no older than one of the group's stops."""
    low, high = 0, state.copy_count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if span_number(state, middle).started_at < stop else (low, middle)
    return low


@native
def holds_event(state: Record, place: int, event: int) -> bool:
    span = span_number(state, place)
    return bool(span.event == event and span.waited_at in (0, state.group_stops))


@native
def first_copy_of(state: Record, event: int) -> int:
    """Its place, or NO_COPY. Only an event that a copy was wrongly given needs a search."""
    place = copy_started_at(state, event - abi.FIRST_EVENT)
    if place < state.copy_count and holds_event(state, place, event):
        return place
    for place in range(0, state.copy_count, 2):
        if holds_event(state, place, event):
            return place
    return NO_COPY


@native
def next_copy(state: Record, place: int) -> int:
    """The place of the next copy with the same event, or NO_COPY."""
    stop = span_number(state, place).next_started_at
    return copy_started_at(state, stop) if stop else NO_COPY


@native
def link_copy(state: Record, first: int) -> None:
    """Have the copy that starts now follow all those of the event whose first is at `first`."""
    head = span_number(state, first)
    span_number(state, copy_started_at(state, head.last_started_at)).next_started_at = state.group_stops
    head.last_started_at = state.group_stops


@native
def drop_finished(state: Record) -> None:
    kept = 0
    for place in range(state.copy_count):
        if not span_number(state, place).waited_at:
            copy_bytes(state.copies + kept * SPAN_SIZE, state.copies + place * SPAN_SIZE, SPAN_SIZE)
            kept += 1
    state.copy_count, state.finished_spans = kept, 0
