"""The lines that one work-item runs, in order, and the memory after each."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Position
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.hooks import Probe
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.engine.events import log, stop
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import exported, state_at, view
from dualimpl.numba_sim.observe import tracing
from dualimpl.numba_sim.observe.blocks import is_statement, source_blocks
from dualimpl.numba_sim.observe.calls import Returning
from dualimpl.numba_sim.observe.replays import Observed, has_global_atomics, watch
from dualimpl.numba_sim.results import Step
from dualimpl.tensor import Bytes

WRITES = abi.STORE | abi.ATOMIC

_MARK = 1 << 10  # the kind of the event that a mark logs
_MOST_EVENTS = 1 << 22
_MOST_SHARED_STORES = 1 << 25
_NEVER = -1


class Cursor(ctypes.Structure):
    """The work-item whose marks count, and how many it passes before the run gives up."""

    _fields_ = abi.words("item marks_left")


following_at = view(Cursor)


@exported
def pass_mark(address: int, mark: int) -> int:
    """Return 1 if the run must give up. The event's offset is the number of faults so far."""
    state = state_at(address)
    following = following_at(state.watcher_data)
    if state.group * state.group_size + state.item != following.item:
        return 0
    if not following.marks_left:
        stop(state, abi.LOG_FULL)
        return 1
    following.marks_left -= 1
    log(state, _MARK, mark, 0, state.fault_count, 0, 0)
    return 0


class Marks:
    """A mark stands wherever the code comes to another line. The last is the kernel's end."""

    def __init__(self, build: Build) -> None:
        self.numbers: dict[ir.Instruction, int] = {}
        self.wheres: list[ir.Where] = []
        self.positions: list[Position] = []
        self.lines: list[int] = []  # the same number for the marks of one line in one call
        known: dict[object, int] = {}
        for block in source_blocks(build.analysis.body):
            previous = None
            for one in block.instructions:
                if not one.where or isinstance(one, ir.Alloca):
                    continue
                position = build.position(one.where)
                line = known.setdefault((position.file, position.line, one.where[1]), len(known))
                sets_parameter = isinstance(one, Translate) and not position.column
                if line != previous and (is_statement(position) or sets_parameter):
                    self.numbers[one], previous = len(self.lines), line
                    self.wheres.append(one.where)
                    self.positions.append(position)
                    self.lines.append(line)
        *_, self.end = (one for one in build.analysis.body if isinstance(one, Returning))


_marks_of = lru_cache(maxsize=4)(Marks)


class Marker(Probe):
    """Its settings are the Marks."""

    def before(self, one: ir.Instruction) -> None:
        out, marks = self.out, self.variant.settings
        assert isinstance(marks, Marks)
        numbers = [marks.numbers[one]] if one in marks.numbers else []
        for number in numbers + [len(marks.lines)] * (one is marks.end):
            out.branch_unless(out.let(f"icmp eq i64 {out.runtime(pass_mark, number)}, 0"), "%exit")


class MemoryAtVisit(NamedTuple):
    """Memory as one work-item sees it after one of its visits."""

    replay: Replay
    regions: list[Bytes]  # by slot
    stores: NDArray[Any]  # events so far, in memory that starts unset

    def unset_bytes(self, slot: int) -> NDArray[np.bool_]:
        unset = np.full(len(self.regions[slot]), slot in _unset_at_first(self.replay))
        stores = self.stores[self.stores["slot"] == slot]
        for nbytes in np.unique(stores["nbytes"]).tolist():
            offsets = np.unique(stores["offset"][stores["nbytes"] == nbytes])
            offsets = offsets[(offsets >= 0) & (offsets <= len(unset) - nbytes)]
            unset[offsets[:, None] + np.arange(nbytes)] = False
        return unset


def _unset_at_first(replay: Replay) -> list[int]:
    """The slots of private and local memory, and of outputs."""
    outputs = [slot for slot, buffer in replay.memory.buffers.items() if buffer.starts_undefined]
    spaces = abi.PRIVATE, abi.LOCAL
    return [*outputs, *(slot for slot, region in enumerate(replay.build.regions) if region.space in spaces)]


def touches(events: NDArray[Any], slots: list[int], start: int, end: int) -> NDArray[np.bool_]:
    overlaps = (events["offset"] < end) & (events["offset"] + events["nbytes"] > start)
    return np.asarray(overlaps & np.isin(events["slot"], slots))


class Timeline:
    """A visit is one stay of the work-item on one line. Visits are numbered from 0."""

    def __init__(self, observed: Observed, item: int) -> None:
        self.observed, self.item, self.marks = observed, item, _marks_of(observed.build)
        self._replay = self._fresh_replay()
        self._log = tracing.trace_log(self._replay, item, _MOST_EVENTS)
        self.is_complete = watch(self._replay, self._follower(self._log, _NEVER), Marker, self.marks)
        events = self._log.events
        rows = np.flatnonzero(events["kind"] == _MARK)
        marks, faults = events["site"][rows], events["offset"][rows]
        # A loop on one line visits it each time, but a longer loop's `i++` and `i < n` are one visit.
        lines = np.array([*self.marks.lines, -1])[marks]
        arrives = np.r_[True, lines[1:] != lines[:-1]]
        starts = np.flatnonzero(arrives | np.r_[False, (marks[1:] <= marks[:-1]) & ~arrives[:-1]])
        self._mark_of = marks[starts][lines[starts] >= 0]
        self._marks_before = np.r_[starts, _NEVER]
        self._first_event = np.r_[rows[starts], len(events)]
        self._faults_before = np.r_[faults[starts], faults[-1] + 1]

    def _fresh_replay(self) -> Replay:
        group = self.item // self.observed.grid.group_size
        return self.observed.replay(
            list(range(0 if has_global_atomics(self.observed.build) else group, group + 1))
        )

    def _follower(self, events: Log, marks: int) -> Any:
        def follow(workspace: Workspace) -> None:
            events(workspace)
            self._workspace, self._following = workspace, Cursor(self.item, marks)
            workspace.state.watcher_data = ctypes.addressof(self._following)

        return follow

    def __len__(self) -> int:
        return len(self._mark_of)

    def position(self, visit: int) -> Position:
        return self.marks.positions[int(self._mark_of[visit])]

    def where(self, visit: int) -> ir.Where:
        return self.marks.wheres[int(self._mark_of[visit])]

    def visits(self, chosen: Any) -> NDArray[np.intp]:
        """Those to positions that a function chooses."""
        return np.flatnonzero(np.array([chosen(one) for one in self.marks.positions])[self._mark_of])

    def steps(self, visit: int) -> list[Step]:
        events = self._log.events[self._first_event[visit] : self._first_event[visit + 1]]
        return list(tracing.steps(self._replay, self._log, events))

    def has_new_fault(self, visit: int) -> bool:
        return bool(self._faults_before[visit + 1] > self._faults_before[visit])

    def accessing(self, slots: list[int], start: int, end: int, kinds: int) -> NDArray[np.intp]:
        """The visit of each access to some bytes."""
        events = self._log.events
        chosen = touches(events, slots, start, end) & (events["kind"] & kinds != 0)
        return np.searchsorted(self._first_event, np.flatnonzero(chosen), side="right") - 1

    @contextmanager
    def memory_after(self, visit: int) -> Iterator[MemoryAtVisit]:
        """The snapshot lasts until the block ends."""
        replay = self._fresh_replay()
        shared = [slot for slot in _unset_at_first(replay) if replay.build.regions[slot].space != abi.PRIVATE]
        events = Log(_MOST_SHARED_STORES, 0, dict.fromkeys(shared, WRITES))
        replay.memory.back_up(everything=True)
        try:
            replay.run(self._follower(events, int(self._marks_before[visit + 1])), Marker, self.marks)
            own = self._log.events[: self._first_event[visit + 1]]
            own = own[~np.isin(own["slot"], shared)]
            stores = np.concatenate([one[one["kind"] & WRITES != 0] for one in (own, events.events)])
            regions = [self._bytes(row) for row in self._workspace.regions]
            yield MemoryAtVisit(replay, regions, stores)
        finally:
            replay.memory.rewind()

    def _bytes(self, row: Any) -> Bytes:
        if not (row.base and row.size):
            return np.empty(0, np.uint8)
        start = row.base + self.item % self.observed.grid.group_size * row.item_stride
        return np.frombuffer((ctypes.c_uint8 * row.size).from_address(start), np.uint8)
