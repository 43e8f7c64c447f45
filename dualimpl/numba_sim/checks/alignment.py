"""An access must be aligned to its type, counting from the start of its buffer or variable."""

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.engine.access import RegionAccess, report_access
from dualimpl.numba_sim.native import Record, native
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@native
def rule(state: Record, access: RegionAccess) -> bool:
    if access.offset & (access.align - 1):
        report_access(state, access, MISALIGNED, access.align)
    return True  # the host can carry it out all the same


def inline(access: InlineAccess) -> None:
    if access.site.align > 1 and not access.is_proved:
        excess = access.out.let(f"and i64 {access.offset}, {access.site.align - 1}")
        access.require(access.out.let(f"icmp eq i64 {excess}, 0"))


def mark(access: ir.Access, scope: FunctionContext) -> list[ir.Instruction]:
    """For `*(float4 *)&array[i]`, clang promises only the array's alignment. Others take the type's."""
    natural = scope.types[access.accessed].align
    if access.align < natural and not access.is_part and not _may_be_packed(access.operands[0], scope):
        access.align = max(access.align, min(natural, scope.module.least_alignment))
    return [access]


def _may_be_packed(address: str, scope: FunctionContext) -> bool:
    """Whether it may be in a member of a packed type. The IR hides that in a union or a constant address."""
    if not scope.module.packs_structs:
        return False
    if scope.module.has_unions or address[0] != "%":
        return True
    while isinstance(step := scope.definitions.get(address), ir.ElementPointer | ir.Cast):
        if isinstance(step, ir.ElementPointer) and step.indexed[0] == "%":
            return True
        address = step.operands[0]
    return address[0] not in "%@"


def wording(fault: Fault) -> Finding:
    offset, align = fault.record.offset, fault.record.b
    return fault.finding(f"{fault.access()}: byte {offset:,} is not a multiple of {align}")


MISALIGNED = fault_code("misaligned", wording)
CHECK = Check(kind="misaligned", rule=rule, inline=inline, marks=dict.fromkeys((ir.Load, ir.Store), mark))
