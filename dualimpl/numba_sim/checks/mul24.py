"""The factors of `mul24` and `mad24` must fit 24 bits. If one does not, all 32 are multiplied."""

from collections.abc import Collection
from dataclasses import dataclass

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import vector, with_lanes
from dualimpl.numba_sim.checks.races.uses import Uses
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.builtins.overloads import demangle
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Inspection, KnownRanges
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Check, Fault, fault_code

_BITS = 24


@dataclass(eq=False)
class Factors(Inspection):
    """Its operands are the two factors and the result."""

    builtin: str
    is_signed: bool
    used_lanes: Collection[int] = ()  # of a vector

    @property
    def least(self) -> int:
        return -(1 << _BITS - 1) if self.is_signed else 0

    def cannot_fail(self, ranges: KnownRanges) -> bool:
        if vector(self.types[0])[0]:
            return False
        bounds = (ranges.operand_bounds(self, place, signed=self.is_signed) for place in (0, 1))
        return all(one and self.least <= one[0] and one[1] < self.least + (1 << _BITS) for one in bounds)

    def emit(self, out: Writer) -> None:
        type_, factors = self.types[0], self.operands[:2]
        left, right = (out.let(f"sub {type_} {one}, {out.splat(type_, self.least)}") for one in factors)
        either = out.let(f"or {type_} {left}, {right}")
        if lanes := vector(type_)[0]:
            mask = ", ".join(f"i32 {-(lane in self.used_lanes)}" for lane in range(lanes))
            either = out.let(f"and {type_} {either}, <{mask}>")
        too_wide = out.let(f"icmp uge {type_} {either}, {out.splat(type_, 1 << _BITS)}")
        with (
            out.rarely(out.reduce("or", with_lanes(type_, "i1"), too_wide)),
            out.first_fault(self.site, TOO_WIDE),
        ):
            out.report(TOO_WIDE, self.site, *(out.word(type_, one, self.is_signed) for one in factors))


def mark(call: ir.Call, _: FunctionContext) -> list[ir.Instruction]:
    overload = demangle(call.callee[1:]) if call.callee.startswith(("@_Z5mul24", "@_Z5mad24")) else None
    if not overload or len(call.types) < 2 or vector(call.types[0])[1] != "i32":
        return [call]
    details = overload.name, overload.parameters[0].is_signed
    types, operands = [*call.types[:2], call.type], [*call.operands[:2], call.result]
    return [call, Factors("", ir.VOID, types, operands, *details, where=call.where)]


def find_used_lanes(analysis: Analysis) -> None:
    checks = [one for one in analysis.body if isinstance(one, Factors) and vector(one.types[0])[0]]
    if not checks:
        return
    uses = Uses(analysis)
    for one in checks:
        one.used_lanes = uses.used_lanes(one.types[2], one.operands[2])


def wording(fault: Fault) -> Finding:
    site, record = fault.site, fault.record
    factors = "vectors" if vector(site.types[0])[0] else f"{record.a} by {record.b}"
    return fault.finding(
        f"{fault.who} multiplies {factors} with {site.builtin}, "
        f"but a factor does not fit {_BITS} {'signed' if site.is_signed else 'unsigned'} bits"
    )


TOO_WIDE = fault_code("integer_overflow", wording)
CHECK = Check(kind="integer_overflow", marks={ir.Call: mark}, analysed=find_used_lanes)
