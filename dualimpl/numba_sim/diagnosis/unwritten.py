"""Elements of an output that no work-item wrote."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Finding, element_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.replay import Outcome, Replay


class Gap(NamedTuple):
    slot: int
    finding: Finding


def padding_bytes(replay: Replay, slot: int) -> NDArray[np.bool_] | np.bool_:
    """Which bytes of a buffer are padding in the struct or 3-vector that its parameter points to."""
    type_, size = replay.build.regions[slot].type, replay.memory.sizes[slot]
    if type_.meaningful == (1 << type_.size) - 1:
        return np.False_
    pattern = np.array([not type_.meaningful >> place & 1 for place in range(type_.size)])
    return np.resize(np.roll(pattern, replay.memory.pointers[slot].start), size)


def find(replay: Replay, outcome: Outcome) -> list[Gap]:
    gaps = []
    for slot, pointer in replay.memory.pointers.items():
        buffer = replay.memory.buffers[slot]
        if pointer.role == "output" and buffer.written and outcome.census(buffer)[1] < buffer.cells:
            written = (outcome.written_bytes(buffer) | padding_bytes(replay, slot)).view(np.uint8)
            missing = np.asarray(~pointer.view.bytes_over(written).all(axis=-1))
            if missing.any():
                gaps.append(Gap(slot, _finding(replay, slot, missing)))
    return gaps


def _finding(replay: Replay, slot: int, missing: NDArray[np.bool_]) -> Finding:
    build, view, count = replay.build, replay.memory.view(slot), int(np.count_nonzero(missing))
    name, index = build.regions[slot].name, tuple(map(int, np.unravel_index(np.argmax(missing), view.shape)))
    stores = (
        number for number, site in enumerate(build.sites) if site.kind > abi.LOAD and slot in site.slots
    )
    position = next(map(build.site_position, stores), None) or build.position(None)
    message = (
        f"no work-item writes {element_name(name, index)}\n"
        f"{count:,} of the {view.size:,} elements of {name} are unwritten"
    )
    return Finding("unwritten_output", message, position, None, name, index, view.offset_of(index), count)
