"""Unsigned wrap-around is legal, so it is shown only where it went into an address that is at fault."""

import struct
from collections.abc import Iterable

from dualimpl.findings import Finding, work_item_name
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.diagnosis.control import OPERATORS
from dualimpl.numba_sim.diagnosis.fault import Fault
from dualimpl.numba_sim.instrument.analysis import Site
from dualimpl.numba_sim.instrument.pointers import unsigned_arithmetic_behind
from dualimpl.numba_sim.log import Log
from dualimpl.numba_sim.replay import Replay

_ADDRESS_FAULTS = (abi.OUT_OF_BOUNDS, abi.BAD_SUBSCRIPT, abi.STRAY_WRITE, abi.DATA_RACE)
_CAPACITY = 1 << 12


def explain(replay: Replay, faults: list[Fault], unwritten_slots: list[int]) -> list[Finding]:
    faults = [fault for fault in faults if fault.kind in _ADDRESS_FAULTS]
    items = {fault.item for fault in faults}
    for race in (fault.record for fault in faults if fault.kind == abi.DATA_RACE):
        items.add(race.other_group * replay.grid.group_size + race.other_item)
    findings = _wraps(replay, _behind(replay, [fault.site for fault in faults]), items)

    sites = [
        site for site in replay.build.sites if site.kind > abi.LOAD and set(site.slots) & set(unwritten_slots)
    ]
    # A run of a few groups cannot show that a 32-bit index fell short of a huge buffer in any other way.
    huge = {slot for slot, size in enumerate(replay.memory.sizes) if size > 1 << 32 and replay.memory.sparse}
    sites += [site for site in replay.build.sites if huge.intersection(site.slots)]
    known = {finding.position for finding in findings}
    products = [one for one in _behind(replay, sites) if one.detail == "mul" and one.type == "i32"]
    return findings + [finding for finding in _wraps(replay, products, ()) if finding.position not in known]


def _behind(replay: Replay, sites: list[Site]) -> list[Instruction]:
    if not sites:
        return []
    analysis = replay.build.analysis
    addresses = [site.instruction.operands[0] for site in sites]
    operations = unsigned_arithmetic_behind(analysis.kernel.body, addresses, analysis.variables.places)
    # Adding a negative int to a size_t wraps around by design.
    return [one for one in operations if one.type == "i32" or one.detail == "sub"]


def _wraps(replay: Replay, operations: list[Instruction], items: Iterable[int]) -> list[Finding]:
    if not operations:
        return []
    operations = sorted(operations, key=lambda one: one.result)
    log = Log(_CAPACITY, 16 * _CAPACITY, items=list(items))
    with replay.memory.keeping_results():
        replay.run(log, logged_wraps=frozenset(one.result for one in operations))
    findings: dict[tuple[str, int, int], Finding] = {}
    for event in log.events[log.events["kind"] == abi.WRAP]:
        operation, (left, right) = operations[event["site"]], struct.unpack("<QQ", log.payload(event))
        bits, global_id = int(operation.type[1:]), replay.grid.global_id(int(event["item"]))
        result = {"add": left + right, "sub": left - right, "mul": left * right}[operation.detail] % (
            1 << bits
        )
        message = (
            f"{work_item_name(global_id)} computes {left} {OPERATORS[operation.detail]} {right}, "
            f"which wraps around to {result} in {bits} unsigned bits, and uses it in an address"
        )
        position = replay.build.position(operation.where)
        key = position.file, position.line, position.column
        findings.setdefault(key, Finding("integer_overflow", message, position, global_id))
    return list(findings.values())
