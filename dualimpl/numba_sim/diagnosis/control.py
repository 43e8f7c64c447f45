"""Arithmetic that has no result, and work-items that never end or never meet."""

from dualimpl.findings import Finding, work_item_name
from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim.diagnosis.fault import Fault

OPERATORS = {"add": "+", "sub": "-", "mul": "*", "sdiv": "/", "udiv": "/", "srem": "%", "urem": "%"}


def _sum(fault: Fault, in_a_lane: str) -> str:
    operation = fault.site.instruction
    if vector(operation.type)[0]:
        return f"{fault.who} computes {in_a_lane.format(OPERATORS[operation.detail])} in a lane of a vector"
    left = fault.record.a % (1 << 64) if operation.detail[0] == "u" else fault.record.a
    return f"{fault.who} computes {left} {OPERATORS[operation.detail]} {fault.record.b}"


def division_by_zero(fault: Fault) -> Finding:
    return fault.finding("division_by_zero", _sum(fault, "x {} 0"))


def integer_overflow(fault: Fault) -> Finding:
    bits = vector(fault.site.instruction.type)[1][1:]
    return fault.finding(
        "integer_overflow", f"{_sum(fault, 'the smallest integer {} -1')}, which overflows {bits} signed bits"
    )


def step_limit(fault: Fault) -> Finding:
    limit, whose = (
        fault.replay.limits.steps,
        "its work-group has" if fault.replay.build.has_barriers else "it has",
    )
    message = f"{fault.who} is still in this loop when {whose} run {limit:,} instructions"
    return fault.finding(
        "step_limit", f"{message}\nthe launch was stopped there; Limits.steps raises the limit"
    )


def barrier_divergence(fault: Fault) -> Finding:
    replay, other_site = fault.replay, fault.record.b
    other_id = replay.grid.global_id(fault.item - fault.record.item + fault.record.a)
    other_position = None if other_site < 0 else replay.build.site_position(other_site)
    if other_position is None:
        fate = "has left the kernel without reaching it"
    elif other_site == fault.site_number:
        fate = "makes the same call with other arguments"
    else:
        fate = f"waits at another, {' called from '.join(map(str, other_position.stack()))}"
    message = f"{fault.who} waits here for its work-group, but {work_item_name(other_id)} {fate}"
    return fault.finding(
        "barrier_divergence", message, other_global_id=other_id, other_position=other_position
    )
