"""Follows flags from one launch to the one before it, as lists of the buffers' elements that carry any."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Position
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.observe.slices import sweep
from dualimpl.numba_sim.observe.slices.plan import RecordingPlan
from dualimpl.numba_sim.observe.slices.recording import Cells, Recording, Runs, new_cells
from dualimpl.numba_sim.observe.slices.result import Elements
from dualimpl.numba_sim.observe.slices.steps import by_slot, element_offsets
from dualimpl.tensor import View

_FOLLOWED = sweep.DATA | sweep.STEERS | sweep.STEERED_BEFORE | sweep.NON_FINITE


class Flagged(NamedTuple):
    """Elements of a buffer with their cells, and where in `Inputs.positions` each was loaded."""

    view: View
    offsets: NDArray[np.int64]
    cells: Cells
    site: NDArray[np.int64]

    def only(self, chosen: Any) -> "Flagged":
        return Flagged(self.view, self.offsets[chosen], self.cells[chosen], self.site[chosen])


class Swept(NamedTuple):
    plan: RecordingPlan
    replay: Replay
    buffers: Mapping[int, Cells]
    runs: list[Runs]
    is_complete: bool
    has_all_uses: bool  # if not, a value that seems dropped may have been used by what was not recorded


class Inputs:
    """`flagged` has, by buffer, the elements whose values before the launches swept so far matter."""

    def __init__(self, flagged: dict[int, Flagged], names: dict[int, str]) -> None:
        self.flagged, self.names = flagged, names
        self.positions: list[Position] = []
        self.dropped: list[Elements] = []
        self.loads: list[Elements] = []

    def sweep(self, recording: Recording) -> Swept:
        """Put the flags on a launch's buffers, and sweep them to its start."""
        memory = recording.replay.memory
        buffers = {pointer.buffer: new_cells(memory.sizes[slot]) for slot, pointer in memory.pointers.items()}
        for number in self.flagged.keys() & buffers.keys():
            view, offsets, cells, _ = self.flagged[number]
            for byte in range(view.dtype.itemsize):
                np.put(buffers[number], offsets + byte, cells & _FOLLOWED | sweep.USED, mode="clip")
        runs, ends = list(recording.sweep(buffers)), recording.is_complete
        return Swept(recording.plan, recording.replay, buffers, runs, ends, ends)

    def take_from(self, swept: Swept) -> None:
        plan, replay, buffers, runs, _, has_all_uses = swept
        for number, (view, offsets, site) in self._candidates(buffers, replay, runs).items():
            cells = np.zeros(len(offsets), np.uint32)
            for byte in range(view.dtype.itemsize):
                cell = buffers[number].take(offsets + byte, mode="clip")
                cells = np.maximum(cells, cell) | (cells | cell) & (1 << sweep.LAST_STORE_SHIFT) - 1
            found = Flagged(view, offsets, cells, site)
            self.flagged[number] = found.only(cells & _FOLLOWED != 0)
            unused = cells & (sweep.LOADED | sweep.USED) == sweep.LOADED
            if has_all_uses and unused.any():
                self.dropped.append(self._dropped(number, found.only(unused), plan, replay))

    def _candidates(
        self, buffers: Mapping[int, Cells], replay: Replay, all_runs: Iterable[Runs]
    ) -> dict[int, tuple[View, NDArray[np.int64], NDArray[np.int64]]]:
        """The elements that had flags or were loaded, each with a load. One in the slice is preferred."""
        views = {number: one.view for number, one in self.flagged.items()}
        loads: dict[int, list[tuple[int, Any, Any]]] = defaultdict(list)
        for number in self.flagged.keys() & buffers.keys():
            loads[number].append((1, self.flagged[number].offsets, self.flagged[number].site))
        for runs in all_runs:
            if not runs.operation.site or runs.operation.is_store:
                continue
            nbytes = runs.nbytes
            self.positions.append(replay.build.position(runs.operation.instruction.where))
            for slot, part in by_slot(runs):
                if pointer := replay.memory.pointers.get(slot):
                    view = views.setdefault(pointer.buffer, pointer.view)
                    is_data = part.runs.hits["data"] != 0
                    for rank, chosen in (0, is_data), (2, ~is_data):
                        offsets = element_offsets(view, part.offsets[chosen], nbytes).ravel()
                        loads[pointer.buffer].append(
                            (rank, offsets, np.full(len(offsets), len(self.positions) - 1))
                        )
        candidates = {}
        for number, parts in loads.items():
            for rank, offsets, site in parts:
                if rank == 0 and len(offsets):
                    read = np.sort(offsets, kind="stable")
                    self.loads.append(
                        Elements(self.names[number], number, views[number], read, site, self.positions)
                    )
            parts.sort(key=lambda part: part[0])
            offsets, first = np.unique(np.concatenate([part[1] for part in parts]), return_index=True)
            candidates[number] = views[number], offsets, np.concatenate([part[2] for part in parts])[first]
        return candidates

    def _dropped(self, number: int, unused: Flagged, plan: RecordingPlan, replay: Replay) -> Elements:
        stores, site = unused.cells >> sweep.LAST_STORE_SHIFT, unused.site.copy()
        for store in np.unique(stores[stores > 0]).tolist():
            site[stores == store] = len(self.positions)
            self.positions.append(replay.build.position(plan.operations[store - 1].instruction.where))
        return Elements(self.names[number], number, unused.view, unused.offsets, site, self.positions)

    def elements(self, mask: int, flags: int) -> list[Elements]:
        """The loaded elements that have just these flags among those in `mask`."""
        found = []
        for number, flagged in sorted(self.flagged.items()):
            view, offsets, _, site = flagged.only((flagged.cells & mask == flags) & (flagged.site >= 0))
            if len(offsets):
                found.append(Elements(self.names[number], number, view, offsets, site, self.positions))
        return found
