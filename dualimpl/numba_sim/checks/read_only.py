"""Nothing may write to constant memory or to an input.

It needs no inline form: such a region's `store_limit` is 0, so every store to it reaches the rule.
"""

from dualimpl.findings import Finding
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.access import RegionAccess, report_access
from dualimpl.numba_sim.native import Record, native, region_in
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@native
def rule(state: Record, access: RegionAccess) -> bool:
    if access.kind == abi.LOAD or region_in(state, access.slot).writable:
        return True
    report_access(state, access, READ_ONLY_WRITE, 0)
    return False


def wording(fault: Fault) -> Finding:
    return fault.finding(f"{fault.access()}, which is read-only")


READ_ONLY_WRITE = fault_code("read_only_write", wording)
CHECK = Check(kind="read_only_write", rule=rule)
