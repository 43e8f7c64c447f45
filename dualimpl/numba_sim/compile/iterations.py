"""Tells each stop which iteration of the loops around it a work-item is in.

Most loops need no count: if every iteration passes a stop, work-items cannot get out of step unnoticed. The
other counts start again at each stop of the whole group, and so need no room in a frame.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.barriers import GiveWay, NonUniformCall, Stop
from dualimpl.numba_sim.compile.inline import FlatKernel


@dataclass(eq=False)
class _Block:
    position: int  # of its first instruction in the kernel
    body: list[Instruction]
    predecessors: list["_Block"] = field(default_factory=list)
    scopes: set[int] = field(default_factory=set)  # of its stops


def count_iterations(kernel: FlatKernel) -> None:
    if not any(isinstance(one, Stop) for one in kernel.body):
        return
    blocks, heads_around = _blocks(kernel.body), defaultdict[_Block, list[_Block]](list)
    positions = {one: place for place, one in enumerate(kernel.body) if isinstance(one, Stop)}
    counters: list[Instruction] = []
    for head in blocks:
        loop = _loop(head)
        if not _needs_count(head, loop):
            continue
        counter = _counter(head)
        counters.append(ir.alloca(counter, "i64"))
        head.body[1:1] = ir.increment(counter, "i64")
        for entrance in {one for block in loop for one in block.predecessors} - loop:
            entrance.body.insert(-1, ir.store(counter, "i64", "0"))
        for block in loop:
            heads_around[block].append(head)
    kernel.body = counters
    for block in blocks:
        for one in block.body:
            kernel.body += (
                _counted(one, positions[one], heads_around[block]) if isinstance(one, Stop) else [one]
            )


def _counter(head: _Block) -> str:
    return f"%iteration{head.position}"


def _blocks(body: list[Instruction]) -> list[_Block]:
    blocks = [_Block(0, [])]
    for position, one in enumerate(body):
        if isinstance(one, ir.Label):
            blocks.append(_Block(position, []))
        elif isinstance(one, Stop) and not isinstance(one, GiveWay):
            blocks[-1].scopes.add(one.scope)
        blocks[-1].body.append(one)
    labelled = {block.body[0].result: block for block in blocks[1:]}
    for block in blocks[:-1]:
        end = block.body[-1]
        assert isinstance(end, ir.Terminator)
        for target in end.targets:
            labelled[target].predecessors.append(block)
    return blocks


def _loop(head: _Block, avoiding: Collection[int] = ()) -> set[_Block]:
    """The blocks from which a branch upwards to `head` is reached, past no stop of the scopes to avoid."""
    found: set[_Block] = set()
    pending = list(head.predecessors)
    while pending:
        block = pending.pop()
        if block.position >= head.position and block not in found and block.scopes.isdisjoint(avoiding):
            found.add(block)
            pending += block.predecessors
    return found


def _needs_count(head: _Block, loop: set[_Block]) -> bool:
    scopes = {scope for block in loop for scope in block.scopes}
    if abi.SOME_LANES in scopes:
        return True
    widest = scopes & {abi.GROUP_BARRIER, abi.WHOLE_GROUP} or scopes
    return bool(scopes) and head in _loop(head, avoiding=widest)


def _counted(stop: Stop, position: int, heads: list[_Block]) -> list[Instruction]:
    counters = [_counter(head) for head in heads]
    counts = [ir.load(f"{counter}.at{position}", "i64", counter) for counter in counters]
    stop.operands = [*stop.operands, *(count.result for count in counts)]
    stop.types = [*stop.types, *["i64"] * len(counts)]
    if isinstance(stop, NonUniformCall):
        stop.positions = [*(head.position for head in heads), position]
    restarted = counters if stop.scope <= abi.WHOLE_GROUP else []
    return [*counts, stop, *(ir.store(counter, "i64", "0") for counter in restarted)]
