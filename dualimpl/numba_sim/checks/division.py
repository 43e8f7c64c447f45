"""An integer must not be divided by zero, nor the smallest one by -1. A lane that is divides by 1 instead."""

from dualimpl.findings import Finding
from dualimpl.frontend.ir.instruction import Binary, Instruction
from dualimpl.frontend.ir.syntax import integer, vector, with_lanes
from dualimpl.numba_sim.checks.overflow import INTEGER_OVERFLOW, CheckedArithmetic, calculation
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import KnownRanges
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Check, Fault, fault_code


class Division(CheckedArithmetic):
    def cannot_fail(self, ranges: KnownRanges) -> bool:
        divisors = ranges.operand_bounds(self, 1, signed=self.operator[0] == "s")
        return divisors is not None and divisors[0] > 0

    def emit(self, out: Writer) -> None:
        type_, (dividend, divisor) = self.type, self.operands
        flags = with_lanes(type_, "i1")
        traps = zero = out.let(f"icmp eq {type_} {divisor}, zeroinitializer")
        with out.rarely(out.reduce("or", flags, zero)):
            self.report(out, DIVISION_BY_ZERO)
        if self.operator[0] == "s":
            smallest = out.splat(type_, -1 << int(vector(type_)[1][1:]) - 1)
            is_smallest = out.let(f"icmp eq {type_} {dividend}, {smallest}")
            by_minus_one = out.let(f"icmp eq {type_} {divisor}, {out.splat(type_, -1)}")
            overflows = out.let(f"and {flags} {is_smallest}, {by_minus_one}")
            with out.rarely(out.reduce("or", flags, overflows)):
                self.report(out, INTEGER_OVERFLOW)
            traps = out.let(f"or {flags} {zero}, {overflows}")
        safe = out.let(f"select {flags} {traps}, {type_} {out.splat(type_, 1)}, {type_} {divisor}")
        out.do(f"{self.result} = {self.operator} {type_} {dividend}, {safe}")


def mark(one: Binary, _: FunctionContext) -> list[Instruction]:
    may_trap = one.operator in ("sdiv", "udiv", "srem", "urem") and integer(one.operands[1]) in (None, 0, -1)
    return [one.as_a(Division) if may_trap else one]


def wording(fault: Fault) -> Finding:
    return fault.finding(calculation(fault, "x {} 0"))


DIVISION_BY_ZERO = fault_code("division_by_zero", wording)
CHECK = Check(kind="division_by_zero", marks={Binary: mark})
