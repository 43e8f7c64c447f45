"""The kinds and formats of image that the device has."""

import struct

from dualimpl.driver import constants
from dualimpl.driver.api.registry import Uint, call, uints
from dualimpl.driver.constants import (
    IMAGE1D,
    IMAGE1D_ARRAY,
    IMAGE1D_BUFFER,
    IMAGE2D,
    IMAGE2D_ARRAY,
    IMAGE3D,
    MEM_KERNEL_READ_AND_WRITE,
    MEM_WRITE_ONLY,
    Status,
)
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Refused, require
from dualimpl.images import CHANNEL_TYPES, FORMATS, ORDERS, ImageFormat

IMAGE_KINDS = {
    IMAGE1D: "image1d_t",
    IMAGE1D_BUFFER: "image1d_buffer_t",
    IMAGE1D_ARRAY: "image1d_array_t",
    IMAGE2D: "image2d_t",
    IMAGE2D_ARRAY: "image2d_array_t",
    IMAGE3D: "image3d_t",
}
_DEPTH_KINDS = {IMAGE2D: "image2d_depth_t", IMAGE2D_ARRAY: "image2d_array_depth_t"}


def bytes_per_pixel(format_: ImageFormat) -> int:
    return len(ORDERS[format_.order].channels) * CHANNEL_TYPES[format_.channel_type].dtype.itemsize


def _supported(host: Host, flags: int, image_type: int) -> list[tuple[str, str]]:
    profile = host.process.device.profile
    orders = set(ORDERS) if profile.has_images else set()
    if image_type not in _DEPTH_KINDS or "cl_khr_depth_images" not in profile.extensions:
        orders.discard("DEPTH")
    if flags & (MEM_WRITE_ONLY | MEM_KERNEL_READ_AND_WRITE) or image_type == IMAGE1D_BUFFER:
        orders.discard("sRGBA")
    if (
        flags & MEM_KERNEL_READ_AND_WRITE
        and "__opencl_c_read_write_images" not in profile.features
        and profile.version != 200
    ):
        orders.clear()
    return [(order, channel_type) for order, channel_type in FORMATS if order in orders]


def read_format(host: Host, pointer: int, flags: int, image_type: int) -> ImageFormat:
    require(pointer, Status.INVALID_IMAGE_FORMAT_DESCRIPTOR, "the format is null")
    order_code, type_code = struct.unpack("<2I", host.read(pointer, 8))
    order, channel_type = constants.CHANNEL_ORDERS.get(order_code), constants.CHANNEL_TYPES.get(type_code)
    if not order or not channel_type:
        raise Refused(Status.INVALID_IMAGE_FORMAT_DESCRIPTOR, f"{order_code:#x}, {type_code:#x} is no format")
    is_supported = (order, channel_type) in _supported(host, flags, image_type)
    require(
        is_supported,
        Status.IMAGE_FORMAT_NOT_SUPPORTED,
        f"such an image cannot be CL_{order}, CL_{channel_type}",
    )
    return ImageFormat((_DEPTH_KINDS if order == "DEPTH" else IMAGE_KINDS)[image_type], order, channel_type)


@call
def clGetSupportedImageFormats(
    host: Host, context: Context, flags: int, image_type: Uint, capacity: Uint, destination: int, count: int
) -> None:
    require(image_type in IMAGE_KINDS, Status.INVALID_VALUE, f"{image_type:#x} is no type of image")
    require(capacity or not destination, Status.INVALID_VALUE, "there is no room for an answer")
    formats = _supported(host, flags, image_type)
    host.write(destination, b"".join(format_bytes(*format_) for format_ in formats[:capacity]))
    host.write(count, uints(len(formats)))


def format_bytes(order: str, channel_type: str) -> bytes:
    return uints(ORDERS[order].code, CHANNEL_TYPES[channel_type].code)
