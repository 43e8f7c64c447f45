"""An access must lie inside its buffer or variable.

Else it is skipped, and a load gives zeros for the bytes outside.
"""

from dualimpl.findings import Finding
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.engine.access import RegionAccess, report_access
from dualimpl.numba_sim.engine.views import part_of_tensor
from dualimpl.numba_sim.native import Record, native, region_in
from dualimpl.numba_sim.unit import Check, Fault, counted, fault_code


@native
def rule(state: Record, access: RegionAccess) -> bool:
    if access.nbytes >= 0 and 0 <= access.offset <= region_in(state, access.slot).size - access.nbytes:
        return True
    report_access(state, access, OUT_OF_BOUNDS, access.pointer)
    return False


def inline(access: InlineAccess) -> None:
    _require_room(access)
    if access.tracking.paged:
        access.require_saved_pages()


def _require_room(access: InlineAccess) -> None:
    """The limits are the region's size, or 0 if the runtime wants to see every load or store."""
    out, site = access.out, access.site
    if access.is_proved:
        return
    if site.slot >= 0 and access.tracking.space == abi.PRIVATE and not access.analysis.is_for_trace:
        limit = str(access.analysis.regions[site.slot].size)
    else:
        limit = access.region("load_limit" if site.kind == abi.LOAD else "store_limit")
    compute = out.invariant if site.slot >= 0 else out.let
    room = compute(f"call i64 @llvm.usub.sat.i64(i64 {limit}, i64 {site.nbytes - 1})")
    access.require(out.let(f"icmp ult i64 {access.offset}, {room}"))


def wording(fault: Fault) -> Finding:
    record, memory = fault.record, fault.replay.memory
    is_null = 0 <= record.b < 1 << 32
    if is_null or not record.slot:
        pointer = "a null pointer" if is_null else f"a pointer to nothing ({record.b % (1 << 64):#x})"
        return fault.finding(fault.access(f"through {pointer}"), index=None, byte_offset=None)
    view, size, offset = memory.view(record.slot), memory.sizes[record.slot], record.offset
    excess = -offset if offset < 0 else offset + record.a % (1 << 64) - size
    elements, rest = divmod(excess, view.dtype.itemsize)
    distance = counted(excess, "byte") if rest else counted(elements, "element")
    if offset < 0:
        where = f"{distance} before the start"
    elif offset < size:
        where = f"which starts in {part_of_tensor(view, offset)} and runs {distance} past the end"
    else:
        where = f"{'up to ' * (record.a > view.dtype.itemsize)}{distance} past the end"
    return fault.finding(
        f"{fault.access()}, {where}\n{memory.describe(record.slot)}; this is byte {offset:,}"
    )


OUT_OF_BOUNDS = fault_code("out_of_bounds", wording)
CHECK = Check(kind="out_of_bounds", rule=rule, inline=inline)
