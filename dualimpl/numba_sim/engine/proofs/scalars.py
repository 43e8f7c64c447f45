"""Spells short integer vectors out lane by lane, since proofs follow only scalars.

Lane 1 of `%size` is named `%size#1`. One that nothing here defines may have any value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer, lane_constants, vector
from dualimpl.numba_sim.compile.simulated import BuiltinResult
from dualimpl.numba_sim.compile.variables import Place

_MOST_LANES = 4  # Longer vectors hold data, and not coordinates.
_RESIZES = ("trunc", "zext", "sext")


def lane_count(type_: str) -> int:
    """0 for any type that is not spelled out."""
    lanes, lane = vector(type_)
    return lanes if lanes <= _MOST_LANES and lane[0] == "i" else 0


def lane_of(type_: str, value: str, lane: int) -> str:
    """A scalar operand stands for every lane."""
    lanes, element = vector(type_)
    if lanes and value[0] != "%" and element != "i1" and "@" not in value:
        return str(lane_constants(value, lanes)[lane])
    return f"{value}#{lane}" if lanes else value


def spelled_out(body: Sequence[ir.Instruction], plain: dict[str, Place]) -> Iterator[ir.Instruction]:
    """`plain` has the places of plain variables, and gains those of their lanes."""
    for one in body:
        if type(one) in (ir.Load, ir.Store) and one.operands[0] in plain:
            assert isinstance(one, ir.Access)
            yield from _lane_accesses(one, plain) if lane_count(one.accessed) else [one]
        elif isinstance(one, ir.ExtractLane) and lane_count(one.types[0]):
            index = integer(one.operands[1])
            is_known = index is not None and 0 <= index < lane_count(one.types[0])
            yield _same(one.result, one.type, _operand(one, 0, index or 0)) if is_known else one
        else:
            yield one
            if one.type[0] == "<":
                yield from filter(None, (_lane(one, lane) for lane in range(lane_count(one.type))))


def _lane_accesses(one: ir.Access, plain: dict[str, Place]) -> Iterator[ir.Instruction]:
    (root, offset), (lanes, type_) = plain[one.operands[0]], vector(one.accessed)
    for lane in range(lanes):
        start = offset + lane * int(type_[1:]) // 8
        plain[address := f"{root}#at{start}"] = root, start
        if isinstance(one, ir.Load):
            yield ir.load(f"{one.result}#{lane}", type_, address)
        else:
            yield ir.store(address, type_, _operand(one, 1, lane))


def _lane(one: ir.Instruction, lane: int) -> ir.Instruction | None:
    name, type_ = f"{one.result}#{lane}", vector(one.type)[1]
    if isinstance(one, ir.Shuffle):
        side, picked = divmod(
            lane_constants(one.operands[2], vector(one.type)[0])[lane], vector(one.types[0])[0]
        )
        return _same(name, type_, _operand(one, side, picked))
    if isinstance(one, ir.InsertLane):
        index = integer(one.operands[2])
        return None if index is None else _same(name, type_, _operand(one, int(index == lane), lane))
    if isinstance(one, BuiltinResult):
        return _same(name, type_, _operand(one, 0, lane))
    if any(other != "i1" and lane_count(other) != lane_count(one.type) for other in one.types):
        return None
    types = [vector(other)[1] for other in one.types]
    operands = [_operand(one, place, lane) for place in range(len(types))]
    if isinstance(one, ir.Binary):
        return ir.Binary(name, type_, types, operands, one.operator)
    if type(one) in (ir.Compare, ir.Select, ir.Call) or (type(one) is ir.Cast and one.operator in _RESIZES):
        return replace(one, result=name, type=type_, types=types, operands=operands)
    return None


def _operand(one: ir.Instruction, place: int, lane: int) -> str:
    return lane_of(one.types[place], one.operands[place], lane)


def _same(name: str, type_: str, value: str) -> ir.Instruction:
    return ir.Cast(name, type_, [type_], [value], "bitcast")
