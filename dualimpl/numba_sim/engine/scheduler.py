"""Runs work-groups, one work-item after another.

A group runs in passes. In each, the kernel's code takes every work-item in turn to its next stop. If the
kernel has sub-group functions, a pass covers one sub-group, which runs on until it waits for the whole group.
One that spins on an atomic gives way, and goes on once the others have had a turn: one *round* later.
Two groups can also run at once, by taking rounds in turn.
"""

from collections.abc import Callable, Sequence

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.epochs import fence_group, fence_sub_group, first_epochs, sub_group_count
from dualimpl.numba_sim.engine.events import log
from dualimpl.numba_sim.engine.stops import (
    NOBODY,
    all_alike,
    barrier_site,
    fence_of,
    find_dissenter,
    find_spinner,
    furthest_behind,
    hold_others,
    scope_of,
)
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
"""A native function of the state and the first work-item that waits. It returns False to skip later rules.

It is applied at every stop, to the work-items from `state.first_item` to `state.end_item`.
"""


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
    x = state.group_id0 * state.enqueued_size0
    y = state.group_id1 * state.enqueued_size1
    z = state.group_id2 * state.enqueued_size2
    state.first_id0 = state.global_offset0 + x
    state.first_id1 = state.global_offset1 + y
    state.first_id2 = state.global_offset2 + z
    if state.sizes_differ:
        state.local_size0 = min(state.enqueued_size0, state.global_size0 - x)
        state.local_size1 = min(state.enqueued_size1, state.global_size1 - y)
        state.local_size2 = min(state.enqueued_size2, state.global_size2 - z)
        state.item_count = state.end_item = state.local_size0 * state.local_size1 * state.local_size2
    state.first_item = state.group_stops = state.copy_count = state.finished_spans = 0
    first_epochs(state, ordinal)
    fill_bytes(state.local_tables, 0, state.local_tables_size)
    fill_bytes(state.local_shadows, 0xFF, state.local_shadows_size)
    stops = words_at(state.stops)
    for item in range(state.group_size if state.stops else 0):
        stops[item] = abi.NOT_STARTED if item < state.item_count else abi.FINISHED
    state.descending, state.is_in_pass = state.may_descend, 0


@native
def pass_stop(state: Record, waiter: int) -> None:
    """Let the work-items that wait with `waiter` go on."""
    stops, first, count = words_at(state.stops), state.first_item, state.end_item - state.first_item
    fence = fence_of(stops[waiter])
    is_barrier = fence or scope_of(stops[waiter]) == abi.GROUP_BARRIER
    for item in range(first, first + count if is_barrier and state.log_barriers else 0):
        if stops[item] != abi.FINISHED and not stops[item] & abi.HELD:
            state.item = item
            log(state, abi.BARRIER, barrier_site(stops[item]), 0, fence, 0, 0)
    state.item = state.leader = waiter
    call(state.check_barrier, (address_of(state), waiter))
    if not is_barrier:
        return
    if state.barrier_watcher:
        call(state.barrier_watcher, (address_of(state), first, count, fence))
    if count == state.item_count:
        state.phase += 1
        fence_group(state, fence)
    if scope_of(stops[waiter]) == abi.WHOLE_SUB_GROUP:
        fence_sub_group(state, 0 if count == state.item_count else fence)


@native
def low_bits(count: int) -> int:
    return -1 if count >= 64 else (1 << max(count, 0)) - 1


@native
def suspend_sub_group(state: Record) -> None:
    """The lanes before the one that gave way have had their turn in this pass."""
    spinner = find_spinner(state, state.first_item, state.end_item)
    for item in range(state.first_item, spinner):
        words_at(state.stops)[item] |= abi.HELD
    state.gave_way, state.dissenter = 0, NOBODY
    pass_stop(state, spinner)


@native
def run_sub_group(state: Record, first: int) -> bool:
    """Run it until each of its lanes has finished or waits for the whole group. True if it gave way first."""
    stops, count = words_at(state.stops), min(state.sub_group_size, state.item_count - first)
    state.first_item, state.end_item = first, first + count
    state.first_local_id0, rest = first % state.local_size0, first // state.local_size0
    state.first_local_id1, state.first_local_id2 = rest % state.local_size1, rest // state.local_size1
    if state.sub_group_barriers:
        fence_sub_group(state, 0)
    while shared_at(state.shared).stop == abi.RUNNING:
        call(state.entry, (address_of(state),))
        if must_stop(state, count):
            break
        if state.gave_way:
            suspend_sub_group(state)
            return True
        if all_alike(state):
            waiter = first if scope_of(stops[first]) >= abi.WHOLE_SUB_GROUP else NOBODY
            state.dissenter, state.active0, state.active1 = NOBODY, low_bits(count), low_bits(count - 64)
        else:
            waiter = furthest_behind(state)
            if waiter != NOBODY:
                hold_others(state, waiter)
        if waiter == NOBODY:
            break
        state.turns0 ^= state.active0
        state.turns1 ^= state.active1
        pass_stop(state, waiter)
    return False


@native
def run_round(state: Record) -> None:
    """Run the sub-groups that have given way, or all at the start of a pass."""
    is_first, state.is_in_pass = not state.is_in_pass, 0
    if is_first:
        state.pass_leader = state.leader
    for turn in range(sub_group_count(state)):
        sub_group = sub_group_count(state) - 1 - turn if state.descending else turn
        first = sub_group * state.sub_group_size
        end = min(first + state.sub_group_size, state.item_count)
        if is_first or find_spinner(state, first, end) != NOBODY:
            state.sub_group, state.leader = sub_group, state.pass_leader
            state.is_in_pass |= run_sub_group(state, first)
    state.first_item, state.end_item = 0, state.item_count


@native
def end_pass(state: Record) -> bool:
    """Every work-item is at a stop of the whole group, or has finished. False if that ends the group."""
    if state.stop_watcher:
        call(state.stop_watcher, (address_of(state),))
    if must_stop(state, state.group_size) or not state.stops:
        return False
    stops, waiter = words_at(state.stops), 0
    while stops[waiter] == abi.FINISHED:
        waiter += 1
        if waiter == state.item_count:
            return False
    state.dissenter = NOBODY if all_alike(state) else find_dissenter(state, waiter)
    state.group_stops += 1
    # Any other stop is within a builtin, which relies on the order of the ids.
    state.descending = state.may_descend and scope_of(stops[waiter]) == abi.GROUP_BARRIER
    pass_stop(state, waiter)
    return bool(shared_at(state.shared).stop == abi.RUNNING)


@native
def advance_group(state: Record) -> bool:
    """Run a round or, without sub-groups, a whole pass. False if the group has ended."""
    if state.by_sub_groups:
        run_round(state)
    else:
        call(state.entry, (address_of(state),))
    return bool(state.is_in_pass) or end_pass(state)


@native
def run_two_groups(state: Record) -> None:
    """The first two, taking turns. One goes on alone when the other has ended."""
    running, waiting = address_of(state), state.partner
    enter_group(state, 0)
    enter_group(state_at(waiting), 1)
    while running and shared_at(state.shared).stop == abi.RUNNING:
        if not advance_group(state_at(running)):
            running = 0
        if waiting:
            running, waiting = waiting, running
            if state.switch_watcher:
                call(state.switch_watcher, (running,))


@exported
def run_groups(state_address: int) -> int:
    """Take groups from the shared queue until none is left."""
    state = state_at(state_address)
    if state.partner:
        run_two_groups(state)
        return 0
    while True:
        first = fetch_add(state.shared + _NEXT_GROUP, state.chunk)
        if first >= state.group_count:
            return 0
        for ordinal in range(first, min(first + state.chunk, state.group_count)):
            if shared_at(state.shared).stop != abi.RUNNING:
                return 0
            enter_group(state, ordinal)
            while advance_group(state):
                pass
