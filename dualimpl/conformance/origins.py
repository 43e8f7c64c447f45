"""Where a wrong element's value came from, and where the expected one lies.

A sum can equal an input by chance, so equal values prove nothing. The launch runs again with random bits in
the input, and a value counts as moved only if the output then holds the new bits of the same place.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import bits, differing
from dualimpl.conformance.job import Index, Operand, Stage
from dualimpl.conformance.loads import Loads
from dualimpl.conformance.mismatch import Mismatch, Source
from dualimpl.conformance.suspects import Access, Move
from dualimpl.tensor import Bytes

_SAMPLE = 16  # elements that show whether a whole output is a copy


class Copies:
    """Finds out which elements of an output one launch copies, unchanged, from an input."""

    def __init__(self, stage: Stage, output: Operand) -> None:
        self.stage, self.output = stage, output
        self._trials: dict[tuple[int, int], tuple[Bytes, NDArray[Any]]] = {}

    def is_copy(self, index: Index, source: Operand, offset: int) -> bool:
        """Whether an element of the output is a copy of the bytes at `offset` in the source's buffer."""
        noise, result = self._trial(source)
        given = np.ndarray((), result.dtype, noise, offset)
        return not differing(np.asarray(result[index]), given, None)

    def only_copies(self, source: Operand) -> bool:
        """Whether the elements that depend on the source are copies of its elements, and there are some."""
        if source.view.dtype != self.output.view.dtype:
            return False
        trials = [self._trial(source, seed) for seed in (0, 1)]
        dependent = np.flatnonzero(differing(trials[0][1], trials[1][1], None))
        # A narrow value occurs somewhere in any noise, so it must be at the same place both times.
        return dependent.size > 0 and all(
            np.logical_and(
                *(_holds(source.view.over(noise), result.flat[n]) for noise, result in trials)
            ).any()
            for n in dependent[:: dependent.size // _SAMPLE + 1]
        )

    def source_of(self, index: Index, value: Any) -> tuple[Operand, Index] | None:
        """The input element that was copied to `index`, perhaps by way of local memory."""
        for operand, holders in self._holders(value):
            for seed in (0, 1):
                noise, result = self._trial(operand, seed)
                holders &= _holds(operand.view.over(noise), result[index])
                if not holders.any():
                    break
            if np.count_nonzero(holders) == 1:
                return operand, tuple(np.argwhere(holders)[0].tolist())
        return None

    def sole_place(self, value: Any) -> tuple[Operand, Index] | None:
        """The one input element that holds `value`, if the launch only moves that input's elements."""
        found = list(self._holders(value))
        if len(found) != 1:
            return None
        operand, holders = found[0]
        if np.count_nonzero(holders) != 1 or not self.only_copies(operand):
            return None
        return operand, tuple(np.argwhere(holders)[0].tolist())

    def _holders(self, value: Any) -> Iterator[tuple[Operand, NDArray[np.bool_]]]:
        for operand in self.stage.job.operands:
            is_input = operand.pointer.role != "output" and self.stage.slots_of(operand)
            if is_input and (holders := _holds(operand.over(self.stage.memory), value)).any():
                yield operand, holders

    def _trial(self, source: Operand, seed: int = 0) -> tuple[Bytes, NDArray[Any]]:
        """Random bytes for the source's buffer, and the output that they give."""
        number = source.pointer.buffer
        if (number, seed) not in self._trials:
            memory = [buffer.copy() if buffer.flags.writeable else buffer for buffer in self.stage.memory]
            size = memory[number].size
            noise = np.random.PCG64(seed).random_raw(size // 8 + 1).view(np.uint8)[:size]
            memory[number] = noise.copy()
            self.stage.run_on(memory)
            self._trials[number, seed] = noise, self.output.over(memory)
        return self._trials[number, seed]


def with_places(
    copies: Copies, story: Mismatch, loads: Loads, store_offset: int
) -> tuple[Mismatch, Move | None]:
    """The story with both places and, if they pin down a wrong address, the move that had it."""
    output, load = copies.output, loads.giving(story.actual)
    if load and not (
        copies.is_copy(story.index, load.operand, load.offset)
        if load.in_buffer
        else copies.only_copies(load.operand)
    ):
        load = None
    if load:
        element = load.operand.name, load.operand.index_at(load.offset)
        story = replace(story, source=Source(element, load.position, load.region))
    elif place := copies.source_of(story.index, story.actual):
        story = replace(story, source=Source((place[0].name, place[1])))

    holders = _offsets(load.operand, load.operand.over(copies.stage.memory), story.expected) if load else []
    if not (load and len(holders)):
        # A constant where a copy belongs, as in padding that reaches too far, also has a place to name.
        if place := copies.sole_place(story.expected):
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


def _holds(contents: NDArray[Any], value: Any) -> NDArray[np.bool_]:
    if contents.dtype != value.dtype:
        return np.zeros(contents.shape, bool)
    return np.asarray(bits(contents) == bits(np.asarray(value)))


def _offsets(operand: Operand, contents: NDArray[Any], value: Any) -> Any:
    """The byte offsets of the operand's elements at which `contents` has `value`."""
    flat = np.flatnonzero(_holds(contents, value))
    return operand.view.offset_of(np.unravel_index(flat, contents.shape) if contents.ndim else ()) + 0 * flat
