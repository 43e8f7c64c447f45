"""Runs a launch again to settle what its race cells only suspect.

One run marks the granules on which the cells see a conflict. The next follows happens-before on those alone.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races import atomics, histories, ordering, watcher
from dualimpl.numba_sim.checks.races import tracker as layout
from dualimpl.numba_sim.checks.races.cells import DATA_RACE, DUPLICATE_WRITE
from dualimpl.numba_sim.checks.races.clocks import CLOCK_ENTRY_SIZE
from dualimpl.numba_sim.checks.races.tracker import DEVICE, SUB_GROUP, WORK_GROUP, Conflict, Question
from dualimpl.numba_sim.checks.races.uses import Uses
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.builtins.fences import LEGACY_SCOPE
from dualimpl.numba_sim.compile.hooks import Probe
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.tensor import Bytes

_FIRST_ARENA, _ARENA_GROWTH = 1 << 22, 8
_ARENA_BYTES_PER_WORK_ITEM = 512  # a first guess. Pages that are not touched cost nothing.
_ARENA_BYTES_PER_BUCKET = 256
_LARGEST_ARENA_FOR_CLOCKS = 1 << 30
_SHORTEST_CLOCK, _CLOCK_GROWTH = 8, 8
_CLOCKS_IN_ONE_STEP = 64  # more than one access, fence or work-item at a barrier can allocate
_SPARE_STEPS = 1 << 20
_WIDE_SCOPES = ir.MemoryScope.DEVICE, ir.MemoryScope.ALL_DEVICES


class _SiteRow(ctypes.Structure):
    _fields_ = (("facts", layout.SiteFacts), ("verdicts", Conflict * 3))


class EitherOrder(Probe):
    may_descend = True


class AtomicsProbe(EitherOrder):
    """Tells the replay of each fence, and of the order and scope of each atomic."""

    def before(self, one: ir.Instruction) -> None:
        out = self.out
        if isinstance(one, ir.Fence):
            flags = one.operands[0] if len(one.operands) > 2 else str(abi.LOCAL_FENCE | abi.GLOBAL_FENCE)
            out.runtime(
                atomics.see_fence, *(out.word("i32", value) for value in (flags, one.order, one.scope))
            )
        elif isinstance(one, Translate) and isinstance(atomic := one.access, ir.Ordered):
            failure = atomic.operands[-3] if isinstance(atomic, ir.CompareExchange) else atomic.order
            for field, value in ("order", atomic.order), ("failure_order", failure), ("scope", atomic.scope):
                address = out.at(out.state("watcher_data", "ptr"), getattr(layout.Tracker, field).offset)
                out.do(f"store i64 {out.word('i32', value)}, ptr {address}")


def atomic_sites(replay: Replay) -> list[Translate]:
    return [site for site in replay.build.accesses if isinstance(site.access, ir.Ordered)]


def has_legacy_fences(replay: Replay) -> bool:
    """Whether `mem_fence` and `barrier` are fences for the whole device.

    OpenCL 1.2 has no other fence to put beside an atomic. From 2.0 on, they are defined to be for one group.
    """
    return replay.build.declared.language_version < 200


def mark_narrow_atomics(analysis: Analysis) -> None:
    """Race cells take no two atomics for a conflict, so these regions always need the replay."""
    for one in analysis.body:
        if isinstance(one, Translate) and isinstance(one.access, ir.Ordered):
            for region in (analysis.regions[slot] for slot in one.slots):
                sharers = WORK_GROUP if region.space == abi.LOCAL else DEVICE
                region.has_narrow_atomics |= _least_scope(one.access.scope) < sharers


def mark_deciding_atomics(analysis: Analysis) -> None:
    """A swap from one computed value to another only retries an update, which ends alike in any order."""
    sites = [
        one
        for one in analysis.body
        if isinstance(one, Translate) and isinstance(one.access, ir.Ordered) and one.access.result
    ]
    uses = Uses(analysis) if sites else None
    for site in sites:
        atomic = site.access
        retries = isinstance(atomic, ir.CompareExchange) and all(
            integer(one) is None for one in atomic.operands[1:3]
        )
        for slot in site.slots if uses and uses.is_used(atomic.result) and not retries else ():
            analysis.regions[slot].decides_by_order = True


def narrowly_scoped(replay: Replay) -> set[int]:
    return {slot for slot, region in enumerate(replay.build.regions) if region.has_narrow_atomics}


def _least_scope(operand: str, legacy_scope: int = DEVICE) -> int:
    scopes: dict[int, int] = {
        **dict.fromkeys(_WIDE_SCOPES, DEVICE),
        ir.MemoryScope.WORK_GROUP: WORK_GROUP,
        LEGACY_SCOPE: legacy_scope,
    }
    value = integer(operand)
    return SUB_GROUP if value is None else scopes.get(value, SUB_GROUP)


@dataclass
class Judgement:
    """`verdicts` has RACE, DUPLICATE and DUPLICATE_AFTER_READ for each site."""

    verdicts: list[Any]
    needed_atomics: bool
    most_steps: int


class Descending(Flag):
    """What a schedule runs from the last to the first."""

    NOTHING = 0
    GROUPS = auto()
    WORK_ITEMS = auto()  # of each group


class Schedule:
    """The launch with its work-items in one order, and the granules that are suspect in it.

    In any but the usual order, a work-item may wait for one that has not run. So the replay gives up soon
    after `most_steps`, the most that a group took in the usual order. With `most_groups`, it runs only so
    many of the first groups. With `groups_take_turns`, the first two run at once.
    """

    def __init__(
        self,
        replay: Replay,
        is_ignored: Callable[[int], bool],
        descending: Descending = Descending.NOTHING,
        most_steps: int | None = None,
        most_groups: int | None = None,
        groups_take_turns: bool = False,
    ) -> None:
        self.replay, self.is_ignored = replay, is_ignored
        self._descending, self._most_steps, self._most_groups = descending, most_steps, most_groups
        self._groups_take_turns = groups_take_turns
        self.suspects: dict[int, Bytes] = {}
        self._groups: NDArray[np.int64] | None = None
        self._maps = np.zeros(len(replay.build.regions), np.int64)
        outcome = replay.run(
            self._mark_suspects, EitherOrder if Descending.WORK_ITEMS in descending else None
        )
        faults, self.has_stalled = outcome.faults, outcome.stop == abi.ENDLESS
        sites = (replay.build.sites[one.site] for one in faults if one.code in (DATA_RACE, DUPLICATE_WRITE))
        self.flagged = {slot for site in sites if isinstance(site, Translate) for slot in site.slots}

    def arrange(self, workspace: Workspace) -> None:
        state, workspace.takes_turns = workspace.state, self._groups_take_turns
        if self._most_steps is not None:
            state.step_limit = min(state.step_limit, 2 * self._most_steps + _SPARE_STEPS)
        state.group_count = min(state.group_count, self._most_groups or state.group_count)
        state.may_descend = Descending.WORK_ITEMS in self._descending
        if Descending.GROUPS not in self._descending:
            return
        if self._groups is None:
            listed = state.group_list and (ctypes.c_int64 * state.group_count).from_address(state.group_list)
            self._groups = np.array(listed or np.arange(state.group_count), np.int64)[::-1].copy()
        state.group_list = address_of(self._groups)

    def _mark_suspects(self, workspace: Workspace) -> None:
        self.arrange(workspace)
        maps: dict[int, Bytes] = {}
        for slot, tracking in enumerate(self.replay.memory.tracking):
            if tracking.granule:
                row = workspace.regions[slot]
                if row.origin not in maps:
                    maps[row.origin] = sparse_zeros(row.size // tracking.granule + 1)
                self.suspects[slot], self._maps[slot] = maps[row.origin], address_of(maps[row.origin])
        workspace.state.suspects = address_of(self._maps)


class HappensBefore:
    """The replays of one schedule for the memory that one fence flag names."""

    def __init__(self, schedule: Schedule, fence: int, slots: set[int]) -> None:
        self.schedule, self.fence, self.replay = schedule, fence, schedule.replay
        replay, self._narrow = self.replay, narrowly_scoped(self.replay)
        self._slots, self._atomics = self._with_aliases(slots), atomic_sites(replay)
        self._atomic_slots = self._with_aliases({slot for site in self._atomics for slot in site.slots})
        self._uses = Uses(replay.build.analysis)
        self._longest_clock = _SHORTEST_CLOCK
        items = replay.grid.group_size * (1 if replay.memory.partial else replay.grid.group_count)
        self._arena_size = max(
            _FIRST_ARENA, min(items * _ARENA_BYTES_PER_WORK_ITEM, _LARGEST_ARENA_FOR_CLOCKS)
        )
        self._kept: list[Any] = []  # the memory that the tracker points into

    def judge(self) -> Judgement:
        judgement = self._run()
        assert judgement
        while any(verdict.is_doubtful for verdicts in judgement.verdicts for verdict in verdicts):
            self._longest_clock *= _CLOCK_GROWTH
            surer = self._run(largest_arena=_LARGEST_ARENA_FOR_CLOCKS)
            if not surer:
                self._longest_clock //= _CLOCK_GROWTH
                break
            judgement = surer
        return judgement

    def ask(self, questions: Sequence[Question], pretending: int) -> list[Any]:
        """Copies of the questions, answered."""
        order = sorted(range(len(questions)), key=lambda place: questions[place].time)
        table = (Question * len(order))(*(questions[place] for place in order))
        self._run(table, pretending)
        answers = dict(zip(order, table, strict=True))
        return [answers[place] for place in range(len(order))]

    def _with_aliases(self, slots: set[int]) -> set[int]:
        buffers = self.replay.memory.buffers
        return {alias for slot in slots for alias in (buffers[slot].slots if slot in buffers else [slot])}

    def _run(
        self, questions: Any = None, pretending: int = 0, largest_arena: int = 1 << 62
    ) -> Judgement | None:
        def observe(workspace: Workspace) -> None:
            self._prepare(workspace)
            self._tracker.pretending = pretending
            if questions:
                self._tracker.answer = jit.address(watcher.answer_questions)
                self._tracker.questions = ctypes.addressof(questions)
                self._tracker.questions_end = self._tracker.questions + ctypes.sizeof(questions)

        while True:
            self.replay.run(observe, AtomicsProbe if self._atomics else None)
            self._kept.clear()
            if not self._tracker.is_full:
                verdicts = [row.verdicts for row in self._sites]
                return Judgement(verdicts, bool(self._tracker.needed_atomics), self._tracker.most_steps)
            if self._arena_size >= largest_arena:
                return None
            self._arena_size = min(self._arena_size * _ARENA_GROWTH, largest_arena)

    def _zeros(self, nbytes: int) -> int:
        self._kept.append(sparse_zeros(nbytes))
        return address_of(self._kept[-1])

    def _prepare(self, workspace: Workspace) -> None:
        state, grid = workspace.state, self.replay.grid
        self.schedule.arrange(workspace)
        self._kept.clear()
        self._tracker: Any = layout.Tracker(self.fence)
        tracker = self._tracker
        tracker.longest_clock = self._longest_clock
        tracker.items = self._zeros(grid.group_size * ordering.ITEM_STRIDE)
        tracker.sub_group_barriers = self._zeros(grid.group_size * 8)
        if workspace.takes_turns:
            tracker.other_items = self._zeros(grid.group_size * ordering.ITEM_STRIDE)
            tracker.other_sub_group_barriers = self._zeros(grid.group_size * 8)
            state.switch_watcher = jit.address(ordering.see_switch)
        margin = _CLOCKS_IN_ONE_STEP * 8 * self._longest_clock * CLOCK_ENTRY_SIZE
        tracker.free = self._zeros(self._arena_size + margin)
        tracker.end, tracker.list_count = tracker.free + self._arena_size, histories.PLAIN_LISTS
        if self._atomics:
            self._prepare_for_atomics()
        self._describe_sites()
        self._describe_regions(workspace)
        state.watcher_data = ctypes.addressof(tracker)
        state.access_watcher = jit.address(watcher.see_access)
        if self.replay.build.has_barriers:
            state.barrier_watcher = jit.address(ordering.see_barrier)

    def _prepare_for_atomics(self) -> None:
        tracker, build = self._tracker, self.replay.build
        tracker.has_atomics, tracker.legacy_scope = (
            True,
            DEVICE if has_legacy_fences(self.replay) else WORK_GROUP,
        )
        ordered = (one for one in build.analysis.body if isinstance(one, ir.Ordered))
        tracker.narrowest_scope = min(_least_scope(one.scope, tracker.legacy_scope) for one in ordered)
        tracker.list_count = histories.NARROW_LISTS if self._narrow else histories.ATOMIC_LISTS
        buckets = 1 << (self._arena_size // _ARENA_BYTES_PER_BUCKET - 1).bit_length()
        tracker.buckets, tracker.bucket_mask = self._zeros(8 * buckets), buckets - 1
        tracker.before_atomic = jit.address(atomics.before_atomic)
        tracker.after_write = jit.address(atomics.after_write)
        if build.has_barriers:
            tracker.pass_on_clocks = jit.address(atomics.pass_on_clocks)

    def _describe_sites(self) -> None:
        self._sites = (_SiteRow * len(self.replay.build.sites))()
        self._tracker.sites = ctypes.addressof(self._sites)
        for site in self.replay.build.accesses:
            facts, access = self._sites[site.site].facts, site.access
            facts.by_copy = site.by_copy
            facts.is_ignored = not self._slots.isdisjoint(site.slots) and self.schedule.is_ignored(site.site)
            if isinstance(access, ir.Ordered):
                facts.atomic = layout.OTHER_ATOMIC if access.result else layout.ATOMIC_STORE
                facts.is_observed = bool(access.result) and self._uses.is_used(access.result)
                facts.may_lock = facts.is_observed and _stores_a_constant(access)
            elif site.kind == abi.LOAD and 0 < (used := self._uses.bytes_read(site)) < (1 << site.nbytes) - 1:
                bits = np.frombuffer(used.to_bytes(site.nbytes // 8 + 1, "little"), np.uint8)
                self._kept.append(np.unpackbits(bits, bitorder="little"))
                facts.used_bytes = address_of(self._kept[-1])

    def _describe_regions(self, workspace: Workspace) -> None:
        rows, tables = (layout.RegionFacts * len(workspace.regions))(), dict[int, int]()
        self._kept.append(rows)
        self._tracker.regions = ctypes.addressof(rows)
        for slot in self._slots | self._atomic_slots:
            region, row = workspace.watch(slot), rows[slot]
            region.watched, row.has_atomics = True, slot in self._atomic_slots
            if slot in self._slots:
                suspects = self.schedule.suspects[slot]
                if region.origin not in tables:
                    tables[region.origin] = self._zeros(8 * suspects.size)
                row.suspects, row.histories = address_of(suspects), tables[region.origin]
                row.all_suspect = slot in self._with_aliases(self._narrow)


def _stores_a_constant(atomic: ir.Instruction) -> bool:
    """As one that takes a lock does."""
    if isinstance(atomic, ir.CompareExchange):
        return bool(integer(atomic.operands[2]))
    return (
        isinstance(atomic, ir.AtomicUpdate)
        and atomic.operator == "xchg"
        and bool(integer(atomic.operands[1]))
    )
