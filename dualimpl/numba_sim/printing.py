"""The text of a run's printf calls."""

import ctypes

from dualimpl.numba_sim import abi, printf
from dualimpl.numba_sim.log import Log
from dualimpl.numba_sim.replay import Outcome, Replay


def print_log() -> Log:
    return Log(capacity=1 << 20, payload_capacity=1 << 26)


def printed(replay: Replay, outcome: Outcome, log: Log) -> str:
    types, text = replay.build.analysis.kernel.types, []
    for event in log.events:
        packed, arguments = log.payload(event), list[bytes | str]()
        for type_ in replay.build.sites[event["site"]].instruction.types:
            value, packed = packed[: types[type_].accessed], packed[types[type_].accessed :]
            string = (
                _string(replay, outcome, int.from_bytes(value, "little")) if type_.startswith("ptr") else None
            )
            arguments.append(value if string is None else string)
        if isinstance(arguments[0], str):
            text.append(printf.render(arguments[0], arguments[1:]))
    return "".join(text)


def _string(replay: Replay, outcome: Outcome, pointer: int) -> str | None:
    """The text that a pointer into a `__constant` variable leads to."""
    slot = pointer >> abi.SLOT_SHIFT
    if slot not in outcome.code.initial:
        return None
    contents = ctypes.string_at(outcome.code.initial[slot], replay.memory.sizes[slot])
    return contents[max(pointer - abi.origin(slot), 0) :].partition(b"\0")[0].decode(errors="replace")
