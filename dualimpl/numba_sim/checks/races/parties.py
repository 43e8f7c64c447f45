"""Who the other party to a race was, and why nothing orders the two."""

import ctypes
from typing import Any

from dualimpl.findings import Finding, work_item_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.cells import DATA_RACE, VERBS, conflicts, effect_of, epoch_of
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.engine.events import stop
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import exported, region_in, site_at, state_at, view, words_at
from dualimpl.numba_sim.unit import Fault, Inquiry


class Search(ctypes.Structure):
    """A race that is known to come, and the other party once it is found."""

    _fields_ = abi.words("slot offset group item kind epoch other_site other_group other_item other_phase")


search_at = view(Search)
_SEARCH_SIZE, _SITE_SIZE = ctypes.sizeof(Search), ctypes.sizeof(abi.Site)
_HEADER_SIZE = 16  # two words: the number of searches, and how many are unfinished


@exported
def find_other_parties(state_address: int, site: int, slot: int, offset: int, nbytes: int, value: int) -> int:
    state = state_at(state_address)
    region, source, counts = (
        region_in(state, slot),
        site_at(state.sites + site * _SITE_SIZE),
        words_at(state.watcher_data),
    )
    kind = effect_of(source.kind, source.may_peek, region.base + offset, value, nbytes)
    for place in range(counts[0]):
        race = search_at(state.watcher_data + _HEADER_SIZE + place * _SEARCH_SIZE)
        same_byte = region_in(state, race.slot).origin == region.origin and 0 <= race.offset - offset < nbytes
        if race.other_site >= 0 or not same_byte or not conflicts(kind, race.kind):
            continue
        if race.group == state.group:
            unordered = race.item != state.item and race.epoch == epoch_of(state, region)
        else:
            unordered = region.space != abi.LOCAL
        if unordered:
            race.other_site, race.other_group = site, state.group
            race.other_item, race.other_phase = state.item, state.phase
            counts[1] -= 1
            if not counts[1]:
                stop(state, abi.CANCELLED)
    return 0


def investigate(inquiry: Inquiry) -> None:
    """Run again, watching the bytes raced for."""
    races, replay = inquiry.faults(DATA_RACE), inquiry.replay
    if not races:
        return
    data = bytearray(_HEADER_SIZE + len(races) * _SEARCH_SIZE)
    counts, searches = (
        (ctypes.c_int64 * 2).from_buffer(data),
        (Search * len(races)).from_buffer(data, _HEADER_SIZE),
    )

    def observe(workspace: Workspace) -> None:
        counts[:] = [len(races)] * 2
        for place, race in enumerate(fault.record for fault in races):
            searches[place] = Search(race.slot, race.offset, race.group, race.item, race.a, race.b, -1)
            buffer = replay.memory.buffers.get(race.slot)
            for slot in buffer.slots if buffer else [race.slot]:
                workspace.watch(slot).watched = True
        workspace.state.access_watcher = jit.address(find_other_parties)
        workspace.state.watcher_data = ctypes.addressof(counts)

    with replay.memory.keeping_results():
        replay.run(observe)
    for race, search in zip(races, searches, strict=True):
        if search.other_site >= 0:
            inquiry.findings[race] = _wording(race, search)
        else:  # Once a cell has seen a race, even its owner's next access seems to be in one.
            del inquiry.findings[race]


def _wording(fault: Fault, search: Any) -> Finding:
    record, replay = fault.record, fault.replay
    other_id = replay.grid.global_id(search.other_group * replay.grid.group_size + search.other_item)
    position = replay.build.site_position(search.other_site)
    is_local = replay.build.regions[record.slot].space == abi.LOCAL
    fence = "CLK_LOCAL_MEM_FENCE" if is_local else "CLK_GLOBAL_MEM_FENCE"
    if search.other_group != record.group:
        reason = "they are in different work-groups, which no barrier can order"
    elif search.other_phase == record.phase:
        reason = f"there is no barrier({fence}) between them"
    else:
        reason = f"the barrier between them lacks {fence}"
    access = f"{fault.who} {VERBS[fault.site.kind]} {fault.element}"
    other = f"{work_item_name(other_id)} {VERBS[replay.build.site_table[search.other_site].kind]}"
    lines = " called from ".join(map(str, position.stack()))
    message = f"{access}, which {other}\nthe other is at {lines}: {position.code}\n{reason}"
    return fault.finding(message, other_global_id=other_id, other_position=position)
