"""Decides which private variables need checking.

A variable is plain if every access is at a known offset inside it, to bytes that every path has written.
Plain variables stay LLVM's, and end up in registers. Each of the others becomes a region.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.debuginfo import DebugInfo, Declaration
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.syntax import Types, integer
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim.compile import dataflow
from dualimpl.numba_sim.compile.barriers import Stop
from dualimpl.numba_sim.compile.inline import FlatKernel

Place = tuple[str, int]
"""A variable's alloca, which is called its root, and a byte offset from it."""

_ALL_BYTES = -1


class Effect(NamedTuple):
    """What an instruction does to a variable. To forget is to leave undefined."""

    action: Literal["read", "write", "forget"]
    root: str
    bytes: int  # one bit for each


class MemoryOperand(NamedTuple):
    """Memory that an instruction touches through one of its operands. `nbytes` is None if it varies."""

    place: int
    reads: bool
    writes: bool
    nbytes: int | None
    align: int


def memory_operands(one: Instruction, types: Types) -> tuple[MemoryOperand, ...]:
    """What an instruction touches, in the order it does so."""
    if isinstance(one, ir.Access):
        reads, writes = not isinstance(one, ir.Store), not isinstance(one, ir.Load)
        return (MemoryOperand(0, reads, writes, types[one.accessed].accessed, one.align),)
    if not isinstance(one, ir.BlockOperation):
        return ()
    nbytes = integer(one.operands[2])
    target = MemoryOperand(0, False, True, nbytes, one.aligns[0])
    if isinstance(one, ir.Fill):
        return (target,)
    return MemoryOperand(1, True, False, nbytes, one.aligns[1]), target


def constant_indices(one: Instruction) -> list[int] | None:
    """If an instruction moves a pointer by a known distance, its indices. A cast has none."""
    if isinstance(one, ir.ElementPointer):
        indices = [index for operand in one.operands[1:] if (index := integer(operand)) is not None]
        return indices if len(indices) == len(one.operands) - 1 else None
    return [] if isinstance(one, ir.Cast) and one.operator == "addrspacecast" else None


class Variables:
    def __init__(self, kernel: FlatKernel, debug: DebugInfo) -> None:
        self._types, self.debug = kernel.types, debug
        self.sizes = {one.name: self._types[one.copied].size for one in kernel.parameters if one.copied}
        self.places: dict[str, Place] = {name: (name, 0) for name in self.sizes}
        self.declarations: dict[str, Declaration] = {}
        self.escaped: set[str] = set()
        # What happens to variables, and with no effect the labels, branches and barriers in between.
        self.effects: list[tuple[Instruction, Effect | None]] = []
        for one in kernel.body:
            self._visit(one)

    def name_of(self, root: str) -> str:
        declared = self.declarations.get(root)
        return declared.name if declared and declared.name else "a temporary"

    def maybe_undefined(self) -> set[str]:
        """The variables that some path reads before writing."""
        masks = {root: one.type.meaningful for root, one in self.declarations.items() if not one.is_parameter}
        shifts, everything = {}, 0
        for root, mask in masks.items():
            shifts[root] = everything.bit_length()
            everything |= mask << shifts[root]

        def bits(effect: Effect) -> int:
            return (effect.bytes & masks[effect.root]) << shifts[effect.root]

        def undefined_after(undefined: int, _: Instruction, effect: Effect | None) -> int:
            if not effect or effect.action == "read":
                return undefined
            return undefined | bits(effect) if effect.action == "forget" else undefined & ~bits(effect)

        steps = [(one, effect) for one, effect in self.effects if not effect or effect.root in masks]
        return {
            effect.root
            for undefined, _, effect in dataflow.solve(steps, undefined_after, start=everything)
            if undefined and effect and effect.action == "read" and undefined & bits(effect)
        }

    def forgets(self, declare: ir.Declare) -> str | None:
        """The variable that a declaration leaves undefined, if any."""
        root, offset = self.places.get(declare.operands[0], ("", 0))
        declaration = self.declarations.get(root)
        if not declaration or declaration.is_parameter or offset:
            return None
        return root if self._declared(declare, root).type.size == self.sizes[root] else None

    def _declared(self, declare: ir.Declare, root: str) -> Declaration:
        if declare.debug_entry:
            return self.debug.declaration(declare.debug_entry)
        return Declaration("", SourceType("scalar", self.sizes[root], f"V{self.sizes[root]}"), False)

    def _visit(self, one: Instruction) -> None:
        if isinstance(one, ir.Alloca):
            self.places[one.result], self.sizes[one.result] = (one.result, 0), self._types[one.allocated].size
            self.effects.append((one, Effect("forget", one.result, _ALL_BYTES)))
        elif isinstance(one, (ir.Label, ir.Terminator, Stop)):
            self.effects.append((one, None))
        elif not self.places.keys().isdisjoint(one.operands):
            self.effects += [(one, effect) for effect in self._uses(one)]

    def _uses(self, one: Instruction) -> Iterator[Effect]:
        root, offset = self.places.get(one.operands[0], ("", 0))
        if isinstance(one, ir.Declare):
            # A function's result may be built in place, in a member of the caller's variable.
            if (declared := self._declared(one, root)).type.size == self.sizes[root]:
                self.declarations.setdefault(root, declared)
            if self.forgets(one):
                yield Effect("forget", root, _ALL_BYTES)
            return
        if root and (indices := constant_indices(one)) is not None:
            distance = self._types.offset(one.indexed, indices) if isinstance(one, ir.ElementPointer) else 0
            self.places[one.result] = root, offset + distance
            return
        others = {place for place, operand in enumerate(one.operands) if operand in self.places}
        for place, reads, writes, nbytes, align in memory_operands(one, self._types):
            root, offset = self.places.get(one.operands[place], ("", 0))
            if not root or nbytes is None or reads == writes or offset % align:
                continue
            if 0 <= offset <= offset + nbytes <= self.sizes[root]:
                others.remove(place)
                yield Effect("read" if reads else "write", root, (1 << nbytes) - 1 << offset)
        for place in others:
            root = self.places[one.operands[place]][0]
            self.escaped.add(root)
            yield Effect("read", root, _ALL_BYTES)
