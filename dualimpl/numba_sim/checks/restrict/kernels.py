"""A kernel's `restrict` parameter holds for the whole launch.

Only a launch that passes one buffer to two such parameters is run again, to see whether they overlap.
Parameters that share a buffer usually share its addresses. In that replay each has the addresses of its own
slot, so any pointer tells which parameter it came from.
"""

import ctypes

import numpy as np

from dualimpl.findings import Finding, Position
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.hooks import Probe
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import exported, region_in, site_in, state_at, view, words_at
from dualimpl.numba_sim.unit import VERBS, Fault, Inquiry, fault_code
from dualimpl.tensor import Bytes

_NEAR = 1 << 36  # bytes from a buffer's start, within which an integer counts as a pointer
_SITE_MASK = (1 << abi.SLOT_SHIFT) - 1


class OverlapSearch(ctypes.Structure):
    """For each granule, `sites` has two entries: for accesses through `slot`, and for all others.

    An entry is 0, or a slot above one more than a site. That is one that wrote, if any did.
    """

    _fields_ = abi.words("slot sites")


_search_at = view(OverlapSearch)


@exported
def find_overlap(state_address: int, site: int, slot: int, offset: int, nbytes: int, _value: int) -> int:
    state = state_at(state_address)
    search, source = _search_at(state.watcher_data), site_in(state, site)
    sites, side = words_at(search.sites), 0 if slot == search.slot else 1
    shift, is_reported = region_in(state, slot).granule_shift, False
    for granule in range(offset >> shift, (offset + nbytes) >> shift):
        entry = sites[2 * granule + 1 - side]
        other = (entry & _SITE_MASK) - 1
        kinds = source.kind | site_in(state, other).kind if other >= 0 else 0
        if kinds > abi.LOAD and not is_reported:
            report(state, OVERLAP, site, slot, granule << shift, other, entry >> abi.SLOT_SHIFT)
            is_reported = True
        if source.kind != abi.LOAD or not sites[2 * granule + side]:
            sites[2 * granule + side] = slot << abi.SLOT_SHIFT | site + 1
    return 0


class SharedAddresses(Probe):
    """Lets a kernel compare and subtract pointers as if parameters still shared their buffer's addresses.

    Its settings are the slots of one buffer. Integers count too, since a kernel may cast its pointers first.
    """

    def before(self, one: ir.Instruction) -> None:
        is_comparison = isinstance(one, ir.Compare) and one.operator == "icmp"
        is_difference = isinstance(one, ir.Binary) and one.operator == "sub"
        self._replaced = None
        if (is_comparison or is_difference) and one.types[0].startswith(("ptr", "i64")):
            out, type_ = self.out, one.types[0]
            left, right = (out.word(type_, operand) for operand in one.operands)
            both = out.let(f"and i1 {self._is_in_buffer(left)}, {self._is_in_buffer(right)}")
            slot_bits = out.let(f"and i64 {out.let(f'xor i64 {left}, {right}')}, {-1 << abi.SLOT_SHIFT}")
            moved = out.let(f"xor i64 {right}, {out.let(f'select i1 {both}, i64 {slot_bits}, i64 0')}")
            self._replaced = one.operands
            one.operands = [
                one.operands[0],
                moved if type_ == "i64" else out.let(f"inttoptr i64 {moved} to {type_}"),
            ]

    def after(self, one: ir.Instruction) -> None:
        one.operands = self._replaced or one.operands

    def _is_in_buffer(self, address: str) -> str:
        out, slots, found = self.out, self.variant.settings, "false"
        assert isinstance(slots, tuple)
        for slot in slots:
            distance = out.let(f"sub i64 {address}, {abi.origin(slot) - _NEAR}")
            found = out.let(f"or i1 {found}, {out.let(f'icmp ult i64 {distance}, {2 * _NEAR}')}")
        return found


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
    search, tables, slots = OverlapSearch(slot), list[Bytes](), tuple(replay.memory.buffers[slot].slots)

    def observe(workspace: Workspace) -> None:
        tables[:] = [sparse_zeros(2 * np.int64().nbytes * replay.memory.buffers[slot].granules)]
        search.sites = address_of(tables[0])
        for own in slots:
            workspace.separate(own)
        for watched in slot, *others:
            workspace.watch(watched).watched = True
        workspace.state.access_watcher = jit.address(find_overlap)
        workspace.state.watcher_data = ctypes.addressof(search)

    faults = replay.run(observe, SharedAddresses, slots).faults
    return [Fault(replay, record) for record in faults if record.code == OVERLAP]


def explanation(other: Position, subject: str) -> str:
    return (
        f"the other is at {' called from '.join(map(str, other.stack()))}: {other.code}\n"
        f"{subject} declared restrict, so the compiler may reorder the two"
    )


def wording(fault: Fault) -> Finding:
    build, record = fault.replay.build, fault.record
    other, position = build.site_table[record.a], build.site_position(record.a)
    restricted = [
        build.regions[slot].name
        for slot in (record.slot, record.b)
        if slot in fault.replay.memory.restricted_slots
    ]
    subject = f"{' and '.join(restricted)} {'are' if len(restricted) > 1 else 'is'}"
    return fault.finding(
        f"{fault.who} {VERBS[fault.site.kind]} {fault.element}, which the kernel also {VERBS[other.kind]} "
        f"through {build.regions[record.b].name}\n"
        f"{explanation(position, subject)}",
        other_position=position,
    )


OVERLAP = fault_code("restrict_overlap", wording)
