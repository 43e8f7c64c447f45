"""Finds the variable that holds the wrong part of an address.

A suspect was assigned before the faulty load, and its value is the coordinate (or element number, or byte
offset) that was read where another was wanted. Small numbers match by chance, so it must do so in every
work-item that is traced.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dualimpl import numba_sim
from dualimpl.conformance.job import Index, Operand, Stage
from dualimpl.conformance.mismatch import Suspect
from dualimpl.findings import Position
from dualimpl.numba_sim.results import Step

_MOST_RIVALS = 3  # with more candidates than this, none stands out


@dataclass(frozen=True, slots=True)
class Misread:
    """A load at one byte offset that should have been at another."""

    global_id: Index
    operand: Operand
    position: Position
    offset: int
    wanted_offset: int


def suspects(stage: Stage, misreads: Sequence[Misread]) -> list[list[Suspect]]:
    """Each misread's suspects. A wrong coordinate says more than the offset that follows from it."""
    candidates = [_candidates(stage, misread) for misread in misreads]
    verdicts = []
    for own in candidates:
        best = {}
        for measure, steps in own.items():
            agreed = [key for key in steps if all(key in other.get(measure, steps) for other in candidates)]
            # A helper's parameter only repeats what the kernel gave it.
            agreed = [key for key in agreed if key[1].caller is None] or agreed
            if 0 < len(agreed) <= _MOST_RIVALS:
                best[measure] = [steps[key] for key in agreed]
        by_axis = [suspect for measure in best if isinstance(measure, int) for suspect in best[measure]]
        verdicts.append(by_axis or next(iter(best.values()), []))
    return verdicts


def _candidates(stage: Stage, misread: Misread) -> dict[int | str, dict[tuple[str, Position], Suspect]]:
    """For each measure of the address that is wrong, the assignments that equal it, in the order they ran."""
    trace = numba_sim.trace(stage.launch, stage.memory, misread.global_id, limits=stage.job.limits)
    index = misread.operand.index_at(misread.offset)
    loads = [
        n for n, step in enumerate(trace.steps) if step.action == "load" and step.position == misread.position
    ]
    load = next((n for n in loads if trace.steps[n].index == index), loads[-1] if loads else 0)
    latest: dict[str, Step] = {}
    for step in trace.steps[:load]:
        if step.action == "assign":
            latest.pop(step.name, None)
            latest[step.name] = step
    integers = [step for step in latest.values() if isinstance(step.value, int | np.integer)]
    read, wanted = (
        _measures(misread.operand, misread.offset),
        _measures(misread.operand, misread.wanted_offset),
    )
    return {
        measure: {
            (step.name, step.position): Suspect(step, wanted[measure])
            for step in integers
            if step.value == value
        }
        for measure, value in read.items()
        if value != wanted[measure]
    }


def _measures(operand: Operand, offset: int) -> dict[int | str, int]:
    """The ways in which a kernel may hold this address: by axis, or counted from its pointer."""
    measures: dict[int | str, int] = dict(enumerate(operand.index_at(offset)))
    from_pointer = offset - operand.pointer.start
    return measures | {"elements": from_pointer // operand.view.dtype.itemsize, "bytes": from_pointer}
