"""Tells each stop which iteration of the loops around it a work-item is in.

Most loops need no count: if every iteration passes a stop, work-items cannot get out of step unnoticed. The
other counts start again at each stop of the whole group, and so need no room in a frame.
"""

from collections import defaultdict
from collections.abc import Collection

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.barriers import GiveWay, NonUniformCall, Stop
from dualimpl.numba_sim.compile.flow import Block, linked_blocks
from dualimpl.numba_sim.compile.inline import FlatKernel


def count_iterations(kernel: FlatKernel) -> None:
    if not any(isinstance(one, Stop) for one in kernel.body):
        return
    blocks, heads_around = linked_blocks(kernel.body), defaultdict[Block, list[Block]](list)
    positions = {one: place for place, one in enumerate(kernel.body) if isinstance(one, Stop | ir.Label)}
    counters: list[Instruction] = []
    for head in blocks:
        loop = _loop(head)
        if not _needs_count(head, loop):
            continue
        counter = _counter(head)
        counters.append(ir.alloca(counter, "i64"))
        head.body[:0] = ir.increment(counter, "i64")
        for entrance in {one for block in loop for one in block.predecessors} - loop:
            entrance.body.insert(-1, ir.store(counter, "i64", "0"))
        for block in loop:
            heads_around[block].append(head)
    kernel.body = counters
    for block in blocks:
        kernel.body += filter(None, [block.label])
        for one in block.body:
            kernel.body += _counted(one, positions, heads_around[block]) if isinstance(one, Stop) else [one]


def _counter(head: Block) -> str:
    return f"%iteration{head.number}"


def _scopes(block: Block) -> set[int]:
    return {one.scope for one in block.body if isinstance(one, Stop) and not isinstance(one, GiveWay)}


def _loop(head: Block, avoiding: Collection[int] = ()) -> set[Block]:
    """The blocks from which a branch upwards to `head` is reached, past no stop of the scopes to avoid."""
    found: set[Block] = set()
    pending = list(head.predecessors)
    while pending:
        block = pending.pop()
        if block.number >= head.number and block not in found and _scopes(block).isdisjoint(avoiding):
            found.add(block)
            pending += block.predecessors
    return found


def _needs_count(head: Block, loop: set[Block]) -> bool:
    scopes = {scope for block in loop for scope in _scopes(block)}
    if abi.SOME_LANES in scopes:
        return True
    widest = scopes & {abi.GROUP_BARRIER, abi.WHOLE_GROUP} or scopes
    return bool(scopes) and head in _loop(head, avoiding=widest)


def _counted(stop: Stop, positions: dict[Stop | ir.Label, int], heads: list[Block]) -> list[Instruction]:
    counters, position = [_counter(head) for head in heads], positions[stop]
    counts = [ir.load(f"{counter}.at{position}", "i64", counter) for counter in counters]
    stop.operands = [*stop.operands, *(count.result for count in counts)]
    stop.types = [*stop.types, *["i64"] * len(counts)]
    if isinstance(stop, NonUniformCall):
        stop.positions = [*(positions[head.label] for head in heads if head.label), position]
    restarted = counters if stop.scope <= abi.WHOLE_GROUP else []
    return [*counts, stop, *(ir.store(counter, "i64", "0") for counter in restarted)]
