"""Arrays as buffers. An array is used where it lies, and arrays that overlap become one buffer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.tensor import Span, View


@dataclass(slots=True)
class Placement:
    """Where an array lies: `view` counts from the buffer's first byte, and its pointer points at `start`."""

    buffer: int
    view: View
    start: int


def place(arrays: Sequence[NDArray[Any]]) -> tuple[list[NDArray[np.uint8]], list[Placement]]:
    """The buffers, and each array's place in them. No stride may be negative."""
    views = [view_of(array) for array in arrays]
    addresses = [array.ctypes.data for array in arrays]
    memory: list[NDArray[np.uint8]] = []
    placements: dict[int, Placement] = {}
    ends = [
        address + (array.nbytes if array.flags.c_contiguous else view.span()[1])
        for address, array, view in zip(addresses, arrays, views, strict=True)
    ]
    for members in overlapping(addresses, ends):
        first = addresses[members[0]]
        for member in members:
            start = addresses[member] - first
            view = replace(views[member], offset=start) if start else views[member]
            placements[member] = Placement(len(memory), view, start)
        owners = [arrays[member] for member in members]
        if len(owners) == 1 and owners[0].flags.c_contiguous:
            memory.append(owners[0].reshape(-1).view(np.uint8))
        else:
            nbytes = max(ends[member] for member in members) - first
            read_only = not any(owner.flags.writeable for owner in owners)
            memory.append(np.asarray(Span(first, nbytes, owners, read_only=read_only)))
    return memory, [placements[member] for member in range(len(arrays))]


def view_of(array: NDArray[Any]) -> View:
    if array.flags.c_contiguous and (1 in array.shape or not array.size):
        return View.dense(array.dtype, array.shape)  # NumPy leaves the strides of such axes arbitrary
    return View(array.dtype, array.shape, tuple(map(abs, array.strides)))


def overlapping(firsts: Sequence[int], ends: Sequence[int]) -> list[list[int]]:
    """Groups of ranges that overlap, each led by its lowest, in the order in which they were given."""
    groups: list[list[int]] = []
    empty = []
    reach = 0
    for member in sorted(range(len(firsts)), key=firsts.__getitem__):
        if firsts[member] == ends[member]:
            empty.append([member])
            continue
        if firsts[member] >= reach:
            groups.append([])
        groups[-1].append(member)
        reach = max(reach, ends[member])
    return sorted(groups + empty, key=min)
