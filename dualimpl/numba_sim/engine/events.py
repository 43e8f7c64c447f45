"""Recording faults, and logging what chosen work-items do."""

import ctypes

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.native import (
    Record,
    copy_bytes,
    event_at,
    exported,
    fault_at,
    native,
    shared_at,
    state_at,
    words_at,
)

_FAULT_SIZE, _EVENT_SIZE = ctypes.sizeof(abi.FaultRecord), ctypes.sizeof(abi.Event)


@native
def stop(state: Record, reason: int) -> None:
    shared = shared_at(state.shared)
    if shared.stop == abi.RUNNING:
        shared.stop = reason


@exported
def stop_run(state: int, reason: int) -> int:
    stop(state_at(state), reason)
    return 0


@native
def report(state: Record, code: int, site: int, slot: int, offset: int, a: int, b: int) -> None:
    """Count a fault, and record it if it is the first of its code at its site."""
    counts, place = words_at(state.fault_counts), site * abi.FAULT_CODES + code
    counts[place] += 1
    if counts[place] == 1:
        fault = fault_at(state.faults + state.fault_count * _FAULT_SIZE)
        state.fault_count += 1
        fault.site, fault.code, fault.slot, fault.offset, fault.a, fault.b = site, code, slot, offset, a, b
        fault.group, fault.item, fault.phase = state.group, state.item, state.phase


@exported
def report_fault(state: int, code: int, site: int, a: int, b: int) -> int:
    report(state_at(state), code, site, 0, 0, a, b)
    return 0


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
    event = event_at(state.log + state.log_size * _EVENT_SIZE)
    event.item, event.kind, event.site, event.slot = item, kind, site, slot
    event.offset, event.nbytes, event.payload = offset, nbytes, state.payload_size if kept else -1
    copy_bytes(state.payload + state.payload_size, payload, kept)
    state.log_size += 1
    state.payload_size += kept


@exported
def log_event(state: int, kind: int, site: int, nbytes: int, payload: int) -> int:
    log(state_at(state), kind, site, 0, 0, nbytes, payload)
    return 0
