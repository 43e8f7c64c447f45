"""Which bytes of an allocation hold a value, from one command to the next.

A kernel may copy undefined bytes about. It is a fault only when the host reads them back.
"""

from dataclasses import dataclass, field

import numpy as np

from dualimpl.driver.observations import Observation
from dualimpl.driver.regions import Rectangle
from dualimpl.numba_sim.abi import COPIED_UNDEFINED, DEFINED, STORED_UNDEFINED
from dualimpl.numba_sim.engine.scratch import sparse_zeros
from dualimpl.tensor import Bytes

_SCAN_BYTES = 1 << 18


@dataclass(eq=False)
class Definedness:
    """`stored` has what to report if the host reads bytes that are STORED_UNDEFINED or COPIED_UNDEFINED."""

    size: int
    is_complete: bool = False
    stored: dict[int, Observation] = field(default_factory=dict)
    _states: Bytes | None = None
    _known_gap: int = 0

    def states(self) -> Bytes | None:
        """One state for each byte, or None if all are defined."""
        return None if self.is_complete else self._allocated()

    def after_launch(self, start: int, states: Bytes | None, stored: Observation | None) -> None:
        """`states` is a part of these, or else a new array if all were defined before the launch."""
        if states is None:
            return
        if self.is_complete:
            self._allocated()[start : start + states.size] = states
            self.is_complete = False
        if stored:
            self.stored[COPIED_UNDEFINED if stored.kind == "uninitialized_copy" else STORED_UNDEFINED] = (
                stored
            )
        self._settle()

    def define(self, region: Rectangle) -> None:
        if region.size == self.size:
            self._complete()
        elif not self.is_complete:
            region.of(self._allocated())[...] = DEFINED
            self._settle()

    def copy(self, region: Rectangle, source: "Definedness", origin: Rectangle) -> None:
        if source.is_complete:
            self.define(region)
            return
        target = region.of(self._allocated())
        target[...] = origin.of(source._allocated()).reshape(target.shape)
        self.is_complete, self.stored = False, self.stored | source.stored
        self._settle()

    def first(self, region: Rectangle, state: int) -> int | None:
        """The first byte of a region that is in `state`."""
        if self.is_complete:
            return None
        matches = region.of(self._allocated()) == state
        if not matches.any():
            return None
        slice_, row, column = np.unravel_index(matches.argmax(), matches.shape)
        return int(region.start + slice_ * region.slice_pitch + row * region.row_pitch + column)

    def _settle(self) -> None:
        """Drop the states once all are DEFINED. The search goes on from the last gap that it found."""
        states = self._states
        if states is None or states[self._known_gap] != DEFINED:
            return
        for start in (
            *range(self._known_gap, self.size, _SCAN_BYTES),
            *range(0, self._known_gap, _SCAN_BYTES),
        ):
            gaps = states[start : start + _SCAN_BYTES] != DEFINED
            if gaps.any():
                self._known_gap = start + int(gaps.argmax())
                return
        self._complete()

    def _allocated(self) -> Bytes:
        if self._states is None:
            self._states = (
                sparse_zeros(self.size) if self.size > _SCAN_BYTES else np.zeros(self.size, np.uint8)
            )
            if self.is_complete:
                self._states.fill(DEFINED)
        return self._states

    def _complete(self) -> None:
        self.is_complete, self._states, self.stored = True, None, {}
