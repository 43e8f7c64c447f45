"""Runs mutants on some work-groups of a launch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.hooks import Variant
from dualimpl.numba_sim.compile.tracking import Tracking
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scheduler import run_groups
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.observe.mutation.edits import ALL_ITEMS, Edit, EditTable, Items
from dualimpl.numba_sim.observe.replays import Observed


class MutantReplay(Replay):
    """`observed` has a build with the hooks. Each run starts from the launch's first memory."""

    def __init__(self, observed: Observed, groups: list[int], table: EditTable, step_limit: int) -> None:
        launch, around = observed.launch, observed.surroundings()
        super().__init__(
            observed.build, launch, observed.grid, observed.memory, observed.limits, groups, around
        )
        self.table, self.step_limit = table, step_limit
        self.memory.back_up(everything=True)

    @contextmanager
    def checked(self, edits: Sequence[Edit]) -> Iterator[Outcome]:
        """Within it, memory has the run's results."""
        self.table.load(edits)
        self.table.values[:] = math.nan  # a mutant must not profit from what an earlier run left
        try:
            yield self.run(self._give_table)
        finally:
            self.memory.rewind()

    def _give_table(self, workspace: Workspace) -> None:
        workspace.state.watcher_data = self.table.address


class QuickReplay(MutantReplay):
    """Sets up once, for runs that take microseconds. They keep within memory, but notice no race."""

    def prepare(self, *, optimised: bool) -> None:
        regions, full = self.build.regions, self.memory.track(self._strategy)
        tracking = tuple(
            one
            if region.hidden or one.space == abi.PRIVATE
            else Tracking(one.space, one.at_origin, paged=one.paged)
            for region, one in zip(regions, full, strict=True)
        )
        code, self._shared = self.build.code(Variant(tracking if optimised else None)), abi.Shared()
        self._tables = self.memory.fresh_tables(tracking)
        self._main = self._workspace(self._strategy, code, self._shared, self._tables)
        self._give_table(self._main)
        self._first_state, self._run_groups = bytes(self._main.block), jit.callable_from_python(run_groups)
        self._reads_its_writes = any(buffer.read for buffer in self.memory.written)

    def run_quickly(self, edits: Sequence[Edit], items: Items = ALL_ITEMS) -> bool:
        """Whether it came to its end. A buffer that is never read keeps what earlier runs wrote."""
        if self._reads_its_writes:
            self.memory.rewind()
        self.table.load(edits, items)
        self._main.block[:] = self._first_state
        self._shared.stop = self._shared.next_group = 0
        self._run_groups(self._main.address)
        return bool(self._shared.stop == abi.RUNNING)
