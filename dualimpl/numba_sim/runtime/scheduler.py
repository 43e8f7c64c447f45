"""Runs work-groups, one work-item after another, and checks that they end and meet at their barriers.

A kernel without barriers is a function that runs one row of a group. One with barriers is a coroutine for
each work-item, and a group runs in phases: every work-item goes on to its next barrier, in order.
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
def refuel(state_address: int, site: int) -> int:
    """Called every FUEL loop iterations. Return 1 if the work-item must give up."""
    state = state_at(state_address)
    if not state.frames and state.stepping_item != state.item:
        state.stepping_item, state.steps = state.item, 0
    state.steps += abi.FUEL
    if state.steps > state.step_limit:
        stop(state, abi.FOUND_FAULT if shared_at(state.shared).threaded else abi.ENDLESS)
        report(state, abi.STEP_LIMIT, site, 0, 0, 0, 0)
    return 1 if must_stop(state, abi.FUEL) else 0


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
def run_rows(state: Record) -> None:
    item = 0
    for z in range(state.local_size2):
        for y in range(state.local_size1):
            call(state.entry, (address_of(state), item, 0, y, z, 0))
            item += state.local_size0
            if must_stop(state, state.local_size0):
                return


@native
def note_stop(state: Record, item: int) -> None:
    """Keep where a work-item stopped, and with what: all of a group must agree."""
    words_at(state.stops)[item] = state.waiting_at
    words_at(state.stops)[state.group_size + item] = state.barrier_key


@native
def start_work_items(state: Record) -> None:
    item = 0
    for z in range(state.local_size2):
        for y in range(state.local_size1):
            for x in range(state.local_size0):
                state.item = item
                call(state.entry, (address_of(state), item, x, y, z, state.frames + item * state.frame_size))
                note_stop(state, item)
                item += 1
                if shared_at(state.shared).stop != abi.RUNNING:
                    return


@native
def resume_work_items(state: Record) -> None:
    stops, shared, resume = words_at(state.stops), shared_at(state.shared), state.resume
    for item in range(state.group_size):
        if stops[item] != abi.FINISHED:
            state.item = item
            call(resume, (state.frames + item * state.frame_size,))
            note_stop(state, item)
            if shared.stop != abi.RUNNING:
                return


@native
def check_convergence(state: Record, waiter: int) -> bool:
    """Whether every work-item waits where `waiter` does, with the same arguments."""
    stops, keys = words_at(state.stops), words_at(state.stops + 8 * state.group_size)
    difference = 0
    for item in range(state.group_size):
        difference |= stops[item] ^ stops[waiter] | keys[item] ^ keys[waiter]
    if difference:
        other = 0
        while stops[other] == stops[waiter] and keys[other] == keys[waiter]:
            other += 1
        state.item = waiter
        report(state, abi.BARRIER_DIVERGENCE, stops[waiter], 0, 0, other, stops[other])
    return difference == 0


@native
def pass_barrier(state: Record) -> None:
    """Start a new epoch in each address space that the barrier fences."""
    epoch = (state.group_size + 1) << abi.STAMP_SHIFT
    state.phase += 1
    state.global_epoch += epoch if state.fence & abi.GLOBAL_FENCE else 0
    state.local_epoch += epoch if state.fence & abi.LOCAL_FENCE else 0
    global_left = state.group_stamp + (state.stamps_per_group << abi.STAMP_SHIFT) - state.global_epoch
    if global_left < epoch or (not state.wide_cells and state.local_epoch + epoch >= 1 << 32):
        stop(state, abi.OUT_OF_STAMPS)


@native
def run_phases(state: Record) -> None:
    stops, converged = words_at(state.stops), True
    start_work_items(state)
    while not must_stop(state, state.group_size):
        waiter = 0
        while waiter < state.group_size and stops[waiter] == abi.FINISHED:
            waiter += 1
        if waiter == state.group_size:
            return
        # A group that has diverged runs on, so that its outputs get written, but one report is enough.
        converged = converged and check_convergence(state, waiter)
        for item in range(state.group_size if state.log_barriers else 0):
            if stops[item] != abi.FINISHED:
                state.item = item
                log(state, abi.BARRIER, stops[item], 0, state.fence, 0, 0)
        pass_barrier(state)
        resume_work_items(state)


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
            if state.frames:
                run_phases(state)
            else:
                run_rows(state)
