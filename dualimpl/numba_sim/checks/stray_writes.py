"""A write must stay in its tensor or that tensor's padding, though the buffer may hold more.

It needs no inline form: a buffer with gaps has a `store_limit` of 0, so every store to it reaches the rule.
"""

from dualimpl.findings import Finding
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.access import RegionAccess, report_access
from dualimpl.numba_sim.engine.views import part_of_tensor, within
from dualimpl.numba_sim.native import Record, native, region_in
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@native
def rule(state: Record, access: RegionAccess) -> bool:
    if access.kind == abi.LOAD or within(region_in(state, access.slot).allowed, access.offset, access.nbytes):
        return True
    report_access(state, access, STRAY_WRITE, 0)
    return False


def wording(fault: Fault) -> Finding:
    memory, slot = fault.replay.memory, fault.record.slot
    start = part_of_tensor(memory.view(slot), fault.record.offset)
    outside = f"outside the tensor{' and its padding' * bool(memory.view(slot).padding)}"
    where = (
        f"in the buffer but {outside}" if start == "a gap" else f"which starts in {start} and runs {outside}"
    )
    return fault.finding(f"{fault.access()}, {where}\n{memory.describe(slot)}")


STRAY_WRITE = fault_code("stray_write", wording)
CHECK = Check(kind="stray_write", rule=rule)
