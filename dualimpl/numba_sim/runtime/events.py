"""Recording faults, and logging what chosen work-items do."""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.native import (
    EVENT_SIZE,
    FAULT_SIZE,
    Record,
    copy_bytes,
    event_at,
    fault_at,
    native,
    shared_at,
    words_at,
)


@native
def stop(state: Record, reason: int) -> None:
    shared = shared_at(state.shared)
    if shared.stop == abi.RUNNING:
        shared.stop = reason


@native
def report(state: Record, kind: int, site: int, slot: int, offset: int, a: int, b: int) -> None:
    fault = fault_at(state.faults + (site * abi.FAULT_KINDS + kind) * FAULT_SIZE)
    fault.count += 1
    if fault.count > 1:
        return
    state.fault_count += 1
    fault.order, fault.group, fault.item, fault.phase = (
        state.fault_count,
        state.group,
        state.item,
        state.phase,
    )
    fault.slot, fault.offset, fault.a, fault.b, fault.other_site = slot, offset, a, b, -1
    if kind in (abi.DATA_RACE, abi.DUPLICATE_WRITE):  # what follows depends on the order of groups
        shared_at(state.shared).contested = 1
        if shared_at(state.shared).threaded:
            stop(state, abi.NEEDS_ONE_THREAD)


@native
def in_focus(state: Record, item: int) -> bool:
    """Whether `item` is in the sorted list of work-items to log. An empty list means all."""
    low, high = 0, state.focus_count
    while high - low > 1:
        middle = (low + high) >> 1
        if words_at(state.focus)[middle] <= item:
            low = middle
        else:
            high = middle
    return bool(state.focus_count == 0 or words_at(state.focus)[low] == item)


@native
def log(state: Record, kind: int, site: int, slot: int, offset: int, nbytes: int, payload: int) -> None:
    item = state.group * state.group_size + state.item
    if not in_focus(state, item) or offset >= state.log_until or offset + nbytes <= state.log_from:
        return
    kept = nbytes if payload and state.payload_capacity else 0
    if state.log_size == state.log_capacity or state.payload_size + kept > state.payload_capacity:
        if kind != abi.PRINT:  # as on a device, a full printf buffer only loses text
            stop(state, abi.LOG_FULL)
        return
    event = event_at(state.log + state.log_size * EVENT_SIZE)
    event.item, event.kind, event.site, event.slot = item, kind, site, slot
    event.offset, event.nbytes, event.payload = offset, nbytes, state.payload_size if kept else -1
    copy_bytes(state.payload + state.payload_size, payload, kept)
    state.log_size += 1
    state.payload_size += kept
