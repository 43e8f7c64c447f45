"""Follows pointers through a flattened kernel, to the regions that they may point into."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.module import symbols_in
from dualimpl.frontend.ir.syntax import integer
from dualimpl.numba_sim.compile.variables import Place

ANYWHERE = -1

_Key = TypeVar("_Key")


class Targets:
    """The slots that each pointer may point into, whatever path is taken.

    Pointers are followed through plain variables. One that comes from other memory, or from an integer, may
    point ANYWHERE.
    """

    def __init__(self, body: list[Instruction], slots: Mapping[str, int], plain: Mapping[str, Place]) -> None:
        self._slots, self._plain = slots, plain
        self._values = {name: frozenset([slot]) for name, slot in slots.items()}
        self._held: dict[str, dict[int, frozenset[int]]] = defaultdict(dict)
        self._clobbered: set[str] = set()
        steps = [one for one in body if self._moves_pointers(one) and one.result not in slots]
        self._changed = True
        while self._changed:
            self._changed = False
            for one in steps:
                self._step(one)

    def __getitem__(self, pointer: str) -> frozenset[int]:
        return self._of(pointer) or frozenset([ANYWHERE])

    @staticmethod
    def _moves_pointers(one: Instruction) -> bool:
        if isinstance(one, ir.Store):
            return one.accessed.startswith("ptr")
        return isinstance(one, ir.Copy) or (one.type.startswith("ptr") and not isinstance(one, ir.Alloca))

    def _of(self, value: str) -> frozenset[int]:
        if value in self._values:
            return self._values[value]
        if value.startswith("inttoptr"):
            return frozenset([ANYWHERE])
        return frozenset(self._slots[symbol] for symbol in symbols_in(value))

    def _grow(self, table: dict[_Key, frozenset[int]], key: _Key, slots: Iterable[int]) -> None:
        old = table.get(key, frozenset())
        if not old.issuperset(slots):
            table[key], self._changed = old.union(slots), True

    def _step(self, one: Instruction) -> None:
        root, offset = self._plain.get(one.operands[0], ("", 0)) if one.operands else ("", 0)
        if isinstance(one, ir.Select):
            self._grow(self._values, one.result, self._of(one.operands[1]) | self._of(one.operands[2]))
        elif isinstance(one, (ir.ElementPointer, ir.Cast, ir.Unary)) and one.types[0].startswith("ptr"):
            self._grow(self._values, one.result, self._of(one.operands[0]))
        elif isinstance(one, ir.Load) and root and root not in self._clobbered:
            self._grow(self._values, one.result, self._held[root].get(offset, ()))
        elif one.result:
            self._grow(self._values, one.result, [ANYWHERE])
        elif root and isinstance(one, ir.Store):
            self._grow(self._held[root], offset, self._of(one.operands[1]))
        elif root:
            source, start = self._plain.get(one.operands[1], ("", 0))
            if (not source or source in self._clobbered) and root not in self._clobbered:
                self._clobbered.add(root)
                self._changed = True
            for at, slots in list(self._held[source].items()):
                if 0 <= at - start < (integer(one.operands[2]) or 0):
                    self._grow(self._held[root], offset + at - start, slots)
