"""The rule of the happens-before replay: each access to a suspect granule is held against its history.

A history is a few lists of earlier accesses, newest first: one for each kind, and two more for atomics whose
scope is narrower than the memory's. A list keeps only what a later access could race with in no other way.
"""

import ctypes

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.cells import SUSPECT_AT_WRITE, conflicts, effect_of
from dualimpl.numba_sim.checks.races.clocks import time_of
from dualimpl.numba_sim.checks.races.ordering import (
    behind_barrier,
    distance_to,
    has_published,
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
    allocate,
    has_room,
    look_up,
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
    site_at,
    state_at,
    view,
    words_at,
)

_STORES, _LOADS, _UPDATES, _PEEKS, _NARROW_UPDATES, _NARROW_PEEKS = range(6)
PLAIN_LISTS, ATOMIC_LISTS, NARROW_LISTS = _UPDATES, _NARROW_UPDATES, _NARROW_PEEKS + 1

_BY_COPY = -1  # in place of a scope. Another check finds the races of an async copy with its own group.
_SUMMARY = 2  # the first key of a list's Summary
_WORTH_A_SUMMARY = 4  # accesses in a row


class Remembered(ctypes.Structure):
    """An access. `scope` is WORK_ITEM unless it is atomic. `depth` counts the group's accesses from it on."""

    _fields_ = (
        *abi.words("next time group"),
        *((name, ctypes.c_int32) for name in ("item", "site", "phase", "execution", "scope", "depth")),
    )


class Summary(ctypes.Structure):
    """Whoever knows `chain` up to `time` knows all of a list's accesses up to `until`."""

    _fields_ = abi.words("chain time until")


_remembered_at, _summary_at = view(Remembered), view(Summary)
_REMEMBERED_SIZE, _SUMMARY_SIZE, _SITE_SIZE = map(ctypes.sizeof, (Remembered, Summary, abi.Site))


@native
def _kind_in(which: int) -> int:
    if which < _UPDATES:
        return abi.STORE if which == _STORES else abi.LOAD
    return abi.PEEK if which in (_PEEKS, _NARROW_PEEKS) else abi.ATOMIC


@native
def _chain_to(state: Record, tracker: Record, other: Record, scope: int) -> int:
    """`scope` is that of the current access."""
    follows_atomic = other.scope > WORK_ITEM >= scope
    return ordering_chain(state, tracker, other.group, other.item, other.time, follows_atomic)


@native
def _unordered_in(state: Record, tracker: Record, head: int, scope: int) -> int:
    """An access in a list that is not ordered before the current one; from another sub-group, if any is."""
    found, address = 0, words_at(head)[0]
    run_chain, run_start, run_length, summarised = 0, 0, 0, 0  # the last accesses that one chain ordered
    while address and _remembered_at(address).time > summarised:
        other = _remembered_at(address)
        distance, chain = distance_to(state, other.group, other.item), 0
        shared_scope = min(scope, other.scope)
        is_exempt = distance <= (WORK_GROUP if shared_scope == _BY_COPY else shared_scope)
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
    words_at(link)[0], _remembered_at(address).next = _remembered_at(address).next, tracker.spare_accesses
    tracker.spare_accesses = address


@native
def _keep_one_for_each_item(state: Record, tracker: Record, head: int) -> None:
    tracker.marks += 1
    link, depth = head, 0
    while words_at(link)[0] and _remembered_at(words_at(link)[0]).group == state.group:
        item = item_of(state, tracker, _remembered_at(words_at(link)[0]).item)
        if item.mark == tracker.marks:
            _drop(tracker, link)
        else:
            item.mark, link, depth = tracker.marks, words_at(link)[0], depth + 1  # `next` is the first field
    _remembered_at(words_at(head)[0]).depth = depth


@native
def _lies_between(state: Record, tracker: Record, middle: Record) -> bool:
    """Whether all that can race with an access also races with the one before it, or the current one."""
    if tracker.has_atomics or not middle.next:
        return False
    oldest = _remembered_at(middle.next)
    distance = distance_to(state, oldest.group, oldest.item)
    if oldest.scope != middle.scope or behind_barrier(state, tracker, distance, oldest.time):
        return False
    return distance >= distance_to(state, middle.group, middle.item)


@native
def _remember(state: Record, tracker: Record, head: int, site: int, scope: int) -> None:
    execution, depth = site_facts(tracker, site).executions, 0
    while words_at(head)[0]:
        newest = _remembered_at(words_at(head)[0])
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
        new = _remembered_at(tracker.spare_accesses)
        tracker.spare_accesses = new.next
    else:
        new = _remembered_at(allocate(tracker, _REMEMBERED_SIZE))
    new.next, new.time, new.group, new.item = words_at(head)[0], tracker.time, state.group, state.item
    new.site, new.phase, new.execution, new.scope, new.depth = site, state.phase, execution, scope, depth + 1
    words_at(head)[0] = address_of(new)
    item_of(state, tracker, state.item).is_remembered, tracker.remembered_group = 1, state.group + 1
    if depth > 2 * state.group_size:
        _keep_one_for_each_item(state, tracker, head)


@native
def _history(state: Record, tracker: Record, slot: int, granule: int) -> int:
    """The address of the heads of a granule's lists."""
    histories = words_at(region_facts(tracker, slot).histories)
    if not histories[granule]:
        histories[granule] = allocate(tracker, 8 * tracker.list_count)
    heads: int = histories[granule]
    for head in range(heads, heads + 8 * tracker.list_count * (tracker.space == abi.LOCAL), 8):
        while words_at(head)[0] and _remembered_at(words_at(head)[0]).group != state.group:
            _drop(tracker, head)
    return heads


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
        head, others = heads + 8 * which, _kind_in(which)
        if not words_at(head)[0]:
            continue
        if is_atomic and which >= _UPDATES:
            is_narrow = which >= _NARROW_UPDATES or scope < DEVICE
            if not is_narrow or kind == others == abi.PEEK:
                continue
        elif not conflicts(others, kind):
            continue
        other = _unordered_in(state, tracker, head, scope)
        if other:
            is_duplicate |= same and which == _STORES
            verdict = RACE
            if is_duplicate and which <= _LOADS:
                verdict = DUPLICATE if which == _STORES else DUPLICATE_AFTER_READ
            _note(state, tracker, site, verdict, slot, offset, _remembered_at(other))


@native
def _check(
    state: Record, tracker: Record, site: int, slot: int, offset: int, nbytes: int, kind: int, value: int
) -> int:
    """Judge and remember an access. Return whether any of it was suspect."""
    region, tables, facts = region_in(state, slot), region_facts(tracker, slot), site_facts(tracker, site)
    scope = _BY_COPY if facts.by_copy else WORK_ITEM
    own_list = _STORES if kind == abi.STORE else _LOADS
    if kind in (abi.ATOMIC, abi.PEEK):
        scope = max(scope_of(tracker, tracker.scope), SUB_GROUP) if facts.atomic else DEVICE
        scope = DEVICE if scope == WORK_GROUP and region.space == abi.LOCAL else scope
        own_list = (_UPDATES if scope == DEVICE else _NARROW_UPDATES) + (kind == abi.PEEK)
    runner = (state.phase << 48) + state.group * state.group_size + state.item + 1
    facts.executions, facts.runner = facts.executions + 1 if facts.runner == runner else 0, runner
    shift, was_suspect = region.granule_shift, 0
    for granule in range(offset >> shift, (offset + nbytes) >> shift):
        suspicion, start = bytes_at(tables.suspects)[granule], granule << shift
        is_used = not facts.used_bytes
        for place in range(start - offset, start - offset + (0 if is_used else 1 << shift)):
            is_used |= bytes_at(facts.used_bytes)[place] != 0
        if is_used and (suspicion or tables.all_suspect) and has_room(state, tracker):
            heads, was_suspect = _history(state, tracker, slot, granule), 1
            same = (
                kind == abi.STORE
                and value != 0
                and same_bytes(region.base + start, value + start - offset, 1 << shift)
            )
            _judge(state, tracker, site, slot, start, heads, kind, scope, same)
            if kind != abi.LOAD or suspicion & SUSPECT_AT_WRITE:  # or no write will ask about it
                _remember(state, tracker, heads + 8 * own_list, site, scope)
    return was_suspect


@exported
def see_access(state_address: int, site: int, slot: int, offset: int, nbytes: int, value: int) -> int:
    state = state_at(state_address)
    tracker, region = tracker_at(state.watcher_data), region_in(state, slot)
    source, facts = site_at(state.sites + site * _SITE_SIZE), site_facts(tracker, site)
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
