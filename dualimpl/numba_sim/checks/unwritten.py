"""Every element of an output must be written."""

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Finding, element_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.unit import Check, Inquiry


def padding_bytes(replay: Replay, slot: int, offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of a buffer's bytes are padding in the struct or 3-vector that its parameter points to."""
    type_ = replay.build.regions[slot].type
    pattern = np.array([not type_.meaningful >> place & 1 for place in range(type_.size)] or [False])
    return pattern[(offsets - replay.memory.pointers[slot].start) % pattern.size]


def _padding(replay: Replay, slot: int) -> NDArray[np.bool_]:
    element = np.arange(replay.build.regions[slot].type.size or 1)
    return np.resize(padding_bytes(replay, slot, element), replay.memory.sizes[slot])


def investigate(inquiry: Inquiry) -> None:
    replay, outcome = inquiry.replay, inquiry.outcome
    if outcome.stop != abi.RUNNING or replay.memory.partial:
        return
    for slot, pointer in replay.memory.pointers.items():
        buffer = replay.memory.buffers[slot]
        if pointer.role == "output" and buffer.written and not outcome.wrote_all(buffer):
            written = (outcome.written_bytes(buffer) | _padding(replay, slot)).view(np.uint8)
            missing = np.asarray(~pointer.view.bytes_over(written).all(axis=-1))
            if missing.any() and inquiry.wanted(finding := _finding(replay, slot, missing)):
                inquiry.more_findings.append(finding)


def _finding(replay: Replay, slot: int, missing: NDArray[np.bool_]) -> Finding:
    build, view, count = replay.build, replay.memory.view(slot), int(np.count_nonzero(missing))
    name, index = build.regions[slot].name, tuple(map(int, np.unravel_index(np.argmax(missing), view.shape)))
    stores = (one.site for one in build.accesses if one.kind > abi.LOAD and slot in one.slots)
    position = next(map(build.site_position, stores), None) or build.position(None)
    message = (
        f"no work-item writes {element_name(name, index)}\n"
        f"{count:,} of the {view.size:,} elements of {name} are unwritten"
    )
    return Finding("unwritten_output", message, position, None, name, index, view.offset_of(index), count)


CHECK = Check(kind="unwritten_output", investigate=investigate)
