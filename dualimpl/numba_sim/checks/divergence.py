"""Work-items that wait for one another must do so at the same call, iteration and arguments."""

from dualimpl.findings import Finding, work_item_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.barriers import NonUniformCall, Stop
from dualimpl.numba_sim.compile.iterations import count_iterations
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.engine.stops import NOBODY, barrier_site, fence_of
from dualimpl.numba_sim.native import Record, native, words_at
from dualimpl.numba_sim.unit import Check, Fault, fault_code

_OTHER_FLAGS = -2  # in place of the other work-item's site


@native
def barrier_rule(state: Record, waiter: int) -> bool:
    # A group that has diverged runs on, so that its outputs get written, but one report is enough.
    if state.dissenter != NOBODY and not state.diverged:
        state.diverged = 1
        mine, other = words_at(state.stops)[waiter], words_at(state.stops)[state.dissenter]
        site, other_site = barrier_site(mine), barrier_site(other)
        if site == other_site and fence_of(mine) != fence_of(other):
            other_site = _OTHER_FLAGS
        report(state, DIVERGENCE, site, 0, 0, state.dissenter, other_site)
    return True


def _difference(stop: Stop) -> str:
    """What two work-items that wait at one call, with the same fence flags, disagree on."""
    if isinstance(stop, NonUniformCall) or not stop.iterations:
        return "with other arguments"
    has_arguments = stop.operands[1] != "0"
    return "with other arguments, or " * has_arguments + "in another iteration of a loop"


def wording(fault: Fault) -> Finding:
    replay, record = fault.replay, fault.record
    other_id = replay.grid.global_id(fault.item - record.item + record.a)
    other_site = record.site if record.b == _OTHER_FLAGS else record.b
    other_position = None if other_site < 0 else replay.build.site_position(other_site)
    if other_position is None:
        fate = "has left the kernel without reaching it"
    elif record.b == _OTHER_FLAGS:
        fate = "makes the same call with other arguments"
    elif other_site == record.site:
        fate = f"makes the same call {_difference(fault.site)}"
    else:
        fate = f"waits at another, {' called from '.join(map(str, other_position.stack()))}"
    is_group = fault.site.scope <= abi.WHOLE_GROUP
    team = "work-group" if is_group else f"sub-group of {replay.grid.sub_group_size}"
    message = f"{fault.who} waits here for its {team}, but {work_item_name(other_id)} {fate}"
    return fault.finding(message, other_global_id=other_id, other_position=other_position)


DIVERGENCE = fault_code("barrier_divergence", wording)
CHECK = Check(kind="barrier_divergence", flattened=count_iterations, barrier_rule=barrier_rule)
