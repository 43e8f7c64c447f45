"""Pointers that are stored in shared virtual memory, as in a linked list.

The host's pointers are addresses, and a kernel's are simulated, so a launch rewrites them and back.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from dualimpl.driver.placed_launch import Extent, PlacedLaunch
from dualimpl.errors import UnsupportedError
from dualimpl.launch import Pointer
from dualimpl.numba_sim import abi


@contextmanager
def simulated_pointers(placed: PlacedLaunch) -> Iterator[bool]:
    """Yields whether any may have been rewritten."""
    shared = {number: one for number, one in enumerate(placed.extents) if one.storage.is_svm}
    for pointer in placed.indirect_pointers:
        if not any(0 <= pointer - one.address < one.size for one in shared.values()):
            raise UnsupportedError("the simulator cannot reach an SVM allocation that is no argument")
    origins, declared = _declared(placed, shared) if shared else ({}, {})
    if not declared:
        yield False
        return
    outward = [(extent.address, extent.size, origins[number]) for number, extent in shared.items()]
    rewritten = []
    for number, is_declared in declared.items():
        words = _words(shared[number])
        simulated = _moved(words, outward)
        rewritten.append((words, is_declared | (simulated != words)))
        words[:] = simulated
    try:
        yield True
    finally:  # A pair of integers may well look like a simulated pointer, though not like an address.
        inward = [(origin, size, address) for address, size, origin in outward]
        for words, is_pointer in rewritten:
            words[is_pointer] = _moved(words[is_pointer], inward)


def _declared(
    placed: PlacedLaunch, shared: dict[int, Extent]
) -> tuple[dict[int, int], dict[int, NDArray[np.bool_]]]:
    """Each buffer's simulated address. For those that may hold pointers, the words that are declared so."""
    build, origins = placed.executable.build(placed.launch), dict[int, int]()
    declared: dict[int, NDArray[np.bool_]] = {}
    for slot, argument in zip(build.layout.parameter_slots, placed.launch.args, strict=True):
        if not (slot and isinstance(argument, Pointer) and argument.buffer in shared):
            continue
        origins.setdefault(argument.buffer, abi.origin(slot))
        type_ = build.regions[slot].type
        if type_.pointer_offsets or build.layout.has_unknown_pointers:
            words = declared.setdefault(
                argument.buffer, np.zeros(shared[argument.buffer].size // 8, np.bool_)
            )
            for offset in type_.pointer_offsets if not type_.size % 8 else ():
                words[(argument.start % type_.size + offset) // 8 :: type_.size // 8] = True
    return origins, declared


def _words(extent: Extent) -> NDArray[np.uint64]:
    return extent.storage.data[extent.start : extent.start + extent.size // 8 * 8].view(np.uint64)


def _moved(words: NDArray[np.uint64], moves: list[tuple[int, int, int]]) -> NDArray[np.uint64]:
    """Each move is a range's start, its size and its new start. A pointer may be just past a range's end."""
    moved = words.copy()
    for start, size, new_start in sorted(moves):
        inside = (start <= words) & (words <= start + size)
        moved[inside] = words[inside] - start + new_start
    return moved
