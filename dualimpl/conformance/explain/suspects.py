"""Finds the variable that holds the wrong part of an address.

A misplaced value was either loaded from the wrong place or stored to the wrong place. The side whose address
is just the work-item's id is taken to be right. On the other, a suspect is a variable whose value is the
coordinate (or element number, or byte offset) that was used where another was wanted. Small numbers match by
chance, so it must follow the address in every work-item that is traced, and a few are traced only for that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from dualimpl.conformance.explain.mismatch import Suspect
from dualimpl.conformance.job import Index, Operand, Stage
from dualimpl.findings import Position
from dualimpl.numba_sim.results import Step

_MOST_RIVALS = 3  # with more candidates than this, none stands out
_CONTROLS = (0.38, 0.77, 1)  # how far through the launch those other work-items lie

Measure = int | str
"""A way to hold an address: the coordinate along an axis, or "elements" or "bytes" from the pointer."""


@dataclass(frozen=True, slots=True)
class AddressUse:
    """A load or store at `offset` that would be right `shift` bytes further on. A shift of 0 is unknown."""

    action: str
    operand: Operand
    position: Position
    offset: int
    shift: int


@dataclass(frozen=True, slots=True)
class Move:
    global_id: Index
    load: AddressUse
    store: AddressUse


@dataclass(frozen=True, slots=True)
class _Moment:
    """An access by one work-item, with the latest assignment to each integer variable before it."""

    global_id: Index
    address: dict[Measure, int]
    variables: dict[str, Step]

    def agrees(self, name: str, measure: Measure) -> bool:
        return name in self.variables and self.variables[name].value == self.address[measure]


def suspects(stage: Stage, moves: Sequence[Move]) -> list[list[Suspect]]:
    """Each move's suspects."""
    steps_of = cache(stage.steps)
    items = [*(move.global_id for move in moves), *_controls(stage)]

    def blame(move: Move, access: AddressUse) -> list[Suspect]:
        if not access.shift or not (own := _moment(move.global_id, steps_of(move.global_id), access)):
            return []
        moments = [own, *filter(None, (_moment(item, steps_of(item), access) for item in items))]
        return [] if _is_own_id(stage, access, moments) else _followers(access, moments)

    return [blame(move, move.load) + blame(move, move.store) for move in moves]


def _followers(access: AddressUse, moments: Sequence[_Moment]) -> list[Suspect]:
    found: dict[Measure, list[Suspect]] = {}
    for measure, wanted in _address(access.operand, access.offset + access.shift).items():
        steps = [
            step
            for name, step in moments[0].variables.items()
            if step.value != wanted and all(moment.agrees(name, measure) for moment in moments)
            if not _equals_an_id(moments, measure)
        ]
        # A helper's parameter only repeats what the kernel gave it.
        steps = [step for step in steps if step.position.caller is None] or steps
        if 0 < len(steps) <= _MOST_RIVALS:
            found[measure] = [Suspect(step, wanted, access.action) for step in steps]
    # A wrong coordinate says more than the offset that follows from it.
    by_axis = [suspect for measure in found if isinstance(measure, int) for suspect in found[measure]]
    return by_axis or next(iter(found.values()), [])


def _is_own_id(stage: Stage, access: AddressUse, moments: Sequence[_Moment]) -> bool:
    """Whether the address is the work-item's number, or has one of its ids for each coordinate."""
    numbers = stage.item_numbers(np.array([moment.global_id for moment in moments]))
    if numbers.tolist() == [moment.address["elements"] for moment in moments]:
        return True
    axes = [axis for axis, extent in enumerate(access.operand.view.shape) if extent > 1]
    return all(_equals_an_id(moments, axis) for axis in axes)


def _equals_an_id(moments: Sequence[_Moment], measure: Measure) -> bool:
    ids = zip(*(moment.global_id for moment in moments), strict=True)
    return tuple(moment.address[measure] for moment in moments) in ids


def _controls(stage: Stage) -> list[Index]:
    numbers = (np.array(_CONTROLS) * stage.item_count).astype(np.int64)
    return stage.global_ids(np.minimum(numbers, stage.item_count - 1))


def _moment(global_id: Index, steps: Sequence[Step], access: AddressUse) -> _Moment | None:
    """The work-item's access at that position in the source: that very one, or else its first there."""
    operand = access.operand
    offsets = {
        number: operand.view.offset_of(step.index)
        for number, step in enumerate(steps)
        if step.action == access.action and step.position == access.position
        if step.index is not None and len(step.index) == len(operand.view.shape)
    }
    if not offsets:
        return None
    chosen = next((number for number, offset in offsets.items() if offset == access.offset), min(offsets))
    variables: dict[str, Step] = {}
    for step in steps[:chosen]:
        if step.action == "assign" and isinstance(step.value, int | np.integer):
            variables.pop(step.name, None)
            variables[step.name] = step
    return _Moment(global_id, _address(operand, offsets[chosen]), variables)


def _address(operand: Operand, offset: int) -> dict[Measure, int]:
    measures: dict[Measure, int] = dict(enumerate(operand.index_at(offset)))
    from_pointer = offset - operand.pointer.start
    return measures | {"elements": from_pointer // operand.view.dtype.itemsize, "bytes": from_pointer}
