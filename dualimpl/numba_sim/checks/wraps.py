"""Unsigned wrap-around is legal, so it is shown only where it went into an address that is at fault."""

import struct
from collections import defaultdict
from collections.abc import Iterable

from dualimpl.findings import KINDS, Finding, work_item_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.overflow import SYMBOLS, may_overflow, overflowing
from dualimpl.numba_sim.compile.hooks import Probe
from dualimpl.numba_sim.compile.prepare import Scope
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.unit import Check, Inquiry

_CAPACITY = 1 << 12


class UnsignedArithmetic(ir.Binary):
    """One of the user's, and not of a builtin."""


def mark(one: ir.Binary, _: Scope) -> list[ir.Instruction]:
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
    faults = [fault for fault in inquiry.findings if KINDS[fault.kind].about_an_address]
    items = {fault.item for fault in faults}
    others = (inquiry.findings[fault].other_global_id for fault in faults)
    items.update(replay.grid.number(other) for other in others if other)
    findings = _wraps(replay, _behind(replay, [fault.site for fault in faults]), items)

    unwritten = {one.argument for one in inquiry.more_findings if one.kind == "unwritten_output"}
    outputs = {slot for slot in memory.pointers if replay.build.regions[slot].name in unwritten}
    sites = [one for one in replay.build.accesses if one.kind > abi.LOAD and outputs.intersection(one.slots)]
    # A run of a few groups cannot show that a 32-bit index fell short of a huge buffer in any other way.
    huge = {slot for slot, size in enumerate(memory.sizes) if size > 1 << 32 and memory.partial}
    sites += [one for one in replay.build.accesses if huge.intersection(one.slots)]
    known = {finding.position for finding in findings}
    products = [one for one in _behind(replay, sites) if one.operator == "mul" and one.type == "i32"]
    findings += [finding for finding in _wraps(replay, products, ()) if finding.position not in known]
    inquiry.more_findings += findings


def _behind(replay: Replay, sites: Iterable[ir.Instruction]) -> list[UnsignedArithmetic]:
    """The unsigned operations that the addresses of some sites are computed from."""
    pending = [site.operands[0] for site in sites]
    if not pending:
        return []
    body, places = replay.build.analysis.kernel.body, replay.build.analysis.variables.places
    definitions, stored = {one.result: one for one in body if one.result}, defaultdict(list)
    for one in body:
        if isinstance(one, ir.Store) and one.operands[0] in places:
            stored[places[one.operands[0]]].append(one.operands[1])
    seen = set()
    while pending:
        step = definitions.get(pending.pop())
        if step and step not in seen:
            seen.add(step)
            pending += (
                stored[places.get(step.operands[0], ("", 0))] if isinstance(step, ir.Load) else step.operands
            )
    operations = [one for one in body if isinstance(one, UnsignedArithmetic) and one in seen]
    # Adding a negative int to a size_t wraps around by design.
    return [one for one in operations if one.type == "i32" or one.operator == "sub"]


def _wraps(replay: Replay, operations: list[UnsignedArithmetic], items: Iterable[int]) -> list[Finding]:
    if not operations:
        return []
    log = Log(_CAPACITY, 16 * _CAPACITY, items=list(items))
    with replay.memory.keeping_results():
        replay.run(log, WrapLogger, tuple(one.result for one in operations))
    findings: dict[tuple[str, int, int], Finding] = {}
    for event in log.events[log.events["kind"] == abi.WRAP]:
        operation, (left, right) = operations[event["site"]], struct.unpack("<QQ", log.payload(event))
        bits, global_id = int(operation.type[1:]), replay.grid.global_id(int(event["item"]))
        exact = {"add": left + right, "sub": left - right, "mul": left * right}[operation.operator]
        message = (
            f"{work_item_name(global_id)} computes {left} {SYMBOLS[operation.operator]} {right}, "
            f"which wraps around to {exact % (1 << bits)} in {bits} unsigned bits, and uses it in an address"
        )
        position = replay.build.position(operation.where)
        key = position.file, position.line, position.column
        findings.setdefault(key, Finding("integer_overflow", message, position, global_id))
    return list(findings.values())


CHECK = Check(kind="integer_overflow", marks={ir.Binary: mark}, investigate=investigate)
