"""A kernel's basic blocks, with only the instructions that the user's source asks for."""

from typing import NamedTuple

from dualimpl.findings import Position
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.observe.calls import BuiltinStart, builtin_calls


class SourceBlock(NamedTuple):
    """A probe can count it before `start`. A call of a builtin is one instruction, its BuiltinStart."""

    start: ir.Instruction
    instructions: list[ir.Instruction]


def source_blocks(body: list[ir.Instruction]) -> list[SourceBlock]:
    """In the order of the code. Those that lie wholly within a builtin are left out."""
    in_builtins, blocks = builtin_calls(body), list[SourceBlock]()
    for before, one in zip([None, *body], body, strict=False):
        if isinstance(one, ir.Label):
            continue
        if before is None or isinstance(before, ir.Label):
            blocks.append(SourceBlock(one, []))
        if one not in in_builtins or isinstance(one, BuiltinStart):
            blocks[-1].instructions.append(one)
    return [block for block in blocks if block.instructions]


def is_statement(position: Position) -> bool:
    """Clang also gives positions to a function's set-up, and to the jump at a closing brace."""
    return bool(position.column) and position.text.encode()[position.column - 1 : position.column] != b"}"
