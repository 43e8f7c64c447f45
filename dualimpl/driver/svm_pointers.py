"""Stored pointers into shared virtual memory: in a linked list, a table, or a struct passed by value.

The host's pointers are addresses, and a kernel's are simulated, so a launch rewrites them and back.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dualimpl.driver.placed_launch import Extent, PlacedLaunch
from dualimpl.launch import Launch, Pointer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build

_Words = NDArray[np.uint64]


class _Translation:
    """Moves pointers from some ranges, each given as its start, its size and its new start."""

    def __init__(self, moves: list[tuple[int, int, int]]) -> None:
        self._starts, self._sizes, self._new_starts = np.array(sorted(moves), np.uint64).T

    def __call__(self, words: _Words) -> _Words:
        """Other words stay as they are. A pointer may be just past a range's end."""
        places = np.maximum(np.searchsorted(self._starts, words, side="right") - 1, 0)
        offsets = words - self._starts[places]  # A word below all ranges wraps around.
        return np.where(offsets <= self._sizes[places], self._new_starts[places] + offsets, words)


@contextmanager
def simulated_pointers(placed: PlacedLaunch) -> Iterator[tuple[Launch, bool]]:
    """Yields the launch to simulate, and whether any pointer may have been rewritten."""
    shared = {number: one for number, one in enumerate(placed.extents) if one.storage.is_svm}
    if not shared:
        yield placed.launch, False
        return
    build = placed.executable.build(placed.launch)
    origins = {pointer.buffer: abi.origin(slot) for slot, pointer in reversed(_pointers(placed, build))}
    outward = _Translation([(one.address, one.size, origins[number]) for number, one in shared.items()])
    inward = _Translation([(origins[number], one.size, one.address) for number, one in shared.items()])
    rewritten = []
    for number, is_declared in _declared(placed, build).items():
        words = _words(placed.extents[number])
        simulated = outward(words)
        rewritten.append((words, simulated, simulated != words, is_declared))
        words[:] = simulated
    launch = _with_simulated_members(placed.launch, build, outward)
    try:
        yield launch, bool(rewritten) or launch is not placed.launch
    finally:  # A pair of integers may well look like a simulated pointer, though not like an address.
        for words, before, was_pointer, is_declared in rewritten:
            is_pointer = was_pointer | (is_declared & (words != before))
            words[is_pointer] = inward(words[is_pointer])


def _pointers(placed: PlacedLaunch, build: Build) -> list[tuple[int, Pointer]]:
    """The launch's buffers, by ascending slots."""
    launch = placed.launch
    arguments = zip(build.layout.parameter_slots, launch.args, strict=True)
    indirect = (slot for slot, region in enumerate(build.regions) if region.indirect is not None)
    return [
        *((slot, argument) for slot, argument in arguments if slot and isinstance(argument, Pointer)),
        *zip(indirect, launch.indirect, strict=True),
    ]


def _declared(placed: PlacedLaunch, build: Build) -> dict[int, NDArray[np.bool_]]:
    """For the buffers that may hold pointers, the words in which the kernel may leave one."""
    declared: dict[int, NDArray[np.bool_]] = {}
    for slot, pointer in _pointers(placed, build):
        region, extent = build.regions[slot], placed.extents[pointer.buffer]
        type_ = region.type
        if type_.pointer_offsets or (extent.storage.is_svm and build.layout.has_unknown_pointers):
            words = declared.setdefault(pointer.buffer, np.zeros(extent.size // 8, np.bool_))
            for offset in type_.pointer_offsets if not type_.size % 8 else ():
                words[(pointer.start % type_.size + offset) // 8 :: type_.size // 8] = True
            words |= region.indirect is not None and region.may_get_pointers  # It has no type to go by.
    return declared


def _with_simulated_members(launch: Launch, build: Build, outward: _Translation) -> Launch:
    """The launch with the pointers in its structs rewritten, or itself if it has none."""
    arguments = list(launch.args)
    for place, (argument, declared) in enumerate(zip(launch.args, build.declared.parameters, strict=True)):
        if isinstance(argument, np.void) and declared.type.pointer_offsets:
            data = bytearray(argument.tobytes())
            for offset in declared.type.pointer_offsets:
                member = np.frombuffer(data, np.uint64, 1, offset)
                member[:] = outward(member)
            arguments[place] = np.frombuffer(data, argument.dtype)[0]
    is_changed = any(map(operator.is_not, arguments, launch.args))
    return replace(launch, args=tuple(arguments)) if is_changed else launch


def _words(extent: Extent) -> _Words:
    return extent.storage.data[extent.start : extent.start + extent.size // 8 * 8].view(np.uint64)
