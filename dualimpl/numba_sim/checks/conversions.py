"""A float that becomes an integer without `_sat` must be in the integer's range.

One that is not saturates here, but devices disagree. Working code often converts a lane or a value that it
then throws away, so the launch is run again with the opposite result, and it is a fault only if that shows.
"""

import struct
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from dualimpl.findings import KINDS, Finding, Position
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import vector, with_lanes
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.builtins.conversions import NAME, ROUNDERS
from dualimpl.numba_sim.compile.builtins.overloads import Type, demangle
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Checked
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.printing import Print, print_log, printed
from dualimpl.numba_sim.unit import Check, Fault, Inquiry, fault_code

_INTEGERS = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}
_ALTERED_SHORTCUT = 64  # an altered run may loop for ever, so it gets only this part of the step limit


@dataclass(eq=False)
class Converted(ir.Cast, Checked):
    """Passes on its first operand, which was converted from the second."""

    target: Type
    rounding: str  # the function, unless it truncates
    depends_on_operands_alone = True

    def emit_unchecked(self, out: Writer) -> None:
        out.do(str(self))

    def emit(self, out: Writer) -> None:
        flags, invalid = with_lanes(self.type, "i1"), self._is_invalid(out)
        any_invalid = out.reduce("or", flags, invalid)
        if out.proved_sites:  # a call would keep this code from being vectorised, so a replay finds the site
            out.add_to(out.counter("invalid_conversions"), out.let(f"zext i1 {any_invalid} to i64"))
            self.emit_unchecked(out)
            return
        result = out.variable(self.type)
        out.do(f"store {self.typed(0)}, ptr {result}, align 1")
        with out.rarely(any_invalid):
            with out.first_fault(self.site, INVALID_CONVERSION):
                out.report(INVALID_CONVERSION, self.site, self._first_invalid(out, invalid))
            table = out.state("altered_conversions", "ptr")
            with out.rarely(out.let(f"icmp ne ptr {table}, null")):
                is_altered = out.splat(flags, out.let(f"load i1, ptr {out.at(table, self.site)}"))
                flipped = out.let(
                    f"sext {flags} {out.let(f'and {flags} {invalid}, {is_altered}')} to {self.type}"
                )
                out.do(
                    f"store {self.type} {out.let(f'xor {self.typed(0)}, {flipped}')}, ptr {result}, align 1"
                )
        out.do(f"{self.result} = load {self.type}, ptr {result}, align 1")

    def _is_invalid(self, out: Writer) -> str:
        type_, value = self.types[1], self.operands[1]
        if vector(type_)[1] == "half":
            type_ = with_lanes(type_, "float")
            value = out.let(f"fpext {self.typed(1)} to {type_}")
        if self.rounding:
            value = out.let(f"call {type_} @llvm.{self.rounding}({type_} {value})")
        lanes, lane = vector(type_)
        least, greatest = self.target.range

        def compare(predicate: str, bound: int) -> str:
            constant = f"0x{struct.pack('>d', bound).hex()}"
            return out.let(
                f"fcmp {predicate} {type_} {value}, {f'splat ({lane} {constant})' if lanes else constant}"
            )

        is_exact = least.bit_length() <= (24 if lane == "float" else 53)  # whether the float can be least - 1
        too_small = compare("ule", least - 1) if is_exact else compare("ult", least)
        return out.let(f"or {with_lanes(type_, 'i1')} {too_small}, {compare('oge', greatest + 1)}")

    def _first_invalid(self, out: Writer, invalid: str) -> str:
        """The float's bits, as those of a double."""
        (lanes, lane), value = vector(self.types[1]), self.operands[1]
        if lanes:
            bits = out.let(f"bitcast <{lanes} x i1> {invalid} to i{lanes}")
            first = out.let(f"call i{lanes} @llvm.cttz(i{lanes} {bits}, i1 false)")
            value = out.let(f"extractelement {self.typed(1)}, i{lanes} {first}")
        if lane != "double":
            value = out.let(f"fpext {lane} {value} to double")
        return out.let(f"bitcast double {value} to i64")


def _checked(one: ir.Instruction, target: Type, rounding: str = "") -> list[ir.Instruction]:
    unchecked = one.renamed(f"{one.result}.unchecked", one.operands, one.where)
    types, operands = [one.type, one.types[0]], [unchecked.result, one.operands[0]]
    return [
        unchecked,
        Converted(one.result, one.type, types, operands, "bitcast", target, rounding, where=one.where),
    ]


def mark_cast(cast: ir.Cast, _: FunctionContext) -> list[ir.Instruction]:
    name = _INTEGERS.get(vector(cast.type)[1]) if cast.operator in ("fptosi", "fptoui") else None
    return _checked(cast, Type("u" * (cast.operator == "fptoui") + name)) if name else [cast]


def mark_call(call: ir.Call, _: FunctionContext) -> list[ir.Instruction]:
    overload = demangle(call.callee[1:]) if "convert_" in call.callee else None
    name = overload and len(overload.parameters) == 1 and NAME.fullmatch(overload.name)
    if not (overload and name) or name[2] or Type(name[1]).is_float or not overload.parameters[0].is_float:
        return [call]
    return _checked(call, Type(name[1]), ROUNDERS.get(name[3], ""))


def investigate(inquiry: Inquiry) -> None:
    replay = inquiry.replay
    if not (inquiry.outcome.invalid_conversions or inquiry.faults(INVALID_CONVERSION)):
        return
    replay.memory.back_up(everything=True)  # or one run's stray writes would show in the next
    with replay.memory.keeping_results():
        outcome, usual = _run(replay, ())
        suspects: dict[Position, list[Fault]] = defaultdict(list)
        for record in outcome.faults:
            if record.code == INVALID_CONVERSION and inquiry.wanted(
                (fault := Fault(replay, record)).described()
            ):
                suspects[replay.build.site_position(record.site)].append(fault)
        guilty = (
            _those_that_show(replay, list(suspects.values()), usual)
            if outcome.stop == abi.RUNNING
            else suspects.values()
        )
    for fault in inquiry.faults(INVALID_CONVERSION):
        del inquiry.findings[fault]
    inquiry.findings.update((fault, fault.described()) for faults in guilty for fault in faults)


def _those_that_show(replay: Replay, suspects: list[list[Fault]], usual: bytes) -> list[list[Fault]]:
    """Each suspect is the faults at one position. Halves are tried together, since few are guilty."""
    if (
        not suspects
        or _run(replay, [fault.record.site for faults in suspects for fault in faults])[1] == usual
    ):
        return []
    if len(suspects) == 1:
        return suspects
    halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    return [faults for half in halves for faults in _those_that_show(replay, half, usual)] or suspects


def _run(replay: Replay, altered: Collection[int]) -> tuple[Outcome, bytes]:
    """With some sites altered. The digest is of all that the run shows."""
    table = np.zeros(replay.build.layout.site_count, np.uint8)
    table[list(altered)] = 1
    log = print_log() if Print in replay.build.site_kinds else None

    def observe(workspace: Workspace) -> None:
        workspace.state.altered_conversions = address_of(table)
        workspace.state.step_limit //= _ALTERED_SHORTCUT if altered else 1
        if log:
            log(workspace)

    outcome = replay.run(observe, threaded=not log)
    harm = [(one.site, one.count) for one in outcome.faults if KINDS[Fault(replay, one).kind].harmful]
    digest = sha256(repr((sorted(harm), printed(replay, outcome, log) if log else "")).encode())
    for buffer in replay.memory.written:
        written = outcome.ranges(buffer, abi.STORE | abi.ATOMIC)
        digest.update(written.tobytes())
        for part in buffer.reached() if written.size else ():
            digest.update(buffer.data[part].data)
    return outcome, digest.digest()


def wording(fault: Fault) -> Finding:
    (value,) = struct.unpack("d", struct.pack("q", fault.record.a))
    target, in_a_lane = fault.site.target, " in a lane of a vector" * bool(vector(fault.site.type)[0])
    return fault.finding(
        f"{fault.who} converts {value:.9g} to {target}{in_a_lane}, which cannot hold it\n"
        f"devices disagree on the result; convert_{target}_sat gives the same on all"
    )


INVALID_CONVERSION = fault_code("invalid_conversion", wording)
CHECK = Check(
    kind="invalid_conversion", marks={ir.Cast: mark_cast, ir.Call: mark_call}, investigate=investigate
)
