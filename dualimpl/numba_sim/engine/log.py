"""Asks a run to log events, and reads them back."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.engine.workspace import Workspace

_EVENT = np.dtype(abi.Event)


class Log:
    """An observer. `kinds` gives the accesses to log by slot, and `items` the only work-items to log."""

    def __init__(
        self,
        capacity: int,
        payload_capacity: int = 0,
        kinds: Mapping[int, int] | None = None,
        items: Collection[int] = (),
        *,
        barriers: bool = False,
        window: tuple[int, int] | None = None,
    ) -> None:
        self._events = sparse_zeros(capacity * _EVENT.itemsize).view(_EVENT)
        self._payload = sparse_zeros(payload_capacity)
        self._focus = np.array(sorted(items), np.int64)
        self._kinds, self._barriers, self._window = kinds or {}, barriers, window or (-1 << 63, (1 << 63) - 1)

    def __call__(self, workspace: Workspace) -> None:
        self._state = state = workspace.state
        state.log, state.log_capacity = address_of(self._events), self._events.size
        state.payload, state.payload_capacity = address_of(self._payload), self._payload.size
        state.focus, state.focus_count = address_of(self._focus), self._focus.size
        state.log_barriers = self._barriers
        state.log_from, state.log_until = self._window
        for slot, kinds in self._kinds.items():
            workspace.watch(slot).logged = kinds

    @property
    def events(self) -> NDArray[Any]:
        return self._events[: self._state.log_size]

    def payload(self, event: Any) -> bytes:
        start = int(event["payload"])
        return self._payload[start : start + int(event["nbytes"])].tobytes() if start >= 0 else b""
