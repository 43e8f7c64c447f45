"""Races: who the other party was, and why nothing orders the two."""

import ctypes

from dualimpl.findings import Finding, work_item_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.diagnosis.fault import Fault
from dualimpl.numba_sim.log import watch
from dualimpl.numba_sim.replay import Replay
from dualimpl.numba_sim.workspace import Workspace

_PRESENT = {abi.LOAD: "reads", abi.STORE: "writes", abi.ATOMIC: "atomically updates"}


def find_other_parties(replay: Replay, races: list[Fault]) -> list[Fault]:
    """Run again, watching the bytes raced for, and fill in each record's `other_` fields.

    Return the echoes: once a cell has seen a race, even its owner's next access seems to be in one.
    """
    if not races:
        return []
    suspects = (abi.Fault * len(races))()

    def observe(workspace: Workspace) -> None:
        for place, race in enumerate(races):
            suspects[place] = race.record
            buffer = replay.memory.buffers.get(race.record.slot)
            for slot in buffer.slots if buffer else [race.record.slot]:
                watch(workspace.regions[slot])
        workspace.state.suspects = ctypes.addressof(suspects)
        workspace.state.suspect_count = workspace.state.suspects_left = len(races)

    with replay.memory.keeping_results():
        replay.run(observe)
    for race, found in zip(races, suspects, strict=True):
        ctypes.pointer(race.record)[0] = found
    return [race for race in races if race.record.other_site < 0]


def data_race(fault: Fault) -> Finding:
    record, replay = fault.record, fault.replay
    access = f"{fault.who} {_PRESENT[fault.site.kind]} {fault.element}"
    if record.other_site < 0:
        return fault.finding("data_race", f"{access}, in a race with another work-item")
    other_id = replay.grid.global_id(record.other_group * replay.grid.group_size + record.other_item)
    position = replay.build.site_position(record.other_site)
    fence = (
        "CLK_LOCAL_MEM_FENCE"
        if replay.build.regions[record.slot].space == abi.LOCAL
        else "CLK_GLOBAL_MEM_FENCE"
    )
    if record.other_group != record.group:
        reason = "they are in different work-groups, which no barrier can order"
    elif record.other_phase == record.phase:
        reason = f"there is no barrier({fence}) between them"
    else:
        reason = f"the barrier between them lacks {fence}"
    other = f"{work_item_name(other_id)} {_PRESENT[replay.build.sites[record.other_site].kind]}"
    lines = " called from ".join(map(str, position.stack()))
    message = f"{access}, which {other}\nthe other is at {lines}: {position.code}\n{reason}"
    return fault.finding("data_race", message, other_global_id=other_id, other_position=position)


def duplicate_write(fault: Fault) -> Finding:
    return fault.finding(
        "duplicate_write", f"{fault.who} writes {fault.element}, as another did, with the same value"
    )
