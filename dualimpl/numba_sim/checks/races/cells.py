"""Race cells: one for each granule of a region that the kernel may write.

An epoch is a group's time between two barriers that fence an address space. Each epoch takes
`group_size + 1` consecutive stamps: one for each work-item, and one that means "several of them". A group's
epochs follow one another, and groups have separate ranges, so one comparison tells whether a cell was last
touched by this work-item, by a neighbour that nothing orders it with, before a barrier, or by another
group. The highest stamp means "several groups".

Most outputs are written once and never read, so those start without stamps. A second touch of any cell then
starts the run over with them.

Cells only ever grow. Threads update them without locks and add each growth to a checksum, so two threads
that touched one cell at once show as a checksum above the sum of the cells.

`advance` is the rule for one cell. `_InlineCells` writes its conflict-free cases as IR, and a test holds
every transition of one against the other.
"""

from collections.abc import Callable

from dualimpl.findings import Finding
from dualimpl.frontend.ir.syntax import vector, with_lanes
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races import sub_group_cells
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.engine.access import RegionAccess
from dualimpl.numba_sim.engine.cells import read_cell, write_cell
from dualimpl.numba_sim.engine.epochs import epoch_of
from dualimpl.numba_sim.engine.events import report, stop
from dualimpl.numba_sim.native import (
    Record,
    bytes_at,
    native,
    region_in,
    same_bytes,
    shared_at,
    site_in,
    words_at,
)
from dualimpl.numba_sim.unit import RACE_VERBS, Fault, fault_code

ORDERED = -1
SUSPECT, SUSPECT_AT_WRITE = 1, 2  # the flags in a map of suspects

_Case = Callable[[], tuple[str, str]]
"""Writes a condition on cells, and what they become if it holds."""


@native
def several_groups(stamp_size: int) -> int:
    return ((1 << min(8 * stamp_size, 62)) - 1) & ~abi.FLAGS


@native
def conflicts(kinds: int, kind: int) -> bool:
    """Whether an access races with those of other kinds, if nothing orders them."""
    opposite = abi.LOAD if kind == abi.ATOMIC else abi.ATOMIC if kind == abi.LOAD else 0
    return bool(kind == abi.STORE or kinds & (abi.STORE | opposite))


@native
def effect_of(kind: int, may_peek: int, address: int, expected: int, nbytes: int) -> int:
    """An access's kind, or PEEK for an atomic load and for a cmpxchg that is about to fail."""
    return abi.PEEK if may_peek and (kind == abi.LOAD or not same_bytes(address, expected, nbytes)) else kind


@native
def by_other_groups(state: Record, region: Record, cell: int) -> bool:
    is_own = 0 <= cell - state.group_stamp < state.stamps_per_group << abi.STAMP_SHIFT
    return bool(cell and region.space != abi.LOCAL and not is_own)


@native
def mark_suspect(state: Record, slot: int, cell: int, kind: int) -> None:
    bytes_at(words_at(state.suspects)[slot])[cell] |= (
        SUSPECT_AT_WRITE if kind & (abi.STORE | abi.ATOMIC) else SUSPECT
    )


@native
def advance(state: Record, region: Record, old: int, kind: int) -> tuple[int, int]:
    """A cell's next value, and the kinds of earlier access that may race with this one, or ORDERED."""
    if state.sub_group_barriers and not by_other_groups(state, region, old):
        return sub_group_cells.advance(state, region.fence, old, kind)
    epoch = epoch_of(state, region.fence)
    mine = epoch + (state.item << abi.STAMP_SHIFT)
    several = epoch + (state.group_size << abi.STAMP_SHIFT)
    stamp, flags = old & ~abi.FLAGS, kind * abi.NOW_AND_EVER
    if old == 0 or stamp == mine:
        return old | mine | flags, ORDERED
    if region.space != abi.LOCAL and not state.group_stamp <= stamp <= several:
        return several_groups(state.stamp_size) | old & abi.FLAGS | flags, (old & abi.EVER) >> abi.EVER_SHIFT
    if stamp < epoch:
        return mine | old & abi.EVER | flags, ORDERED
    return several | old & abi.FLAGS | flags, old & abi.NOW


class _InlineCells:
    """The cells of one access, as a scalar or a vector."""

    def __init__(self, access: InlineAccess) -> None:
        self.access, self.out, self.kind = access, access.out, access.site.kind
        self.is_local, self.cell = access.tracking.space == abi.LOCAL, f"i{8 * access.tracking.cell_size}"
        self.address, self.type = access.entries("cells", access.tracking.granule, self.cell)
        self.old = self.out.let(f"load {self.type}, ptr {self.address}, align 1")

    def advance(self, done: str) -> None:
        out, old, flags = self.out, self.old, self.kind * abi.NOW_AND_EVER
        first = out.state(self.access.epoch_field)
        own_part = out.per_item(f"shl i64 %item, {abi.STAMP_SHIFT}")
        all_parts = out.invariant(f"shl i64 {out.state('group_size')}, {abi.STAMP_SHIFT}")
        epoch, mine = self._stamp(first), self._stamp(out.per_item(f"add i64 {first}, {own_part}"))
        several = self._stamp(out.invariant(f"add i64 {first}, {all_parts}"))
        if self.kind != abi.STORE and not (self.is_local and self.access.analysis.has_sub_group_barriers):
            # What a tile or a histogram bin looks like once many work-items have been there.
            filled = flags | abi.STORE << abi.EVER_SHIFT
            steady = self._apply("or", several, filled) if self.is_local else self.much_used(self.kind)
            changing = out.name()
            out.do(f"br i1 {self.all_equal(steady)}, label {done}, label {changing}")
            out.block(changing)

        def ordered() -> tuple[str, str]:
            return self._ordered(epoch), self._apply("or", self._apply("and", old, abi.EVER), mine)

        def own() -> tuple[str, str]:
            return self._apply("icmp ult", self._apply("xor", old, mine), abi.FLAGS + 1), old

        def shared() -> tuple[str, str]:
            age = self._apply("sub", self._apply("and", old, ~abi.FLAGS), epoch)
            current = self._apply("icmp ule", age, self._apply("sub", several, epoch))
            alike = self._apply("icmp eq", self._apply("and", old, abi.NOW), self.kind)
            by_several = self._apply("or", self._apply("and", old, abi.FLAGS), several)
            return self._logic("and", current, alike), by_several

        cases = [ordered, own] if self.kind == abi.STORE else [ordered, own, shared]
        choose = self._by_branches if self.type == self.cell else self._by_lanes
        if self.access.analysis.has_sub_group_barriers:
            new = self._apply("or", sub_group_cells.inline(self.access, self.type, old), flags)
        else:
            new = self._apply("or", choose(cases), flags)
        out.do(f"store {self.type} {new}, ptr {self.address}, align 1")
        if not self.is_local:
            growth, words = self._apply("sub", new, old), with_lanes(self.type, "i64")
            if words != self.type:
                growth = out.let(f"zext {self.type} {growth} to {words}")
            out.add_to(out.counter("checksum"), out.reduce("add", words, growth))

    def write_once(self) -> None:
        """For cells without stamps."""
        out = self.out
        self.access.require(self.all_equal(0) if self.kind == abi.STORE else "false")
        out.add_to(out.counter("checksum"), abi.WRITTEN_ONCE * (vector(self.type)[0] or 1))
        out.do(f"store {self.type} {out.splat(self.type, abi.WRITTEN_ONCE)}, ptr {self.address}, align 1")

    def count_duplicate(self, done: str) -> None:
        """Many work-items raise one flag. Once that has been noted, only count them."""
        out, site = self.out, self.access.site
        if site.types[1][0] in "p%[{":  # pointers and aggregates have no bitcast
            return
        bits, different, counter = (
            f"i{8 * site.nbytes}",
            out.name(),
            out.fault_count(site.site, DUPLICATE_WRITE),
        )
        out.branch_unless(self.all_equal(self.much_used(abi.STORE)), different)
        there = out.let(f"load {bits}, ptr {self.access.address}, align 1")
        value = out.let(f"bitcast {site.typed(1)} to {bits}")
        out.branch_unless(out.let(f"icmp eq {bits} {there}, {value}"), different)
        out.branch_unless(out.let(f"icmp ne i64 {out.let(f'load i64, ptr {counter}')}, 0"), different)
        out.add_to(counter, 1)
        out.do(f"br label {done}")
        out.block(different)

    def much_used(self, kind: int) -> int:
        """A cell that several groups have touched, all in one way."""
        return several_groups(self.access.tracking.cell_size) | kind * abi.NOW_AND_EVER

    def all_equal(self, value: int | str) -> str:
        return self._all(self._apply("icmp eq", self.old, value))

    def _ordered(self, epoch: str) -> str:
        """Whether cells are untouched, or were last touched by this group before a barrier."""
        if self.is_local:
            return self._apply("icmp ult", self.old, epoch)
        untouched = self._apply("icmp eq", self.old, 0)
        if self.access.analysis.frame_size is None:
            return untouched
        group = self._stamp(self.out.state("group_stamp"))
        earlier = self._apply(
            "icmp ult", self._apply("sub", self.old, group), self._apply("sub", epoch, group)
        )
        return self._logic("or", untouched, earlier)

    def _by_branches(self, cases: list[_Case]) -> str:
        out, joined, incoming = self.out, self.out.name(), []
        for case in cases:
            (holds, value), taken, otherwise = case(), out.name(), out.name()
            out.do(f"br i1 {holds}, label {taken}, label {otherwise}")
            out.block(taken)
            out.do(f"br label {joined}")
            out.block(otherwise)
            incoming.append(f"[{value}, {taken}]")
        out.do(f"br label {self.access.runtime}")
        out.block(joined)
        return out.let(f"phi {self.type} {', '.join(incoming)}")

    def _by_lanes(self, cases: list[_Case]) -> str:
        (passes, new), flags = cases[-1](), with_lanes(self.type, "i1")
        for case in reversed(cases[:-1]):
            holds, value = case()
            passes = self._logic("or", passes, holds)
            new = self.out.let(f"select {flags} {holds}, {self.type} {value}, {self.type} {new}")
        self.access.require(self._all(passes))
        return new

    def _apply(self, operation: str, left: str, right: int | str) -> str:
        right = self.out.splat(self.type, right) if isinstance(right, int) else right
        return self.out.let(f"{operation} {self.type} {left}, {right}")

    def _logic(self, operation: str, left: str, right: str) -> str:
        return self.out.let(f"{operation} {with_lanes(self.type, 'i1')} {left}, {right}")

    def _all(self, condition: str) -> str:
        return self.out.reduce("and", with_lanes(self.type, "i1"), condition)

    def _stamp(self, word: str) -> str:
        return self.out.splat(
            self.type, word if self.cell == "i64" else self.out.let(f"trunc i64 {word} to i32")
        )


@native
def rule(state: Record, access: RegionAccess) -> bool:
    region, start, nbytes = region_in(state, access.slot), access.start, access.nbytes
    by_copy = site_in(state, access.site).by_copy  # it races only with other groups here
    if not (region.cells and nbytes) or (by_copy and region.space == abi.LOCAL):
        return True
    kind = effect_of(access.kind, access.may_peek, region.base + start, access.value, nbytes)
    verdict, culprit, shift = ORDERED, start, region.granule_shift
    for cell in range(start >> shift, ((start + nbytes - 1) >> shift) + 1):
        old = read_cell(region, cell)
        if by_copy and region.cell_size > 1 and not by_other_groups(state, region, old):
            new, unordered = (old or state.group_stamp) | kind << abi.EVER_SHIFT, ORDERED
        elif region.cell_size > 1:
            new, unordered = advance(state, region, old, kind)
        else:
            new, unordered = abi.WRITTEN_ONCE, ORDERED
            if old or kind != abi.STORE:
                stop(state, abi.NEEDS_STAMPS)
        if new != old:
            write_cell(region, cell, new)
            state.checksum += 0 if region.space == abi.LOCAL else new - old
        is_conflict = unordered != ORDERED and conflicts(unordered, kind)
        if is_conflict and state.suspects:
            mark_suspect(state, access.slot, cell, kind)
        if is_conflict and verdict != DATA_RACE:
            begin, end = max(cell << shift, start), min((cell + 1) << shift, start + nbytes)
            stores = unordered == kind == abi.STORE and access.value != 0
            if not (stores and same_bytes(region.base + begin, access.value + begin - start, end - begin)):
                verdict, culprit = DATA_RACE, begin
            elif verdict == ORDERED:
                verdict, culprit = DUPLICATE_WRITE, begin
    # A misaligned access shares cells with its neighbours.
    if verdict != ORDERED and not access.offset & (access.align - 1):
        report(state, verdict, access.site, access.slot, culprit, kind, epoch_of(state, region.fence))
        shared = shared_at(state.shared)
        shared.contested = 1  # what follows depends on the order of groups
        if shared.threaded:
            stop(state, abi.NEEDS_ONE_THREAD)
    return True


def inline(access: InlineAccess) -> None:
    out, site, tracking = access.out, access.site, access.tracking
    if not tracking.granule or (site.by_copy and tracking.space == abi.LOCAL):
        return
    cells, done = _InlineCells(access), out.name()
    if tracking.cell_size == 1:
        cells.write_once()
    elif site.by_copy:
        access.require(cells.all_equal(cells.much_used(abi.LOAD)) if site.kind == abi.LOAD else "false")
    elif site.may_peek:  # Whether it writes makes no difference to a cell that several groups use atomically.
        access.require(cells.all_equal(cells.much_used(abi.ATOMIC)))
    else:
        if tracking.space == abi.GLOBAL and not any(
            access.analysis.regions[slot].read for slot in site.slots
        ):
            cells.count_duplicate(done)
        cells.advance(done)
    out.new_block(done)


def _race(fault: Fault) -> Finding:
    """The wording until the other party is known."""
    return fault.finding(
        f"{fault.who} {RACE_VERBS[fault.site.kind]} {fault.element}, in a race with another work-item"
    )


def _duplicate_write(fault: Fault) -> Finding:
    return fault.finding(f"{fault.who} writes {fault.element}, as another did, with the same value")


DATA_RACE = fault_code("data_race", _race)
DUPLICATE_WRITE = fault_code("duplicate_write", _duplicate_write)
