"""All work-items of a group must wait at the same barrier, with the same arguments."""

from dualimpl.findings import Finding, work_item_name
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.engine.scheduler import barrier_site
from dualimpl.numba_sim.native import Record, native, words_at
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@native
def barrier_rule(state: Record, waiter: int) -> bool:
    stops, difference = words_at(state.stops), 0
    for item in range(state.group_size):
        difference |= stops[item] ^ stops[waiter]
    # A group that has diverged runs on, so that its outputs get written, but one report is enough.
    if difference and not state.diverged:
        state.diverged, other = 1, 0
        while stops[other] == stops[waiter]:
            other += 1
        report(state, DIVERGENCE, barrier_site(stops[waiter]), 0, 0, other, barrier_site(stops[other]))
    return True


def wording(fault: Fault) -> Finding:
    replay, other_site = fault.replay, fault.record.b
    other_id = replay.grid.global_id(fault.item - fault.record.item + fault.record.a)
    other_position = None if other_site < 0 else replay.build.site_position(other_site)
    if other_position is None:
        fate = "has left the kernel without reaching it"
    elif other_site == fault.record.site:
        fate = "makes the same call with other arguments"
    else:
        fate = f"waits at another, {' called from '.join(map(str, other_position.stack()))}"
    message = f"{fault.who} waits here for its work-group, but {work_item_name(other_id)} {fate}"
    return fault.finding(message, other_global_id=other_id, other_position=other_position)


DIVERGENCE = fault_code("barrier_divergence", wording)
CHECK = Check(kind="barrier_divergence", barrier_rule=barrier_rule)
