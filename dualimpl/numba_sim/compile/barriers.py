"""How a work-item waits for others, and goes on from there.

A stop is a place where it waits: a barrier, or a function that several work-items call together. A kernel
with stops runs in passes: one loop takes each work-item from the stop where it waits to the next.
`state.stops` says for each where that is, and `state.frames` holds the variables that it still needs.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from dualimpl.frontend.ir.instruction import VOID, Call, Instruction
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.simulated import Checked
from dualimpl.numba_sim.compile.writer import Writer

_HASH_FACTOR = 0x1E3779B97F4A7C15


class Kept(NamedTuple):
    """A variable in a frame."""

    name: str
    offset: int
    size: int


class Stop(Checked):
    """Its operands are fence flags, a digest of arguments, and the iteration counts of loops around it.

    All work-items that wait for one another must agree on them.
    """

    scope: ClassVar[int]
    saved: Sequence[Kept] = ()
    restored: Sequence[Kept] = ()

    @property
    def iterations(self) -> list[str]:
        return self.operands[2:]

    def emit(self, out: Writer) -> None:
        for variable, place, size in _places(out, self.saved):
            out.copy(place, variable, size)
        flags = out.let(f"and i32 {self.operands[0]}, {abi.FENCES}")
        fence = out.let(f"shl i64 {out.word('i32', flags)}, {abi.FENCE_SHIFT}")
        where = self.scope << abi.SCOPE_SHIFT | self.site + abi.FIRST_BARRIER
        stop = out.let(f"or i64 {out.let(f'or i64 {self._key(out)}, {fence}')}, {where}")
        out.do(f"store i64 {stop}, ptr %stop")
        self._leave(out)
        out.block(f"%resume{self.site}")
        for variable, place, size in _places(out, self.restored):
            out.copy(variable, place, size)

    def _leave(self, out: Writer) -> None:
        out.do("br label %next")

    def _key(self, out: Writer) -> str:
        key = "0"
        for value in self.operands[1:]:
            key = out.let(f"mul i64 {out.let(f'add i64 {key}, {value}')}, {_HASH_FACTOR}")
        return out.let(f"and i64 {key}, {-1 << abi.KEY_SHIFT}")


class Barrier(Stop):
    scope = abi.GROUP_BARRIER


class GroupCall(Stop):
    """A function that the whole work-group calls. It orders no memory."""

    scope = abi.WHOLE_GROUP


class SubGroupCall(Stop):
    """A function that a whole sub-group calls."""

    scope = abi.WHOLE_SUB_GROUP


class SubGroupBarrier(SubGroupCall):
    pass


class GiveWay(SubGroupCall):
    """Suspends the whole sub-group, so that the others can run. Later lanes do not get their turn."""

    scope = abi.GIVING_WAY

    def _leave(self, out: Writer) -> None:
        out.do(f"store i64 1, ptr {out.state_field('gave_way')}\nbr label %exit")


class NonUniformCall(Stop):
    """A function for those lanes of a sub-group that reach it in the same iteration of every loop.

    It starts the frame with the work-item's progress, by which the scheduler finds the lanes that are
    furthest behind. That is a word for each loop around it, outermost first, and one for the call. Each word
    is a position in the kernel. Below it, a loop's has an iteration count, plus 1.
    """

    scope = abi.SOME_LANES
    positions: Sequence[int] = ()

    def emit(self, out: Writer) -> None:
        for place, (position, count) in enumerate(zip(self.positions, [*self.iterations, "-1"], strict=True)):
            word = out.let(f"add i64 {count}, {(position << abi.POSITION_SHIFT) + 1}")
            out.do(f"store i64 {word}, ptr {out.at('%frame', 8 * place)}")
        super().emit(out)


def _places(out: Writer, variables: Sequence[Kept]) -> list[tuple[str, str, int]]:
    """Each variable's address, its place in the frame, and its size. Companions get a second frame."""
    if out.in_step:  # Each variable has an array with an element for each work-item, as vectors load them.
        frames, items = out.state("frames", "ptr"), int(out.state("group_size"))
        frame_size = out.state("frame_size")
        companions = out.at(frames, out.invariant(f"mul i64 {frame_size}, {items}"))
        return [
            (
                variable,
                out.let(f"getelementptr [{size} x i8], ptr {out.at(first, offset * items)}, i64 %item"),
                size,
            )
            for name, offset, size in variables
            for variable, first in ((name, frames), (out.companions.get(name), companions))
            if variable
        ]
    places = [(name, out.at("%frame", offset), size) for name, offset, size in variables]
    for name, offset, size in variables:
        if name in out.companions:
            places.append((out.companions[name], out.at("%companion.frame", offset), size))
    return places


def resume(out: Writer, waits: Sequence[Stop], frame_size: int) -> None:
    """Take a work-item to where it waits, unless it is held. What is written next is the kernel's start."""
    frames, stops = out.state("frames", "ptr"), out.state("stops", "ptr")
    out.do(f"%frame = getelementptr [{frame_size} x i8], ptr {frames}, i64 %item")
    if out.companions:
        all_frames = out.let(f"mul i64 {out.state('group_size')}, {frame_size}")
        out.do(f"%companion.frame = getelementptr i8, ptr %frame, i64 {all_frames}")
    out.do(f"%stop = getelementptr i64, ptr {stops}, i64 %item")
    cases = " ".join(f"i32 {one.site + abi.FIRST_BARRIER}, label %resume{one.site}" for one in waits)
    where = "%from" if out.in_step else out.let("load i32, ptr %stop")
    out.do(f"switch i32 {where}, label %next [i32 {abi.NOT_STARTED}, label %start {cases}]")
    out.block("%start")


def finish(out: Writer) -> None:
    out.do(f"store i64 {abi.FINISHED}, ptr %stop")


_STOPS: dict[str, type[Stop]] = {
    "@__sim_barrier": Barrier,
    "@__sim_group_call": GroupCall,
    "@__sim_sub_group_call": SubGroupCall,
    "@__sim_sub_group_barrier": SubGroupBarrier,
    "@__sim_non_uniform_call": NonUniformCall,
}


def _stop(call: Call) -> Instruction:
    """Only a barrier is given fence flags."""
    flags = call.operands[0] if len(call.operands) == 2 else "0"
    return _STOPS[call.callee]("", VOID, ["i32", "i64"], [flags, call.operands[-1]])


PRIMITIVES = dict.fromkeys(_STOPS, _stop)
