"""Where a user stands in a launch, and the ways to move from there."""

from collections.abc import Sequence

import numpy as np

from dualimpl.findings import Finding, Position
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.observe.replays import Observed, watch
from dualimpl.numba_sim.observe.stepping.expressions import Evaluator
from dualimpl.numba_sim.observe.stepping.timeline import WRITES, Timeline, touches
from dualimpl.numba_sim.observe.tracing import is_on_line
from dualimpl.numba_sim.results import Step

_MOST_EVENTS = 1 << 23


class DebugSession:
    """It stands just after one visit of one work-item to a line, and `steps` are what the line did.

    A move that cannot be made raises ValueError.
    """

    def __init__(self, observed: Observed) -> None:
        self.observed = observed
        self.timeline = Timeline(observed, 0)
        self._go(0)

    @property
    def position(self) -> Position:
        return self.timeline.position(self.visit)

    @property
    def global_id(self) -> tuple[int, ...]:
        return self.observed.grid.global_id(self.timeline.item)

    def _go(self, visit: int, earlier_steps: Sequence[Step] = ()) -> None:
        self.visit: int = int(visit)
        self.steps = [*earlier_steps, *self.timeline.steps(visit)]

    def _switch(self, item: int) -> None:
        if item != self.timeline.item:
            self.timeline = Timeline(self.observed, item)
            self._go(0)

    def _no_further(self, forwards: bool) -> ValueError:
        if not forwards:
            return ValueError("this is the work-item's first line")
        if self.timeline.is_complete:
            return ValueError("this is the work-item's last line")
        return ValueError(
            f"the replay ends here, after {len(self.timeline):,} lines: it takes too many steps"
        )

    # Moves

    def step(self, count: int) -> None:
        """Into helpers too, and backwards if `count` is negative."""
        visit = min(max(self.visit + count, 0), len(self.timeline) - 1)
        if visit == self.visit:
            raise self._no_further(count > 0)
        self._go(visit)

    def next(self) -> None:
        """To the end of the next line of this function or of a caller, over any helpers that it calls."""
        depth = len(self.position.stack())
        later = self.timeline.visits(lambda position: len(position.stack()) <= depth)
        later = later[np.searchsorted(later, self.visit, side="right") :]
        if not len(later):
            raise self._no_further(True)
        self._go(later[0])
        self._finish_line()

    def _finish_line(self) -> None:
        """A line that calls helpers has a visit before each call, and one after the last."""
        line = _line(self.position)
        later = self.timeline.visits(lambda position: len(position.stack()) <= len(line))
        for visit in later[np.searchsorted(later, self.visit, side="right") :]:
            if visit == self.visit + 1 or _line(self.timeline.position(visit)) != line:
                break
            self._go(visit, self.steps)

    def run_to(self, lines: Sequence[str], count: int) -> bool:
        """To a later or earlier visit of one of the lines, or else to an end. Return False at an end."""
        visits = self.timeline.visits(lambda position: any(is_on_line(position, line) for line in lines))
        ahead = visits[visits > self.visit] if count > 0 else visits[visits < self.visit][::-1]
        if len(ahead) >= abs(count):
            self._go(ahead[abs(count) - 1])
            return True
        self.step(count * len(self.timeline))
        return False

    def has_line(self, line: str) -> bool:
        return any(is_on_line(position, line) for position in self.timeline.marks.positions)

    def switch_to(self, global_id: Sequence[int]) -> bool:
        """To the same visit of this line by another work-item. Return whether that reaches the line."""
        line = _line(self.position)
        earlier = int(np.count_nonzero(self._visits_of(line) < self.visit))
        self._switch(self.observed.grid.number(global_id))
        visits = self._visits_of(line)
        self._go(visits[min(earlier, len(visits) - 1)] if len(visits) else len(self.timeline) - 1)
        return bool(len(visits))

    def _visits_of(self, line: object) -> np.ndarray:
        return self.timeline.visits(lambda position: _line(position) == line)

    def go_to_finding(self, finding: Finding) -> None:
        if finding.global_id is None:
            raise ValueError("this finding belongs to no work-item")
        self._switch(self.observed.grid.number(finding.global_id))
        visits = self._visits_of(_line(finding.position))
        if not len(visits):
            raise ValueError("the work-item does not reach that line when its group runs alone")
        if finding.kind == "step_limit":
            visits = visits[-1:]
        if finding.byte_offset is not None:
            regions = self.observed.build.regions
            slots = [slot for slot, region in enumerate(regions) if region.name == finding.argument]
            accessing = self.timeline.accessing(slots, finding.byte_offset, finding.byte_offset + 1, abi.NOW)
            visits = both if len(both := np.intersect1d(visits, accessing)) else visits
        self._go(next(filter(self.timeline.has_new_fault, visits), visits[0]))
        self._finish_line()

    def go_to_writer(self, expression: str) -> None:
        """For global memory, the last store of the launch. For other memory, the last one so far."""
        slot, offset, nbytes = self.element(expression)
        window, space = (offset, offset + nbytes), self.observed.build.regions[slot].space
        with self.timeline.memory_after(self.visit) as snapshot:
            buffers, so_far = snapshot.replay.memory.buffers, snapshot.stores
        slots = buffers[slot].slots if slot in buffers else [slot]
        if space == abi.GLOBAL:
            stores = self._stores_of_the_launch(slot, window)
        else:
            group_size = self.observed.grid.group_size
            in_group = so_far["item"] // group_size == self.timeline.item // group_size
            stores = so_far["item"][in_group & touches(so_far, slots, *window)]
        if not len(stores):
            raise ValueError(f"nothing {'writes' if space == abi.GLOBAL else 'has written'} {expression}")
        self._switch(int(stores[-1]))
        visits = self.timeline.accessing(slots, *window, WRITES)
        if len(visits) < (count := np.count_nonzero(stores == stores[-1])):
            self._go(len(self.timeline) - 1)
            raise self._no_further(True)
        self._go(visits[count - 1])

    def _stores_of_the_launch(self, slot: int, window: tuple[int, int]) -> np.ndarray:
        """The work-item of each. A build for traces would take much longer over the whole launch."""
        replay, symbol = self.observed.ordinary_replay(), self.observed.build.regions[slot].symbol
        slots = [one for one, region in enumerate(replay.build.regions) if region.symbol == symbol]
        log = Log(
            _MOST_EVENTS, 0, dict.fromkeys(replay.memory.buffers[slots[0]].slots, WRITES), window=window
        )
        watch(replay, log)
        return np.asarray(log.events["item"][log.events["kind"] & WRITES != 0])

    # Looking

    def text_of(self, expression: str) -> str:
        with self.timeline.memory_after(self.visit) as snapshot:
            return Evaluator(snapshot, self.timeline.where(self.visit)).text(expression)

    def variables(self) -> list[tuple[str, str]]:
        with self.timeline.memory_after(self.visit) as snapshot:
            return list(Evaluator(snapshot, self.timeline.where(self.visit)).variables())

    def element(self, expression: str) -> tuple[int, int, int]:
        """The slot, the offset and the size of what an expression names."""
        with self.timeline.memory_after(self.visit) as snapshot:
            return Evaluator(snapshot, self.timeline.where(self.visit)).element(expression)


def _line(position: Position) -> list[tuple[str, int]]:
    return [(one.file, one.line) for one in position.stack()]
