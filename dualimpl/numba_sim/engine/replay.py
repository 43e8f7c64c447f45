"""Runs a launch, as often as needed, to a result that one thread and unoptimised code would give too."""

import ctypes
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build, Code
from dualimpl.numba_sim.compile.hooks import Probe, Screen, Variant
from dualimpl.numba_sim.compile.tracking import Proved, Tracking
from dualimpl.numba_sim.engine import tiers
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.engine.memory import Buffer, Memory, Surroundings, Tables
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.proofs import launches
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.numba_sim.engine.strategy import NARROW_CELLS, WIDE_CELLS, Ending, Strategy, next_strategy
from dualimpl.numba_sim.engine.supervisor import THREADS, Supervisor
from dualimpl.numba_sim.engine.totals import can_be_split
from dualimpl.numba_sim.engine.workspace import Workspace

_CHUNKS_PER_THREAD = 64

_ALONE = Surroundings()

Observer = Callable[[Workspace], None]
"""Asks a run for more than faults, by filling in its workspace. It is called each time the run starts."""


class Replay:
    """One launch, ready to be run any number of times. `groups` lists the only groups to run."""

    def __init__(
        self,
        build: Build,
        launch: Launch,
        grid: Grid,
        host: HostMemory,
        limits: Limits,
        groups: list[int] | None,
        surroundings: Surroundings = _ALONE,
    ) -> None:
        self.build, self.launch, self.grid, self.limits = build, launch, grid, limits
        self.memory = Memory(build, launch, host, limits, surroundings, partial=groups is not None)
        self._groups = None if groups is None else np.array(groups, np.int64)
        self._group_count = grid.group_count if groups is None else len(groups)
        fewest_stamps = (grid.group_size + 1) * (1 + build.has_barriers)
        self._strategy = Strategy(
            refusals=0,
            threaded=THREADS > 1 and not build.needs_one_thread,
            stamp_size=WIDE_CELLS if self._stamps_per_group(NARROW_CELLS) < fewest_stamps else NARROW_CELLS,
            stamps_outputs=build.rewrites_outputs,
            screen=build.screen,
        )
        self._has_run = False
        self._seconds = math.inf  # of the shortest run so far
        self.step_limit = min(limits.steps, 1 << 62)

    def of_groups(self, groups: list[int], build: Build | None = None, grid: Grid | None = None) -> "Replay":
        """The same launch with only some of its groups, from the memory as it is now."""
        memory = self.memory
        other = Replay(
            build or self.build,
            self.launch,
            grid or self.grid,
            memory.host,
            self.limits,
            groups,
            memory.surroundings,
        )
        other.step_limit = self.step_limit
        for slot, buffer in other.memory.buffers.items():
            buffer.needs_initial_value = memory.buffers[slot].needs_initial_value
        return other

    def run(
        self,
        observer: Observer | None = None,
        probe: type[Probe] | None = None,
        settings: Hashable = None,
        *,
        threaded: bool = False,
    ) -> Outcome:
        """Run from the memory that the launch began with.

        With an observer, it stays on one thread unless `threaded`.
        """
        strategy, items = self._strategy, self._group_count * self.grid.group_size
        if self._has_run or observer:
            strategy = replace(
                strategy, refusals=0, threaded=strategy.threaded and (threaded or not observer)
            )
        is_plain = not (observer or probe or self.memory.partial)
        is_provable = is_plain or bool(probe and probe.may_use_proofs and not self.memory.partial)
        if probe:
            strategy = replace(strategy, screen=None)
        while True:
            tracking = self.memory.track(strategy)
            provable = partial(self._provable, strategy, probe, settings) if is_provable else None
            quick_seconds = tiers.least_quick_seconds(self.build, items, self._seconds)
            choice = tiers.choose(
                self.build, Variant(tracking, probe, settings), provable, quick_seconds, strategy.refusals
            )
            outcome, ending = self._attempt(strategy, choice, choice.variant.tracking or tracking, observer)
            following = next_strategy(strategy, ending)
            if not following:
                self._seconds = min(self._seconds, outcome.code.last_seconds)
                self._strategy = replace(strategy, threaded=self._strategy.threaded) if observer else strategy
                self.build.rewrites_outputs = strategy.stamps_outputs
                if is_plain:
                    self.build.screen = strategy.screen
                return outcome
            strategy = following

    def _provable(self, strategy: Strategy, probe: type[Probe] | None, settings: Hashable) -> tiers.Provable:
        screen = strategy.screen

        def first_group() -> Outcome:
            trial = self.of_groups([0])
            trial.memory.back_up(everything=True)
            try:
                return trial._attempt(
                    strategy, tiers.TierChoice(Variant()), trial.memory.track(strategy), None
                )[0]
            finally:
                trial.memory.rewind()

        def prove() -> Proved | None:
            self._rewind()
            tables = self.memory.fresh_tables(self.memory.track(strategy))
            workspace = self._workspace(strategy, self.build.code(Variant()), abi.Shared(), tables)
            return launches.prove(workspace, self.grid, first_group, screen)

        def variant(proved: Proved) -> Variant:
            if self.memory.surroundings.tracks_reads:  # Only race cells tell which bytes were touched.
                proved = proved._replace(race_free=frozenset(), complete=False)
            elif probe:
                proved = proved._replace(complete=False)
            tracking = self.memory.track(strategy, proved)
            if screen:
                return Variant(tracking, screen.probe, screen.settings, proved)
            return Variant(tracking, probe, settings, proved)

        key = (
            launches.key_of(self.build, self.launch, self.grid, self.memory, self.step_limit),
            screen and screen.settings,
        )
        return tiers.Provable(key, prove, variant)

    def _rewind(self) -> None:
        if self._has_run:
            self.memory.rewind()
        self._has_run = False

    def _stamps_per_group(self, stamp_size: int) -> int:
        bits = min(8 * stamp_size, 62) - abi.STAMP_SHIFT
        return ((1 << bits) - 2) // max(self._group_count, 1)

    def _attempt(
        self,
        strategy: Strategy,
        choice: tiers.TierChoice,
        tracking: tuple[Tracking, ...],
        observer: Observer | None,
    ) -> tuple[Outcome, Ending]:
        build, memory, (variant, seconds) = self.build, self.memory, choice
        code = build.code(variant)
        self._rewind()
        screen = strategy.screen if variant.proved else None
        if (
            screen
            or memory.restricted_slots
            or memory.may_break_restrict
            or not (variant.proved and variant.proved.complete)
        ):
            memory.back_up()
        else:  # It cannot start over, so it must not run out of stamps. Wide ones cost nothing here.
            strategy = replace(strategy, stamp_size=WIDE_CELLS)
        self._has_run = True
        tables, shared = memory.fresh_tables(tracking), abi.Shared()
        main = self._workspace(strategy, code, shared, tables)
        if observer:
            observer(main)

        threaded = strategy.threaded and variant.tracking is not None and can_be_split(build.layout, memory)
        spent = (supervisor := Supervisor(self.launch.kernel, main, shared, threaded, seconds)).run()
        for workspace in supervisor.workspaces:
            for totals in workspace.totals.values():
                totals.combine()
        code.last_seconds = math.inf if supervisor.too_slow else spent
        if not math.isinf(seconds):
            build.seconds_lost += spent
        invalid = any(workspace.state.invalid_conversions for workspace in supervisor.workspaces)
        outcome = Outcome(shared.stop, _merged_faults(supervisor.workspaces), code, tables, invalid)
        threads_met = shared.threaded and (shared.stop or _lost_an_update(outcome, supervisor.workspaces))
        suspect = screen is not None and _is_suspect(outcome, supervisor.workspaces, screen)
        return outcome, Ending(shared.stop, suspect, supervisor.too_slow, bool(threads_met))

    def _workspace(
        self, strategy: Strategy, code: Code, shared: abi.Shared, tables: Mapping[Buffer, Tables]
    ) -> Workspace:
        workspace = Workspace(self.build, self.memory, code)
        workspace.describe_launch(self.launch, self.grid)
        state = workspace.state
        state.group_count = self._group_count
        state.group_list = 0 if self._groups is None else address_of(self._groups)
        state.chunk = self._group_count // (THREADS * _CHUNKS_PER_THREAD) + 1
        state.step_limit, state.shared = self.step_limit, ctypes.addressof(shared)
        state.stamp_size, state.stamps_per_group = (
            strategy.stamp_size,
            self._stamps_per_group(strategy.stamp_size),
        )
        workspace.describe_regions(tables)
        if strategy.screen and code.variant.proved:
            workspace.shadowed = strategy.screen.shadowed
        workspace.allocate()
        return workspace


def _is_suspect(outcome: Outcome, workspaces: list[Workspace], screen: Screen) -> bool:
    if outcome.stop == abi.SUSPECT or any(workspace.state.suspicions for workspace in workspaces):
        return True
    return any(fault.code == screen.fault_code for fault in outcome.faults)


def _lost_an_update(outcome: Outcome, workspaces: list[Workspace]) -> bool:
    """Whether two threads touched one race cell at once. Then they added more than the cells hold."""
    added = sum(workspace.state.checksum for workspace in workspaces)
    return bool((added - sum(map(outcome.sum_of_cells, outcome.tables))) % (1 << 64))


def _merged_faults(workspaces: list[Workspace]) -> list[Any]:
    """The faults as one thread would have recorded them. Each thread takes its groups in ascending order."""
    if len(workspaces) == 1:
        return workspaces[0].faults()
    merged: dict[tuple[int, int], Any] = {}
    faults = [fault for workspace in workspaces for fault in workspace.faults()]
    for fault in sorted(faults, key=lambda fault: fault.group):
        if (first := merged.setdefault((fault.site, fault.code), fault)) is not fault:
            first.count += fault.count
    return list(merged.values())
