"""Spares later launches their replay, once a kernel's undefined reads have turned out to be harmless.

The launch itself then keeps shadows, in place of the maps of those regions. It only tells whether undefined
bits are needed or leave the group. If they are, it starts over in the usual way.
"""

from collections.abc import Collection

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.definedness.bits import DEFINED
from dualimpl.numba_sim.checks.definedness.maps import UNDEFINED_READ, Forget
from dualimpl.numba_sim.checks.definedness.shadows import ShadowValues, Sources
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.hooks import Screen, Variant
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.events import stop_run


def screen_for(build: Build, sources: Sources, shadowed: Collection[int]) -> Screen | None:
    """None unless the undefined bytes are a group's own, and every pointer to them is known."""
    own = {slot for slot in shadowed if build.regions[slot].space in (abi.LOCAL, abi.PRIVATE)}
    if not own.issuperset(sources.slots):
        return None
    if any(one.slot < 0 and own.intersection(one.slots) for one in build.accesses):
        return None
    return Screen(ScreenValues, sources, frozenset(sources.slots), frozenset(own), UNDEFINED_READ)


class ScreenValues(ShadowValues):
    def __init__(self, out: Writer, analysis: Analysis, variant: Variant) -> None:
        super().__init__(out, analysis, variant)
        self._reached -= {slot for slot, one in enumerate(analysis.regions) if one.space == abi.GLOBAL}
        self._on_stack = {}
        for slot in self._reached.intersection(out.on_stack):
            size = analysis.regions[int(slot)].size
            self._on_stack[slot] = out.variable(f"[{size} x i8]")
            out.prologue.append(f"store [{size} x i8] zeroinitializer, ptr {self._on_stack[slot]}")

    def after(self, one: ir.Instruction) -> None:
        super().after(one)
        if isinstance(one, Forget) and self.out.tracking and not self.out.tracking[one.slot].defined_granule:
            self._forget(one.slot)
        elif isinstance(one, (ir.Access, ir.BlockOperation)) and self._global_site(one):
            self._leave_group(one)

    def _use(self, one: ir.Instruction, is_undefined: str) -> None:
        with self.out.rarely(is_undefined):
            self.out.runtime(stop_run, abi.SUSPECT)
            self.out.branch_unless("false", "%exit")

    def _shadow_of(self, slot: int | str) -> str:
        return self._on_stack.get(slot) or super()._shadow_of(slot)

    def _forget(self, slot: int) -> None:
        out, size = self.out, self.analysis.regions[slot].size
        own = (
            out.let(f"mul i64 %item, {out.region(slot, 'item_stride')}") if slot not in out.on_stack else "0"
        )
        out.fill(out.at(out.base(slot), own), 0, size)
        if slot in self._reached:
            out.fill(out.at(self._shadow_of(slot), own), -1, size)

    def _leave_group(self, one: ir.Instruction) -> None:
        """It is counted without a branch, which would keep LLVM from running work-items side by side."""
        out = self.out
        if isinstance(one, ir.Copy) and self._address(one.operands[1]):
            out.add_to(out.counter("suspicions"), 1)
        for type_, value in zip(one.types[1:], one.operands[1:], strict=True):
            if self._shadow(value) != DEFINED:
                is_undefined = self._bits.any(type_, self._shadow(value))
                out.add_to(out.counter("suspicions"), out.let(f"zext i1 {is_undefined} to i64"))
