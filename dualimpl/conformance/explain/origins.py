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
from dualimpl.conformance.explain.loads import Loads
from dualimpl.conformance.explain.mismatch import Mismatch, Source
from dualimpl.conformance.explain.suspects import AddressUse, Move
from dualimpl.conformance.job import Index, Operand, Stage
from dualimpl.tensor import Bytes, ceil_div

_SAMPLE = 16  # elements that show whether a whole output is a copy
_SPARE_BITS = 14  # a chance match is as rare as guessing this many bits


class CopyFinder:
    """Finds out which elements of an output one launch copies, unchanged, from an input."""

    def __init__(self, stage: Stage, output: Operand) -> None:
        self.stage, self.output = stage, output
        self._done: dict[tuple[int, int], tuple[Bytes, NDArray[Any]]] = {}

    def is_copy(self, index: Index, source: Operand, offset: int) -> bool:
        """Whether an element of the output is a copy of the bytes at `offset` in the source's buffer."""
        return not any(
            differing(np.asarray(result[index]), np.ndarray((), result.dtype, noise, offset), None)
            for noise, result in self._trials(source, candidates=1)
        )

    def only_copies(self, source: Operand) -> bool:
        """Whether the elements that depend on the source are copies of its elements, and there are some."""
        if source.view.dtype != self.output.view.dtype:
            return False
        dependent = np.flatnonzero(differing(self._trial(source, 0)[1], self._trial(source, 1)[1], None))
        sample = dependent[:: dependent.size // _SAMPLE + 1]
        indices = [np.unravel_index(number, self.output.view.shape) for number in sample]
        everywhere = np.ones(source.view.shape, bool)
        return bool(indices) and all(self._origins(index, source, everywhere).any() for index in indices)

    def source_of(self, index: Index, value: Any) -> tuple[Operand, Index] | None:
        """The input element that was copied to `index`, perhaps by way of local memory."""
        for operand, holders in self._holders(value):
            if np.count_nonzero(origins := self._origins(index, operand, holders)) == 1:
                return operand, tuple(np.argwhere(origins)[0].tolist())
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

    def _origins(self, index: tuple[Any, ...], source: Operand, candidates: NDArray[np.bool_]) -> Any:
        """Those of the candidates that the output's element follows."""
        for noise, result in self._trials(source, np.count_nonzero(candidates)):
            candidates = candidates & _holds(source.view.over(noise), result[index])
            if not candidates.any():
                break
        return candidates

    def _trials(self, source: Operand, candidates: int | np.intp) -> Iterator[tuple[Bytes, NDArray[Any]]]:
        """So many that hardly by chance will one of the candidates match in all. Narrow types need more."""
        needed_bits = int(candidates).bit_length() + _SPARE_BITS
        for seed in range(ceil_div(needed_bits, 8 * source.view.dtype.itemsize)):
            yield self._trial(source, seed)

    def _trial(self, source: Operand, seed: int) -> tuple[Bytes, NDArray[Any]]:
        """Random bytes for the source's buffer, and the output that they give."""
        number = source.pointer.buffer
        if (number, seed) not in self._done:
            memory = [buffer.copy() if buffer.flags.writeable else buffer for buffer in self.stage.memory]
            size = memory[number].size
            noise = np.random.PCG64(seed).random_raw(size // 8 + 1).view(np.uint8)[:size]
            memory[number] = noise.copy()
            self.stage.run_on(memory)
            self._done[number, seed] = noise, self.output.over(memory)
        return self._done[number, seed]


def with_places(
    copies: CopyFinder, story: Mismatch, loads: Loads, store_offset: int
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
        AddressUse("load", load.operand, load.position, load.span.start, wanted - load.offset),
        AddressUse("store", output, story.position, store_offset, store_shift),
    )


def _holds(contents: NDArray[Any], value: Any) -> NDArray[np.bool_]:
    if contents.dtype != value.dtype:
        return np.zeros(contents.shape, bool)
    return np.asarray(bits(contents) == bits(np.asarray(value)))


def _offsets(operand: Operand, contents: NDArray[Any], value: Any) -> Any:
    """The byte offsets of the operand's elements at which `contents` has `value`."""
    flat = np.flatnonzero(_holds(contents, value))
    return operand.view.offset_of(np.unravel_index(flat, contents.shape) if contents.ndim else ()) + 0 * flat
