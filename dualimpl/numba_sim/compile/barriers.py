"""How a work-item waits at a barrier, and goes on from there.

A kernel with barriers runs in phases: one loop takes each work-item from the barrier where it waits to the
next. `state.stops` says for each where that is, and `state.frames` holds the variables that it still needs.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dualimpl.frontend.ir.instruction import VOID, Call, Instruction
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.simulated import Checked
from dualimpl.numba_sim.compile.writer import Writer


class Kept(NamedTuple):
    """A variable in a frame."""

    name: str
    offset: int
    size: int


class Barrier(Checked):
    """Its operands are the fence flags, and a key that all work-items must agree on."""

    saved: Sequence[Kept] = ()
    restored: Sequence[Kept] = ()

    def emit(self, out: Writer) -> None:
        for variable, place, size in _places(out, self.saved):
            out.copy(place, variable, size)
        flags = out.let(f"and i32 {self.operands[0]}, {abi.LOCAL_FENCE | abi.GLOBAL_FENCE}")
        fence = out.let(f"shl i64 {out.word('i32', flags)}, {abi.FENCE_SHIFT}")
        key = out.let(f"shl i64 {self.operands[1]}, {abi.KEY_SHIFT}")
        stop = out.let(f"or i64 {out.let(f'or i64 {key}, {fence}')}, {self.site + abi.FIRST_BARRIER}")
        out.do(f"store i64 {stop}, ptr %stop\nbr label %next")
        out.block(f"%resume{self.site}")
        for variable, place, size in _places(out, self.restored):
            out.copy(variable, place, size)


def _places(out: Writer, variables: Sequence[Kept]) -> list[tuple[str, str, int]]:
    """Each variable's address, its place in the frame, and its size. Companions get a second frame."""
    places = [(name, out.at("%frame", offset), size) for name, offset, size in variables]
    for name, offset, size in variables:
        if name in out.companions:
            places.append((out.companions[name], out.at("%companion.frame", offset), size))
    return places


def resume(out: Writer, barriers: Sequence[Barrier], frame_size: int) -> None:
    """Take a work-item to where it waits. What is written next is the kernel's start."""
    frames, stops = out.state("frames", "ptr"), out.state("stops", "ptr")
    out.do(f"%frame = getelementptr [{frame_size} x i8], ptr {frames}, i64 %item")
    if out.companions:
        all_frames = out.let(f"mul i64 {out.state('group_size')}, {frame_size}")
        out.do(f"%companion.frame = getelementptr i8, ptr %frame, i64 {all_frames}")
    out.do(f"%stop = getelementptr i64, ptr {stops}, i64 %item")
    cases = " ".join(f"i32 {one.site + abi.FIRST_BARRIER}, label %resume{one.site}" for one in barriers)
    where = out.let("load i32, ptr %stop")
    out.do(f"switch i32 {where}, label %next [i32 {abi.NOT_STARTED}, label %start {cases}]")
    out.block("%start")


def finish(out: Writer) -> None:
    out.do(f"store i64 {abi.FINISHED}, ptr %stop")


def _barrier(call: Call) -> Instruction:
    return Barrier("", VOID, call.types, call.operands)


PRIMITIVES = {"@__sim_barrier": _barrier}
