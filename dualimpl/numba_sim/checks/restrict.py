"""Bytes that a kernel writes and reaches through a `restrict` parameter must not be reached through another.

Only a launch that passes one buffer to two such parameters is run again, to see whether they overlap.
"""

import ctypes

import numpy as np

from dualimpl.findings import Finding
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import exported, ints_at, region_in, site_at, state_at, view, word
from dualimpl.numba_sim.unit import Check, Fault, Inquiry, fault_code
from dualimpl.tensor import Bytes

_SITE_SIZE = ctypes.sizeof(abi.Site)
_VERBS = {abi.LOAD: "reads", abi.STORE: "writes", abi.ATOMIC: "updates"}


class OverlapSearch(ctypes.Structure):
    """For each granule, `sites` has two entries: for accesses through `slot`, and for all others.

    An entry is 0, or one more than a site. That is one that wrote, if any did.
    """

    _fields_ = abi.words("slot sites")


_search_at = view(OverlapSearch)


@exported
def find_overlap(state_address: int, site: int, slot: int, offset: int, nbytes: int, _value: int) -> int:
    state = state_at(state_address)
    search, source = _search_at(state.watcher_data), site_at(state.sites + site * _SITE_SIZE)
    if source.slot < 0:  # a pointer does not tell which of a buffer's parameters it came from
        return 0
    sites, side = ints_at(search.sites), 0 if slot == search.slot else 1
    shift, is_reported = region_in(state, slot).granule_shift, False
    for granule in range(offset >> shift, (offset + nbytes) >> shift):
        other = word(sites[2 * granule + 1 - side]) - 1
        kinds = source.kind | site_at(state.sites + other * _SITE_SIZE).kind if other >= 0 else 0
        if kinds > abi.LOAD and not is_reported:
            report(state, OVERLAP, site, slot, granule << shift, other, 0)
            is_reported = True
        if source.kind != abi.LOAD or not sites[2 * granule + side]:
            sites[2 * granule + side] = site + 1
    return 0


def investigate(inquiry: Inquiry) -> None:
    replay, settled = inquiry.replay, set[int]()
    for slot in replay.memory.restricted_slots:
        settled.add(slot)
        if others := set(replay.memory.buffers[slot].slots) - settled:
            with replay.memory.keeping_results():
                inquiry.findings.update(
                    (fault, fault.described()) for fault in _overlaps(replay, slot, others)
                )


def _overlaps(replay: Replay, slot: int, others: set[int]) -> list[Fault]:
    search, tables = OverlapSearch(slot), list[Bytes]()

    def observe(workspace: Workspace) -> None:
        tables[:] = [sparse_zeros(2 * np.uint32().nbytes * replay.memory.buffers[slot].granules)]
        search.sites = address_of(tables[0])
        for watched in slot, *others:
            workspace.watch(watched).watched = True
        workspace.state.access_watcher = jit.address(find_overlap)
        workspace.state.watcher_data = ctypes.addressof(search)

    return [Fault(replay, record) for record in replay.run(observe).faults if record.code == OVERLAP]


def wording(fault: Fault) -> Finding:
    build, record = fault.replay.build, fault.record
    other, position = build.site_table[record.a], build.site_position(record.a)
    restricted = [
        build.regions[slot].name
        for slot in (record.slot, other.slot)
        if slot in fault.replay.memory.restricted_slots
    ]
    return fault.finding(
        f"{fault.who} {_VERBS[fault.site.kind]} {fault.element}, which the kernel also {_VERBS[other.kind]} "
        f"through {build.regions[other.slot].name}\n"
        f"the other is at {' called from '.join(map(str, position.stack()))}: {position.code}\n"
        f"{' and '.join(restricted)} {'are' if len(restricted) > 1 else 'is'} declared restrict, "
        "so the compiler may reorder the two",
        other_position=position,
    )


OVERLAP = fault_code("restrict_overlap", wording)
CHECK = Check(kind="restrict_overlap", investigate=investigate)
