"""Data races and duplicate writes.

An epoch is a group's time between two barriers that fence an address space. Each epoch takes
`group_size + 1` consecutive stamps: one for each work-item, and one that means "several of them". A group's
epochs follow one another, and groups have separate ranges, so one comparison tells whether a cell was last
touched by this work-item, by a neighbour that nothing orders it with, before a barrier, or by another
group. The highest stamp means "several groups".

Most outputs are written once and never read, so those start without stamps. A second touch of any cell then
starts the run over with them.

Cells only ever grow. Threads update them without locks and add each growth to a checksum, so two threads
that touched one cell at once show as a checksum above the sum of the cells.
"""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime.events import stop
from dualimpl.numba_sim.runtime.native import FAULT_SIZE, Record, bytes_at, fault_at, native, region_in
from dualimpl.numba_sim.runtime.shadow import read_cell, write_cell

ORDERED = -1


@native
def epoch_of(state: Record, region: Record) -> int:
    return state.local_epoch if region.space == abi.LOCAL else state.global_epoch  # type: ignore[no-any-return]


@native
def conflicts(kinds: int, kind: int) -> bool:
    """Whether an access races with those of other kinds, if nothing orders them."""
    opposite = abi.LOAD if kind == abi.ATOMIC else abi.ATOMIC if kind == abi.LOAD else 0
    return bool(kind == abi.STORE or kinds & (abi.STORE | opposite))


@native
def same_bytes(first: int, second: int, count: int) -> bool:
    for place in range(count):  # noqa: SIM110 (numba has no generator expressions)
        if bytes_at(first)[place] != bytes_at(second)[place]:
            return False
    return True


@native
def advance(state: Record, region: Record, old: int, kind: int) -> tuple[int, int]:
    """A cell's next value, and the kinds of earlier access that may race with this one, or ORDERED."""
    epoch = epoch_of(state, region)
    mine = epoch + (state.item << abi.STAMP_SHIFT)
    several = epoch + (state.group_size << abi.STAMP_SHIFT)
    stamp, flags = old & ~abi.FLAGS, kind * abi.NOW_AND_EVER
    if old == 0 or stamp == mine:
        return old | mine | flags, ORDERED
    if region.space != abi.LOCAL and not state.group_stamp <= stamp <= several:
        several_groups = ((1 << 62 if state.wide_cells else 1 << 32) - 1) & ~abi.FLAGS
        return several_groups | old & abi.FLAGS | flags, (old & abi.EVER) >> abi.EVER_SHIFT
    if stamp < epoch:
        return mine | old & abi.EVER | flags, ORDERED
    return several | old & abi.FLAGS | flags, old & abi.NOW


@native
def touch(state: Record, region: Record, kind: int, start: int, nbytes: int, value: int) -> tuple[int, int]:
    """Note an access in the shadow. Return its fault or ORDERED, and the offset of the byte at fault."""
    verdict, culprit, shift = ORDERED, start, region.granule_shift
    for cell in range(start >> shift, ((start + nbytes - 1) >> shift) + 1):
        old = read_cell(region, cell)
        if region.space == abi.PRIVATE:
            write_cell(region, cell, abi.WRITTEN if kind > abi.LOAD else old)
            continue
        if region.cell_size > 1:
            new, unordered = advance(state, region, old, kind)
        else:
            new, unordered = abi.WRITTEN, ORDERED
            if old or kind != abi.STORE:
                stop(state, abi.NEEDS_STAMPS)
        if new != old:
            write_cell(region, cell, new)
            state.checksum += 0 if region.space == abi.LOCAL else new - old
        if unordered != ORDERED and conflicts(unordered, kind) and verdict != abi.DATA_RACE:
            begin, end = max(cell << shift, start), min((cell + 1) << shift, start + nbytes)
            stores = unordered == kind == abi.STORE and value != 0
            if not (stores and same_bytes(region.base + begin, value + begin - start, end - begin)):
                verdict, culprit = abi.DATA_RACE, begin
            elif verdict == ORDERED:
                verdict, culprit = abi.DUPLICATE_WRITE, begin
    return verdict, culprit


@native
def identify(state: Record, region: Record, site: int, kind: int, offset: int, nbytes: int) -> None:
    """In a replay, see whether this access is the other party to a race that is known to come."""
    for place in range(state.suspect_count):
        race = fault_at(state.suspects + place * FAULT_SIZE)
        same_byte = region_in(state, race.slot).origin == region.origin and 0 <= race.offset - offset < nbytes
        if race.other_site >= 0 or not same_byte or not conflicts(kind, race.a):
            continue
        if race.group == state.group:
            unordered = race.item != state.item and race.b == epoch_of(state, region)
        else:
            unordered = region.space != abi.LOCAL
        if unordered:
            race.other_site, race.other_group = site, state.group
            race.other_item, race.other_phase = state.item, state.phase
            state.suspects_left -= 1
            if not state.suspects_left:
                stop(state, abi.CANCELLED)
