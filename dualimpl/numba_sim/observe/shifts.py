"""OpenCL C takes a shift's count modulo the width, so clang masks it. The source shows no such step."""

from collections.abc import Mapping

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import lane_constants, vector

SHIFTS = ("shl", "lshr", "ashr")


def count_mask(shift: ir.Instruction, definitions: Mapping[str, ir.Instruction]) -> ir.Binary | None:
    """The `and` that clang has put before a shift. One of the user's has a position of its own."""
    if not (isinstance(shift, ir.Binary) and shift.operator in SHIFTS):
        return None
    mask, (lanes, lane) = definitions.get(shift.operands[1]), vector(shift.type)
    if not (isinstance(mask, ir.Binary) and mask.operator == "and" and mask.where == shift.where):
        return None
    return mask if lane_constants(mask.typed(1), lanes or 1)[-1] == int(lane[1:]) - 1 else None
