"""Says why elements are wrong, by replaying the launch with logging on.

One replay finds who last wrote each element, and a second logs all that those work-items touched. If a
writer only moved a value, the expected value is sought in the inputs: the distance between the two places is
the error in its index.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.explain import origins
from dualimpl.conformance.explain.loads import Loads
from dualimpl.conformance.explain.mismatch import Detour, Mismatch
from dualimpl.conformance.explain.suspects import Move, suspects
from dualimpl.conformance.job import Index, Job, Operand, Stage
from dualimpl.numba_sim.results import AccessLog

_SAMPLES = 4  # mismatches that are traced; each costs a replay and a search of the inputs


def explain(job: Job, output: Operand, mismatches: Sequence[Mismatch]) -> list[Mismatch]:
    """The same mismatches, with their writers, reads and suspects filled in."""
    explained = [replace(mismatch, written=False) for mismatch in mismatches]
    offsets = [output.view.offset_of(mismatch.index) for mismatch in mismatches]
    for stage in job.stages():
        writers, complete = _last_writers(stage, output, offsets)
        if not complete:  # too many stores lie between them
            first = explain(job, output, mismatches[:1]) if mismatches[1:] else mismatches[:1]
            return [*first, *mismatches[1:]]
        for number, mismatch in _stories(stage, output, writers, mismatches):
            explained[number] = mismatch
    first_story = explained[0]
    explained[0] = (_with_history if first_story.global_id else _with_detour)(job, output, first_story)
    return explained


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
    items = stage.item_numbers(log.global_id)
    to_output = log.is_store & np.isin(log.argument, stage.slots_of(output))
    numbers = list(writers)
    samples = {numbers[n] for n in np.linspace(0, len(numbers) - 1, _SAMPLES, dtype=int)}
    stories: dict[int, Mismatch] = {}
    moves: dict[int, Move] = {}
    copies = origins.CopyFinder(stage, output)
    for number, writer in writers.items():
        story = replace(mismatches[number], written=True, global_id=writer)
        own = items == stage.item_numbers(np.array(writer))
        offset = output.view.offset_of(story.index)
        if (
            stores := np.flatnonzero(own & to_output & _touching(log, offset, output.view.dtype.itemsize))
        ).size:
            store = stores[-1]
            if (
                not 0
                <= log.byte_offset[store]
                <= stage.memory[output.pointer.buffer].size - log.nbytes[store]
            ):
                stories[number] = replace(story, written=False, position=log.positions[log.site[store]])
                continue
            loads = Loads(stage, log, np.flatnonzero((own & ~log.is_store)[:store]))
            story = replace(
                story,
                position=log.positions[log.site[store]],
                reads=loads.elements(),
                reads_complete=loads.are_all,
            )
            if number in samples:
                story, move = origins.with_places(copies, story, loads, int(log.byte_offset[store]))
                moves |= {number: move} if move else {}
        stories[number] = story
    for number, found in zip(moves, suspects(stage, list(moves.values())), strict=True):
        stories[number] = replace(stories[number], suspects=found)
    yield from stories.items()


def _with_history(job: Job, output: Operand, story: Mismatch) -> Mismatch:
    """Follow a value that was only copied out of scratch to the launch that put it there."""
    name, index = story.source.element if story.source else (None, ())
    scratch = next((operand for operand in job.operands if operand.scratch and operand.name == name), None)
    if scratch is None or scratch is output or not scratch.view.contains(index):
        return story
    (earlier,) = explain(
        job, scratch, [Mismatch(story.backend, scratch.name, index, story.expected, story.actual)]
    )
    return replace(story, earlier=earlier)


def _with_detour(job: Job, output: Operand, story: Mismatch) -> Mismatch:
    """For an element that nobody wrote: who loaded the value that belongs there, and where it went."""
    for stage in job.stages():
        if not (place := origins.CopyFinder(stage, output).sole_place(story.expected)):
            continue
        operand, index = place
        story = replace(story, expected_at=(operand.name, index), expected_places=1)
        offset = operand.view.offset_of(index)
        readers = stage.record(
            arguments=stage.slots_of(operand), stores=False, window=(offset, offset + 1), capacity=1
        )
        if len(readers.global_id):
            reader = tuple(readers.global_id[0].tolist())
            log = stage.record(arguments=stage.slots_of(output), loads=False, global_ids=[reader], capacity=2)
            if len(log.site) == 1:
                went_to = output.name, output.index_at(int(log.byte_offset[0]))
                return replace(story, detour=Detour(reader, log.positions[log.site[0]], went_to))
    return story
