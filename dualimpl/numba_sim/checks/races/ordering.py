"""What orders two accesses: barriers, and atomics that release and acquire.

A release publishes facts on its location's chain, such as "work-item 3 up to time 17" or "work-group 2 up to
its barrier at time 9". An access is ordered before whoever knows a chain as far as a fact that covers it.
"""

import ctypes

from dualimpl.frontend.ir.instruction import MemoryScope
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.clocks import (
    CLOCK_SIZE,
    clear,
    clock_at,
    entry_of,
)
from dualimpl.numba_sim.checks.races.tracker import (
    ALL_BARRIERS_FENCE,
    ALL_SCOPES_WIDE,
    DEVICE,
    SUB_GROUP,
    WORK_GROUP,
    WORK_ITEM,
    Tracker,
    look_up,
    tracker_at,
)
from dualimpl.numba_sim.compile.builtins.fences import LEGACY_SCOPE
from dualimpl.numba_sim.native import (
    Record,
    address_of,
    call,
    exported,
    native,
    state_at,
    view,
    words_at,
)

_ITEM_SCOPE, _GROUP_SCOPE = MemoryScope.WORK_ITEM.value, MemoryScope.WORK_GROUP.value
_SUB_GROUP_SCOPE = MemoryScope.SUB_GROUP.value

# Whom a fact is about, besides the scopes: a work-item's atomics, which follow the fence that they publish.
ATOMICS_OF_ITEM = DEVICE
HAS_PUBLISHED = 1  # the first key of a group that has. Chains and locations are larger.

# A work-item's clocks. To the last two, a scope is added.
KNOWN, SCRATCH, OBSERVED, RELEASED = 0, 1, 2 - SUB_GROUP, 5 - SUB_GROUP
_CLOCKS = 8
_OWN_GROUP, _OTHER_GROUP = Tracker.items.offset, Tracker.other_items.offset


class Item(ctypes.Structure):
    """A work-item of the current group. Its clocks follow it."""

    _fields_ = abi.words("group_after is_remembered lock mark")


class Fact(ctypes.Structure):
    """Accesses up to `until` were published at `time`. `older` is the chain's previous fact about them."""

    _fields_ = abi.words("until time older")


_item_at, fact_at = view(Item), view(Fact)
_ITEM_SIZE, FACT_SIZE = ctypes.sizeof(Item), ctypes.sizeof(Fact)
ITEM_STRIDE = _ITEM_SIZE + _CLOCKS * CLOCK_SIZE


@native
def scope_of(tracker: Record, memory_scope: int) -> int:
    if tracker.pretending & ALL_SCOPES_WIDE:
        return DEVICE
    if memory_scope == LEGACY_SCOPE:
        return tracker.legacy_scope  # type: ignore[no-any-return]
    if memory_scope == _SUB_GROUP_SCOPE:
        return SUB_GROUP
    return (
        WORK_ITEM if memory_scope == _ITEM_SCOPE else WORK_GROUP if memory_scope == _GROUP_SCOPE else DEVICE
    )


@native
def clock_of(item: Record, which: int) -> Record:
    return clock_at(address_of(item) + _ITEM_SIZE + which * CLOCK_SIZE)


@native
def item_of(state: Record, tracker: Record, number: int) -> Record:
    """The first use in each group starts it afresh."""
    item = _item_at(tracker.items + number * ITEM_STRIDE)
    if item.group_after != state.group + 1:
        item.group_after, item.is_remembered, item.lock = state.group + 1, 0, 0
        for which in range(_CLOCKS if tracker.has_atomics else 0):
            clear(clock_of(item, which))
    return item


@native
def known_clock(state: Record, tracker: Record) -> Record:
    return clock_of(item_of(state, tracker, state.item), KNOWN)


@native
def key_of(state: Record, scope: int, group: int, item: int) -> int:
    """A number for the work-items that are within a scope of one."""
    first = 0 if scope == WORK_GROUP else item - item % state.sub_group_size if scope == SUB_GROUP else item
    return (group * state.group_size + first) * 4 + scope  # type: ignore[no-any-return]


@native
def distance_to(state: Record, group: int, item: int) -> int:
    if group != state.group:
        return DEVICE
    if item == state.item:
        return WORK_ITEM
    return SUB_GROUP if item ^ state.item < state.sub_group_size else WORK_GROUP  # a power of two


@native
def behind_barrier(state: Record, tracker: Record, distance: int, time: int) -> bool:
    """Whether an access is the work-item's own, or a barrier lies between."""
    if distance == SUB_GROUP and time <= words_at(tracker.sub_group_barriers)[state.item]:
        return True
    return bool(distance == WORK_ITEM or (distance != DEVICE and time <= tracker.barrier_time))


@native
def ordering_chain(state: Record, tracker: Record, group: int, item: int, time: int, is_atomic: bool) -> int:
    """A chain through which the current work-item knows of an access, or 0.

    With `is_atomic`, an atomic that released by an earlier fence counts as released too. So whoever finds
    a counter full may reset it with a plain store.
    """
    if not tracker.has_atomics:
        return 0
    known = known_clock(state, tracker)
    for place in range(known.size - 1, -1, -1):
        entry = entry_of(known, place)
        for about in range(ATOMICS_OF_ITEM + is_atomic):
            address = look_up(tracker, entry.chain, key_of(state, about, group, item), 0)
            while address and fact_at(address).until >= time:
                if fact_at(address).time <= entry.time:
                    return entry.chain  # type: ignore[no-any-return]
                address = fact_at(address).older
    return 0


@native
def has_published(tracker: Record, group: int) -> bool:
    return bool(tracker.has_atomics and look_up(tracker, HAS_PUBLISHED, group, 0))


@exported
def see_barrier(state_address: int, first: int, count: int, flags: int) -> int:
    state = state_at(state_address)
    tracker = tracker_at(state.watcher_data)
    if flags & tracker.fence_flag or tracker.pretending & ALL_BARRIERS_FENCE:
        for number in range(first, first + count):
            words_at(tracker.sub_group_barriers)[number] = tracker.time
        if count == state.item_count:
            tracker.barrier_time = tracker.time
        if tracker.has_atomics:
            call(tracker.pass_on_clocks, (state_address, first, count))
    return 0


@exported
def see_switch(state_address: int) -> int:
    """The other of two groups gets its turn."""
    tracker = tracker_at(state_at(state_address).watcher_data)
    own, other = words_at(address_of(tracker) + _OWN_GROUP), words_at(address_of(tracker) + _OTHER_GROUP)
    for place in range((_OTHER_GROUP - _OWN_GROUP) // 8):
        own[place], other[place] = other[place], own[place]
    return 0
