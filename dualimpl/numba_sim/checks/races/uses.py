"""Which bytes of each value a kernel can make any use of, whatever path it takes.

`int4 v = p[i]; return v.x;` reads sixteen bytes, but a write to the other twelve cannot change what it does.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer, lane_constants, vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.simulated import BuiltinBranch, BuiltinResult, Inspection, Translate
from dualimpl.numba_sim.compile.variables import Place

_ALL = -1
_LONGEST_PERIOD = 1024
_LANE_BY_LANE = ir.Binary, ir.Unary, ir.Cast, ir.Compare, ir.Select, ir.Call, BuiltinResult
_PURE = *_LANE_BY_LANE, ir.ExtractLane, ir.InsertLane, ir.Shuffle, ir.Member, ir.ElementPointer


def variable_places(analysis: Analysis) -> dict[str, Place]:
    """The addresses, simulated or translated, in the private variables that only their own name can reach."""
    variables = analysis.variables
    places = {name: place for name, place in variables.places.items() if place[0] not in variables.escaped}
    translated = [one for one in analysis.body if isinstance(one, Translate) and one.operands[0] in places]
    return places | {one.result: places[one.operands[0]] for one in translated}


class _ArrayPlace(NamedTuple):
    """An address in a region, whose offset is known but for multiples of `period`."""

    slot: int
    offset: int
    period: int


def _array_places(analysis: Analysis) -> dict[str, _ArrayPlace]:
    """The translated addresses in those private and local regions that are only subscripted by name."""
    types, regions = analysis.kernel.types, analysis.regions
    places = {
        name: _ArrayPlace(slot, 0, regions[slot].size)
        for name, slot in analysis.slots.items()
        if regions[slot].space in (abi.PRIVATE, abi.LOCAL)
    }
    periods = {place.slot: place.period for place in places.values()}
    translated, lost = dict[str, _ArrayPlace](), set[int]()
    for one in analysis.body:
        place = places.get(one.operands[0]) if one.operands else None
        if place and isinstance(one, ir.ElementPointer):
            indices = [integer(index) for index in one.operands[1:]]
            known = [index or 0 for index in indices]
            offset = types.offset(one.indexed, known)
            stepped = (
                [*known[:at], 1, *known[at + 1 :]] for at, index in enumerate(indices) if index is None
            )
            strides = (types.offset(one.indexed, step) - offset for step in stepped)
            places[one.result] = _ArrayPlace(
                place.slot, place.offset + offset, math.gcd(place.period, *strides)
            )
        elif place and isinstance(one, Translate) and one.nbytes and not isinstance(one.access, ir.Ordered):
            translated[one.result] = place
            periods[place.slot] = math.gcd(periods[place.slot], place.period)
        elif isinstance(one, Translate) and one.kind != abi.STORE:
            lost.update(one.slots)
    return {
        name: place._replace(period=periods[place.slot])
        for name, place in translated.items()
        if place.slot not in lost and 0 < periods[place.slot] <= _LONGEST_PERIOD
    }


class Uses:
    """Each mask has a bit for each byte."""

    def __init__(self, analysis: Analysis) -> None:
        self._types, self._places = analysis.kernel.types, variable_places(analysis)
        self._values: dict[str, int] = defaultdict(int)
        self._variables: dict[str, int] = defaultdict(int)
        self._array_places = _array_places(analysis)
        self._elements: dict[int, int] = defaultdict(int)  # by slot, the bytes that are used in some period
        self._read_through: dict[str, int] = defaultdict(int)
        self._changed = True
        while self._changed:
            self._changed = False
            for one in reversed(analysis.body):
                self._visit(one)

    def is_used(self, value: str) -> bool:
        return bool(self._values[value])

    def used_lanes(self, type_: str, value: str) -> list[int]:
        return self._lanes(type_, self._values[value])

    def bytes_read(self, site: Translate) -> int:
        return self._read_through[site.result] & (1 << site.nbytes) - 1

    def _visit(self, one: ir.Instruction) -> None:
        used = self._values[one.result] if one.result else _ALL
        if isinstance(one, ir.Load):
            self._read(one.operands[0], used, self._types[one.type].accessed)
        elif isinstance(one, ir.Store):
            self._need(one.operands[1], self._later_read(one.operands[0], self._types[one.accessed].accessed))
        elif isinstance(one, ir.Copy) and (nbytes := integer(one.operands[2])):
            self._read(one.operands[1], self._later_read(one.operands[0], nbytes), nbytes)
        elif isinstance(one, Translate):
            self._need(one.operands[0], _ALL)
        elif isinstance(one, BuiltinBranch | Inspection):
            pass  # a branch's BuiltinResult stands for it
        elif not isinstance(one, _PURE):
            for operand in one.operands:
                self._need(operand, _ALL)
        elif used:
            for operand, mask in zip(one.operands, self._operand_masks(one, used), strict=True):
                self._need(operand, mask)

    def _operand_masks(self, one: ir.Instruction, used: int) -> list[int]:
        if isinstance(one, ir.Cast) and one.operator == "bitcast" and len(one.operands) == 1:
            return [_ALL if "i1>" in one.types[0] + one.type else used]
        count, lanes = vector(one.type)[0], self._lanes(one.type, used)
        if isinstance(one, ir.Shuffle):
            picks, width = lane_constants(one.operands[2], count), vector(one.types[0])[0]
            sides = ([picks[lane] - first for lane in lanes] for first in (0, width))
            return [*(self._mask(one.types[0], side) for side in sides), _ALL]
        if isinstance(one, ir.ExtractLane) and (index := integer(one.operands[1])) is not None:
            return [self._mask(one.types[0], [index]), _ALL]
        if isinstance(one, ir.InsertLane) and (index := integer(one.operands[2])) is not None:
            return [used & ~self._mask(one.type, [index]), _ALL if index in lanes else 0, _ALL]
        by_lanes = count and isinstance(one, _LANE_BY_LANE)
        return [
            self._mask(type_, lanes) if by_lanes and vector(type_)[0] == count else _ALL
            for type_ in one.types
        ]

    def _lanes(self, type_: str, mask: int) -> list[int]:
        return [lane for lane in range(vector(type_)[0]) if mask & self._mask(type_, [lane])]

    def _mask(self, type_: str, lanes: list[int]) -> int:
        count, lane_type = vector(type_)
        size = self._types[lane_type].size
        return sum((1 << size) - 1 << lane * size for lane in set(lanes) if 0 <= lane < count)

    def _later_read(self, address: str, nbytes: int) -> int:
        root, offset = self._places.get(address, ("", 0))
        if not root and (place := self._array_places.get(address)):
            used = self._elements[place.slot]
            return sum((used >> (place.offset + byte) % place.period & 1) << byte for byte in range(nbytes))
        return self._variables[root] >> offset & (1 << nbytes) - 1 if root else _ALL

    def _read(self, address: str, used: int, nbytes: int) -> None:
        root, offset = self._places.get(address, ("", 0))
        self._read_through[address] |= used
        if root and (added := (used & (1 << nbytes) - 1) << offset & ~self._variables[root]):
            self._variables[root] |= added
            self._changed = True
        if not root and (place := self._array_places.get(address)):
            bits = {1 << (place.offset + byte) % place.period for byte in range(nbytes) if used >> byte & 1}
            self._changed |= bool(sum(bits) & ~self._elements[place.slot])
            self._elements[place.slot] |= sum(bits)

    def _need(self, value: str, mask: int) -> None:
        self._values[value] |= mask
