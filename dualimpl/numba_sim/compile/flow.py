"""The blocks and loops of a function or a kernel. A set of blocks is an integer with one bit for each."""

from dataclasses import dataclass, field

from dualimpl.frontend.ir import instruction as ir


@dataclass(eq=False)
class Block:
    number: int
    label: ir.Label | None = None  # The first block has none.
    body: list[ir.Instruction] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)  # in the order of its terminator's labels
    predecessors: list["Block"] = field(default_factory=list)
    dominators: int = 0  # the blocks on every path to it, itself among them
    loop: "Loop | None" = None  # the innermost one that it is in

    def dominates(self, other: "Block") -> bool:
        return bool(other.dominators >> self.number & 1)


@dataclass(eq=False)
class Loop:
    head: Block
    latches: list[Block]  # those that branch back to the head
    blocks: set[Block]
    outer: "Loop | None"


class Irreducible(Exception):
    """A `goto` leads into the middle of a loop."""


def linked_blocks(body: list[ir.Instruction]) -> list[Block]:
    """In the kernel's order, in which only a loop's branch goes upwards. They lack dominators and loops."""
    blocks, labelled = [Block(0)], {}
    for one in body:
        if isinstance(one, ir.Label):
            labelled[one.result] = Block(len(blocks), one)
            blocks.append(labelled[one.result])
        else:
            blocks[-1].body.append(one)
    for block in blocks:
        if block.body and isinstance(end := block.body[-1], ir.Terminator):
            block.successors = [labelled[target] for target in end.targets]
            for successor in block.successors:
                successor.predecessors.append(block)
    return blocks


def blocks_of(body: list[ir.Instruction]) -> list[Block]:
    """With their dominators and loops."""
    blocks = linked_blocks(body)
    add_dominators(blocks)
    for loop in add_loops(blocks):
        if not all(map(loop.head.dominates, loop.latches)):
            raise Irreducible
    return blocks


def add_dominators(blocks: list[Block]) -> None:
    """Branches upwards are left out, which is exact unless a `goto` leads into a loop."""
    for block in blocks:
        common = -1 if any(one.number < block.number for one in block.predecessors) else 0
        for earlier in block.predecessors:
            common &= earlier.dominators if earlier.number < block.number else -1
        block.dominators = common | 1 << block.number


def add_loops(blocks: list[Block]) -> list[Loop]:
    """Outer loops come first. One that a `goto` leads into has its first block for a head."""
    return [
        _add_loop(block, latches)
        for block in blocks
        if (latches := [one for one in block.predecessors if one.number >= block.number])
    ]


def _add_loop(head: Block, latches: list[Block]) -> Loop:
    loop, pending = Loop(head, latches, {head}, head.loop), list(latches)
    while pending:
        block = pending.pop()
        if block.number > head.number and block not in loop.blocks:
            loop.blocks.add(block)
            pending += block.predecessors
    for block in loop.blocks:
        block.loop = loop
    return loop


def post_dominators(blocks: list[Block]) -> list[int]:
    """For each block, those on every path from it to the kernel's end."""
    found, changed = [-1] * len(blocks), True
    while changed:
        changed = False
        for block in reversed(blocks):
            common = -1 if block.successors else 0
            for successor in block.successors:
                common &= found[successor.number]
            common |= 1 << block.number
            changed |= common != found[block.number]
            found[block.number] = common
    # A block that never gets there is followed by nothing for certain.
    return [1 << number if one < 0 else one for number, one in enumerate(found)]
