"""An access must be aligned to its type, counting from the start of its buffer or variable."""

from dualimpl.findings import Finding
from dualimpl.numba_sim.compile.accesses import InlineAccess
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


def wording(fault: Fault) -> Finding:
    offset, align = fault.record.offset, fault.record.b
    return fault.finding(f"{fault.access()}: byte {offset:,} is not a multiple of {align}")


MISALIGNED = fault_code("misaligned", wording)
CHECK = Check(kind="misaligned", rule=rule, inline=inline)
