"""The inline instructions that pass a harmless access without calling the runtime.

They take the conflict-free cases of `runtime.races.advance`, and leave to the runtime all that they are
unsure of. So they change the speed of a run, never its findings.
"""

from collections.abc import Callable
from typing import NamedTuple

from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.instrument.analysis import Analysis, Site
from dualimpl.numba_sim.instrument.writer import Writer, with_lanes

_MOST_CELLS = 32

_Case = Callable[[], tuple[str, str]]
"""Writes a condition on cells, and what they become if it holds."""


class Tracking(NamedTuple):
    """What optimised code may assume about a region in one launch."""

    space: int
    granule: int  # 0 if nothing writes the region, which then needs no shadow
    cell_size: int
    starts_undefined: bool
    at_origin: bool  # its pointer is `abi.origin` of its own slot

    @property
    def profile(self) -> int:
        return self.space | self.granule << 3 | self.starts_undefined << 8 | self.cell_size << 9

    def much_used(self, kind: int) -> int:
        """A cell that several groups have touched, all in one way."""
        return ((1 << min(8 * self.cell_size, 62)) - 1) & ~abi.FLAGS | kind * abi.NOW_AND_EVER


class FastPath:
    def __init__(self, out: Writer, analysis: Analysis, tracking: tuple[Tracking, ...]) -> None:
        self._out, self._regions, self._tracking = out, analysis.regions, tracking
        self._has_barriers = analysis.frame is not None

    def applies(self, site: Site) -> bool:
        if not site.slots or site.instruction.detail in ("copy", "fill"):
            return False
        tracking = self._tracking[site.slots[0]]
        if site.may_peek:
            return tracking.space == abi.GLOBAL and tracking.cell_size > 1 and not tracking.starts_undefined
        return not tracking.granule or site.nbytes <= tracking.granule * _MOST_CELLS

    def translate(self, site: Site, number: int, pointer: str, slow: str) -> str:
        """Yield the host address, or branch to `slow`."""
        out, tracking = self._out, self._tracking[site.slots[0]]
        slot: int | str = site.slot
        if site.slot < 0:
            claimed = out.let(f"lshr i64 {pointer}, {abi.SLOT_SHIFT}")
            slot = out.let(f"call i64 @llvm.umin.i64(i64 {claimed}, i64 {len(self._regions) - 1})")
            out.branch_unless(out.let(f"icmp eq i64 {out.region(slot, 'profile')}, {tracking.profile}"), slow)
        origin = (
            abi.origin(site.slot) if site.slot >= 0 and tracking.at_origin else out.region(slot, "origin")
        )
        offset = out.let(f"sub i64 {pointer}, {origin}")
        if site.slot >= 0 and tracking.space == abi.PRIVATE:
            limit = str(self._regions[site.slot].size)
        else:
            limit = out.region(slot, "load_limit" if site.kind == abi.LOAD else "store_limit")
        room = out.let(f"call i64 @llvm.usub.sat.i64(i64 {limit}, i64 {site.nbytes - 1})")
        out.branch_unless(out.let(f"icmp ult i64 {offset}, {room}"), slow)
        if site.align > 1:
            out.branch_unless(
                out.let(f"icmp eq i64 {out.let(f'and i64 {offset}, {site.align - 1}')}, 0"), slow
            )
        if tracking.space == abi.PRIVATE and self._has_barriers:
            own = out.let(f"mul i64 %item, {out.region(slot, 'item_stride')}")
            offset = out.let(f"add i64 {offset}, {own}")
        address = out.at(out.region(slot, "base", "ptr"), offset)
        if tracking.granule:
            count, self._cell = site.nbytes // tracking.granule, f"i{8 * tracking.cell_size}"
            self._type = f"<{count} x {self._cell}>" if count > 1 else self._cell
            index = out.let(f"udiv exact i64 {offset}, {tracking.granule}")
            cells = out.let(
                f"getelementptr {self._cell}, ptr {out.region(slot, 'shadow', 'ptr')}, i64 {index}"
            )
            done = out.name()
            if site.may_peek:
                self._peek(tracking, cells, slow)
            elif tracking.cell_size == 1:
                self._touch_unstamped(site.kind, tracking, cells, slow)
            else:
                if tracking.space == abi.GLOBAL and not any(self._regions[slot].read for slot in site.slots):
                    self._count_duplicate(site, number, cells, address, done)
                self._touch_stamped(site.kind, tracking, cells, slow, done)
            out.do(f"br label {done}")
            out.block(done)
        return address

    def _apply(self, operation: str, left: str, right: int | str) -> str:
        right = self._out.splat(self._type, right) if isinstance(right, int) else right
        return self._out.let(f"{operation} {self._type} {left}, {right}")

    def _logic(self, operation: str, left: str, right: str) -> str:
        return self._out.let(f"{operation} {with_lanes(self._type, 'i1')} {left}, {right}")

    def _select(self, condition: str, chosen: str, otherwise: str) -> str:
        flags, type_ = with_lanes(self._type, "i1"), self._type
        return self._out.let(f"select {flags} {condition}, {type_} {chosen}, {type_} {otherwise}")

    def _all(self, condition: str) -> str:
        return self._out.reduce("and", with_lanes(self._type, "i1"), condition)

    def _stamp(self, word: str) -> str:
        return self._out.splat(
            self._type, word if self._cell == "i64" else self._out.let(f"trunc i64 {word} to i32")
        )

    def _written(self, cells: str) -> str:
        return self._apply("icmp ne", self._apply("and", cells, abi.WRITTEN), 0)

    def _touch_unstamped(self, kind: int, tracking: Tracking, cells: str, slow: str) -> None:
        out = self._out
        old = out.let(f"load {self._type}, ptr {cells}, align 1")
        if kind != abi.STORE:
            out.branch_unless(self._all(self._written(old)), slow)
            return
        if tracking.space != abi.PRIVATE:
            out.branch_unless(self._all(self._apply("icmp eq", old, 0)), slow)
            self._add_to_checksum(abi.WRITTEN * (vector(self._type)[0] or 1))
        out.do(f"store {self._type} {out.splat(self._type, abi.WRITTEN)}, ptr {cells}, align 1")

    def _peek(self, tracking: Tracking, cells: str, slow: str) -> None:
        """Whether an atomic writes makes no difference to a cell that several groups use atomically."""
        old = self._out.let(f"load {self._type}, ptr {cells}, align 4")
        self._out.branch_unless(self._all(self._apply("icmp eq", old, tracking.much_used(abi.ATOMIC))), slow)

    def _count_duplicate(self, site: Site, number: int, cells: str, address: str, done: str) -> None:
        """Many work-items raise one flag. Once that has been noted, only count them."""
        out, type_, bits = self._out, site.instruction.type, f"i{8 * site.nbytes}"
        if type_[0] in "p%[{":  # pointers and aggregates have no bitcast
            return
        different, counter = out.name(), out.fault_count(number, abi.DUPLICATE_WRITE)
        old = out.let(f"load {self._type}, ptr {cells}, align 4")
        many = self._tracking[site.slots[0]].much_used(abi.STORE)
        out.branch_unless(self._all(self._apply("icmp eq", old, many)), different)
        count, there = out.let(f"load i64, ptr {counter}"), out.let(f"load {bits}, ptr {address}, align 1")
        value = out.let(f"bitcast {type_} {site.instruction.operands[1]} to {bits}")
        out.branch_unless(out.let(f"icmp eq {bits} {there}, {value}"), different)
        out.branch_unless(out.let(f"icmp ne i64 {count}, 0"), different)
        out.do(f"store i64 {out.let(f'add i64 {count}, 1')}, ptr {counter}\nbr label {done}")
        out.block(different)

    def _touch_stamped(self, kind: int, tracking: Tracking, cells: str, slow: str, done: str) -> None:
        out, is_local, flags = self._out, tracking.space == abi.LOCAL, kind * abi.NOW_AND_EVER
        old = out.let(f"load {self._type}, ptr {cells}, align 4")
        space = "local" if is_local else "global"
        epoch, mine, several = (self._stamp(f"%{space}.{name}") for name in ("epoch", "mine", "several"))
        if kind != abi.STORE and (is_local or not tracking.starts_undefined):
            # What a tile or a histogram bin looks like once many work-items have been there.
            filled = flags | abi.STORE << abi.EVER_SHIFT
            steady = self._apply("or", several, filled) if is_local else tracking.much_used(kind)
            changing = out.name()
            out.do(f"br i1 {self._all(self._apply('icmp eq', old, steady))}, label {done}, label {changing}")
            out.block(changing)
        if kind != abi.STORE and tracking.starts_undefined:
            out.branch_unless(self._all(self._written(old)), slow)

        def ordered() -> tuple[str, str]:
            return self._ordered(old, epoch, is_local), self._apply(
                "or", self._apply("and", old, abi.EVER), mine
            )

        def own() -> tuple[str, str]:
            return self._apply("icmp ult", self._apply("xor", old, mine), abi.FLAGS + 1), old

        def shared() -> tuple[str, str]:
            age = self._apply("sub", self._apply("and", old, ~abi.FLAGS), epoch)
            current = self._apply("icmp ule", age, self._apply("sub", several, epoch))
            alike = self._apply("icmp eq", self._apply("and", old, abi.NOW), kind)
            return self._logic("and", current, alike), self._apply(
                "or", self._apply("and", old, abi.FLAGS), several
            )

        cases = [ordered, own] if kind == abi.STORE else [ordered, own, shared]
        new = self._apply(
            "or", (self._by_lanes if self._type != self._cell else self._by_branches)(cases, slow), flags
        )
        out.do(f"store {self._type} {new}, ptr {cells}, align 4")
        if not is_local:
            growth, words = self._apply("sub", new, old), with_lanes(self._type, "i64")
            if words != self._type:
                growth = out.let(f"zext {self._type} {growth} to {words}")
            self._add_to_checksum(out.reduce("add", words, growth))

    def _by_branches(self, cases: list[_Case], slow: str) -> str:
        out, joined, incoming = self._out, self._out.name(), []
        for case in cases:
            (holds, value), taken, otherwise = case(), out.name(), out.name()
            out.do(f"br i1 {holds}, label {taken}, label {otherwise}")
            out.block(taken)
            out.do(f"br label {joined}")
            out.block(otherwise)
            incoming.append(f"[{value}, {taken}]")
        out.do(f"br label {slow}")
        out.block(joined)
        return out.let(f"phi {self._type} {', '.join(incoming)}")

    def _by_lanes(self, cases: list[_Case], slow: str) -> str:
        passes, new = cases[-1]()
        for case in reversed(cases[:-1]):
            holds, value = case()
            passes, new = self._logic("or", passes, holds), self._select(holds, value, new)
        self._out.branch_unless(self._all(passes), slow)
        return new

    def _ordered(self, old: str, epoch: str, is_local: bool) -> str:
        """Whether cells are untouched, or were last touched by this group before a barrier."""
        if is_local:
            return self._apply("icmp ult", old, epoch)
        untouched = self._apply("icmp eq", old, 0)
        if not self._has_barriers:
            return untouched
        group = self._stamp(self._out.state("group_stamp"))
        earlier = self._apply("icmp ult", self._apply("sub", old, group), self._apply("sub", epoch, group))
        return self._logic("or", untouched, earlier)

    def _add_to_checksum(self, growth: int | str) -> None:
        out = self._out
        total = out.let(f"add i64 {out.let('load i64, ptr %checksum')}, {growth}")
        out.do(f"store i64 {total}, ptr %checksum")
