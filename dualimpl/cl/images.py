"""Images and samplers on a device."""

from typing import Any

import numpy as np
import pyopencl as cl

from dualimpl.errors import LaunchRefused
from dualimpl.images import CHANNEL_TYPES, ORDERS, ImageFormat, Sampler
from dualimpl.launch import Pointer
from dualimpl.tensor import Bytes, Span, View

_OBJECT_TYPES = {
    "image1d_t": cl.mem_object_type.IMAGE1D,
    "image1d_buffer_t": cl.mem_object_type.IMAGE1D_BUFFER,
    "image1d_array_t": cl.mem_object_type.IMAGE1D_ARRAY,
    "image2d_t": cl.mem_object_type.IMAGE2D,
    "image2d_depth_t": cl.mem_object_type.IMAGE2D,
    "image2d_array_t": cl.mem_object_type.IMAGE2D_ARRAY,
    "image2d_array_depth_t": cl.mem_object_type.IMAGE2D_ARRAY,
    "image3d_t": cl.mem_object_type.IMAGE3D,
}


def sampler_of(context: cl.Context, sampler: Sampler) -> cl.Sampler:
    addressing = getattr(cl.addressing_mode, sampler.addressing.upper())
    return cl.Sampler(
        context, bool(sampler.normalized), addressing, getattr(cl.filter_mode, sampler.filter.upper())
    )


def has_format(context: cl.Context, image: ImageFormat, is_written: bool) -> bool:
    flags = cl.mem_flags.READ_WRITE if is_written else cl.mem_flags.READ_ONLY
    offered = cl.get_supported_image_formats(context, flags, _OBJECT_TYPES[image.kind])
    wanted = ORDERS[image.order].code, CHANNEL_TYPES[image.channel_type].code
    return wanted in [(each.channel_order, each.channel_data_type) for each in offered]


class DeviceImage:
    """A device's copy of an image that lies in a block of host memory."""

    def __init__(self, queue: cl.CommandQueue, pointer: Pointer, block: Bytes) -> None:
        assert pointer.image
        image, context = pointer.image, queue.context
        self._queue, self._is_written = queue, pointer.role != "input"
        self._pixels = pointer.view.bytes_over(block)
        self._before = self._pixels.copy()
        if not has_format(context, image, self._is_written):
            raise LaunchRefused(
                f"{queue.device.name} has no {image.kind} of {image.order} and {image.channel_type}"
            )
        extents = image.extents(pointer.view)
        self._kind = image.kind
        self._region = tuple(reversed(extents.values()))
        description: Any = cl.ImageDescriptor()
        description.image_type = _OBJECT_TYPES[image.kind]
        description.shape = tuple(extents.get(axis, 1) for axis in ("width", "height", "depth"))
        description.array_size = extents.get("layers", 0)
        description.pitches = (0, 0)
        description.num_mip_levels = description.num_samples = 0
        flags: Any = cl.mem_flags.READ_WRITE if self._is_written else cl.mem_flags.READ_ONLY
        flags |= cl.mem_flags.COPY_HOST_PTR
        codes: Any = ORDERS[image.order].code, CHANNEL_TYPES[image.channel_type].code
        contents: Any = self._before
        if image.kind == "image1d_buffer_t":  # It takes its flags and its pixels from its buffer.
            self._buffer = description.buffer = cl.Buffer(context, flags, hostbuf=contents)
            flags, contents = 0, None
        self.handle = cl.Image(context, flags, cl.ImageFormat(*codes), hostbuf=contents, desc=description)

    def bring_back(self) -> None:
        """Only what changed comes back, since another argument may have written to the same memory."""
        if not self._is_written:
            return
        # pyopencl can map every kind of image, but cannot copy them all.
        rank, before = len(self._region), self._before
        first_byte: Any
        first_byte, _, row_pitch, slice_pitch = cl.enqueue_map_image(
            self._queue, self.handle, cl.map_flags.READ, (0,) * rank, self._region, (1,), before.dtype
        )
        try:
            pitches = (
                (slice_pitch,) if self._kind == "image1d_array_t" else (slice_pitch, row_pitch)[3 - rank :]
            )
            view = View(before.dtype, before.shape, (*pitches, *before.strides[rank - 1 :]))
            after = view.over(np.asarray(Span(first_byte.ctypes.data, view.span()[1], [], read_only=True)))
            np.copyto(self._pixels, after, where=after != before)
        finally:
            first_byte.base.release(self._queue)
