"""Solves a data-flow problem on a flattened kernel. A fact holds at a point if it does on some path there."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from dualimpl.frontend.ir.instruction import Instruction, Label, Terminator

_Effect = TypeVar("_Effect")
_Step = tuple[Instruction, _Effect]


def solve(
    steps: Sequence[_Step[_Effect]],
    transfer: Callable[[int, Instruction, _Effect], int],
    *,
    start: int = 0,
    backward: bool = False,
) -> Iterator[tuple[int, Instruction, _Effect]]:
    """Each step, with the facts that hold as the flow arrives at it. The facts are the bits of an integer.

    `steps` must have every label and terminator, in the kernel's order. `transfer` gives the facts past any
    other step.
    """
    at_labels: dict[str, int] = {}

    def sweep() -> Iterator[tuple[int, Instruction, _Effect]]:
        facts = start
        for one, effect in reversed(steps) if backward else steps:
            if isinstance(one, Label):
                if backward:
                    at_labels[one.result], facts = facts, 0
                else:
                    facts = at_labels.get(one.result, 0)
            elif isinstance(one, Terminator):
                for target in one.targets:
                    if backward:
                        facts |= at_labels.get(target, 0)
                    else:
                        at_labels[target] = at_labels.get(target, 0) | facts
            else:
                yield facts, one, effect
                facts = transfer(facts, one, effect)

    settled = not _has_loop(steps)  # then one sweep is exact
    while not settled:
        earlier = dict(at_labels)
        for _ in sweep():
            pass
        settled = at_labels == earlier
    return sweep()


def _has_loop(steps: Sequence[_Step[_Effect]]) -> bool:
    seen = set()
    for one, _ in steps:
        if isinstance(one, Label):
            seen.add(one.result)
        elif isinstance(one, Terminator) and not seen.isdisjoint(one.operands):
            return True
    return False
