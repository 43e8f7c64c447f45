"""No work-item may reach `__builtin_unreachable()`. One that does leaves the kernel."""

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


def mark(one: ir.Unreachable, _: FunctionContext) -> list[ir.Instruction]:
    return [Reached("", ir.VOID, [], [], where=one.where), one]


def wording(fault: Fault) -> Finding:
    return fault.finding(f"{fault.who} reaches code that the compiler was told is unreachable")


UNREACHABLE = fault_code("unreachable", wording)
CHECK = Check(kind="unreachable", marks={ir.Unreachable: mark})
