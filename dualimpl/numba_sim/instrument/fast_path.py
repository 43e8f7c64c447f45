"""The inline instructions that pass a harmless access without calling the runtime.

They take the conflict-free cases of `runtime.races.advance`, and leave to the runtime all that they are
unsure of. So they change the speed of a run, never its findings.
"""

from typing import NamedTuple

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.instrument.analysis import Analysis, Site
from dualimpl.numba_sim.instrument.writer import Writer, with_lanes

_MOST_CELLS = 32


class Tracking(NamedTuple):
    """What optimised code may assume about a region in one launch."""

    space: int
    granule: int  # 0 if nothing writes the region, which then needs no shadow
    starts_undefined: bool
    at_origin: bool  # its pointer is `abi.origin` of its own slot

    @property
    def profile(self) -> int:
        return self.space | self.granule << 3 | self.starts_undefined << 8


class FastPath:
    def __init__(
        self, out: Writer, analysis: Analysis, tracking: tuple[Tracking, ...], cell_bits: int
    ) -> None:
        self._out, self._regions, self._tracking = out, analysis.regions, tracking
        self._has_barriers = analysis.has("barrier")
        self._cell, self._top_stamp = f"i{cell_bits}", ((1 << min(cell_bits, 62)) - 1) & ~abi.FLAGS

    def applies(self, site: Site) -> bool:
        if not site.slots or site.instruction.detail in ("copy", "fill"):
            return False
        granule = self._tracking[site.slots[0]].granule
        return not granule or site.nbytes <= granule * _MOST_CELLS

    def translate(self, site: Site, pointer: str, slow: str) -> str:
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
        if tracking.granule:
            index = out.let(f"udiv exact i64 {offset}, {tracking.granule}")
            cells = out.let(
                f"getelementptr {self._cell}, ptr {out.region(slot, 'shadow', 'ptr')}, i64 {index}"
            )
            count = site.nbytes // tracking.granule
            self._type = f"<{count} x {self._cell}>" if count > 1 else self._cell
            (self._touch_private if tracking.space == abi.PRIVATE else self._touch)(
                site.kind, tracking, cells, slow
            )
        return out.at(out.region(slot, "base", "ptr"), offset)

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

    def _touch_private(self, kind: int, _: Tracking, cells: str, slow: str) -> None:
        out = self._out
        if kind == abi.STORE:
            out.do(f"store {self._type} {out.splat(self._type, abi.WRITTEN)}, ptr {cells}, align 4")
        else:
            out.branch_unless(
                self._all(self._written(out.let(f"load {self._type}, ptr {cells}, align 4"))), slow
            )

    def _touch(self, kind: int, tracking: Tracking, cells: str, slow: str) -> None:
        out, is_local, flags = self._out, tracking.space == abi.LOCAL, kind * abi.NOW_AND_EVER
        old = out.let(f"load {self._type}, ptr {cells}, align 4")
        start = out.let(f"load i64, ptr %epoch.{'local' if is_local else 'global'}")
        last = out.let(f"add i64 {start}, %all.items")
        epoch, several = self._stamp(start), self._stamp(last)
        mine = self._stamp(out.let(f"add i64 {start}, {out.let(f'shl i64 %item, {abi.STAMP_SHIFT}')}"))
        done, changing = out.name(), out.name()
        if kind != abi.STORE and (is_local or not tracking.starts_undefined):
            # What a tile or a histogram bin looks like once many work-items have been there.
            filled = flags | abi.STORE << abi.EVER_SHIFT
            steady = self._apply("or", several, filled) if is_local else self._top_stamp | flags
            out.do(f"br i1 {self._all(self._apply('icmp eq', old, steady))}, label {done}, label {changing}")
            out.block(changing)

        passes = is_mine = self._apply("icmp ult", self._apply("xor", old, mine), abi.FLAGS + 1)
        new = self._apply("or", old, mine)
        if kind != abi.STORE:
            now = self._apply(
                "icmp ule",
                self._apply("sub", self._apply("and", old, ~abi.FLAGS), epoch),
                self._stamp("%all.items"),
            )
            alike = self._apply("icmp eq", self._apply("and", old, abi.NOW), kind)
            shared = self._logic("and", now, alike)
            passes = self._logic("or", passes, shared)
            joined = self._apply("or", self._apply("and", old, abi.FLAGS), several)
            new = self._select(is_mine, old, joined)
        ordered = self._ordered(old, epoch, is_local)
        passes = self._logic("or", passes, ordered)
        if kind != abi.STORE or self._has_barriers:
            new = self._select(ordered, self._apply("or", self._apply("and", old, abi.EVER), mine), new)
        if kind != abi.STORE and tracking.starts_undefined:
            passes = self._logic("and", passes, self._written(old))
        out.branch_unless(self._all(passes), slow)

        new = self._apply("or", new, flags)
        out.do(f"store {self._type} {new}, ptr {cells}, align 4")
        if not is_local:
            self._add_to_checksum(self._apply("sub", new, old))
        out.do(f"br label {done}")
        out.block(done)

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

    def _add_to_checksum(self, growth: str) -> None:
        out, words = self._out, with_lanes(self._type, "i64")
        if words != self._type:
            growth = out.let(f"zext {self._type} {growth} to {words}")
        checksum = out.state_field("checksum")
        total = out.let(f"add i64 {out.let(f'load i64, ptr {checksum}')}, {out.reduce('add', words, growth)}")
        out.do(f"store i64 {total}, ptr {checksum}")
