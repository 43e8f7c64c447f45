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
    views = [_view(array) for array in arrays]
    addresses = [array.ctypes.data for array in arrays]
    memory: list[NDArray[np.uint8]] = []
    placements: dict[int, Placement] = {}
    ends = [
        address + (array.nbytes if array.flags.c_contiguous else view.span()[1])
        for address, array, view in zip(addresses, arrays, views, strict=True)
    ]
    for members in _overlapping(addresses, ends):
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


def place_on_device(arrays: Sequence[tuple[str, Any, bool]]) -> tuple[list[Any], list[Placement]]:
    """The same for pyopencl arrays, each with its name and whether the kernel is told its offset."""
    buffers: list[Any] = []
    placements = []
    _, first, _ = arrays[0]
    for name, array, takes_offset in arrays:
        if array.context != first.context:
            raise ValueError(f"{name} belongs to another context than the first array")
        buffer, view = array.base_data, _view(array)
        end = array.offset + view.span()[1]
        if min(array.shape, default=0) < 0 or (view.size and not (array.offset >= 0 and end <= buffer.size)):
            raise ValueError(f"{name} is a view that leaves its buffer")
        if takes_offset:
            view = replace(view, offset=array.offset)
        elif array.offset and view.size:
            alignment = max(device.mem_base_addr_align for device in array.context.devices) // 8
            if array.offset % alignment or not hasattr(buffer, "get_sub_region"):
                raise ValueError(
                    f"{name} starts {array.offset} bytes into its buffer, but a bare pointer can start only "
                    f"a multiple of {alignment} bytes into a plain buffer: copy it, or pass an offset"
                )
            buffer = buffer.get_sub_region(array.offset, end - array.offset)
        placements.append(Placement(len(buffers), view, 0))
        buffers.append(buffer)
    return buffers, placements


def _view(array: NDArray[Any]) -> View:
    if array.flags.c_contiguous and (1 in array.shape or not array.size):
        return View.dense(array.dtype, array.shape)  # NumPy leaves the strides of such axes arbitrary
    return View(array.dtype, array.shape, tuple(map(abs, array.strides)))


def _overlapping(firsts: Sequence[int], ends: Sequence[int]) -> list[list[int]]:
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
