"""Runs a launch to a result that one thread and unoptimised code would give too.

A run starts in the cheapest way, and starts over when that proves wrong: with optimised code once that
looks worth its build, with larger shadow cells if they are needed, and on one thread if two threads may have
touched the same cell, since findings must not depend on timing.
"""

import ctypes
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.numba_sim import abi, jit
from dualimpl.numba_sim.backup import address_of, sparse_zeros, zeros
from dualimpl.numba_sim.build import Build, Code
from dualimpl.numba_sim.grid import Grid
from dualimpl.numba_sim.instrument.emit import Variant
from dualimpl.numba_sim.memory import Buffer, Memory
from dualimpl.numba_sim.supervisor import THREADS, Supervisor
from dualimpl.numba_sim.workspace import Workspace
from dualimpl.tensor import Bytes

_CHUNKS_PER_THREAD = 64
_FEWEST_SECONDS_UNOPTIMISED = 0.001
_FEWEST_SECONDS_PER_SITE = 2e-9  # without optimisation

Observer = Callable[[Workspace], None]
"""Asks a run for a log or for the other parties to races, by filling in its workspace."""


@dataclass
class Outcome:
    stop: int
    faults: list[tuple[int, int, Any]]  # site, kind, abi.Fault
    code: Code
    shadows: dict[Buffer, Bytes]
    _censuses: dict[Buffer, tuple[int, int]] = field(default_factory=dict)

    def census(self, buffer: Buffer) -> tuple[int, int]:
        """The sum of a buffer's cells, and how many of them were written."""
        if buffer not in self._censuses:
            totals = (ctypes.c_int64 * 2)()
            shadow = address_of(self.shadows[buffer])
            jit.runtime().census(shadow, buffer.cells, self._cell_size(buffer), ctypes.addressof(totals))
            self._censuses[buffer] = totals[0], totals[1]
        return self._censuses[buffer]

    def written_bytes(self, buffer: Buffer) -> NDArray[np.bool_]:
        # A cell's flags are in its first byte.
        cells = self.shadows[buffer][:: self._cell_size(buffer)] & abi.WRITTEN != 0
        return np.repeat(cells, buffer.granule)[: buffer.data.size]

    def _cell_size(self, buffer: Buffer) -> int:
        return self.shadows[buffer].size // (buffer.cells or 1) or 1


def _merged_faults(workspaces: list[Workspace]) -> list[tuple[int, int, Any]]:
    """The faults as one thread would have recorded them. Each thread takes its groups in ascending order."""
    merged: dict[tuple[int, int], Any] = {}
    faults = [fault for workspace in workspaces for fault in workspace.faults()]
    for site, kind, record in sorted(faults, key=lambda fault: (fault[2].group, fault[2].order)):
        if merged.setdefault((site, kind), record) is not record:
            merged[site, kind].count += record.count
    return [(site, kind, record) for (site, kind), record in merged.items()]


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
    ) -> None:
        self.build, self.launch, self.grid, self.limits = build, launch, grid, limits
        self.memory = Memory(build, launch, host, limits, sparse=groups is not None)
        self._groups = None if groups is None else np.array(groups, np.int64)
        self._group_count = grid.group_count if groups is None else len(groups)
        self._wide_cells = self._stamps_per_group(False) < (grid.group_size + 1) * (1 + build.has_barriers)
        self._threads = THREADS > 1 and not build.needs_one_thread
        self._has_run = False
        self.step_limit = min(limits.steps, 1 << 62)

    def run(
        self,
        observer: Observer | None = None,
        poisons: Mapping[int, int] | None = None,
        logged_wraps: frozenset[str] = frozenset(),
    ) -> Outcome:
        """`poisons` gives the byte that stands for an undefined one, by slot."""
        while True:
            self.memory.choose_cells(8 if self._wide_cells else 4, self.build.rewrites_outputs)
            deadline = self._seconds_without_optimising(logged_wraps)
            variant = Variant(None if deadline else self.memory.tracking, logged_wraps)
            if outcome := self._attempt(variant, observer, poisons or {}, deadline or math.inf):
                return outcome

    def _seconds_without_optimising(self, logged_wraps: frozenset[str]) -> float:
        """How long to try unoptimised code first. 0 means not at all."""
        build = self.build
        if self.memory.sparse:  # inline checks do not save pages
            return math.inf
        if Variant(self.memory.tracking, logged_wraps) in build.variants:
            return 0
        cost = build.seconds_to_optimise
        # Nobody notices a short build, so the shorter it is, the sooner it comes.
        left = min(cost - build.unoptimised_seconds, max(cost * min(cost, 1), _FEWEST_SECONDS_UNOPTIMISED))
        least = self._group_count * self.grid.group_size * len(build.sites) * _FEWEST_SECONDS_PER_SITE
        return left if left > least else 0

    def _stamps_per_group(self, wide_cells: bool) -> int:
        return ((1 << (62 if wide_cells else 32) - abi.STAMP_SHIFT) - 2) // max(self._group_count, 1)

    def _attempt(
        self, variant: Variant, observer: Observer | None, poisons: Mapping[int, int], deadline: float
    ) -> Outcome | None:
        build, memory, code = self.build, self.memory, self.build.code(variant)
        if self._has_run:
            memory.rewind()
        self._has_run = True
        shadows = {
            buffer: (sparse_zeros if memory.sparse else zeros)(buffer.cells * buffer.cell_size)
            for buffer in memory.tracked
        }
        shared = abi.Shared()
        main = self._workspace(code, shared, shadows, poisons)
        if observer:
            observer(main)

        def recruit() -> Workspace:
            twin = main.twin()
            twin.allocate(build, memory)
            return twin

        threads = self._threads and variant.tracking is not None and not observer
        supervisor = Supervisor(self.launch.kernel, main, shared, recruit if threads else None, deadline)
        seconds = supervisor.run()
        if variant.tracking is None:
            build.unoptimised_seconds += seconds
        checksum = sum(workspace.state.checksum for workspace in supervisor.workspaces) % (1 << 64)
        outcome = Outcome(shared.stop, _merged_faults(supervisor.workspaces), code, shadows)
        if shared.stop == abi.NEEDS_STAMPS:
            build.rewrites_outputs = True
        elif shared.stop == abi.OUT_OF_STAMPS and not self._wide_cells:
            self._wide_cells = True
        elif shared.threaded and (
            shared.stop or checksum != sum(outcome.census(b)[0] for b in shadows) % (1 << 64)
        ):
            self._threads = False
        elif not supervisor.too_slow:
            return outcome
        return None

    def _workspace(
        self, code: Code, shared: abi.Shared, shadows: dict[Buffer, Bytes], poisons: Mapping[int, int]
    ) -> Workspace:
        build = self.build
        workspace = Workspace(bytearray(build.argument_offsets[-1]), len(build.regions))
        workspace.describe_launch(build, self.launch, self.grid, self.memory)
        state = workspace.state
        state.group_count = self._group_count
        state.group_list = 0 if self._groups is None else address_of(self._groups)
        state.chunk = self._group_count // (THREADS * _CHUNKS_PER_THREAD) + 1
        state.step_limit, state.shared = self.step_limit, ctypes.addressof(shared)
        state.entry = code.entry
        state.sites, state.slot_count = ctypes.addressof(build.site_table), len(build.regions)
        state.wide_cells, state.stamps_per_group = self._wide_cells, self._stamps_per_group(self._wide_cells)
        workspace.describe_regions(
            build, code, self.memory, {one: address_of(shadows[one]) for one in shadows}
        )
        workspace.allocate(build, self.memory)
        for slot, tracking in enumerate(self.memory.tracking):
            if tracking.starts_undefined:
                workspace.regions[slot].poison = poisons.get(slot, abi.VARIED_POISON)
        return workspace
