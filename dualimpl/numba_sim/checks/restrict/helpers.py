"""A helper's `restrict` parameter holds for one call by one work-item.

A launch is run again only if some call may reach the same memory through such a parameter and in another way.
Each granule then has two entries for each parameter: for accesses through it, and for the others.
"""

import ctypes
from collections import defaultdict
from typing import Any

import numpy as np

from dualimpl.findings import Finding, element_name, work_item_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.restrict.calls import Restricted, Use, restricted_calls
from dualimpl.numba_sim.checks.restrict.kernels import explanation
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.hooks import Probe, Variant
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import exported, state_at, view, words_at
from dualimpl.numba_sim.unit import VERBS, Inquiry

# An entry is the number of a call, above that of a Use, above these two flags.
_IS_RESTRICTED, _WRITES, _USE_SHIFT, _CALL_SHIFT = 1, 2, 2, 24


class CallSearch(ctypes.Structure):
    """For one parameter. `calls` has each work-item's latest, and `tables` a Table for each slot."""

    _fields_ = (
        *abi.words("call_count calls tables slot_count"),
        *abi.words("count use other_use slot offset item"),  # the overlaps, and the first
    )


class Table(ctypes.Structure):
    _fields_ = abi.words("entries size granule")


_search_at, _table_at = view(CallSearch), view(Table)
_SEARCH_SIZE, _TABLE_SIZE = ctypes.sizeof(CallSearch), ctypes.sizeof(Table)


@exported
def see_restricted_call(state_address: int, number: int) -> int:
    state = state_at(state_address)
    search = _search_at(state.watcher_data + number * _SEARCH_SIZE)
    search.call_count += 1
    words_at(search.calls)[state.item] = search.call_count
    return 0


@exported
def see_access_in_call(state_address: int, number: int, use: int, pointer: int, nbytes: int) -> int:
    state, slot = state_at(state_address), pointer >> abi.SLOT_SHIFT
    search = _search_at(state.watcher_data + number * _SEARCH_SIZE)
    table = _table_at(search.tables + (slot if 0 <= slot < search.slot_count else 0) * _TABLE_SIZE)
    offset = pointer - (slot << abi.SLOT_SHIFT | abi.OFFSET_ZERO)
    if not 0 <= offset <= table.size - nbytes or offset % table.granule:
        return 0
    entries, call, side = words_at(table.entries), words_at(search.calls)[state.item], use & _IS_RESTRICTED
    overlaps = False
    for granule in range(offset // table.granule, (offset + nbytes) // table.granule):
        other = entries[2 * granule + 1 - side]
        if other >> _CALL_SHIFT == call and (other | use) & _WRITES:
            if not (search.count or overlaps):
                search.use, search.other_use = use >> _USE_SHIFT, other % (1 << _CALL_SHIFT) >> _USE_SHIFT
                search.slot, search.offset = slot, granule * table.granule
                search.item = state.group * state.group_size + state.item
            overlaps = True
        if use & _WRITES or entries[2 * granule + side] >> _CALL_SHIFT != call:
            entries[2 * granule + side] = call << _CALL_SHIFT | use
    search.count += overlaps
    return 0


def _plain_slots(analysis: Analysis) -> dict[str, int]:
    """Plain variables get slots too, past those of the regions."""
    roots = (root for root in analysis.variables.sizes if root in analysis.plain)
    return {root: slot for slot, root in enumerate(roots, len(analysis.regions))}


class CallsProbe(Probe):
    def __init__(self, out: Writer, analysis: Analysis, variant: Variant) -> None:
        super().__init__(out, analysis, variant)
        self._slots, self._numbers = _plain_slots(analysis), dict[ir.Instruction, int]()
        self._uses: dict[ir.Instruction, list[tuple[int, int, Use]]] = defaultdict(list)
        for number, (parameter, uses) in enumerate(restricted_calls(analysis)):
            self._numbers[parameter] = number
            for place, use in enumerate(uses):
                flags = _WRITES * (use.kind != abi.LOAD) | _IS_RESTRICTED * use.is_restricted
                self._uses[use.instruction].append((number, place << _USE_SHIFT | flags, use))

    def before(self, one: ir.Instruction) -> None:
        if one in self._numbers:
            self.out.runtime(see_restricted_call, self._numbers[one])
        for number, entry, use in self._uses.get(one, ()):
            if isinstance(one, Translate):
                pointer = self.out.word(one.types[0], use.address)
            else:
                root, offset = self.analysis.plain[use.address]
                pointer = str(abi.origin(self._slots[root]) + offset)
            self.out.runtime(see_access_in_call, number, entry, pointer, use.nbytes)


def investigate(inquiry: Inquiry) -> None:
    replay = inquiry.replay
    if not replay.memory.may_break_restrict or inquiry.outcome.stop != abi.RUNNING:
        return
    calls = list(restricted_calls(replay.build.analysis))
    searches, kept = (CallSearch * len(calls))(), list[Any]()

    def observe(workspace: Workspace) -> None:
        kept.clear()
        for number, (_, uses) in enumerate(calls):
            tables, latest = _tables(replay, uses, kept), np.zeros(replay.grid.group_size, np.int64)
            searches[number] = CallSearch(0, address_of(latest), ctypes.addressof(tables), len(tables))
            kept.extend([tables, latest])
        workspace.state.watcher_data = ctypes.addressof(searches)

    with replay.memory.keeping_results():
        replay.run(observe, CallsProbe)
    known = {(one.kind, one.position) for one in inquiry.findings.values()}
    for search, (parameter, uses) in zip(searches, calls, strict=True):
        finding = _worded(replay, search, parameter, uses) if search.count else None
        if finding and (finding.kind, finding.position) not in known:
            known.add((finding.kind, finding.position))
            inquiry.more_findings.append(finding)


def _tables(replay: Replay, uses: list[Use], kept: list[Any]) -> Any:
    """Only what the parameter may point into gets entries."""
    analysis, memory = replay.build.analysis, replay.memory
    plain_slots = _plain_slots(analysis)
    tables = (Table * (len(analysis.regions) + len(plain_slots)))()
    for target in {target for use in uses if use.is_restricted for target in use.targets}:
        if isinstance(target, str):
            slot, size, granule = plain_slots[target], analysis.variables.sizes[target], 1
        elif buffer := memory.buffers.get(target):
            slot, size, granule = buffer.slots[0], buffer.data.size, buffer.granule
        else:
            slot, size, granule = target, memory.sizes[target], analysis.regions[target].granule
        kept.append(sparse_zeros(2 * np.int64().nbytes * (size // granule + 1)))
        tables[slot] = Table(address_of(kept[-1]), size, granule)
    return tables


def _worded(replay: Replay, search: Any, parameter: Restricted, uses: list[Use]) -> Finding:
    build, use, other = replay.build, uses[search.use], uses[search.other_use]
    if isinstance(use.instruction, Translate):
        slot = use.instruction.slot if use.instruction.slot >= 0 else search.slot
        name, index = replay.memory.locate(slot, search.offset)
    else:
        name, index = build.analysis.variables.name_of(build.analysis.plain[use.address][0]), ()
    global_id, position = replay.grid.global_id(search.item), build.position(other.instruction.where)
    restricted = f"parameter {parameter.number} of the call at {build.position(parameter.where)}"
    way = "another pointer" if use.is_restricted else "a restrict parameter"
    message = (
        f"{work_item_name(global_id)} {VERBS[use.kind]} {element_name(name, index)}, "
        f"which the same call also {VERBS[other.kind]} through {way}\n"
        f"{explanation(position, f'{restricted} is')}"
    )
    return Finding(
        "restrict_overlap",
        message,
        build.position(use.instruction.where),
        global_id,
        argument=name,
        index=index,
        count=search.count,
        other_position=position,
    )
