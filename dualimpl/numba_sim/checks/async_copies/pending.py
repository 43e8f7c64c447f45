"""The copies that a group has started and not yet waited for.

A copy's accesses leave no mark that its own group could race with. Instead, its bytes are held against the
race cells whenever an epoch ends, and at its wait. So every access from the last barrier before the call
until the wait is seen, and work-items pay nothing while a copy is under way.
"""

from dualimpl.findings import Finding
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.async_copies.events import (
    NO_COPY,
    SPAN_SIZE,
    drop_finished,
    first_copy_of,
    link_copy,
    next_copy,
    span_number,
)
from dualimpl.numba_sim.engine.cells import read_cell, write_cell
from dualimpl.numba_sim.engine.epochs import epoch_of
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.engine.stops import fence_of
from dualimpl.numba_sim.native import (
    Record,
    address_of,
    exported,
    fill_bytes,
    native,
    region_in,
    state_at,
    word,
    words_at,
)
from dualimpl.numba_sim.unit import Fault, fault_code

_BOTH_FENCES = abi.LOCAL_FENCE | abi.GLOBAL_FENCE

NEVER_WAITED, NOT_AN_EVENT, RELEASED_EVENT, TOO_MANY = range(4)
ANOTHER_COPY = -1  # in place of the epoch of a work-item's access


@native
def elements_in(span: Record) -> int:
    return word((span.end - span.start + span.step - 1) // span.step)


@native
def report_misuse(state: Record, site: int, reason: int) -> None:
    if not state.diverged:  # after which the leader's calls are not the group's
        report(state, INVALID_COPY, site, 0, 0, reason, 0)


@native
def require_pending(state: Record, site: int, event: int) -> int:
    """The place of an event's first copy, or NO_COPY."""
    first = first_copy_of(state, event)
    if first == NO_COPY:
        was_returned = 0 < event - abi.FIRST_EVENT <= state.group_stops
        report_misuse(state, site, RELEASED_EVENT if was_returned else NOT_AN_EVENT)
    return first


@native
def overlaps(span: Record, other: Record) -> bool:
    return bool(span.start < other.end and other.start < span.end)


@native
def first_shared_byte(span: Record, other: Record) -> int:
    """The offset of a byte that is in both spans, or -1."""
    if span.slot != other.slot or not overlaps(span, other):
        return -1
    for element in range(elements_in(span)):
        start = span.start + element * span.step
        passed = max(0, (start - other.start - other.size) // other.step + 1)
        nearest = other.start + passed * other.step
        if nearest < min(start + span.size, other.end):
            return word(max(start, nearest))
    return -1


@native
def add_span(
    state: Record, site: int, event: int, kind: int, pointer: int, count: int, size: int, stride: int
) -> None:
    """What lies outside the region is left out: the copy's own accesses report it."""
    slot = pointer >> abi.SLOT_SHIFT
    region = region_in(state, slot if 0 <= slot < state.slot_count else 0)
    span, start = span_number(state, state.copy_count), pointer - region.origin
    state.copy_count += 1
    span.site, span.event, span.kind, span.slot, span.size = site, event, kind, slot, size
    span.started_at = span.last_started_at = state.group_stops
    span.waited_at = span.next_started_at = 0
    stride = 1 if region.space == abi.LOCAL else stride
    span.step = size * stride if 0 < stride <= region.size else size
    count = count if 0 <= count <= region.size else region.size
    count = count if 0 < stride <= region.size else min(count, 1)
    span.start = span.end = 0
    if count and 0 <= start < region.size:
        span.start, span.end = start, min(start + (count - 1) * span.step + size, region.size)
        if span.step == size:  # without gaps, it is quicker to see as one element
            span.step = span.size = span.end - start


@native
def bounds_of(state: Record, slot: int, kind: int) -> Record:
    """A span that holds all that pending copies read, or write, in a region. These lie past the list."""
    return span_number(state, 2 * abi.MOST_COPIES + 2 * slot + (kind == abi.STORE))


@native
def check_other_copies(state: Record, span: Record, earlier: int) -> None:
    """A loop that copies row after row stays outside the bounds so far, and so needs no search."""
    if not span.end:
        return
    read, written = bounds_of(state, span.slot, abi.LOAD), bounds_of(state, span.slot, abi.STORE)
    may_clash = overlaps(span, written) or (span.kind == abi.STORE and overlaps(span, read))
    bounds = bounds_of(state, span.slot, span.kind)
    bounds.start = min(bounds.start, span.start) if bounds.end else span.start
    bounds.end = max(bounds.end, span.end)
    for place in range(earlier if may_clash else 0):
        state.work_until_poll -= 1
        other = span_number(state, place)
        offset = first_shared_byte(span, other) if (span.kind | other.kind) & abi.STORE else -1
        if offset >= 0:
            detail = other.site << abi.EVER_SHIFT | span.kind
            report(state, COPY_RACE, span.site, span.slot, offset, detail, ANOTHER_COPY - other.kind)
            return


@native
def first_conflict(state: Record, span: Record, forgets: bool) -> int:
    """The first byte of a span that the group has used in this epoch, in a way that conflicts, or -1.

    With `forgets`, the cells of all such bytes are dated back to before the epoch.
    """
    region, first = region_in(state, span.slot if span.end else 0), -1
    if not region.cells or region.cell_size == 1:
        return first
    is_local, shift, epoch = region.space == abi.LOCAL, region.granule_shift, epoch_of(state, region.fence)
    other_groups = 1 << 62 if is_local else state.group_stamp + (state.stamps_per_group << abi.STAMP_SHIFT)
    writes = abi.STORE | abi.ATOMIC | (abi.MIXED if state.sub_group_barriers else 0)
    for element in range(elements_in(span)):
        start = span.start + element * span.step
        for place in range(start >> shift, ((min(start + span.size, span.end) - 1) >> shift) + 1):
            cell = read_cell(region, place)
            if epoch <= cell < other_groups and (span.kind == abi.STORE or cell & writes):
                first = max(start, place << shift) if first < 0 else first
                if not forgets:
                    return first
                older = (0 if is_local else state.group_stamp) | cell & abi.EVER
                write_cell(region, place, older)
                state.checksum += 0 if is_local else older - cell
    return first


@native
def check_accesses(state: Record, span: Record) -> None:
    offset = first_conflict(state, span, False)
    if offset >= 0:
        detail, epoch = (
            span.started_at << abi.EVER_SHIFT | span.kind,
            epoch_of(state, region_in(state, span.slot).fence),
        )
        report(state, COPY_RACE, span.site, span.slot, offset, detail, epoch)


@native
def order_before(state: Record, span: Record, earlier: int) -> None:
    """A lone work-item needs no barrier before a copy, so its accesses to the span are forgotten.

    They may still have raced with the earlier copies that share those bytes.
    """
    if first_conflict(state, span, False) < 0:
        return
    read, written = bounds_of(state, span.slot, abi.LOAD), bounds_of(state, span.slot, abi.STORE)
    for place in range(earlier if overlaps(span, read) or overlaps(span, written) else 0):
        other = span_number(state, place)
        if other.slot == span.slot and overlaps(span, other):
            check_accesses(state, other)
    first_conflict(state, span, True)


@native
def check_fenced(state: Record, fence: int) -> None:
    for place in range(state.copy_count):
        span = span_number(state, place)
        is_local = span.end and region_in(state, span.slot).space == abi.LOCAL
        if fence & (abi.LOCAL_FENCE if is_local else abi.GLOBAL_FENCE):
            check_accesses(state, span)


@native
def barrier_rule(state: Record, waiter: int) -> bool:
    stop = words_at(state.stops)[waiter]
    if fence_of(stop) and state.end_item - state.first_item == state.item_count:
        check_fenced(state, fence_of(stop))
    return True


@exported
def start_copy(
    address: int,
    site: int,
    target: int,
    source: int,
    count: int,
    size: int,
    stride: int,
    event: int,
    is_new: int,
) -> int:
    state = state_at(address)
    if state.copy_count == 2 * abi.MOST_COPIES and state.finished_spans:
        drop_finished(state)
    earlier = state.copy_count
    if earlier == 2 * abi.MOST_COPIES:
        report_misuse(state, site, TOO_MANY)
        return 0
    first = NO_COPY if is_new else require_pending(state, site, event)
    if first != NO_COPY:
        link_copy(state, first)
    if not earlier:
        fill_bytes(address_of(bounds_of(state, 0, abi.LOAD)), 0, 2 * state.slot_count * SPAN_SIZE)
    add_span(state, site, event, abi.STORE, target, count, size, stride)
    add_span(state, site, event, abi.LOAD, source, count, size, stride)
    for place in range(earlier, earlier + 2):
        if state.item_count == 1:
            order_before(state, span_number(state, place), earlier)
        check_other_copies(state, span_number(state, place), earlier)
    return 0


@exported
def wait_for_copies(address: int, site: int, event: int) -> int:
    state = state_at(address)
    copy = require_pending(state, site, event)
    while copy != NO_COPY and not span_number(state, copy).waited_at:
        for place in range(copy, copy + 2):
            span = span_number(state, place)
            check_accesses(state, span)
            span.waited_at, span.start, span.end = state.group_stops, 0, 0
        state.finished_spans += 2
        copy = next_copy(state, copy)
    return 0


@exported
def release_events(address: int, _site: int) -> int:
    """Finished spans are empty, and stay in the list until they are half of it."""
    state = state_at(address)
    if 2 * state.finished_spans >= state.copy_count:
        drop_finished(state)
    return 0


@exported
def abandon_copies(address: int) -> int:
    state = state_at(address)
    if not state.diverged:
        state.item = 0
        check_fenced(state, _BOTH_FENCES)
        for place in range(0, state.copy_count, 2):
            if not span_number(state, place).waited_at:
                report_misuse(state, span_number(state, place).site, NEVER_WAITED)
    return 0


_MISUSES = {
    NEVER_WAITED: "the work-group of {who} leaves the kernel without waiting for this async copy\n"
    "pass its event to wait_group_events",
    NOT_AN_EVENT: "{who} passes an event that no async copy has returned",
    RELEASED_EVENT: "{who} passes an event that was already waited for, which released it\n"
    "give a new copy the event 0",
    TOO_MANY: f"the work-group of {{who}} has more than {abi.MOST_COPIES:,} unfinished async copies, "
    "which is the simulator's limit",
}


def _misuse(fault: Fault) -> Finding:
    return fault.finding(_MISUSES[fault.record.a].format(who=fault.who))


def _race(fault: Fault) -> Finding:
    """The wording until the other party is known."""
    return fault.finding(f"this async copy races for {fault.element} with its own work-group")


INVALID_COPY = fault_code("invalid_async_copy", _misuse)
COPY_RACE = fault_code("data_race", _race)
