"""Where a wrong element's value came from, and where the expected one lies."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import bits
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.conformance.loads import Loads
from dualimpl.conformance.mismatch import Mismatch, Source
from dualimpl.conformance.suspects import Access, Move


def with_places(
    job: Job, output: Operand, story: Mismatch, loads: Loads, store_offset: int
) -> tuple[Mismatch, Move | None]:
    """The story with both places and, if they pin down a wrong address, the move that had it."""
    load = loads.giving(story.actual)
    if load:
        element = load.operand.name, load.operand.index_at(load.offset)
        story = replace(story, source=Source(element, load.position, load.region))
    elif place := sole_place(job, output, story.actual):  # it may have passed through local memory
        story = replace(story, source=Source((place[0].name, place[1])))

    holders = _offsets(load.operand, load.operand.over(job.memory), story.expected) if load else []
    if not (load and len(holders)):
        if place := sole_place(job, output, story.expected):
            story = replace(story, expected_at=(place[0].name, place[1]), expected_places=1)
        return story, None
    wanted = int(holders[np.abs(np.subtract(holders, load.offset)).argmin()])
    story = replace(
        story, expected_at=(load.operand.name, load.operand.index_at(wanted)), expected_places=len(holders)
    )
    if len(holders) > 1 or wanted in load.span:  # the second is a wrong lane of the right vector
        return story, None

    assert story.global_id is not None and story.position is not None
    homes = [] if output.expected is None else _offsets(output, output.expected, story.actual)
    store_shift = int(homes[0]) - output.view.offset_of(story.index) if len(homes) == 1 else 0
    return story, Move(
        story.global_id,
        Access("load", load.operand, load.position, load.span.start, wanted - load.offset),
        Access("store", output, story.position, store_offset, store_shift),
    )


def sole_place(job: Job, output: Operand, value: Any) -> tuple[Operand, Index] | None:
    """The one element of the inputs that holds `value`, if the kernel seems only to move values."""
    places = _places(job, value)
    if len(places) != 1 or output.expected is None or output.expected.dtype.kind == "V":
        return None
    # A sum may well equal some element of a counting input, but the largest sum will not.
    expected = bits(output.expected)
    largest = output.expected.flat[expected.argmax()] if expected.dtype.kind == "u" else value
    return places[0] if _places(job, largest) else None


def _places(job: Job, value: Any) -> list[tuple[Operand, Index]]:
    """Up to two places in each input."""
    return [
        (operand, operand.index_at(int(offset)))
        for operand in job.operands
        if operand.pointer.role != "output"
        for offset in _offsets(operand, operand.over(job.memory), value)[:2]
    ]


def _offsets(operand: Operand, contents: NDArray[Any], value: Any) -> Any:
    """The byte offsets of the operand's elements at which `contents` has `value`."""
    if contents.dtype != value.dtype:
        return []
    flat = np.flatnonzero(bits(contents) == bits(np.asarray(value)))
    return operand.view.offset_of(np.unravel_index(flat, contents.shape) if contents.ndim else ()) + 0 * flat
