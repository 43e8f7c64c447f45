"""Narrows an access to part of a vector down to that part.

Clang compiles `p->x = 1` to a load and a store of the whole vector, and `p->x` to a whole load. Left so,
work-items that own different lanes would seem to race, and lanes not yet written would seem to be read.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.syntax import Types, integer, lane_constants, vector


@dataclass(eq=False)
class LanePointer(ir.ElementPointer):
    """The address of a lane, in a vector of `lanes`."""

    lanes: int


def narrow_lane_accesses(body: list[Instruction], types: Types) -> list[Instruction]:
    loads = [one for one in body if type(one) is ir.Load and vector(one.type)[0]]
    if not loads:
        return body
    users = defaultdict(list)
    for one in body:
        for operand in one.operands:
            users[operand].append(one)
    stores = {(one.operands[0], one.where) for one in body if isinstance(one, ir.Store)}
    replaced: dict[Instruction, list[Instruction]] = {}
    for load in loads:
        if not users[load.result] and (load.operands[0], load.where) in stores:
            replaced[load] = []  # `p->wzyx = v` loads the vector, though it replaces every lane
        elif len(users[load.result]) == 1 and (user := users[load.result][0]).operands[:1] == [load.result]:
            store = users[user.result][0] if len(users[user.result]) == 1 else None
            replaced |= _Lanes(load, types).narrowed(user, store)
    return [new for one in body for new in replaced.get(one, (one,))]


class _Lanes:
    """The lanes behind one vector load."""

    def __init__(self, load: ir.Load, types: Types) -> None:
        self.load = load
        self.count, self.type = vector(load.type)
        self.size = types[self.type].size

    def narrowed(self, user: Instruction, store: Instruction | None) -> dict[Instruction, list[Instruction]]:
        """What replaces the load, its only user and the store of that user's result."""
        load = self.load
        if not (
            isinstance(store, ir.Store) and (store.operands[0], store.where) == (load.operands[0], load.where)
        ):
            store = None  # it does not write the vector back
        if isinstance(user, ir.ExtractLane):
            index = user.types[1], user.operands[1]
            # A constant lane is read where the vector was, since a store may come between.
            if integer(index[1]) is None:
                return {load: [], user: self._read(user.result, self.type, *index)}
            return {load: self._read(user.result, self.type, *index), user: []}
        if isinstance(user, ir.InsertLane) and store:
            stored = self._write(user.operands[1], user.types[2], user.operands[2])
            return {load: [], user: [], store: stored}
        if not isinstance(user, ir.Shuffle):
            return {}
        mask = lane_constants(user.operands[2], vector(user.types[2])[0])
        changed = {lane: source - self.count for lane, source in enumerate(mask) if source != lane}
        if store and len(mask) == self.count and changed and min(changed.values()) >= 0:
            return {load: [], user: [], store: self._write_each(user.operands[1], changed)}
        used = sorted({lane for lane in mask if lane < self.count})
        return {load: self._read_only(used)} if 0 < len(used) < self.count else {}

    def _access(self, access: ir.Access, index_type: str, index: str) -> list[Instruction]:
        load, known = self.load, integer(index)
        address = f"{load.result}.at{index.lstrip('%')}"
        step = LanePointer(
            address, load.types[0], [*load.types, index_type], [*load.operands, index], self.type, self.count
        )
        access.types.insert(0, load.types[0])
        access.operands.insert(0, address)
        access.align = math.gcd(load.align, self.size * (1 if known is None else known))
        access.where, access.is_part = load.where, True
        return [step, access]

    def _read(self, result: str, type_: str, index_type: str, index: str) -> list[Instruction]:
        return self._access(ir.Load(result, type_, [], []), index_type, index)

    def _write(self, value: str, index_type: str, index: str) -> list[Instruction]:
        return self._access(ir.Store("", ir.VOID, [self.type], [value]), index_type, index)

    def _write_each(self, values: str, sources: dict[int, int]) -> list[Instruction]:
        written: list[Instruction] = []
        for lane, source in sources.items():
            value = f"{self.load.result}.lane{lane}"
            written.append(ir.ExtractLane(value, self.type, [self.load.type, "i32"], [values, str(source)]))
            written += self._write(value, "i32", str(lane))
        return written

    def _read_only(self, lanes: list[int]) -> list[Instruction]:
        """Build the loaded vector from just these lanes, with zeros in the others."""
        whole, name = self.load.type, self.load.result
        if len(lanes) > 1 and lanes == list(range(lanes[0], lanes[-1] + 1)):
            run = f"<{len(lanes)} x {self.type}>"
            picks = (lanes.index(lane) if lane in lanes else len(lanes) for lane in range(self.count))
            operands = [f"{name}.run", "zeroinitializer", f"<{', '.join(f'i32 {pick}' for pick in picks)}>"]
            widen = ir.Shuffle(name, whole, [run, run, f"<{self.count} x i32>"], operands)
            return [*self._read(f"{name}.run", run, "i32", str(lanes[0])), widen]
        read, so_far = list[Instruction](), "zeroinitializer"
        for lane in lanes:
            result = name if lane == lanes[-1] else f"{name}.upto{lane}"
            read += self._read(f"{name}.lane{lane}", self.type, "i32", str(lane))
            operands = [so_far, f"{name}.lane{lane}", str(lane)]
            read.append(ir.InsertLane(result, whole, [whole, self.type, "i32"], operands))
            so_far = result
        return read
