"""Nothing may read a buffer that the host made write-only. The read is carried out all the same.

It needs no inline form: if a kernel has a read of such a region, the region's limits are 0.
"""

from dualimpl.findings import Finding
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.access import RegionAccess, report_access
from dualimpl.numba_sim.native import Record, native, region_in
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@native
def rule(state: Record, access: RegionAccess) -> bool:
    if access.kind != abi.STORE and region_in(state, access.slot).write_only:
        report_access(state, access, WRITE_ONLY_READ, 0)
    return True


def wording(fault: Fault) -> Finding:
    return fault.finding(
        f"{fault.access()}, whose buffer was created with CL_MEM_WRITE_ONLY\n"
        "the flag says what kernels may do, not the host"
    )


WRITE_ONLY_READ = fault_code("write_only_read", wording)
CHECK = Check(kind="write_only_read", rule=rule)
