"""Decides which private variables need checking.

A variable is plain if every access is at a known offset inside it, to bytes that every path has written.
Plain variables stay LLVM's, and end up in registers. Each of the others becomes a region.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from dualimpl.frontend.ir.debuginfo import DebugInfo, Declaration
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.syntax import Types, integer
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim.instrument.inline import FlatKernel

Place = tuple[str, int]
"""A variable's alloca, and a byte offset from it."""

BARRIER = "@__sim_barrier"

_Effect = tuple[str, str, int]  # "read", "write" or "forget"; the variable; one bit for each byte


@dataclass(frozen=True, slots=True)
class Span:
    """Memory that an instruction touches through one of its operands. `nbytes` is None if it varies."""

    operand: int
    reads: bool
    writes: bool
    nbytes: int | None
    align: int


def spans(one: Instruction, types: Types) -> tuple[Span, ...]:
    """What an instruction touches, in the order it does so."""
    if one.op in ("load", "store", "atomicrmw", "cmpxchg"):
        return (Span(0, one.op != "store", one.op != "load", types[one.type].accessed, one.aligns[0]),)
    if one.op not in ("copy", "fill"):
        return ()
    nbytes = integer(one.operands[2])
    target = Span(0, False, True, nbytes, one.aligns[0])
    return (Span(1, True, False, nbytes, one.aligns[1]), target) if one.op == "copy" else (target,)


class Variables:
    def __init__(self, kernel: FlatKernel, debug: DebugInfo) -> None:
        self._types, self._debug = kernel.types, debug
        self.sizes = {one.name: self._types[one.copied].size for one in kernel.parameters if one.copied}
        self.places: dict[str, Place] = {name: (name, 0) for name in self.sizes}
        self.declarations: dict[str, Declaration] = {}
        self.escaped: set[str] = set()
        # What happens to variables, and with no effect the labels, branches and barriers in between.
        self.effects: list[tuple[Instruction, _Effect | None]] = []
        for one in kernel.body:
            self._visit(one)

    def maybe_undefined(self) -> set[str]:
        """The variables that some path reads before writing. A forward data-flow analysis on their bytes."""
        masks = {root: one.type.meaningful for root, one in self.declarations.items() if not one.is_parameter}
        shifts, everything = {}, 0
        for root, mask in masks.items():
            shifts[root] = everything.bit_length()
            everything |= mask << shifts[root]
        effects = [pair for pair in self.effects if not pair[1] or pair[1][1] in masks]
        entering: dict[str, int] = {}
        found: set[str] = set()
        while True:
            undefined, before = everything, dict(entering)
            for one, effect in effects:
                if one.op == "label":
                    undefined = entering.get(one.result, 0)
                elif not effect:
                    for target in one.targets:
                        entering[target] = entering.get(target, 0) | undefined
                else:
                    action, root, bits = effect
                    bits = (bits & masks[root]) << shifts[root]
                    if action != "read":
                        undefined = undefined | bits if action == "forget" else undefined & ~bits
                    elif undefined & bits:
                        found.add(root)
            if entering == before:
                return found

    def forgets(self, declare: Instruction) -> str | None:
        """The variable that a declaration leaves undefined, if any."""
        root, offset = self.places.get(declare.operands[0], ("", 0))
        declaration = self.declarations.get(root)
        if not declaration or declaration.is_parameter or offset:
            return None
        return root if self._declared(declare, root).type.size == self.sizes[root] else None

    def _declared(self, declare: Instruction, root: str) -> Declaration:
        if declare.detail:
            return self._debug.declaration(declare.detail)
        return Declaration("", SourceType("scalar", self.sizes[root], f"V{self.sizes[root]}"), False)

    def _visit(self, one: Instruction) -> None:
        places = self.places
        if one.op == "alloca":
            places[one.result], self.sizes[one.result] = (one.result, 0), self._types[one.type].size
            self.effects.append((one, ("forget", one.result, -1)))
        elif one.op in ("label", "br", "switch") or one.detail == BARRIER:
            self.effects.append((one, None))
        elif not places.keys().isdisjoint(one.operands):
            self.effects += ((one, effect) for effect in self._uses(one))

    def _uses(self, one: Instruction) -> Iterator[_Effect]:
        root, offset = self.places.get(one.operands[0], ("", 0))
        if one.op == "declare":
            # A function's result may be built in place, in a member of the caller's variable.
            if (declared := self._declared(one, root)).type.size == self.sizes[root]:
                self.declarations.setdefault(root, declared)
            if self.forgets(one):
                yield "forget", root, -1
            return
        if root and one.op in ("getelementptr", "addrspacecast"):
            indices = [index for operand in one.operands[1:] if (index := integer(operand)) is not None]
            if len(indices) == len(one.operands) - 1:
                self.places[one.result] = (
                    root,
                    offset + (self._types.offset(one.type, indices) if indices else 0),
                )
                return
        others = {place for place, operand in enumerate(one.operands) if operand in self.places}
        for span in spans(one, self._types):
            root, offset = self.places.get(one.operands[span.operand], ("", 0))
            fits = (
                root and span.nbytes is not None and 0 <= offset <= offset + span.nbytes <= self.sizes[root]
            )
            if fits and span.reads != span.writes and not offset % span.align:
                others.remove(span.operand)
                yield "read" if span.reads else "write", root, (1 << (span.nbytes or 0)) - 1 << offset
        for place in others:
            root = self.places[one.operands[place]][0]
            self.escaped.add(root)
            yield "read", root, -1
