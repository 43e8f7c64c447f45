"""What an async copy raced with, and what would order the two."""

import ctypes
from dataclasses import replace
from typing import Any

from dualimpl.findings import Finding, Position, work_item_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.async_copies.pending import ANOTHER_COPY, COPY_RACE
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import exported, region_in, site_in, state_at, view
from dualimpl.numba_sim.unit import RACE_VERBS, Fault, Inquiry


class CopyRaceSearch(ctypes.Structure):
    """A race that is known to come, and the work-item's access once it is found. Slot 0 ends a list."""

    _fields_ = abi.words("slot offset group kind epoch started_at site item group_stops")


search_at = view(CopyRaceSearch)
_SEARCH_SIZE = ctypes.sizeof(CopyRaceSearch)


@exported
def find_copy_races(address: int, site: int, slot: int, offset: int, nbytes: int, _value: int) -> int:
    state = state_at(address)
    region, source, place = (
        region_in(state, slot),
        site_in(state, site),
        state.watcher_data,
    )
    epoch = state.local_epoch if region.space == abi.LOCAL else state.global_epoch
    while search_at(place).slot and not source.by_copy:
        race = search_at(place)
        same_byte = region_in(state, race.slot).origin == region.origin and 0 <= race.offset - offset < nbytes
        conflicts = race.kind == abi.STORE or source.kind != abi.LOAD
        is_in_epoch = (race.group, race.epoch) == (state.group, epoch)
        is_ordered = state.item_count == 1 and state.group_stops < race.started_at
        if race.site < 0 and same_byte and conflicts and is_in_epoch and not is_ordered:
            race.site, race.item, race.group_stops = site, state.item, state.group_stops
        place += _SEARCH_SIZE
    return 0


def investigate(inquiry: Inquiry) -> None:
    """Run again, watching the bytes raced for."""
    races, replay = [], inquiry.replay
    for fault in inquiry.faults(COPY_RACE):
        if fault.record.b <= ANOTHER_COPY:
            inquiry.findings[fault] = _with_a_copy(fault)
        else:
            races.append(fault)
    if not races:
        return
    searches = (CopyRaceSearch * (len(races) + 1))()

    def observe(workspace: Workspace) -> None:
        for place, race in enumerate(fault.record for fault in races):
            kind, started_at = race.a & abi.NOW, race.a >> abi.EVER_SHIFT
            searches[place] = CopyRaceSearch(race.slot, race.offset, race.group, kind, race.b, started_at, -1)
            buffer = replay.memory.buffers.get(race.slot)
            for slot in buffer.slots if buffer else [race.slot]:
                workspace.watch(slot).watched = True
        workspace.state.access_watcher = jit.address(find_copy_races)
        workspace.state.watcher_data = ctypes.addressof(searches)

    with replay.memory.keeping_results():
        replay.run(observe)
    for race, search in zip(races, searches, strict=False):
        if search.site >= 0:
            inquiry.findings[race] = _with_a_work_item(race, search)


def _place(position: Position) -> str:
    return f"{' called from '.join(map(str, position.stack()))}: {position.code}"


def _with_a_copy(fault: Fault) -> Finding:
    record = fault.record
    other = fault.replay.build.site_position(record.a >> abi.EVER_SHIFT)
    message = (
        f"this async copy {RACE_VERBS[record.a & abi.NOW]} {fault.element}, "
        f"which an unfinished async copy {RACE_VERBS[ANOTHER_COPY - record.b]}\n"
        f"the other is at {_place(other)}\n"
        "wait for its event first"
    )
    return fault.finding(message, other_position=other)


def _with_a_work_item(fault: Fault, search: Any) -> Finding:
    """The finding stands at the work-item's access."""
    replay, record = fault.replay, fault.record
    global_id = replay.grid.global_id(record.group * replay.grid.group_size + search.item)
    copy = replay.build.site_position(record.site)
    if search.group_stops >= search.started_at:
        reason = "the copy may be under way until wait_group_events is called with its event"
    else:
        space = "LOCAL" if replay.build.regions[record.slot].space == abi.LOCAL else "GLOBAL"
        reason = f"there is no barrier(CLK_{space}_MEM_FENCE) between this and the start of the copy"
    access = (
        f"{work_item_name(global_id)} {RACE_VERBS[replay.build.site_table[search.site].kind]} {fault.element}"
    )
    message = (
        f"{access}, which an async copy {RACE_VERBS[search.kind]}\nthe copy is at {_place(copy)}\n{reason}"
    )
    finding = fault.finding(message, other_position=copy)
    return replace(finding, position=replay.build.site_position(search.site), global_id=global_id)
