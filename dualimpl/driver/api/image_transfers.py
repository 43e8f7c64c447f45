"""Reading, writing, copying, filling and mapping images."""

import numpy as np

from dualimpl.driver.api import transfers
from dualimpl.driver.api.buffers import BufferObject
from dualimpl.driver.api.images import ImageObject, host_layout
from dualimpl.driver.api.registry import Uint, Work, enqueues, words
from dualimpl.driver.api.transfers import non_null, triple
from dualimpl.driver.commands import Queue
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Refused, require
from dualimpl.driver.regions import Rectangle
from dualimpl.images import CHANNEL_TYPES, ORDERS, ImageFormat

_COMPONENTS = {"r": 0, "g": 1, "b": 2, "a": 3, "i": 0, "l": 0}  # of the colour that each channel stores


def _region(host: Host, image: ImageObject, origin: int, extent: int) -> Rectangle:
    return image.region(triple(host, origin), triple(host, extent))


def _on_host(
    image: ImageObject, region: Rectangle, row_pitch: int, slice_pitch: int, pointer: int
) -> Rectangle:
    if layout := host_layout(image.type, region.width, region.rows, region.slices, row_pitch, slice_pitch):
        return layout.moved(non_null(pointer))
    raise Refused(
        Status.INVALID_VALUE, f"the pitches {row_pitch:,} and {slice_pitch:,} are too small for the region"
    )


@enqueues("READ_IMAGE")
def clEnqueueReadImage(
    host: Host, queue: Queue, image: ImageObject, blocking: Uint, origin: int, extent: int,
    row_pitch: int, slice_pitch: int, pointer: int,
) -> Work:  # fmt: skip
    region = _region(host, image, origin, extent)
    return transfers.read(image, region, _on_host(image, region, row_pitch, slice_pitch, pointer), blocking)


@enqueues("WRITE_IMAGE")
def clEnqueueWriteImage(
    host: Host, queue: Queue, image: ImageObject, blocking: Uint, origin: int, extent: int,
    row_pitch: int, slice_pitch: int, pointer: int,
) -> Work:  # fmt: skip
    region = _region(host, image, origin, extent)
    return transfers.write(image, region, _on_host(image, region, row_pitch, slice_pitch, pointer), blocking)


@enqueues("COPY_IMAGE")
def clEnqueueCopyImage(
    host: Host,
    queue: Queue,
    source: ImageObject,
    target: ImageObject,
    source_origin: int,
    target_origin: int,
    extent: int,
) -> Work:
    is_alike = (source.format.order, source.format.channel_type) == (
        target.format.order,
        target.format.channel_type,
    )
    require(is_alike, Status.IMAGE_FORMAT_MISMATCH, "the two images have different formats")
    origin, region = (
        _region(host, source, source_origin, extent),
        _region(host, target, target_origin, extent),
    )
    return transfers.copy(source, origin, target, region)


@enqueues("COPY_IMAGE_TO_BUFFER")
def clEnqueueCopyImageToBuffer(
    host: Host, queue: Queue, image: ImageObject, buffer: BufferObject, origin: int, extent: int, offset: int
) -> Work:
    region = _region(host, image, origin, extent)
    return transfers.copy(image, region, buffer, buffer.range(offset, region.size))


@enqueues("COPY_BUFFER_TO_IMAGE")
def clEnqueueCopyBufferToImage(
    host: Host, queue: Queue, buffer: BufferObject, image: ImageObject, offset: int, origin: int, extent: int
) -> Work:
    region = _region(host, image, origin, extent)
    return transfers.copy(buffer, buffer.range(offset, region.size), image, region)


@enqueues("MAP_IMAGE", maps=True)
def clEnqueueMapImage(
    host: Host, queue: Queue, image: ImageObject, blocking: Uint, flags: int, origin: int, extent: int,
    row_pitch: int, slice_pitch: int,
) -> Work:  # fmt: skip
    require(
        row_pitch and (slice_pitch or not image.slice_pitch),
        Status.INVALID_VALUE,
        "a pitch has no place to go",
    )
    work = transfers.map_(host, queue, image, _region(host, image, origin, extent), flags, blocking)
    host.write(row_pitch, words(image.layout.row_pitch))
    host.write(slice_pitch, words(image.slice_pitch))
    return work


@enqueues("FILL_IMAGE")
def clEnqueueFillImage(
    host: Host, queue: Queue, image: ImageObject, colour: int, origin: int, extent: int
) -> Work:
    region = _region(host, image, origin, extent)
    components = host.read(non_null(colour), 4 if image.format.order == "DEPTH" else 16)
    return Work(transfers.filling(image.storage, region, _pixel(image.format, components)), [image])


def _pixel(format_: ImageFormat, components: bytes) -> bytes:
    """A colour as `write_image` would store it."""
    _, dtype, normalized = CHANNEL_TYPES[format_.channel_type]
    is_real = normalized or dtype.kind == "f"
    with np.errstate(all="ignore"):
        colour = np.frombuffer(components, "f4" if is_real else f"{dtype.kind}4").astype(np.float64)
        if format_.order == "sRGBA":
            linear = colour[:3]
            colour[:3] = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        if normalized:
            colour = np.rint(np.nan_to_num(colour.astype(np.float32) * np.float32(np.iinfo(dtype).max)))
        if dtype.kind != "f":
            colour = colour.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return (
            colour[[_COMPONENTS[channel] for channel in ORDERS[format_.order].channels]]
            .astype(dtype)
            .tobytes()
        )
