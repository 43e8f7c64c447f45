"""Turns the verdicts of the happens-before replays into findings that say why nothing orders two accesses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from dualimpl.findings import Finding, element_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races import tracker, turns
from dualimpl.numba_sim.checks.races.cells import DATA_RACE, DUPLICATE_WRITE
from dualimpl.numba_sim.checks.races.replays import (
    Descending,
    HappensBefore,
    Judgement,
    Schedule,
    atomic_sites,
    has_legacy_fences,
    narrowly_scoped,
)
from dualimpl.numba_sim.checks.races.tracker import DEVICE, SUB_GROUP, Question
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.unit import RACE_VERBS, Fault, Inquiry
from dualimpl.tensor import ceil_div

_STEPS_IF_ENDLESS = 1 << 26  # a replay is far slower than the run that hit the step limit
_WORK_ITEMS_TRIED = 1 << 12  # in descending order, where nothing is suspect
_RELEASE_AND_ACQUIRE = tracker.ALL_ATOMICS_RELEASE | tracker.ALL_ATOMICS_ACQUIRE
_ALSO_BETWEEN_GROUPS = "it also races between work-groups, which no barrier can order"
_WHEN_IN_TURNS = "nothing orders them if one work-item runs between two atomics of the other"

# What a kernel lacks if pretending so orders the two accesses, in the order that they are tried.
_LACKS = {
    tracker.ALL_BARRIERS_FENCE: "the barrier between them lacks {fence}",
    tracker.ALL_SCOPES_WIDE: "atomics link them, but with too narrow a scope: "
    "each atomic and fence needs a memory_scope that holds both work-items",
    tracker.ALL_ATOMICS_RELEASE: "atomics link them, but a fence is missing: {other} needs {release}",
    tracker.ALL_ATOMICS_ACQUIRE: "atomics link them, but a fence is missing: {who} needs {acquire}",
    _RELEASE_AND_ACQUIRE: "atomics link them, but fences are missing: "
    "{other} needs {release}, and {who} {acquire}",
    _RELEASE_AND_ACQUIRE
    | tracker.ALL_BARRIERS_FENCE
    | tracker.ALL_SCOPES_WIDE: "atomics link them, but order nothing without a fence on each side "
    "that has {fence} and a scope that holds both work-items",
}


_Found = dict[tuple[int, int], tuple[Fault, Finding]]
"""By site and fault code."""


@dataclass
class _Race:
    site: int
    verdict: Any  # a tracker.Verdict
    in_same_step: bool
    lacks: int = 0  # a key of _LACKS
    lock: int = 0  # the addresses of the locks that the two hold
    other_lock: int = 0
    blames_the_other: bool = False


def investigate(inquiry: Inquiry) -> None:
    replay = inquiry.replay
    suspected = [one for one in inquiry.outcome.faults if one.code in (DATA_RACE, DUPLICATE_WRITE)]
    narrow = narrowly_scoped(replay)
    has_choices = any(region.decides_by_order for region in replay.build.regions)
    if not (suspected or narrow or has_choices):
        return

    is_ignored = _ignored_sites(inquiry, replay)

    # Without atomics, the cells are sure of a duplicate write unless a race has blurred them.
    open_codes = (DATA_RACE, DUPLICATE_WRITE) if atomic_sites(replay) else (DATA_RACE,)
    open_sites = {one.site for one in suspected if one.code in open_codes}
    open_sites |= {site.site for site in atomic_sites(replay) if narrow.intersection(site.slots)}
    is_open = not all(map(is_ignored, open_sites))
    if not (is_open or (has_choices and _may_race(inquiry, is_ignored))):
        return
    if inquiry.outcome.stop == abi.ENDLESS:
        replay.step_limit = min(replay.step_limit, _STEPS_IF_ENDLESS)
    found: _Found = {}
    with replay.memory.keeping_results():
        judgements = _judge_all(Schedule(replay, is_ignored), narrow, found) if is_open else []
        # Atomics may have ordered two accesses, or kept them apart, only in this order of work-items.
        has_ordered = any(one.needed_atomics for one in judgements)
        if has_ordered or (has_choices and not found and _may_race(inquiry, is_ignored)):
            steps = max((one.most_steps for one in judgements), default=0)
            groups = None if has_ordered else ceil_div(_WORK_ITEMS_TRIED, replay.grid.group_size)
            for schedule in _descending_schedules(replay, is_ignored, steps, groups):
                _judge_all(schedule, narrow, found)
            if all(code != DATA_RACE for _, code in found):
                inquiry.more_findings += _races_in_turns(inquiry, steps)

    if not is_open:
        inquiry.findings.update(one for (_, code), one in found.items() if code == DATA_RACE)
        return
    # A confirmed fault takes the place of the suspicion at its site.
    earlier, inquiry.findings = inquiry.findings, {}
    for fault, finding in earlier.items():
        site, code = fault.record.site, fault.record.code
        if code not in (DATA_RACE, DUPLICATE_WRITE) or is_ignored(site):
            inquiry.findings[fault] = finding
        else:
            inquiry.findings.update(
                found.pop(key) for key in [(site, DATA_RACE), (site, DUPLICATE_WRITE)] if key in found
            )
    inquiry.findings.update(found.values())


def _ignored_sites(inquiry: Inquiry, replay: Replay) -> Callable[[int], bool]:
    return cache(lambda site: not inquiry.wanted(Finding("data_race", "", replay.build.site_position(site))))


def _races_in_turns(inquiry: Inquiry, most_steps: int) -> list[Finding]:
    found: _Found = {}
    for count in turns.group_counts(inquiry.replay):
        with turns.first_groups(inquiry.replay, count) as replay:
            is_ignored = _ignored_sites(inquiry, replay)
            schedule = Schedule(replay, is_ignored, most_steps=most_steps, groups_take_turns=count > 1)
            _judge_all(schedule, set(), found)
        if any(code == DATA_RACE for _, code in found):
            break
    races = {finding.position: finding for (_, code), (_, finding) in found.items() if code == DATA_RACE}
    return [
        replace(race, message="\n".join([*race.message.split("\n")[:2], _WHEN_IN_TURNS]))
        for race in races.values()
    ]


def _may_race(inquiry: Inquiry, is_ignored: Callable[[int], bool]) -> bool:
    """Whether the launch came to its end, and has a plain store that no proof shows to be harmless."""
    replay, tracking = inquiry.replay, inquiry.outcome.code.variant.tracking
    return inquiry.outcome.stop == abi.RUNNING and any(
        site.kind == abi.STORE
        and any((tracking or replay.memory.tracking)[slot].granule for slot in site.slots)
        and not is_ignored(site.site)
        for site in replay.build.accesses
    )


def _descending_schedules(
    replay: Replay, is_ignored: Callable[[int], bool], most_steps: int, most_groups: int | None
) -> Iterator[Schedule]:
    """All in descending order. If the kernel cannot run so, each part of that on its own."""
    grid, descending = replay.grid, Descending.NOTHING
    if grid.group_count > 1:
        descending |= Descending.GROUPS
    if grid.group_size > 1:
        descending |= Descending.WORK_ITEMS
    reverse = partial(Schedule, replay, is_ignored, most_steps=most_steps, most_groups=most_groups)
    yield (schedule := reverse(descending))
    if schedule.has_stalled and len(descending) > 1:
        yield from map(reverse, descending)


def _judge_all(schedule: Schedule, narrow: set[int], found: _Found) -> list[Judgement]:
    fences = abi.GLOBAL_FENCE, abi.IMAGE_FENCE, abi.LOCAL_FENCE
    return [judgement for fence in fences if (judgement := _judge(schedule, fence, narrow, found))]


def _judge(schedule: Schedule, fence: int, narrow: set[int], found: _Found) -> Judgement | None:
    """Add what one schedule shows in one kind of memory to `found`."""
    replay = schedule.replay
    slots = {
        slot
        for slot in (schedule.flagged | narrow) & schedule.suspects.keys()
        if replay.build.regions[slot].fence == fence
    }
    if not slots:
        return None
    replays = HappensBefore(schedule, fence, slots)
    judgement = replays.judge()
    verdicts, races = judgement.verdicts, dict[int, _Race]()
    for site, (race, duplicate, _) in enumerate(verdicts):
        if race.count:
            races[site] = _Race(
                site, race, bool(race.in_same_step or verdicts[race.other_site][tracker.RACE].in_same_step)
            )
        if duplicate.count:
            fault = _fault(replay, DUPLICATE_WRITE, site, duplicate)
            found.setdefault((site, DUPLICATE_WRITE), (fault, fault.described()))
    # Where many work-items store one value and some read it meanwhile, it is the read that is wrong.
    for site, (race, _, after_read) in enumerate(verdicts):
        if after_read.count and not race.count:
            races.setdefault(after_read.other_site, _Race(site, after_read, False, blames_the_other=True))
    new = {site: race for site, race in races.items() if (site, DATA_RACE) not in found}
    _find_what_is_lacking(replays, list(new.values()))
    for site, race in new.items():
        found[site, DATA_RACE] = _worded(replay, fence, race)
    return judgement


def _find_what_is_lacking(replays: HappensBefore, races: list[_Race]) -> None:
    replay = replays.replay
    for race in races:
        if race.verdict.group == race.verdict.other_group and race.verdict.phase != race.verdict.other_phase:
            race.lacks = tracker.ALL_BARRIERS_FENCE
    # Phases do not count sub-group barriers, so only a replay shows that their flags are wrong.
    only_flags = [tracker.ALL_BARRIERS_FENCE] if replay.build.layout.has_sub_group_barriers else []
    for pretending in _LACKS if atomic_sites(replay) else only_flags:
        unexplained = [race for race in races if not race.lacks]
        if not unexplained or (pretending == tracker.ALL_BARRIERS_FENCE and not replay.build.has_barriers):
            continue
        questions = []
        for one in (race.verdict for race in unexplained):
            is_atomic = replay.build.site_table[one.other_site].kind == abi.ATOMIC
            questions += [
                Question(one.time, one.other_time, one.other_group, one.other_item, is_atomic),
                Question(one.other_time),
            ]
        answers = replays.ask(questions, pretending)
        for race, mine, others in zip(unexplained, answers[::2], answers[1::2], strict=True):
            race.lacks, race.lock, race.other_lock = pretending * mine.is_ordered, mine.lock, others.lock


def _fault(replay: Replay, code: int, site: int, verdict: Any) -> Fault:
    place = verdict.group, verdict.item, verdict.phase, verdict.slot, verdict.offset
    return Fault(replay, abi.FaultRecord(site, code, verdict.count, *place))


def _worded(replay: Replay, fence: int, race: _Race) -> tuple[Fault, Finding]:
    verdict = race.verdict
    fault, other = (_fault(replay, DATA_RACE, site, verdict) for site in (race.site, verdict.other_site))
    other.record.group, other.record.item = verdict.other_group, verdict.other_item
    reasons = _reasons(race, fault, other, abi.fence_flag(fence))
    if race.blames_the_other:
        fault, other = other, fault
    position, other_id = replay.build.site_position(other.record.site), replay.grid.global_id(other.item)
    access = f"{_doer(fault)} {RACE_VERBS[fault.site.kind]} {fault.element}"
    where = " called from ".join(map(str, position.stack()))
    lines = [
        f"{access}, which {_doer(other)} {RACE_VERBS[other.site.kind]}",
        f"the other is at {where}: {position.code}",
        *reasons,
    ]
    return fault, fault.finding("\n".join(lines), other_global_id=other_id, other_position=position)


def _doer(fault: Fault) -> str:
    return f"an async copy in the group of {fault.who}" if fault.site.by_copy else fault.who


def _reasons(race: _Race, later: Fault, earlier: Fault, fence: str) -> list[str]:
    replay, verdict = later.replay, race.verdict
    atomics = sum(isinstance(fault.site.access, ir.Ordered) for fault in (later, earlier))
    half_atomic = ["only one of the two is atomic"] * atomics
    if atomics == 2:
        return [
            "both are atomic, but with too narrow a scope: each needs a memory_scope that holds them both"
        ]
    if race.lock != race.other_lock and not atomics and not (race.lacks and race.lock * race.other_lock == 0):
        holdings = (
            f"{fault.who} holds {_lock(replay, lock)}"
            for fault, lock in ((later, race.lock), (earlier, race.other_lock))
        )
        return [f"they are not under the same lock: {', and '.join(holdings)}"]
    if race.lacks:
        release, acquire = (
            _way_to(*side, fence, replay) for side in [("release", "before"), ("acquire", "after")]
        )
        lack = _LACKS[race.lacks].format(
            fence=fence, who=later.who, other=earlier.who, release=release, acquire=acquire
        )
        mends_only_some = race.lacks == tracker.ALL_BARRIERS_FENCE and verdict.group == verdict.other_group
        return (
            [lack, _ALSO_BETWEEN_GROUPS]
            if mends_only_some and verdict.farthest == DEVICE
            else [*half_atomic, lack]
        )
    if verdict.group != verdict.other_group:
        return ["they are in different work-groups, which no barrier can order", *half_atomic]
    if race.in_same_step and not atomics:
        return [
            "several work-items write it in the same step, which no barrier can order: "
            "use an atomic, or an element for each"
        ]
    if verdict.farthest == DEVICE:
        return [_ALSO_BETWEEN_GROUPS, *half_atomic]
    reasons = [f"there is no barrier({fence}) between them"]
    if verdict.farthest == SUB_GROUP:
        reasons.append(
            "both are in one sub-group, so the code relies on lockstep, which OpenCL does not promise"
        )
    return [*reasons, *half_atomic]


def _way_to(order: str, side: str, fence: str, replay: Replay) -> str:
    """What would make an atomic release, or acquire."""
    if has_legacy_fences(replay):
        return f"mem_fence({fence}) {side} its atomic"
    if fence == abi.fence_flag(abi.IMAGE_FENCE):
        return f"a fence with {fence} and memory_order_{order} {side} its atomic"
    return f"memory_order_{order} on its atomic or on a fence {side} it"


def _lock(replay: Replay, address: int) -> str:
    slot = address >> abi.SLOT_SHIFT
    return element_name(*replay.memory.locate(slot, address - abi.origin(slot))) if address else "none"
