"""A kernel's printf calls: each logs its arguments, and the text is made once the run is over."""

import ctypes

from dualimpl.frontend.ir.instruction import Call, Instruction
from dualimpl.numba_sim import abi, printf
from dualimpl.numba_sim.compile.hooks import Instrumentation
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Checked
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.replay import Replay


class Print(Checked):
    needs_one_thread = True

    def emit(self, out: Writer) -> None:
        sizes = [out.types[type_].accessed for type_ in self.types]
        packed = out.variable(f"[{sum(sizes)} x i8]")
        for place in range(len(sizes)):
            out.do(f"store {self.typed(place)}, ptr {out.at(packed, sum(sizes[:place]))}, align 1")
        out.runtime("log_event", abi.PRINT, self.site, sum(sizes), out.word("ptr", packed))
        if self.result:
            out.do(f"{self.result} = add i32 0, 0")


def _mark(call: Call, _: FunctionContext) -> list[Instruction]:
    if call.callee != "@printf":
        return [call]
    return [Print(call.result, call.type, call.types, call.operands, where=call.where)]


PRINTING = Instrumentation(marks={Call: _mark})


def print_log() -> Log:
    return Log(capacity=1 << 20, payload_capacity=1 << 26)


def printed(replay: Replay, outcome: Outcome, log: Log) -> str:
    types, text = replay.build.analysis.kernel.types, []
    for event in log.events:
        packed, arguments = log.payload(event), list[bytes | str]()
        for type_ in replay.build.sites[event["site"]].types:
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
