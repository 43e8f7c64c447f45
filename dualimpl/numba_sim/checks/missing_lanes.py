"""The hidden arrays through which work-items pass values; builtins/groups.h says how they are used.

They are ordinary memory to every other check, but have no race cells. So the value of a lane that is
missing is a place that nothing wrote, and is followed like any undefined value.
"""

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.module import Variable
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.barriers import GroupCall
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.unit import Check, Fault

_UNDEFINED = (
    "takes a value from a work-item that does not exist, or does not make this call",
    "looks for a lane in a ballot that has no lane's bit set",
    "reads or writes a block in a partial sub-group",
)
_MISSING = 2 * abi.MOST_LANES + 2  # the first place for those
_SECOND = _MISSING + len(_UNDEFINED)
_ARRAYS = {
    f"@exchange.{size}": size for size in (1 << power for power in range(abi.LARGEST_VALUE.bit_length()))
}


def _exchange(call: ir.Call) -> ir.Instruction:
    """There is an array for each size of value."""
    array = f"@exchange.{call.operands[0]}"
    return ir.ElementPointer(call.result, call.type, [call.type, "i64"], [array, "0"], "i8")


def add_arrays(kernel: FlatKernel) -> None:
    for symbol, size in _ARRAYS.items():
        kernel.variables[symbol] = Variable(symbol, abi.LOCAL, f"[{2 * _SECOND * size} x i8]", "undef", "")


def hide_arrays(analysis: Analysis) -> None:
    for region in analysis.regions:
        region.hidden |= region.symbol in _ARRAYS


def missing_lane_wording(fault: Fault) -> Finding:
    array, lanes = fault.replay.build.regions[fault.record.slot].symbol, fault.replay.grid.sub_group_size
    action = _UNDEFINED[fault.record.offset // _ARRAYS[array] % _SECOND - _MISSING]
    message = f"{fault.who} {action} (sub-groups have {lanes} lanes)"
    if any(isinstance(one, GroupCall) and one.where == fault.site.where for one in fault.replay.build.sites):
        message = f"{fault.who} takes a value from a local id that its work-group does not have"
    return fault.finding(message, argument=None, index=None, byte_offset=None)


CHECK = Check(
    kind="uninitialized_read",
    primitives={"@__sim_exchange": _exchange},
    flattened=add_arrays,
    analysed=hide_arrays,
)
