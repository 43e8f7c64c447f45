"""Lets a sub-group that spins on an atomic give way to the others, one of which may end its wait.

A work-item counts the atomics that it may be waiting on, and stops at every so many. Its whole sub-group is
suspended there, since nothing promises progress to the other lanes. The count alone decides when, so every
run takes the same turns.

All sub-groups pass values through the same hidden arrays. So a function that uses those gets one more stop
before it and one after it, and no value is in transit when a lane gives way.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from copy import copy

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import VOID, Instruction
from dualimpl.frontend.ir.syntax import integer
from dualimpl.numba_sim.compile.barriers import Barrier, GiveWay, Stop, SubGroupBarrier
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.compile.item_loop import runs_by_sub_groups
from dualimpl.numba_sim.compile.work_items import Field

_ATOMICS_PER_TURN = 64  # a power of two
_TURNS_TO_RETRY = 3
_COUNTER = "%atomics.polled"
_MEMORY = "*"  # all but the variables that an address plainly belongs to
_ATOMIC_READS = ir.AtomicLoad, ir.AtomicUpdate, ir.CompareExchange


def let_sub_groups_give_way(kernel: FlatKernel) -> None:
    if uses_sub_groups(kernel.body) and (polls := set(_polls(kernel.body))):
        _give_way(kernel, polls, _ATOMICS_PER_TURN)


def give_way_at_every_atomic(kernel: FlatKernel) -> None:
    _give_way(kernel, {one for one in kernel.body if isinstance(one, _ATOMIC_READS)}, 1)
    body: list[Instruction] = []
    for one in kernel.body:
        body.append(one)
        if isinstance(one, ir.CompareExchange) and integer(one.operands[2]) is None:
            body += _pause_after_success(one)
    kernel.body = body


def _pause_after_success(swap: ir.CompareExchange) -> list[Instruction]:
    """The others' swaps fail on a count that has changed. They need time to try again while it stands."""
    swapped = f"{swap.result}.swapped"
    return [
        ir.Member(swapped, "i1", [swap.type], [swap.result], (1,)),
        *_give_way_if(swapped, swap, _TURNS_TO_RETRY),
    ]


def _give_way(kernel: FlatKernel, atomics: Collection[Instruction], per_turn: int) -> None:
    body: list[Instruction] = [ir.alloca(_COUNTER, "i32"), ir.store(_COUNTER, "i32", "0")]
    for one in _with_exchanges_enclosed(kernel.body):
        body += (
            [*_now_and_then_give_way(one, f"%turn{len(body)}", per_turn), one] if one in atomics else [one]
        )
    kernel.body = body


def uses_sub_groups(body: list[Instruction]) -> bool:
    asks_for_size = any(isinstance(one, Field) and one.name == "sub_group_size" for one in body)
    return asks_for_size or runs_by_sub_groups(set(map(type, body)))


def _polls(body: list[Instruction]) -> Iterator[Instruction]:
    """The atomics whose results may decide a branch in a loop around them."""
    places = [place for place, one in enumerate(body) if isinstance(one, _ATOMIC_READS)]
    if not places:
        return
    loops, flows = _loops(body), _Flows(body)
    for place in places:
        around = [body[loop.start : loop.stop] for loop in loops if place in loop]
        if not around or _retries_an_update(around[0], flows):
            continue
        reached = flows.reached_from([body[place].result])
        if any(isinstance(one, ir.Terminator) and reached.intersection(one.operands) for one in around[-1]):
            yield body[place]


def _loops(body: list[Instruction]) -> list[range]:
    """The stretch from each loop's head to its last branch upwards, shortest first."""
    starts, loops = dict[str, int](), dict[str, range]()
    for place, one in enumerate(body):
        if isinstance(one, ir.Label):
            starts[one.result] = place
        elif isinstance(one, ir.Terminator):
            loops |= {head: range(starts[head], place + 1) for head in starts.keys() & one.targets}
    return sorted(loops.values(), key=len)


class _Flows:
    """Which values and variables each one goes into, whatever path is taken."""

    def __init__(self, body: list[Instruction]) -> None:
        self._variables: dict[str, str] = {}  # by the addresses in them
        self._targets: dict[str, list[str]] = defaultdict(list)
        for one in body:
            if isinstance(one, ir.Alloca):
                self._variables[one.result] = one.result
            elif isinstance(one, ir.ElementPointer | ir.Cast) and one.operands[0] in self._variables:
                self._variables[one.result] = self._variables[one.operands[0]]
            elif isinstance(one, ir.Load):
                self._targets[self.holder(one.operands[0])].append(one.result)
            elif isinstance(one, ir.Store):
                self._targets[one.operands[1]].append(self.holder(one.operands[0]))
            elif isinstance(one, ir.Copy):
                self._targets[self.holder(one.operands[1])].append(self.holder(one.operands[0]))
            elif one.result:
                for operand in one.operands:
                    self._targets[operand].append(one.result)

    def holder(self, address: str) -> str:
        return self._variables.get(address, _MEMORY)

    def reached_from(self, values: Collection[str]) -> set[str]:
        reached, pending = set(values), list(values)
        while pending:
            new = set(self._targets[pending.pop()]) - reached
            reached |= new
            pending += new
        return reached


def _retries_an_update(loop: list[Instruction], flows: _Flows) -> bool:
    """Whether its only atomic writes swap in a value that it computed from memory, as a float add does.

    Such a loop waits for nobody, and is too common to slow down.
    """
    writes = [one for one in loop if isinstance(one, ir.Ordered) and not isinstance(one, ir.Load)]
    reads = (one for one in loop if isinstance(one, ir.Access) and flows.holder(one.operands[0]) == _MEMORY)
    computed = flows.reached_from([one.result for one in reads if one.result])
    return bool(writes) and all(
        isinstance(one, ir.CompareExchange) and computed.issuperset(one.operands[1:3]) for one in writes
    )


def _with_exchanges_enclosed(body: list[Instruction]) -> Iterable[Instruction]:
    """All that was inlined from one call of a builtin shares the very same `where`."""
    stops = {
        id(one.where): one
        for one in body
        if isinstance(one, Stop) and not isinstance(one, Barrier | SubGroupBarrier)
    }
    first = {id(one.where): one for one in reversed(body)}
    last = {id(one.where): one for one in body}
    for one in body:
        call = id(one.where)
        if call in stops and one is first[call]:
            yield _without_arguments(stops[call])
        yield one
        if call in stops and one is last[call]:
            yield _without_arguments(stops[call])


def _without_arguments(stop: Stop) -> Stop:
    twin = copy(stop)
    twin.operands = ["0", "0"]
    return twin


def _now_and_then_give_way(poll: Instruction, prefix: str, per_turn: int) -> list[Instruction]:
    old, new, rest, is_due = (f"{prefix}.{name}" for name in ("polled", "polls", "rest", "is.due"))
    words = ["i32", "i32"]
    return [
        ir.load(old, "i32", _COUNTER),
        ir.Binary(new, "i32", [*words], [old, "1"], "add"),
        ir.store(_COUNTER, "i32", new),
        ir.Binary(rest, "i32", [*words], [new, str(per_turn - 1)], "and"),
        ir.Compare(is_due, "i1", [*words], [rest, "0"], "icmp", "eq"),
        *_give_way_if(is_due, poll),
    ]


def _give_way_if(condition: str, atomic: Instruction, turns: int = 1) -> list[Instruction]:
    due, onward = f"{condition}.then", f"{condition}.onward"
    return [
        ir.Branch("", VOID, ["i1", "label", "label"], [condition, due, onward]),
        ir.label(due),
        *(GiveWay("", VOID, ["i32", "i64"], ["0", "0"], where=atomic.where) for _ in range(turns)),
        ir.jump(onward),
        ir.label(onward),
    ]
