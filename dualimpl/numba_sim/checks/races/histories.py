"""What the happens-before replay remembers of each suspect granule.

A history is a few lists of earlier accesses, newest first: one for each kind, and two more for atomics whose
scope is narrower than the memory's. A list keeps only what a later access could race with in no other way.
"""

import ctypes

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.clocks import time_of
from dualimpl.numba_sim.checks.races.ordering import (
    behind_barrier,
    distance_to,
    has_published,
    item_of,
    known_clock,
    ordering_chain,
)
from dualimpl.numba_sim.checks.races.tracker import (
    DEVICE,
    SUB_GROUP,
    WORK_GROUP,
    WORK_ITEM,
    allocate,
    look_up,
    region_facts,
    site_facts,
)
from dualimpl.numba_sim.native import (
    Record,
    address_of,
    native,
    view,
    words_at,
)

STORES, LOADS, UPDATES, PEEKS, NARROW_UPDATES, NARROW_PEEKS = range(6)
PLAIN_LISTS, ATOMIC_LISTS, NARROW_LISTS = UPDATES, NARROW_UPDATES, NARROW_PEEKS + 1

BY_COPY = -1  # in place of a scope. Another check finds the races of an async copy with its own group.
_SUMMARY = 2  # the first key of a list's Summary
_WORTH_A_SUMMARY = 4  # accesses in a row


class Remembered(ctypes.Structure):
    """An access. `scope` is WORK_ITEM unless it is atomic. `depth` counts the group's accesses from it on."""

    _fields_ = (
        *abi.words("next time group"),
        *((name, ctypes.c_int32) for name in ("item", "site", "phase", "execution", "scope", "depth")),
    )


class HistorySummary(ctypes.Structure):
    """Whoever knows `chain` up to `time` knows all of a list's accesses up to `until`."""

    _fields_ = abi.words("chain time until")


remembered_at, _summary_at = view(Remembered), view(HistorySummary)
_REMEMBERED_SIZE, _SUMMARY_SIZE = ctypes.sizeof(Remembered), ctypes.sizeof(HistorySummary)


@native
def kind_in(which: int) -> int:
    if which < UPDATES:
        return abi.STORE if which == STORES else abi.LOAD
    return abi.PEEK if which in (PEEKS, NARROW_PEEKS) else abi.ATOMIC


@native
def _chain_to(state: Record, tracker: Record, other: Record, scope: int) -> int:
    """`scope` is that of the current access."""
    follows_atomic = other.scope > WORK_ITEM >= scope
    return ordering_chain(state, tracker, other.group, other.item, other.time, follows_atomic)


@native
def unordered_in(state: Record, tracker: Record, head: int, scope: int) -> int:
    """An access in a list that is not ordered before the current one; from another sub-group, if any is."""
    found, address = 0, words_at(head)[0]
    run_chain, run_start, run_length, summarised = 0, 0, 0, 0  # the last accesses that one chain ordered
    while address and remembered_at(address).time > summarised:
        other = remembered_at(address)
        distance, chain = distance_to(state, other.group, other.item), 0
        shared_scope = min(scope, other.scope)
        is_exempt = distance <= (WORK_GROUP if shared_scope == BY_COPY else shared_scope)
        if not is_exempt and not behind_barrier(state, tracker, distance, other.time):
            chain = _chain_to(state, tracker, other, scope)
            if not chain and distance > SUB_GROUP:
                return address  # type: ignore[no-any-return]
            found = found if chain else address
        if chain != run_chain:
            run_chain, run_start, run_length, summarised = chain, other.time, 0, 0
        run_length += 1
        if chain and run_length == _WORTH_A_SUMMARY:
            summary = _summary_at(look_up(tracker, _SUMMARY, head, _SUMMARY_SIZE))
            if summary.chain == chain and summary.time <= time_of(known_clock(state, tracker), chain):
                summarised = summary.until
        tracker.needed_atomics |= chain
        address = other.next
    if run_chain and run_length >= _WORTH_A_SUMMARY:
        summary = _summary_at(look_up(tracker, _SUMMARY, head, _SUMMARY_SIZE))
        summary.chain, summary.until = run_chain, run_start
        summary.time = time_of(known_clock(state, tracker), run_chain)
    return found


@native
def _drop(tracker: Record, link: int) -> None:
    """Take the access that a link leads to out of its list."""
    address = words_at(link)[0]
    words_at(link)[0], remembered_at(address).next = remembered_at(address).next, tracker.spare_accesses
    tracker.spare_accesses = address


@native
def _keep_one_for_each_item(state: Record, tracker: Record, head: int) -> None:
    tracker.marks += 1
    link, depth = head, 0
    while words_at(link)[0] and remembered_at(words_at(link)[0]).group == state.group:
        item = item_of(state, tracker, remembered_at(words_at(link)[0]).item)
        if item.mark == tracker.marks:
            _drop(tracker, link)
        else:
            item.mark, link, depth = tracker.marks, words_at(link)[0], depth + 1  # `next` is the first field
    remembered_at(words_at(head)[0]).depth = depth


@native
def _lies_between(state: Record, tracker: Record, middle: Record) -> bool:
    """Whether all that can race with an access also races with the one before it, or the current one."""
    if tracker.has_atomics or not middle.next:
        return False
    oldest = remembered_at(middle.next)
    distance = distance_to(state, oldest.group, oldest.item)
    if oldest.scope != middle.scope or behind_barrier(state, tracker, distance, oldest.time):
        return False
    return distance >= distance_to(state, middle.group, middle.item)


@native
def remember(state: Record, tracker: Record, head: int, site: int, scope: int) -> None:
    execution, depth = site_facts(tracker, site).executions, 0
    while words_at(head)[0]:
        newest = remembered_at(words_at(head)[0])
        distance = distance_to(state, newest.group, newest.item)
        is_ordered = behind_barrier(state, tracker, distance, newest.time) or _chain_to(
            state, tracker, newest, scope
        )
        if distance == DEVICE and not is_ordered and not has_published(tracker, newest.group):
            return  # nothing will ever be ordered after that one
        # An atomic whose scope holds the current one may still leave out the earlier one.
        stands_for_it = scope <= WORK_ITEM or tracker.list_count < NARROW_LISTS or distance <= SUB_GROUP
        if (
            newest.scope != scope
            or not stands_for_it
            or not (is_ordered or _lies_between(state, tracker, newest))
        ):
            depth = 0 if distance == DEVICE else newest.depth
            break
        if distance == WORK_ITEM and newest.site == site and newest.phase == state.phase:
            execution = newest.execution
        _drop(tracker, head)
    if tracker.spare_accesses:
        new = remembered_at(tracker.spare_accesses)
        tracker.spare_accesses = new.next
    else:
        new = remembered_at(allocate(tracker, _REMEMBERED_SIZE))
    new.next, new.time, new.group, new.item = words_at(head)[0], tracker.time, state.group, state.item
    new.site, new.phase, new.execution, new.scope, new.depth = site, state.phase, execution, scope, depth + 1
    words_at(head)[0] = address_of(new)
    item_of(state, tracker, state.item).is_remembered, tracker.remembered_group = 1, state.group + 1
    if depth > 2 * state.group_size:
        _keep_one_for_each_item(state, tracker, head)


@native
def history_of(state: Record, tracker: Record, slot: int, granule: int) -> int:
    """The address of the heads of a granule's lists."""
    histories = words_at(region_facts(tracker, slot).histories)
    if not histories[granule]:
        histories[granule] = allocate(tracker, 8 * tracker.list_count)
    heads: int = histories[granule]
    for head in range(heads, heads + 8 * tracker.list_count * (tracker.fence_flag == abi.LOCAL_FENCE), 8):
        while words_at(head)[0] and remembered_at(words_at(head)[0]).group != state.group:
            _drop(tracker, head)
    return heads
