"""How atomics and fences pass clocks from one work-item to another.

An atomic releases by its own order or by an earlier fence, and acquires by its own order or by a later fence.
A location has a clock for each scope, and both sides use those of the scopes that they are wide enough for.
"""

import ctypes

from dualimpl.frontend.ir.instruction import MemoryOrder
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.clocks import (
    CHAIN_SIZE,
    CLOCK_SIZE,
    append,
    chain_at,
    clear,
    clock_at,
    entry_of,
    join,
    place_of,
    time_of,
)
from dualimpl.numba_sim.checks.races.ordering import (
    ATOMICS_OF_ITEM,
    FACT_SIZE,
    HAS_PUBLISHED,
    KNOWN,
    OBSERVED,
    RELEASED,
    SCRATCH,
    clock_of,
    fact_at,
    item_of,
    key_of,
    scope_of,
)
from dualimpl.numba_sim.checks.races.tracker import (
    ALL_ATOMICS_ACQUIRE,
    ALL_ATOMICS_RELEASE,
    ATOMIC_STORE,
    DEVICE,
    NOT_ATOMIC,
    SUB_GROUP,
    WORK_GROUP,
    WORK_ITEM,
    allocate,
    has_room,
    look_up,
    site_facts,
    tracker_at,
)
from dualimpl.numba_sim.compile.builtins.fences import LEGACY_SCOPE
from dualimpl.numba_sim.native import (
    Record,
    address_of,
    exported,
    ints_at,
    native,
    region_in,
    state_at,
    view,
    words_at,
)

_ACQUIRE, _RELEASE = MemoryOrder.ACQUIRE.value, MemoryOrder.RELEASE.value
_ACQ_REL, _SEQ_CST = MemoryOrder.ACQ_REL.value, MemoryOrder.SEQ_CST.value


class Location(ctypes.Structure):
    """An atomic variable, as one scope sees it. Its clock follows it."""

    _fields_ = abi.words("chain")


_location_at, _LOCATION_SIZE = view(Location), ctypes.sizeof(Location)


# Fences and barriers


@native
def _prepare_release(tracker: Record, number: int, item: Record, released: Record) -> None:
    clear(released)
    join(tracker, released, clock_of(item, KNOWN))
    released.time, released.barrier_time = tracker.time + 1, tracker.barrier_time  # a time of 0 means none
    released.sub_group_barrier_time = words_at(tracker.sub_group_barriers)[number]


@native
def _fence(state: Record, tracker: Record, number: int, order: int, widest: int) -> None:
    item = item_of(state, tracker, number)
    scopes = range(min(tracker.narrowest_scope, WORK_GROUP), widest + 1)
    if order == _ACQUIRE or order >= _ACQ_REL:
        for scope in scopes:
            join(tracker, clock_of(item, KNOWN), clock_of(item, OBSERVED + scope))
            clear(clock_of(item, OBSERVED + scope))
    if order >= _RELEASE:
        for scope in scopes:
            _prepare_release(tracker, number, item, clock_of(item, RELEASED + scope))


@exported
def see_fence(state_address: int, flags: int, order: int, memory_scope: int) -> int:
    state = state_at(state_address)
    tracker = tracker_at(state.watcher_data)
    if flags & tracker.fence_flag and has_room(state, tracker):
        _fence(state, tracker, state.item, order, scope_of(tracker, memory_scope))
    return 0


@exported
def pass_on_clocks(state_address: int, first: int, count: int) -> int:
    """At a barrier, each work-item learns what the others know. It is also a fence, as `mem_fence` is."""
    state = state_at(state_address)
    tracker = tracker_at(state.watcher_data)
    shared, scope = clock_of(item_of(state, tracker, first), SCRATCH), scope_of(tracker, LEGACY_SCOPE)
    clear(shared)
    for order in range(_ACQUIRE, _RELEASE + 1):
        for number in range(first, first + count):
            if not has_room(state, tracker):
                return 0
            known = clock_of(item_of(state, tracker, number), KNOWN)
            if order == _RELEASE:
                join(tracker, known, shared)
            if scope == DEVICE:  # a narrower one orders nothing that the barrier does not
                _fence(state, tracker, number, order, scope)
            if order == _ACQUIRE:
                join(tracker, shared, known)
    return 0


# Atomics


@native
def _location(state: Record, tracker: Record, address: int, scope: int, size_if_new: int) -> int:
    sharers = -1 if scope == DEVICE else key_of(state, scope, state.group, state.item)
    return look_up(tracker, address, sharers, size_if_new)


@native
def _scopes(tracker: Record, region: Record) -> range:
    """Those that a location has a clock for."""
    widest = WORK_GROUP if region.space == abi.LOCAL else DEVICE
    return range(min(tracker.narrowest_scope, widest), widest + 1)


@native
def _own_order(tracker: Record, region: Record, order: int) -> int:
    """Only a sequentially consistent atomic orders the other address space too."""
    return order if region.fence == tracker.fence_flag or order == _SEQ_CST else 0


@exported
def before_atomic(state_address: int, site: int, slot: int, offset: int, kind: int) -> int:
    state = state_at(state_address)
    tracker, region = tracker_at(state.watcher_data), region_in(state, slot)
    facts, item, address = (
        site_facts(tracker, site),
        item_of(state, tracker, state.item),
        region.origin + offset,
    )
    if kind == abi.ATOMIC and item.lock == address:
        item.lock = 0
    elif kind == abi.ATOMIC and facts.may_lock and not ints_at(region.base + offset)[0]:
        item.lock = address
    # If nothing looks at the value, the atomic follows a release only by the luck of the schedule.
    if not facts.is_observed:
        return 0
    order = _own_order(tracker, region, tracker.failure_order if kind == abi.PEEK else tracker.order)
    acquires = order == _ACQUIRE or order >= _ACQ_REL or tracker.pretending & ALL_ATOMICS_ACQUIRE
    for scope in _scopes(tracker, region):
        location = _location(state, tracker, address, scope, 0)
        if location and scope <= scope_of(tracker, tracker.scope):
            clock = clock_at(location + _LOCATION_SIZE)
            own = place_of(clock, _location_at(location).chain)
            if own >= 0:
                entry_of(clock, own).acquired = tracker.time
            join(tracker, clock_of(item, KNOWN if acquires else OBSERVED + scope), clock)
    return 0


@native
def _publish(tracker: Record, chain: int, key: int, until: int) -> None:
    fact = fact_at(look_up(tracker, chain, key, FACT_SIZE))
    if fact.until >= until:
        return
    if fact.until:
        older = fact_at(allocate(tracker, FACT_SIZE))
        older.until, older.time, older.older = fact.until, fact.time, fact.older
        fact.older = address_of(older)
    fact.until, fact.time = until, tracker.time


@native
def _chain_to_extend(
    state: Record, tracker: Record, location: Record, clock: Record, released: Record
) -> int:
    """The location's, if this release knows of all that other work-items released on it. Else a new one."""
    releaser = key_of(state, WORK_ITEM, state.group, state.item)
    if location.chain:
        old = chain_at(location.chain)
        if old.releaser != releaser:
            old.last_by_another = old.last_release
        if max(time_of(clock, location.chain), time_of(released, location.chain)) < old.last_by_another:
            location.chain = 0
    location.chain = location.chain or allocate(tracker, CHAIN_SIZE)
    chain = chain_at(location.chain)
    chain.releaser, chain.last_release = releaser, tracker.time
    return address_of(chain)


@native
def _release(state: Record, tracker: Record, location: Record, released: Record, is_remembered: int) -> None:
    clock = clock_at(address_of(location) + _LOCATION_SIZE)
    chain = _chain_to_extend(state, tracker, location, clock, released)
    join(tracker, clock, released)
    own = place_of(clock, chain)
    entry = entry_of(clock, own) if own >= 0 else append(tracker, clock)
    entry.chain, entry.time, entry.acquired = chain, tracker.time, tracker.time
    if tracker.remembered_group != state.group + 1:
        return
    look_up(tracker, HAS_PUBLISHED, state.group, 8)
    for about in range(ATOMICS_OF_ITEM + 1):
        if about == WORK_ITEM:
            until = (released.time - 1) * item_of(state, tracker, state.item).is_remembered
        elif about == SUB_GROUP:
            until = released.sub_group_barrier_time * (
                released.sub_group_barrier_time > released.barrier_time
            )
        else:
            until = released.barrier_time if about == WORK_GROUP else tracker.time * is_remembered
        if until:
            _publish(tracker, chain, key_of(state, about, state.group, state.item), until)


@exported
def after_write(state_address: int, site: int, slot: int, offset: int, is_remembered: int) -> int:
    """A write to what may be an atomic variable. `is_remembered` says whether a history holds it."""
    state = state_at(state_address)
    tracker, region = tracker_at(state.watcher_data), region_in(state, slot)
    atomic, item = site_facts(tracker, site).atomic, item_of(state, tracker, state.item)
    releases = (
        _own_order(tracker, region, tracker.order) >= _RELEASE or tracker.pretending & ALL_ATOMICS_RELEASE
    )
    if atomic and releases:
        _prepare_release(tracker, state.item, item, clock_of(item, SCRATCH))
    for scope in _scopes(tracker, region):
        released = clock_of(item, SCRATCH if releases else RELEASED + scope)
        has_news = released.size or released.is_cut_short or tracker.remembered_group == state.group + 1
        publishes = bool(atomic and released.time and has_news and scope <= scope_of(tracker, tracker.scope))
        address = _location(
            state, tracker, region.origin + offset, scope, (_LOCATION_SIZE + CLOCK_SIZE) * publishes
        )
        if not address:
            continue
        if atomic in (NOT_ATOMIC, ATOMIC_STORE):  # an update keeps earlier releases in force
            clear(clock_at(address + _LOCATION_SIZE))
        if publishes:
            _release(state, tracker, _location_at(address), released, is_remembered)
    return 0
