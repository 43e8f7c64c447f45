"""A subscript must stay in its own array or vector. A variable's ends say nothing about `tile[0][17]`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from dualimpl.findings import Finding, element_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import array_length, integer, vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.lanes import LanePointer
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Inspection, KnownRanges
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Check, Fault, fault_code

_ACCESSING_BUILTIN = re.compile(r"@_Z\d+(atom|vload|vstore|sincos|fract|frexp|modf|remquo|lgamma_r)")


@dataclass(eq=False)
class Subscript(Inspection):
    """Its operands are the address that is accessed, and one of the indices that led there."""

    length: int
    of: str = "an array"

    def cannot_fail(self, ranges: KnownRanges) -> bool:
        indices = ranges.operand_bounds(self, 1, signed=True)
        return indices is not None and 0 <= indices[0] <= indices[1] < self.length

    def emit(self, out: Writer) -> None:
        index = out.word(self.types[1], self.operands[1])
        with out.rarely(out.let(f"icmp uge i64 {index}, {self.length}")):
            out.report(BAD_SUBSCRIPT, self.site, index, out.word(self.types[0], self.operands[0]))


def mark(one: ir.Instruction, scope: FunctionContext) -> list[ir.Instruction]:
    return _with_checks(one, one.operands[: 2 if isinstance(one, ir.Copy) else 1], scope)


def mark_call(call: ir.Call, scope: FunctionContext) -> list[ir.Instruction]:
    """Some builtins access what their pointers point to, and a call reads a struct that it passes."""
    is_access = _ACCESSING_BUILTIN.match(call.callee)
    addresses = [
        address
        for address, type_, align in zip_longest(call.operands, call.types, call.aligns)
        if type_.startswith("ptr") and (is_access or (align > 1 and type_ == "ptr"))
    ]
    return _with_checks(call, addresses, scope)


def _with_checks(one: ir.Instruction, addresses: list[str], scope: FunctionContext) -> list[ir.Instruction]:
    return [*(check for address in addresses for check in _subscripts(address, scope, one.where)), one]


def mark_lane(one: ir.Instruction, _: FunctionContext) -> list[ir.Instruction]:
    """For a vector that is not in memory."""
    return [*_lane(one, vector(one.types[0])[0], "ptr", "null", one.where), one]


def _lane(
    one: ir.Instruction, lanes: int, type_: str, address: str, where: ir.Where | None
) -> Iterator[Subscript]:
    """`one` has the lane's number as its last operand."""
    if integer(one.operands[-1]) not in range(lanes):
        types, operands = [type_, one.types[-1]], [address, one.operands[-1]]
        yield Subscript("", ir.VOID, types, operands, lanes, "a vector", where=where)


def _subscripts(address: str, scope: FunctionContext, where: ir.Where | None) -> Iterator[Subscript]:
    step = scope.address_step(address)
    if isinstance(step, ir.Cast) and step.operator == "addrspacecast":
        address, step = step.operands[0], scope.address_step(step.operands[0])
    if isinstance(step, LanePointer):
        yield from _lane(step, step.lanes, step.type, address, where)
        step = scope.address_step(step.operands[0])
    while isinstance(step, ir.ElementPointer) and len(step.operands) == 3 and step.operands[1] == "0":
        base, _, index = step.operands
        length, known = array_length(step.indexed), integer(index)
        outer = scope.address_step(base)
        outer_type = outer.indexed if isinstance(outer, ir.ElementPointer) else _variable_type(base, scope)
        # An array of one element is how C programs end a struct of any length.
        is_open_ended = length == 1 and not (outer_type and array_length(outer_type) > 1)
        is_whole_variable = _variable_type(base, scope) == step.indexed
        is_inside = known is not None and 0 <= known < length
        if length > 0 and not (is_open_ended or is_whole_variable or is_inside):
            yield Subscript("", ir.VOID, [step.type, step.types[2]], [address, index], length, where=where)
        step = outer


def _variable_type(address: str, scope: FunctionContext) -> str | None:
    """If this is a whole variable, whose ends the bounds check guards, its type."""
    if isinstance(definition := scope.definitions.get(address), ir.Alloca):
        return definition.allocated
    return variable.type if (variable := scope.module.variables.get(address)) else None


def wording(fault: Fault) -> Finding:
    index, pointer = fault.record.a, fault.record.b
    message = f"{fault.who} uses index {index:,} on {fault.site.of} of {fault.site.length:,}"
    slot = pointer >> abi.SLOT_SHIFT
    if not 0 < slot < len(fault.replay.build.regions):
        return fault.finding(message)
    offset = pointer - abi.origin(slot)
    name, landed = fault.replay.memory.locate(slot, offset)
    message += f", and lands in {element_name(name, landed)}"
    return fault.finding(message, argument=name, index=landed, byte_offset=offset)


BAD_SUBSCRIPT = fault_code("out_of_bounds", wording)
CHECK = Check(
    kind="out_of_bounds",
    marks={
        **dict.fromkeys((ir.Load, ir.Store, ir.Copy), mark),
        **dict.fromkeys((ir.ExtractLane, ir.InsertLane), mark_lane),
        ir.Call: mark_call,
    },
)
