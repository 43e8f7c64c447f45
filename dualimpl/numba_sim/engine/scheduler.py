"""Runs work-groups, one work-item after another.

A group runs in phases. In each, the kernel's code takes every work-item in turn to its next barrier.
"""

from collections.abc import Callable, Sequence

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.events import log, stop
from dualimpl.numba_sim.native import (
    Record,
    address_of,
    all_of,
    call,
    exported,
    fetch_add,
    fill_bytes,
    native,
    shared_at,
    state_at,
    words_at,
)

_NEXT_GROUP = abi.Shared.next_group.offset

BarrierRule = Callable[[Record, int], bool]
"""A native function of the state and the first work-item that waits. It returns False to skip later rules."""


def export_barrier_check(rules: Sequence[BarrierRule]) -> None:
    """Define `check_barrier`, which the scheduler calls."""
    apply_rules = all_of(rules)

    @exported
    def check_barrier(state_address: int, waiter: int) -> int:
        apply_rules(state_at(state_address), waiter)
        return 0


@native
def must_stop(state: Record, work: int) -> bool:
    """Count work, and now and then let Python handle signals and show progress."""
    state.work_until_poll -= work
    if state.work_until_poll < 0 and state.poll:
        state.work_until_poll = call(state.poll, (0,))
    return bool(shared_at(state.shared).stop != abi.RUNNING)


@native
def enter_group(state: Record, ordinal: int) -> None:
    group = words_at(state.group_list)[ordinal] if state.group_list else ordinal
    state.group, state.phase, state.diverged, state.steps, state.stepping_item = group, 0, 0, 0, -1
    state.group_id0, rest = group % state.num_groups0, group // state.num_groups0
    state.group_id1, state.group_id2 = rest % state.num_groups1, rest // state.num_groups1
    state.first_id0 = state.global_offset0 + state.group_id0 * state.local_size0
    state.first_id1 = state.global_offset1 + state.group_id1 * state.local_size1
    state.first_id2 = state.global_offset2 + state.group_id2 * state.local_size2
    state.group_stamp = state.global_epoch = (1 + ordinal * state.stamps_per_group) << abi.STAMP_SHIFT
    state.local_epoch = 1 << abi.STAMP_SHIFT
    fill_bytes(state.local_tables, 0, state.local_tables_size)


@native
def barrier_site(stop: int) -> int:
    """The site that a work-item waits at, or a negative number if it has finished."""
    return (stop & (1 << abi.FENCE_SHIFT) - 1) - abi.FIRST_BARRIER


@native
def pass_barrier(state: Record, fence: int) -> None:
    """Start a new epoch in each address space that the barrier fences."""
    epoch = (state.group_size + 1) << abi.STAMP_SHIFT
    state.phase += 1
    state.global_epoch += epoch if fence & abi.GLOBAL_FENCE else 0
    state.local_epoch += epoch if fence & abi.LOCAL_FENCE else 0
    global_left = state.group_stamp + (state.stamps_per_group << abi.STAMP_SHIFT) - state.global_epoch
    if global_left < epoch or (state.stamp_size == 4 and state.local_epoch + epoch >= 1 << 32):
        stop(state, abi.OUT_OF_STAMPS)


@native
def run_group(state: Record) -> None:
    stops = words_at(state.stops)
    for item in range(state.group_size if state.stops else 0):
        stops[item] = abi.NOT_STARTED
    while shared_at(state.shared).stop == abi.RUNNING:
        call(state.entry, (address_of(state),))
        if state.stop_watcher:
            call(state.stop_watcher, (address_of(state),))
        if must_stop(state, state.group_size) or not state.stops:
            return
        waiter = 0
        while stops[waiter] == abi.FINISHED:
            waiter += 1
            if waiter == state.group_size:
                return
        fence = stops[waiter] >> abi.FENCE_SHIFT & (abi.LOCAL_FENCE | abi.GLOBAL_FENCE)
        for item in range(state.group_size if state.log_barriers else 0):
            if stops[item] != abi.FINISHED:
                state.item = item
                log(state, abi.BARRIER, barrier_site(stops[item]), 0, fence, 0, 0)
        state.item = waiter
        call(state.check_barrier, (address_of(state), waiter))
        if state.barrier_watcher:
            call(state.barrier_watcher, (address_of(state), 0, state.group_size, fence))
        pass_barrier(state, fence)


@exported
def run_groups(state_address: int) -> int:
    """Take groups from the shared queue until none is left."""
    state = state_at(state_address)
    while True:
        first = fetch_add(state.shared + _NEXT_GROUP, state.chunk)
        if first >= state.group_count:
            return 0
        for ordinal in range(first, min(first + state.chunk, state.group_count)):
            if shared_at(state.shared).stop != abi.RUNNING:
                return 0
            enter_group(state, ordinal)
            run_group(state)
