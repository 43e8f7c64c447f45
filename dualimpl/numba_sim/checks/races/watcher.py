"""What the happens-before replay does at an access: hold it against each suspect granule's history."""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.cells import SUSPECT_AT_WRITE, conflicts, effect_of
from dualimpl.numba_sim.checks.races.histories import (
    BY_COPY,
    LOADS,
    NARROW_UPDATES,
    STORES,
    UPDATES,
    history_of,
    kind_in,
    remember,
    remembered_at,
    unordered_in,
)
from dualimpl.numba_sim.checks.races.ordering import (
    behind_barrier,
    distance_to,
    item_of,
    known_clock,
    ordering_chain,
    scope_of,
)
from dualimpl.numba_sim.checks.races.tracker import (
    DEVICE,
    DUPLICATE,
    DUPLICATE_AFTER_READ,
    QUESTION_SIZE,
    RACE,
    SITE_FACTS_SIZE,
    SUB_GROUP,
    VERDICT_SIZE,
    WORK_GROUP,
    WORK_ITEM,
    has_room,
    question_at,
    region_facts,
    site_facts,
    tracker_at,
    verdict_at,
)
from dualimpl.numba_sim.engine.events import stop
from dualimpl.numba_sim.native import (
    Record,
    address_of,
    bytes_at,
    call,
    exported,
    native,
    region_in,
    same_bytes,
    site_in,
    state_at,
    words_at,
)


@native
def _note(
    state: Record, tracker: Record, site: int, which: int, slot: int, offset: int, other: Record
) -> None:
    facts = site_facts(tracker, site)
    verdict = verdict_at(address_of(facts) + SITE_FACTS_SIZE + which * VERDICT_SIZE)
    distance = distance_to(state, other.group, other.item)
    verdict.farthest = max(verdict.farthest, distance)
    if other.site == site and distance < DEVICE and other.phase == state.phase:
        verdict.in_same_step |= other.execution == facts.executions
    if not verdict.count:
        verdict.time, verdict.group, verdict.item = tracker.time, state.group, state.item
        verdict.phase, verdict.slot, verdict.offset = state.phase, slot, offset
        verdict.other_site, verdict.other_time, verdict.other_phase = other.site, other.time, other.phase
        verdict.other_group, verdict.other_item = other.group, other.item
        verdict.is_doubtful = known_clock(state, tracker).is_cut_short
    if verdict.counted != tracker.time:
        verdict.counted = tracker.time
        verdict.count += 1


@native
def _judge(
    state: Record,
    tracker: Record,
    site: int,
    slot: int,
    offset: int,
    heads: int,
    kind: int,
    scope: int,
    same: bool,
) -> None:
    """`same` says that it is a store of what the granule already holds."""
    is_duplicate, is_atomic = False, scope > WORK_ITEM
    for which in range(tracker.list_count):
        head, others = heads + 8 * which, kind_in(which)
        if not words_at(head)[0]:
            continue
        if is_atomic and which >= UPDATES:
            is_narrow = which >= NARROW_UPDATES or scope < DEVICE
            if not is_narrow or kind == others == abi.PEEK:
                continue
        elif not conflicts(others, kind):
            continue
        other = unordered_in(state, tracker, head, scope)
        if other:
            is_duplicate |= same and which == STORES
            verdict = RACE
            if is_duplicate and which <= LOADS:
                verdict = DUPLICATE if which == STORES else DUPLICATE_AFTER_READ
            _note(state, tracker, site, verdict, slot, offset, remembered_at(other))


@native
def _check(
    state: Record, tracker: Record, site: int, slot: int, offset: int, nbytes: int, kind: int, value: int
) -> int:
    """Judge and remember an access. Return whether any of it was suspect."""
    region, tables, facts = region_in(state, slot), region_facts(tracker, slot), site_facts(tracker, site)
    scope = BY_COPY if facts.by_copy else WORK_ITEM
    own_list = STORES if kind == abi.STORE else LOADS
    if kind in (abi.ATOMIC, abi.PEEK):
        scope = max(scope_of(tracker, tracker.scope), SUB_GROUP) if facts.atomic else DEVICE
        scope = DEVICE if scope == WORK_GROUP and region.space == abi.LOCAL else scope
        own_list = (UPDATES if scope == DEVICE else NARROW_UPDATES) + (kind == abi.PEEK)
    runner = (state.phase << 48) + state.group * state.group_size + state.item + 1
    facts.executions, facts.runner = facts.executions + 1 if facts.runner == runner else 0, runner
    shift, was_suspect = region.granule_shift, 0
    for granule in range(offset >> shift, (offset + nbytes) >> shift):
        suspicion, start = bytes_at(tables.suspects)[granule], granule << shift
        is_used = not facts.used_bytes
        for place in range(start - offset, start - offset + (0 if is_used else 1 << shift)):
            is_used |= bytes_at(facts.used_bytes)[place] != 0
        if is_used and (suspicion or tables.all_suspect) and has_room(state, tracker):
            heads, was_suspect = history_of(state, tracker, slot, granule), 1
            same = (
                kind == abi.STORE
                and value != 0
                and same_bytes(region.base + start, value + start - offset, 1 << shift)
            )
            _judge(state, tracker, site, slot, start, heads, kind, scope, same)
            if kind != abi.LOAD or suspicion & SUSPECT_AT_WRITE:  # or no write will ask about it
                remember(state, tracker, heads + 8 * own_list, site, scope)
    return was_suspect


@exported
def see_access(state_address: int, site: int, slot: int, offset: int, nbytes: int, value: int) -> int:
    state = state_at(state_address)
    tracker, region = tracker_at(state.watcher_data), region_in(state, slot)
    source, facts = site_in(state, site), site_facts(tracker, site)
    if offset & (source.align - 1) or not has_room(state, tracker):
        return 0  # a misaligned access shares granules with its neighbours
    tracker.time += 1
    tracker.most_steps = max(tracker.most_steps, state.steps)
    kind, is_remembered = effect_of(source.kind, source.may_peek, region.base + offset, value, nbytes), 0
    if facts.atomic:
        call(tracker.before_atomic, (state_address, site, slot, offset, kind))
    if tracker.questions:
        is_remembered = call(tracker.answer, (state_address,))
    elif region_facts(tracker, slot).suspects and not facts.is_ignored:
        is_remembered = _check(state, tracker, site, slot, offset, nbytes, kind, value)
    if kind == abi.ATOMIC:
        call(tracker.after_write, (state_address, site, slot, offset, is_remembered))
    elif kind == abi.STORE and region_facts(tracker, slot).has_atomics:
        for start in range(offset & -4, offset + nbytes, 4):
            call(tracker.after_write, (state_address, site, slot, start, 0))
    return 0


@exported
def answer_questions(state_address: int) -> int:
    """Answer those about the current access, and return whether there were any."""
    state = state_at(state_address)
    tracker, asked = tracker_at(state.watcher_data), 0
    while tracker.questions < tracker.questions_end and question_at(tracker.questions).time == tracker.time:
        question, item, asked = question_at(tracker.questions), item_of(state, tracker, state.item), 1
        group, other, time = question.other_group, question.other_item, question.other_time
        by_barrier = behind_barrier(state, tracker, distance_to(state, group, other), time)
        question.is_ordered = (
            by_barrier or ordering_chain(state, tracker, group, other, time, question.is_atomic != 0) != 0
        )
        question.lock, item.is_remembered, tracker.remembered_group = item.lock, 1, state.group + 1
        tracker.questions += QUESTION_SIZE
    if tracker.questions == tracker.questions_end:
        stop(state, abi.CANCELLED)
    return asked
