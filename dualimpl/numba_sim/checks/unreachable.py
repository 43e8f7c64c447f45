"""No work-item may reach `__builtin_unreachable()`, or a false `__builtin_assume`.

At the first, it leaves the kernel.
"""

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Checked
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Check, Fault, fault_code


class Reached(Checked):
    depends_on_operands_alone = True

    def emit(self, out: Writer) -> None:
        out.report(UNREACHABLE, self.site)

    def emit_unchecked(self, out: Writer) -> None:
        pass


class Assumption(Reached):
    """Its operand is the condition."""

    def emit(self, out: Writer) -> None:
        with out.rarely(out.let(f"xor i1 {self.operands[0]}, true")):
            super().emit(out)


def mark_call(call: ir.Call, _: FunctionContext) -> list[ir.Instruction]:
    if call.callee != "@llvm.assume":
        return [call]
    return [Assumption("", ir.VOID, call.types[:1], call.operands[:1], where=call.where)]


def mark(one: ir.Unreachable, _: FunctionContext) -> list[ir.Instruction]:
    return [Reached("", ir.VOID, [], [], where=one.where), one]


def wording(fault: Fault) -> Finding:
    if isinstance(fault.site, Assumption):
        return fault.finding(f"{fault.who} breaks a condition that the compiler was told to assume")
    return fault.finding(f"{fault.who} reaches code that the compiler was told is unreachable")


UNREACHABLE = fault_code("unreachable", wording)
CHECK = Check(kind="unreachable", marks={ir.Unreachable: mark, ir.Call: mark_call})
