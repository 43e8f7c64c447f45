"""The elements that one work-item loaded."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.explain import elements
from dualimpl.conformance.explain.elements import Integers
from dualimpl.conformance.explain.mismatch import MOST_READS
from dualimpl.conformance.job import Operand, Stage
from dualimpl.findings import Position
from dualimpl.numba_sim.results import AccessLog
from dualimpl.ranges import Element


@dataclass(frozen=True, slots=True)
class LoadedElement:
    """One element, at `offset`, of an access to the bytes in `span`."""

    operand: Operand
    offset: int
    span: range
    position: Position
    region: str  # empty for one of the operand's own elements
    in_buffer: bool


class Loads:
    def __init__(self, stage: Stage, log: AccessLog, rows: NDArray[np.intp]) -> None:
        self._stage, self._log, self._rows = stage, log, rows[-MOST_READS:]

    @property
    def are_all(self) -> bool:
        """Whether none had to be left out."""
        pieces = sum(len(offsets) for _, _, offsets in self._by_operand())
        return pieces < MOST_READS

    def elements(self) -> list[Element]:
        """Each once, in the order of their first loads."""
        found: list[tuple[int, Element]] = []
        for operand, rows, offsets in self._by_operand():
            axes = [axis.tolist() for axis in operand.view.coordinate(offsets)]
            indices = zip(*axes, strict=True) if axes else [()] * len(rows)
            found += zip(rows.tolist(), zip(repeat(operand.name), indices), strict=True)
        return list(dict.fromkeys(element for _, element in sorted(found)))[-MOST_READS:]

    def giving(self, value: Any) -> LoadedElement | None:
        """The latest load that gave `value`, or else the only load if it left its buffer."""
        wanted = np.frombuffer(value.tobytes(), np.uint8)
        loads = []
        for operand, rows, offsets in self._by_operand():
            buffer = self._stage.memory[operand.pointer.buffer]
            inside = (offsets >= 0) & (offsets + len(wanted) <= len(buffer))
            gives = ~inside & (len(self._rows) == 1)
            if operand.view.dtype.itemsize == len(wanted):
                gives[inside] = (buffer[offsets[inside, None] + np.arange(len(wanted))] == wanted).all(axis=1)
            loads += [
                (rows[n], self._load(operand, rows[n], offsets[n], inside[n]))
                for n in np.flatnonzero(gives)[-1:]
            ]
        return max(loads, key=lambda entry: entry[0])[1] if loads else None

    def _load(self, operand: Operand, row: int, offset: int, in_buffer: bool) -> LoadedElement:
        log, view = self._log, operand.view
        if not in_buffer:
            region = "outside the buffer"
        else:
            region = (
                "" if view.holds(int(offset)) else "padding" if view.padding else "not one of its elements"
            )
        span = range(log.byte_offset[row], log.byte_offset[row] + log.nbytes[row])
        return LoadedElement(
            operand, int(offset), span, log.positions[log.site[row]], region, bool(in_buffer)
        )

    def _by_operand(self) -> Iterator[tuple[Operand, NDArray[np.intp], Integers]]:
        """Each operand, with the row of the log and the offset of every element that was loaded of it."""
        log, slots = self._log, self._log.argument[self._rows]
        for slot in np.unique(slots).tolist():
            if operand := self._stage.job.operand_at(self._stage.launch, slot):
                rows = self._rows[slots == slot]
                access, offsets = elements.split(operand, log.byte_offset[rows], log.nbytes[rows])
                yield operand, rows[access[-MOST_READS:]], offsets[-MOST_READS:]
