"""Adds a Declare wherever a variable starts undefined without one.

A body's blocks are in reverse post-order.
"""

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import VOID, Instruction
from dualimpl.frontend.ir.module import Function
from dualimpl.numba_sim.compile.flow import Block, add_dominators, linked_blocks


def declare_nameless(function: Function) -> None:
    """clang declares neither a function's result nor a variable whose declaration cannot be reached."""
    named = {one.operands[0] for one in function.body if isinstance(one, ir.Declare)}
    body: list[Instruction] = []
    for first in function.parameters[:1]:  # a struct is returned in the caller's memory
        is_result = first.type == "ptr" and first.align > 1 and not first.copied and first.name not in named
        if is_result and _can_end_without(linked_blocks(function.body), first.name):
            body.append(_nameless(first.name))
    for one in function.body:
        body.append(one)
        if not isinstance(one, ir.Alloca) or one.result in named:
            continue
        if one.where and not _is_temporary(one, function.body):
            body.append(_nameless(one.result))
    function.body = body


def _nameless(address: str) -> ir.Declare:
    return ir.Declare("", VOID, ["ptr"], [address], "")


def _is_temporary(variable: ir.Alloca, body: list[Instruction]) -> bool:
    """An array or a struct of clang's own is filled at once. The source's is first subscripted."""
    if variable.allocated[0] not in "[%{":
        return False
    first_use = next((one for one in body if variable.result in one.operands), None)
    return not (isinstance(first_use, ir.ElementPointer) and first_use.indexed == variable.allocated)


def _can_end_without(blocks: list[Block], value: str) -> bool:
    """Whether some path to the last block never uses a value."""
    reached = {blocks[0]}
    for block in blocks:
        if block in reached and not any(value in one.operands for one in block.body):
            if block is blocks[-1]:
                return True
            reached.update(block.successors)
    return False


def declare_before_jumps(function: Function) -> None:
    """A `goto` or a `case` may pass over a declaration."""
    blocks = linked_blocks(function.body)
    if len(blocks) == 1:
        return
    add_dominators(blocks)
    variables = {one.result for one in blocks[0].body if isinstance(one, ir.Alloca)}
    common: dict[str, int] = {}  # the dominators of all blocks that use a variable
    homes: dict[ir.Declare, int] = {}
    for block in blocks:
        for one in block.body:
            for variable in variables.intersection(one.operands):
                common[variable] = common.get(variable, block.dominators) & block.dominators
            if isinstance(one, ir.Declare):
                homes[one] = block.number
    for declare, home in homes.items():
        nearest = common.get(declare.operands[0], 0).bit_length() - 1
        if 0 <= nearest < home:
            body = blocks[nearest].body
            uses = (place for place, one in enumerate(body) if declare.operands[0] in one.operands)
            body.insert(next(uses, -1), declare.renamed("", declare.operands, declare.where))
    function.body = [one for block in blocks for one in (block.label, *block.body) if one]
