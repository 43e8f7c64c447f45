"""Finds the variable that holds the wrong part of an address.

A suspect was assigned before the faulty load, and its value is the coordinate (or element number, or byte
offset) that was read where another was wanted. Small numbers match by chance, so it must follow the address
in every work-item that is traced, and a few are traced only for that.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dualimpl import numba_sim
from dualimpl.conformance.job import Index, Operand, Stage
from dualimpl.conformance.mismatch import Suspect
from dualimpl.findings import Position
from dualimpl.numba_sim.results import Step

_MOST_RIVALS = 3  # with more candidates than this, none stands out
_CONTROLS = (0.38, 0.77, 1)  # how far through the launch those other work-items lie

Measure = int | str
"""A way to hold an address: the coordinate along an axis, or "elements" or "bytes" from the pointer."""


@dataclass(frozen=True, slots=True)
class Misread:
    """A load at one byte offset that should have been at another."""

    global_id: Index
    operand: Operand
    position: Position
    offset: int
    wanted_offset: int


@dataclass(frozen=True, slots=True)
class _Moment:
    """A load, with the latest assignment to each integer variable before it."""

    misread: Misread
    address: dict[Measure, int]
    variables: dict[str, Step]

    def contradicts(self, step: Step, measure: Measure) -> bool:
        own = self.variables.get(step.name)
        return own is None or own.value != self.address[measure]


def suspects(stage: Stage, misreads: Sequence[Misread]) -> list[list[Suspect]]:
    """Each misread's suspects."""
    moments = [_moment(stage, misread) for misread in misreads]
    known = [moment for moment in moments if moment]
    if not any(_suspects(moment, known) for moment in known):
        return [[] for _ in misreads]
    known += filter(None, (_moment(stage, replace(misreads[0], global_id=item)) for item in _controls(stage)))
    return [_suspects(moment, known) if moment else [] for moment in moments]


def _suspects(moment: _Moment, known: Sequence[_Moment]) -> list[Suspect]:
    misread = moment.misread
    witnesses = [other for other in known if other.misread.position == misread.position]
    found: dict[Measure, list[Suspect]] = {}
    for measure, wanted in _address(misread.operand, misread.wanted_offset).items():
        steps = [
            step
            for step in moment.variables.values()
            if step.value != wanted and not any(other.contradicts(step, measure) for other in witnesses)
        ]
        # A helper's parameter only repeats what the kernel gave it.
        steps = [step for step in steps if step.position.caller is None] or steps
        if 0 < len(steps) <= _MOST_RIVALS:
            found[measure] = [Suspect(step, wanted) for step in steps]
    # A wrong coordinate says more than the offset that follows from it.
    by_axis = [suspect for measure in found if isinstance(measure, int) for suspect in found[measure]]
    return by_axis or next(iter(found.values()), [])


def _controls(stage: Stage) -> Iterator[Index]:
    size, offset = stage.launch.global_size, stage.launch.global_offset or 0
    for fraction in _CONTROLS:
        number = min(int(fraction * math.prod(size)), math.prod(size) - 1)
        yield tuple((np.array(np.unravel_index(number, size, order="F")) + offset).tolist())


def _moment(stage: Stage, misread: Misread) -> _Moment | None:
    """The work-item's load at the misread's position: that very one, or else its first there."""
    steps = numba_sim.trace(stage.launch, stage.memory, misread.global_id, limits=stage.job.limits).steps
    operand = misread.operand
    loads = {
        number: operand.offset_of(step.index)
        for number, step in enumerate(steps)
        if step.action == "load" and step.position == misread.position
        if step.index is not None and len(step.index) == len(operand.view.shape)
    }
    if not loads:
        return None
    load = next((number for number, offset in loads.items() if offset == misread.offset), min(loads))
    variables: dict[str, Step] = {}
    for step in steps[:load]:
        if step.action == "assign" and isinstance(step.value, int | np.integer):
            variables.pop(step.name, None)
            variables[step.name] = step
    return _Moment(misread, _address(operand, loads[load]), variables)


def _address(operand: Operand, offset: int) -> dict[Measure, int]:
    measures: dict[Measure, int] = dict(enumerate(operand.index_at(offset)))
    from_pointer = offset - operand.pointer.start
    return measures | {"elements": from_pointer // operand.view.dtype.itemsize, "bytes": from_pointer}
