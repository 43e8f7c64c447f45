"""Follows bytes through masks, shifts and casts, so that values packed into one integer stay apart."""

from collections.abc import Iterator
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer, lane_constants, vector
from dualimpl.numba_sim.observe.shifts import SHIFTS


class ByteMove(NamedTuple):
    """Bytes of one lane of the result come from as many of the same lane of an operand, or from just one."""

    operand: int
    start: int
    size: int
    source_start: int
    is_spread: bool = False
    guard: int = 0  # for a shift by a variable count: it applies if that comes to this many bytes, as a bit


def _width(type_: str) -> int:
    """The bytes in a lane of an integer type, or else 0."""
    lane = vector(type_)[1]
    return int(lane[1:]) // 8 if lane[0] == "i" and not int(lane[1:]) % 8 else 0


def _constant(one: ir.Instruction, operand: int, lane: int) -> int | None:
    value, lanes = one.operands[operand], vector(one.type)[0]
    if lanes and value.startswith(("<", "splat")):
        return lane_constants(value, lanes)[lane]
    return integer(value)


def moves_bytes(one: ir.Instruction) -> bool:
    if not isinstance(one, ir.Cast | ir.Binary) or not (_width(one.type) and _width(one.types[0])):
        return False
    return one.operator in (*SHIFTS, "trunc", "zext", "sext", "and", "or", "xor")


def moves(one: ir.Instruction, lane: int) -> Iterator[ByteMove]:
    """For an instruction that `moves_bytes`. A shift's count is left out."""
    assert isinstance(one, ir.Cast | ir.Binary)
    width, source_width = _width(one.type), _width(one.types[0])
    if isinstance(one, ir.Cast):
        yield ByteMove(0, 0, min(width, source_width), 0)
        if one.operator == "sext":
            yield ByteMove(0, source_width, width - source_width, source_width - 1, is_spread=True)
    elif one.operator in SHIFTS:
        # A count that is no whole number of bytes acts as both of the nearest.
        count = _constant(one, 1, lane)
        for distance in range(width + 1) if count is None else {count // 8, (count + 7) // 8}:
            yield from _shifted(one.operator, width, min(distance, width), (count is None) << distance)
    else:
        for operand in 0, 1:
            mask = _constant(one, 1 - operand, lane) if one.operator == "and" else None
            if mask is None:
                yield ByteMove(operand, 0, width, 0)
            else:
                yield from (ByteMove(operand, n, 1, n) for n in range(width) if mask >> 8 * n & 0xFF)


def _shifted(operator: str, width: int, distance: int, guard: int) -> Iterator[ByteMove]:
    if operator == "shl":
        yield ByteMove(0, distance, width - distance, 0, guard=guard)
        return
    yield ByteMove(0, 0, width - distance, distance, guard=guard)
    if operator == "ashr":
        yield ByteMove(0, width - distance, distance, width - 1, is_spread=True, guard=guard)
