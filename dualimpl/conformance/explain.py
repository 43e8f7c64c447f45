"""Says why elements are wrong, by replaying the launch with logging on.

One replay finds who last wrote each element, and a second logs all that those work-items touched. If a
writer stored a value that it had loaded, the kernel moves data, and the expected value is sought in the
inputs: the distance between the two places is the error in its index.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import bits
from dualimpl.conformance.job import Index, Job, Operand, Stage
from dualimpl.conformance.mismatch import Mismatch, Source
from dualimpl.conformance.suspects import Misread, suspects
from dualimpl.findings import Position
from dualimpl.numba_sim.results import AccessLog

MOST_READS = 4096  # kept for each mismatch
_SAMPLES = 4  # mismatches that are traced; each costs a replay and a search of the inputs


@dataclass(frozen=True, slots=True)
class _Load:
    """One element that a work-item loaded. `start` is the offset of the access that it was part of."""

    operand: Operand
    offset: int
    start: int
    position: Position


def explain(job: Job, output: Operand, mismatches: Sequence[Mismatch]) -> list[Mismatch]:
    """The same mismatches, with their writers, reads and suspects filled in."""
    explained = [replace(mismatch, written=False) for mismatch in mismatches]
    offsets = [output.offset_of(mismatch.index) for mismatch in mismatches]
    for stage in job.stages():
        writers, complete = _last_writers(stage, output, offsets)
        if not complete:
            return list(mismatches)
        for number, mismatch in _stories(stage, output, writers, mismatches):
            explained[number] = mismatch
    explained[0] = _with_history(job, output, explained[0])
    return explained


def _with_history(job: Job, output: Operand, story: Mismatch) -> Mismatch:
    """Follow a value that was only copied out of scratch to the launch that put it there."""
    if not story.written:
        return _with_expected_place(job, story)
    name, index = story.source.element if story.source else (None, ())
    scratch = next((operand for operand in job.operands if operand.scratch and operand.name == name), None)
    if scratch is None or scratch is output or not scratch.view.contains(index):
        return story
    (earlier,) = explain(
        job, scratch, [Mismatch(story.backend, scratch.name, index, story.expected, story.actual)]
    )
    return replace(story, earlier=earlier)


def _last_writers(stage: Stage, output: Operand, offsets: Sequence[int]) -> tuple[dict[int, Index], bool]:
    """The work-item that last stored to each element, by the element's place in `offsets`."""
    size = output.view.dtype.itemsize
    window = min(offsets), max(offsets) + size
    log = stage.record(arguments=stage.slots_of(output), loads=False, window=window)
    writers = {}
    for number, offset in enumerate(offsets):
        if (stores := np.flatnonzero(_touching(log, offset, size))).size:
            writers[number] = tuple(log.global_id[stores[-1]].tolist())
    return writers, log.complete


def _touching(log: AccessLog, offset: int, size: int) -> NDArray[np.bool_]:
    return (log.byte_offset < offset + size) & (log.byte_offset + log.nbytes > offset)


def _stories(
    stage: Stage, output: Operand, writers: dict[int, Index], mismatches: Sequence[Mismatch]
) -> Iterator[tuple[int, Mismatch]]:
    if not writers:
        return
    log = stage.record(global_ids=sorted(set(writers.values())))
    stores = log.is_store & np.isin(log.argument, stage.slots_of(output))
    numbers = list(writers)
    samples = {numbers[n] for n in np.linspace(0, len(numbers) - 1, _SAMPLES, dtype=int)}
    stories, misreads = {}, {}
    for number, writer in writers.items():
        story = replace(mismatches[number], written=True, global_id=writer)
        own = (log.global_id == writer).all(axis=1)
        touching = _touching(log, output.offset_of(story.index), output.view.dtype.itemsize)
        if (own_stores := np.flatnonzero(own & stores & touching)).size:
            last = own_stores[-1]
            loads = _loads(stage, log, np.flatnonzero((own & ~log.is_store)[:last]))
            reads = dict.fromkeys((load.operand.name, load.operand.index_at(load.offset)) for load in loads)
            story = replace(story, position=log.positions[log.site[last]], reads=list(reads))
            if number in samples:
                story, misread = _with_places(stage, story, loads)
                if misread:
                    misreads[number] = misread
        stories[number] = story
    for number, found in zip(misreads, suspects(stage, list(misreads.values())), strict=True):
        stories[number] = replace(stories[number], suspects=found)
    yield from stories.items()


def _loads(stage: Stage, log: AccessLog, rows: NDArray[np.intp]) -> list[_Load]:
    """The elements that these rows of the log loaded, the latest MOST_READS of them."""
    loads = []
    for row in rows[-MOST_READS:].tolist():
        if operand := stage.job.operand_at(stage.launch, int(log.argument[row])):
            start, position = int(log.byte_offset[row]), log.positions[log.site[row]]
            end = start + min(int(log.nbytes[row]), MOST_READS)
            loads += [
                _Load(operand, n, start, position) for n in range(start, end, operand.view.dtype.itemsize)
            ]
    return loads[-MOST_READS:]


def _with_places(stage: Stage, story: Mismatch, loads: Sequence[_Load]) -> tuple[Mismatch, Misread | None]:
    """Add where the wrong value came from and where the expected one lies."""
    load = _load_of(stage, story.actual, loads)
    if load is None:
        # The value was computed, or passed through local memory. Only a place that is unique says anything.
        places = _places(stage.job, story.actual)
        if sum(len(flat) for _, flat in places) != 1:
            return _with_expected_place(stage.job, story), None
        ((operand, flat),) = places
        source = Source((operand.name, _unravel(operand, flat[0])))
        return _with_expected_place(stage.job, replace(story, source=source)), None

    operand = load.operand
    index = operand.index_at(load.offset)
    story = replace(story, source=Source((operand.name, index), load.position, _region(stage, load)))
    flat = next((flat for holder, flat in _places(stage.job, story.expected) if holder is operand), None)
    if flat is None:
        return _with_expected_place(stage.job, story), None
    offsets = np.atleast_1d(operand.offset_of(np.unravel_index(flat, operand.view.shape) if index else ()))
    wanted = int(offsets[np.abs(offsets - load.offset).argmin()])
    story = replace(story, expected_at=(operand.name, operand.index_at(wanted)), expected_places=len(flat))
    if len(flat) > 1 or story.global_id is None:
        return story, None
    return story, Misread(
        story.global_id, operand, load.position, load.start, load.start + wanted - load.offset
    )


def _load_of(stage: Stage, value: Any, loads: Sequence[_Load]) -> _Load | None:
    """The latest load that gave `value` or, failing that, the latest that left its buffer."""
    data, outside = value.tobytes(), None
    for load in reversed(loads):
        if _region(stage, load) == "outside the buffer":
            outside = outside or load
        elif load.operand.view.dtype.itemsize == len(data):
            buffer = stage.memory[load.operand.pointer.buffer]
            if buffer[load.offset : load.offset + len(data)].tobytes() == data:
                return load
    return outside if len({load.start for load in loads}) == 1 else None


def _region(stage: Stage, load: _Load) -> str:
    operand = load.operand
    if not 0 <= load.offset < len(stage.memory[operand.pointer.buffer]):
        return "outside the buffer"
    if operand.view.holds(load.offset):
        return ""
    return "padding" if operand.view.padding else "not one of its elements"


def _with_expected_place(job: Job, story: Mismatch) -> Mismatch:
    places = _places(job, story.expected)
    if sum(len(flat) for _, flat in places) != 1:
        return story
    ((operand, flat),) = places
    return replace(story, expected_at=(operand.name, _unravel(operand, flat[0])), expected_places=1)


def _places(job: Job, value: Any) -> list[tuple[Operand, NDArray[np.intp]]]:
    """The inputs that hold `value`, each with the C-order numbers of its elements that do."""
    places = []
    for operand in job.operands:
        if operand.pointer.role != "output" and operand.view.dtype == value.dtype:
            flat = np.flatnonzero(bits(operand.over(job.memory)) == bits(np.asarray(value)))
            if flat.size:
                places.append((operand, flat))
    return places


def _unravel(operand: Operand, flat: int) -> Index:
    return tuple(map(int, np.unravel_index(flat, operand.view.shape)))
