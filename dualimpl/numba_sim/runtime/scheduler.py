"""Runs work-groups, one work-item after another, and checks that they end and meet at their barriers.

A group runs in phases. In each, the kernel's code takes every work-item in turn to its next barrier.
"""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.events import log, report, stop
from dualimpl.numba_sim.runtime.native import (
    Record,
    address_of,
    call,
    fetch_add,
    fill_bytes,
    native,
    shared_at,
    state_at,
    words_at,
)

_NEXT_GROUP = abi.Shared.next_group.offset


@native
def must_stop(state: Record, work: int) -> bool:
    """Count work, and now and then let Python handle signals and show progress."""
    state.patience -= work
    if state.patience < 0 and state.poll:
        state.patience = call(state.poll, (0,))
    return bool(shared_at(state.shared).stop != abi.RUNNING)


@native
def count_steps(state: Record, site: int, steps: int) -> None:
    state.steps += steps
    if state.steps > state.step_limit:
        stop(state, abi.ENDLESS)
        report(state, abi.STEP_LIMIT, site, 0, 0, 0, 0)


@native
def refuel(state_address: int, site: int) -> int:
    """Called from a loop after every FUEL steps. Return 1 if the group must give up."""
    state = state_at(state_address)
    if not state.stops and state.stepping_item != state.item:
        state.stepping_item, state.steps = state.item, 0
    count_steps(state, site, abi.FUEL)
    return 1 if must_stop(state, abi.FUEL // abi.FEWEST_STEPS) else 0


@native
def enter_group(state: Record, ordinal: int) -> None:
    group = words_at(state.group_list)[ordinal] if state.group_list else ordinal
    state.group, state.phase, state.steps, state.stepping_item = group, 0, 0, -1
    state.group_id0, rest = group % state.num_groups0, group // state.num_groups0
    state.group_id1, state.group_id2 = rest % state.num_groups1, rest // state.num_groups1
    state.first_id0 = state.global_offset0 + state.group_id0 * state.local_size0
    state.first_id1 = state.global_offset1 + state.group_id1 * state.local_size1
    state.first_id2 = state.global_offset2 + state.group_id2 * state.local_size2
    state.group_stamp = state.global_epoch = (1 + ordinal * state.stamps_per_group) << abi.STAMP_SHIFT
    state.local_epoch = 1 << abi.STAMP_SHIFT
    fill_bytes(state.local_shadow, 0, state.local_shadow_size)


@native
def barrier_site(stop: int) -> int:
    """The site that a work-item waits at, or a negative number if it has finished."""
    return (stop & (1 << abi.FENCE_SHIFT) - 1) - abi.FIRST_BARRIER


@native
def check_convergence(state: Record, waiter: int) -> bool:
    """Whether every work-item waits where `waiter` does, with the same arguments."""
    stops, difference = words_at(state.stops), 0
    for item in range(state.group_size):
        difference |= stops[item] ^ stops[waiter]
    if difference:
        other = 0
        while stops[other] == stops[waiter]:
            other += 1
        report(
            state,
            abi.BARRIER_DIVERGENCE,
            barrier_site(stops[waiter]),
            0,
            0,
            other,
            barrier_site(stops[other]),
        )
    return difference == 0


@native
def pass_barrier(state: Record, fence: int) -> None:
    """Start a new epoch in each address space that the barrier fences."""
    epoch = (state.group_size + 1) << abi.STAMP_SHIFT
    state.phase += 1
    state.global_epoch += epoch if fence & abi.GLOBAL_FENCE else 0
    state.local_epoch += epoch if fence & abi.LOCAL_FENCE else 0
    global_left = state.group_stamp + (state.stamps_per_group << abi.STAMP_SHIFT) - state.global_epoch
    if global_left < epoch or (not state.wide_cells and state.local_epoch + epoch >= 1 << 32):
        stop(state, abi.OUT_OF_STAMPS)


@native
def run_group(state: Record) -> None:
    stops, converged = words_at(state.stops), True
    for item in range(state.group_size if state.stops else 0):
        stops[item] = abi.NOT_STARTED
    while shared_at(state.shared).stop == abi.RUNNING:
        call(state.entry, (address_of(state),))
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
        # A group that has diverged runs on, so that its outputs get written, but one report is enough.
        converged = converged and check_convergence(state, waiter)
        count_steps(state, barrier_site(stops[waiter]), state.group_size * abi.FEWEST_STEPS)
        pass_barrier(state, fence)


@native
def run_groups(state_address: int) -> None:
    """Take groups from the shared queue until none is left."""
    state = state_at(state_address)
    while True:
        first = fetch_add(state.shared + _NEXT_GROUP, state.chunk)
        if first >= state.group_count:
            return
        for ordinal in range(first, min(first + state.chunk, state.group_count)):
            if shared_at(state.shared).stop != abi.RUNNING:
                return
            enter_group(state, ordinal)
            run_group(state)
