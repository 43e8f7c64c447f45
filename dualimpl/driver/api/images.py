"""Making images, and asking about them."""

import struct
from dataclasses import dataclass

from dualimpl.driver.api.buffers import (
    BufferObject,
    MemoryObject,
    check_flags,
    inherited_flags,
    no_properties,
)
from dualimpl.driver.api.image_formats import IMAGE_KINDS, bytes_per_pixel, format_bytes, read_format
from dualimpl.driver.api.registry import Query, creates, query, uints, words
from dualimpl.driver.constants import (
    IMAGE1D_ARRAY,
    IMAGE1D_BUFFER,
    IMAGE2D,
    IMAGE2D_ARRAY,
    IMAGE3D,
    MEM_READ_WRITE,
    MEM_USE_HOST_PTR,
    Status,
)
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Refused, require
from dualimpl.driver.regions import Rectangle
from dualimpl.images import KINDS, ImageFormat
from dualimpl.tensor import View

_DESCRIPTOR = struct.Struct("<I4x6Q2IQ")


@dataclass(frozen=True, slots=True)
class Descriptor:
    """A cl_image_desc."""

    type: int
    width: int
    height: int
    depth: int
    layers: int
    row_pitch: int
    slice_pitch: int
    mip_levels: int = 0
    samples: int = 0
    memory: int = 0

    def extents(self) -> tuple[int, int, int]:
        """Along x, y and z, as commands count them. The layers of an array come after its last axis."""
        x, y, z = (*(getattr(self, axis) for axis in reversed(KINDS[IMAGE_KINDS[self.type]])), 1, 1)[:3]
        return x, y, z


class ImageObject(MemoryObject):
    """`layout` is all of its pixels, counted from its own first byte."""

    noun = "image"

    def __init__(
        self, host: Host, context: Context, flags: int, format_: ImageFormat, descriptor: Descriptor,
        layout: Rectangle, pointer: int, parent: MemoryObject | None,
    ) -> None:  # fmt: skip
        self.type, self.format, self.layout, self.extents = (
            descriptor.type,
            format_,
            layout,
            descriptor.extents(),
        )
        self.pixel_size = bytes_per_pixel(format_)
        super().__init__(host, context, flags, layout.slices * layout.slice_pitch, pointer, parent)

    @property
    def slice_pitch(self) -> int:
        """As the API has it: between layers or slices, and 0 if there are none."""
        if self.type == IMAGE1D_ARRAY:
            return self.layout.row_pitch
        return self.layout.slice_pitch if self.type in (IMAGE2D_ARRAY, IMAGE3D) else 0

    def region(self, origin: tuple[int, ...], extent: tuple[int, ...]) -> Rectangle:
        if not all(
            size and start + size <= most
            for start, size, most in zip(origin, extent, self.extents, strict=True)
        ):
            raise Refused(
                Status.INVALID_VALUE,
                f"{extent} pixels from {origin} on are not within the image's {self.extents}",
            )
        (x, y, z), (width, rows, slices), layout = origin, extent, self.layout
        start = self.offset + x * self.pixel_size + y * layout.row_pitch + z * layout.slice_pitch
        return Rectangle(start, width * self.pixel_size, rows, layout.row_pitch, slices, layout.slice_pitch)

    def whole(self) -> Rectangle:
        return self.layout.moved(self.offset)

    def view(self, offset: int) -> View:
        rank = len(KINDS[self.format.kind])
        pitches = (self.layout.slice_pitch, self.layout.row_pitch)[3 - rank :]
        return self.format.view(self.extents[:rank][::-1], pitches, offset)


def host_layout(
    image_type: int, width: int, rows: int, slices: int, row_pitch: int, slice_pitch: int
) -> Rectangle | None:
    """Pixels as a host lays them out, or None if its pitches are too small. `width` is in bytes."""
    row_pitch = row_pitch or width
    if image_type == IMAGE1D_ARRAY and row_pitch >= width:  # Its rows are its layers.
        row_pitch = slice_pitch or row_pitch
    if image_type not in (IMAGE2D_ARRAY, IMAGE3D) or not slice_pitch:
        slice_pitch = rows * row_pitch
    is_valid = row_pitch >= width and slice_pitch >= rows * row_pitch and slices * slice_pitch < 1 << 62
    return Rectangle(0, width, rows, row_pitch, slices, slice_pitch) if is_valid else None


def _check_size(host: Host, descriptor: Descriptor) -> None:
    device, extents = host.process.device, descriptor.extents()
    width, height = device.image_2d_size
    largest = {
        IMAGE1D_BUFFER: (device.image_buffer_pixels, 1, 1),
        IMAGE1D_ARRAY: (width, device.image_array_size, 1),
        IMAGE3D: device.image_3d_size,
    }.get(descriptor.type, (width, height, device.image_array_size))
    fits = all(0 < size <= most for size, most in zip(extents, largest, strict=True))
    require(fits, Status.INVALID_IMAGE_SIZE, f"its size is {extents}, and must be from 1 up to {largest}")


def _parent(host: Host, descriptor: Descriptor, format_: ImageFormat) -> MemoryObject | None:
    invalid = Status.INVALID_IMAGE_DESCRIPTOR
    if not descriptor.memory and descriptor.type != IMAGE1D_BUFFER:
        return None
    require(
        descriptor.type in (IMAGE1D_BUFFER, IMAGE2D),
        invalid,
        "such an image cannot be made from other memory",
    )
    parent = host.process.handles.find(descriptor.memory, MemoryObject, invalid)
    if isinstance(parent, ImageObject):
        is_alike = (parent.type, parent.extents, parent.pixel_size) == (
            descriptor.type,
            descriptor.extents(),
            bytes_per_pixel(format_),
        )
        require(
            is_alike, Status.INVALID_IMAGE_FORMAT_DESCRIPTOR, "it differs from its parent in more than order"
        )
    elif (
        descriptor.type == IMAGE2D
        and "cl_khr_image2d_from_buffer" not in host.process.device.profile.extensions
    ):
        raise Refused(Status.INVALID_OPERATION, "this device cannot make a 2-D image from a buffer")
    return parent


def _create(
    host: Host, context: Context, flags: int, format_pointer: int, descriptor: Descriptor, pointer: int
) -> ImageObject:
    invalid = Status.INVALID_IMAGE_DESCRIPTOR
    require(host.process.device.profile.has_images, Status.INVALID_OPERATION, "this device has no images")
    check_flags(flags, pointer)
    require(descriptor.type in IMAGE_KINDS, invalid, f"{descriptor.type:#x} is no type of image")
    require(
        not descriptor.mip_levels and not descriptor.samples, invalid, "it cannot have mip levels or samples"
    )
    format_ = read_format(host, format_pointer, flags, descriptor.type)
    _check_size(host, descriptor)
    parent, pixel_size = _parent(host, descriptor, format_), bytes_per_pixel(format_)
    width, rows, slices = descriptor.extents()
    shape, pitches = (
        (descriptor.type, width * pixel_size, rows, slices),
        (descriptor.row_pitch, descriptor.slice_pitch),
    )
    require(pointer or parent or not any(pitches), invalid, "pitches need a host pointer or a buffer")
    given, dense = host_layout(*shape, *pitches), host_layout(*shape, 0, 0)
    if not given or not dense or given.row_pitch % pixel_size or given.slice_pitch % pixel_size:
        raise Refused(
            invalid, f"the pitches {pitches} do not suit rows of {width:,} pixels of {pixel_size} bytes"
        )
    layout = (
        parent.layout
        if isinstance(parent, ImageObject)
        else given
        if parent or flags & MEM_USE_HOST_PTR
        else dense
    )
    room = parent.size if parent else host.process.device.largest_buffer
    require(
        layout.end <= room, Status.INVALID_IMAGE_SIZE, f"it needs {layout.end:,} bytes, and can have {room:,}"
    )
    flags = inherited_flags(flags, parent) if parent else flags or MEM_READ_WRITE
    image = ImageObject(host, context, flags, format_, descriptor, layout, pointer, parent)
    if pointer and not image.storage.is_svm:
        image.storage.upload(host, image.whole(), given.moved(pointer))
    return image


@creates
def clCreateImage(
    host: Host, context: Context, flags: int, format_: int, descriptor: int, pointer: int
) -> ImageObject:
    require(descriptor, Status.INVALID_IMAGE_DESCRIPTOR, "the descriptor is null")
    fields = _DESCRIPTOR.unpack(host.read(descriptor, _DESCRIPTOR.size))
    return _create(host, context, flags, format_, Descriptor(*fields), pointer)


@creates
def clCreateImageWithProperties(
    host: Host, context: Context, properties: int, flags: int, format_: int, descriptor: int, pointer: int
) -> ImageObject:
    given = no_properties(host, properties)
    image = clCreateImage(host, context, flags, format_, descriptor, pointer)
    image.properties = given
    return image


@creates
def clCreateImage2D(
    host: Host,
    context: Context,
    flags: int,
    format_: int,
    width: int,
    height: int,
    row_pitch: int,
    pointer: int,
) -> ImageObject:
    return _create(
        host, context, flags, format_, Descriptor(IMAGE2D, width, height, 0, 0, row_pitch, 0), pointer
    )


@creates
def clCreateImage3D(
    host: Host, context: Context, flags: int, format_: int, width: int, height: int, depth: int,
    row_pitch: int, slice_pitch: int, pointer: int,
) -> ImageObject:  # fmt: skip
    descriptor = Descriptor(IMAGE3D, width, height, depth, 0, row_pitch, slice_pitch)
    return _create(host, context, flags, format_, descriptor, pointer)


@query
def clGetImageInfo(host: Host, image: ImageObject, name: Query) -> bytes | None:
    extents = image.format.extents(image.view(0))
    return {
        "IMAGE_FORMAT": format_bytes(image.format.order, image.format.channel_type),
        "IMAGE_ELEMENT_SIZE": words(image.pixel_size),
        "IMAGE_ROW_PITCH": words(image.layout.row_pitch),
        "IMAGE_SLICE_PITCH": words(image.slice_pitch),
        "IMAGE_WIDTH": words(extents["width"]),
        "IMAGE_HEIGHT": words(extents.get("height", 0)),
        "IMAGE_DEPTH": words(extents.get("depth", 0)),
        "IMAGE_ARRAY_SIZE": words(extents.get("layers", 0)),
        "IMAGE_BUFFER": words(image.parent.handle if isinstance(image.parent, BufferObject) else 0),
        "IMAGE_NUM_MIP_LEVELS": uints(0),
        "IMAGE_NUM_SAMPLES": uints(0),
    }.get(name)
