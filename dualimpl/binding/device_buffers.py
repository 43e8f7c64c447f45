"""pyopencl arrays as buffers. A bare pointer into the middle of a buffer needs a sub-buffer.

OpenCL leaves it undefined to use a buffer together with its own sub-buffer, or two sub-buffers that overlap,
if one of them is written. So if one array needs a sub-buffer, every array in that buffer gets one.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dualimpl.binding.buffers import Placement, overlapping, view_of
from dualimpl.binding.values import describe
from dualimpl.launch import Parameter


class DeviceArray(NamedTuple):
    parameter: Parameter
    data: Any
    takes_offset: bool  # whether the kernel is told where in its buffer the array starts


class _Extent(NamedTuple):
    """An array's bytes, counted from the start of the allocation, and the buffer that it came in."""

    array: DeviceArray
    first: int
    end: int
    origin: int  # of that buffer

    @property
    def is_written(self) -> bool:
        return "const" not in self.array.parameter.qualifiers


def place_on_device(arrays: Sequence[DeviceArray]) -> tuple[list[Any], list[Placement]]:
    """A buffer for each array, and the array's place in it."""
    context = arrays[0].data.context
    alignment = max(device.mem_base_addr_align for device in context.devices) // 8
    families: dict[Any, dict[int, _Extent]] = defaultdict(dict)
    for number, array in enumerate(arrays):
        _validate(array, context, alignment)
        if array.data.size:
            allocation, extent = _locate(array)
            families[allocation][number] = extent

    buffers = [array.data.base_data for array in arrays]
    offsets = [array.data.offset if array.takes_offset else 0 for array in arrays]
    for allocation, family in families.items():
        for number, (buffer, start) in _share_out(allocation, family, alignment).items():
            buffers[number], offsets[number] = buffer, family[number].first - start
    views = [
        replace(view_of(array.data), offset=offset) for array, offset in zip(arrays, offsets, strict=True)
    ]
    return buffers, [Placement(number, view, 0) for number, view in enumerate(views)]


def _validate(array: DeviceArray, context: Any, alignment: int) -> None:
    name, data, view = describe(array.parameter), array.data, view_of(array.data)
    if data.context != context:
        raise ValueError(f"{name} belongs to another context than the first array")
    end = data.offset + view.span()[1]
    if min(data.shape, default=0) < 0 or (
        view.size and not (data.offset >= 0 and end <= data.base_data.size)
    ):
        raise ValueError(f"{name} is a view that leaves its buffer")
    needs_sub_buffer = data.offset and view.size and not array.takes_offset
    if needs_sub_buffer and (data.offset % alignment or not hasattr(data.base_data, "get_sub_region")):
        raise ValueError(
            f"{name} starts {data.offset} bytes into its buffer, but a bare pointer can start only "
            f"a multiple of {alignment} bytes into a plain buffer: copy it, or pass an offset"
        )


def _locate(array: DeviceArray) -> tuple[Any, _Extent]:
    buffer = array.data.base_data
    parent = getattr(buffer, "associated_memobject", None)
    origin = 0 if parent is None else buffer.offset
    first = origin + array.data.offset
    extent = _Extent(array, first, first + view_of(array.data).span()[1], origin)
    return buffer if parent is None else parent, extent


def _share_out(allocation: Any, family: dict[int, _Extent], alignment: int) -> dict[int, tuple[Any, int]]:
    """The sub-buffers that the arrays of one allocation need, each with where it starts."""
    numbers, extents = list(family), list(family.values())
    is_whole = [extent.array.takes_offset or extent.first == extent.origin for extent in extents]
    if all(is_whole) and all(
        extent.array.data.base_data == extents[0].array.data.base_data for extent in extents
    ):
        return {}
    starts = [extent.first - extent.first % alignment for extent in extents]
    ends = [extent.end for extent in extents]
    shares = {}
    for group in overlapping(starts, ends):
        start, end = starts[group[0]], max(ends[member] for member in group)
        apart = [
            member for member in group if starts[member] > start and not extents[member].array.takes_offset
        ]
        if apart and any(extents[member].is_written for member in group):
            first, second = (extents[member].array.parameter.name for member in (group[0], apart[0]))
            raise ValueError(
                f"'{first}' and '{second}' overlap in one device buffer but start at different places, which "
                "OpenCL leaves undefined if either is written: pass slices that do not overlap, or a copy"
            )
        common = allocation.get_sub_region(start, end - start)
        for member in group:
            own = starts[member] if member in apart else start
            shares[numbers[member]] = (
                allocation.get_sub_region(own, end - own) if own > start else common,
                own,
            )
    return shares
