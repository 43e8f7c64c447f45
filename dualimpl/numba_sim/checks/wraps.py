"""Unsigned wrap-around is legal, so it is shown only where it caused another finding.

That is, its result must go into the address by plain arithmetic, and the exact result must have led to a
place that is no farther from the buffer. A hash or a random number meets neither condition.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dualimpl.findings import KINDS, Finding, work_item_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import Types, integer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.overflow import SYMBOLS, may_overflow, overflowing
from dualimpl.numba_sim.compile.hooks import Probe
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.unit import Check, Inquiry

_CAPACITY = 1 << 12
_DROPPED_BITS = 2.0**-32


class _Target(NamedTuple):
    """An address that is at fault, where it led, and the size of its region."""

    address: str
    offset: int
    size: int

    def distance(self, offset: float) -> float:
        return max(-offset, offset - self.size + 1, 0)


class _Influence(NamedTuple):
    """`scale` is how many bytes the address moves when an operation's result does by one."""

    target: _Target
    scale: float

    def explains(self, lost: int) -> bool:
        actual = self.target.offset
        return self.target.distance(actual + lost * self.scale) <= self.target.distance(actual)


class UnsignedArithmetic(ir.Binary):
    """One of the user's, and not of a builtin."""


def mark(one: ir.Binary, _: FunctionContext) -> list[ir.Instruction]:
    return [one.as_a(UnsignedArithmetic) if may_overflow(one) and not one.is_signed else one]


class WrapLogger(Probe):
    """Logs the operands of an operation that wraps around. Its settings name the results to watch."""

    def before(self, one: ir.Instruction) -> None:
        out, watched = self.out, self.variant.settings
        assert isinstance(watched, tuple)
        if isinstance(one, UnsignedArithmetic) and one.result in watched:
            with out.rarely(overflowing(out, one)[1]):
                operands = out.state_field("value")
                for offset, value in zip((0, 8), one.operands, strict=True):
                    out.do(
                        f"store i64 {out.word(one.type, value, signed=False)}, ptr {out.at(operands, offset)}"
                    )
                out.runtime("log_event", abi.WRAP, watched.index(one.result), 16, out.word("ptr", operands))


def investigate(inquiry: Inquiry) -> None:
    replay, memory = inquiry.replay, inquiry.replay.memory
    if inquiry.outcome.stop != abi.RUNNING or not (
        inquiry.findings or inquiry.more_findings or memory.partial
    ):
        return
    targets, items = [], set()
    for fault, finding in inquiry.findings.items():
        if KINDS[fault.kind].about_an_address and finding.byte_offset is not None and fault.site.operands:
            size = memory.sizes[fault.record.slot] if fault.record.slot else 0
            targets.append(_Target(fault.site.operands[0], finding.byte_offset, size))
            items.add(fault.item)
            items.update(replay.grid.number(other) for other in [finding.other_global_id] if other)
    findings = _wraps(replay, _influences(replay, targets), items)

    unwritten = {one.argument for one in inquiry.more_findings if one.kind == "unwritten_output"}
    outputs = {slot for slot in memory.pointers if replay.build.regions[slot].name in unwritten}
    # A run of a few groups cannot show that a 32-bit index fell short of a huge buffer in any other way.
    huge = {slot for slot, size in enumerate(memory.sizes) if size > 1 << 32 and memory.partial}
    targets = [
        _Target(one.operands[0], 0, memory.sizes[slot])
        for one in (replay.build.accesses if outputs or huge else ())
        for slot in one.slots
        if slot in huge or (slot in outputs and one.kind > abi.LOAD)
    ]
    products = {
        one: effects for one, effects in _influences(replay, targets).items() if one.operator == "mul"
    }
    known = {finding.position for finding in findings}
    findings += [finding for finding in _wraps(replay, products, ()) if finding.position not in known]
    inquiry.more_findings += findings


def _influences(replay: Replay, targets: list[_Target]) -> dict[UnsignedArithmetic, list[_Influence]]:
    """The unsigned operations that some addresses are computed from."""
    found: dict[UnsignedArithmetic, list[_Influence]] = defaultdict(list)
    if not targets:
        return found
    analysis = replay.build.analysis
    body, places, types = analysis.kernel.body, analysis.variables.places, analysis.kernel.types
    definitions, stored = {one.result: one for one in body if one.result}, defaultdict(list)
    for one in body:
        if isinstance(one, ir.Store) and one.operands[0] in places:
            stored[places[one.operands[0]]].append(one.operands[1])
    for target in targets:
        pending, seen = [(target.address, 1.0)], set()
        while pending:
            value, scale = pending.pop()
            step = definitions.get(value)
            if not step or step in seen:
                continue
            seen.add(step)
            # A 64-bit wrap-around cannot move an address, unless some of its bits are dropped on the way.
            if isinstance(step, UnsignedArithmetic) and (step.type == "i32" or abs(scale) < 1):
                found[step].append(_Influence(target, scale))
            if isinstance(step, ir.Load):
                pending += [(source, scale) for source in stored[places.get(step.operands[0], ("", 0))]]
            else:
                factors = zip(step.operands, _factors(step, types), strict=False)
                pending += [(operand, scale * factor) for operand, factor in factors if factor]
    return found


def _factors(one: ir.Instruction, types: Types) -> list[float]:
    """How far the result moves when each operand does by one. An unknown factor is taken to be small."""
    constants = [integer(operand) for operand in one.operands]
    if isinstance(one, ir.ElementPointer):
        indices = [index or 0 for index in constants[1:]]
        stepped = ([*indices[:place], 1, *indices[place + 1 :]] for place in range(len(indices)))
        moves = (
            0
            if constant is not None
            else types.offset(one.indexed, step) - types.offset(one.indexed, indices)
            for constant, step in zip(constants[1:], stepped, strict=True)
        )
        return [1, *moves]
    if isinstance(one, ir.Cast):
        if one.operator == "trunc":
            return [_DROPPED_BITS] if one.type == "i32" else []
        return [] if "fp" in one.operator else [1]
    if not isinstance(one, ir.Binary):
        return [0, 1, 1] if isinstance(one, ir.Select) else []
    left, right = constants
    shifted = 2.0 ** ((right or 0) % 64)
    if one.operator in ("lshr", "ashr", "udiv", "sdiv"):
        return [1 / (shifted if "sh" in one.operator else right) if right else _DROPPED_BITS]
    return {
        "add": [1.0, 1.0],
        "sub": [1.0, -1.0],
        "mul": [right or 1.0, left or 1.0],
        "shl": [shifted],
    }.get(one.operator, [])


def _wraps(
    replay: Replay, influences: dict[UnsignedArithmetic, list[_Influence]], items: Iterable[int]
) -> list[Finding]:
    if not influences:
        return []
    operations, log = list(influences), Log(_CAPACITY, 16 * _CAPACITY, items=list(items))
    with replay.memory.keeping_results():
        replay.run(log, WrapLogger, tuple(one.result for one in operations))
    findings: dict[tuple[str, int, int], Finding] = {}
    for event in log.events[log.events["kind"] == abi.WRAP]:
        operation, (left, right) = operations[event["site"]], struct.unpack("<QQ", log.payload(event))
        bits, global_id = int(operation.type[1:]), replay.grid.global_id(int(event["item"]))
        exact = {"add": left + right, "sub": left - right, "mul": left * right}[operation.operator]
        wrapped = exact % (1 << bits)
        if not any(influence.explains(exact - wrapped) for influence in influences[operation]):
            continue
        message = (
            f"{work_item_name(global_id)} computes {left} {SYMBOLS[operation.operator]} {right}, "
            f"which wraps around to {wrapped} in {bits} unsigned bits, and uses it in an address"
        )
        position = replay.build.position(operation.where)
        key = position.file, position.line, position.column
        findings.setdefault(key, Finding("integer_overflow", message, position, global_id))
    return list(findings.values())


CHECK = Check(kind="integer_overflow", marks={ir.Binary: mark}, investigate=investigate)
