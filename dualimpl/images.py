"""Images and samplers: how users pass them, and the formats that an image may have."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dualimpl.tensor import View

KINDS = {
    "image1d_t": ("width",),
    "image1d_buffer_t": ("width",),
    "image1d_array_t": ("layers", "width"),
    "image2d_t": ("height", "width"),
    "image2d_depth_t": ("height", "width"),
    "image2d_array_t": ("layers", "height", "width"),
    "image2d_array_depth_t": ("layers", "height", "width"),
    "image3d_t": ("depth", "height", "width"),
}
"""Each kind of image, with the axes of its array. A last axis holds the channels."""

_COORDINATE_NAMES = {"width": "x", "height": "y", "depth": "z", "layers": "layer"}


class ChannelOrder(NamedTuple):
    code: int  # CL_RGBA and its kin, which equal CLK_RGBA and its kin
    channels: str  # as they lie in memory: red, green, blue, alpha, intensity or luminance


class ChannelType(NamedTuple):
    code: int
    dtype: np.dtype[Any]
    normalized: bool = False


ORDERS = {
    "R": ChannelOrder(0x10B0, "r"),
    "A": ChannelOrder(0x10B1, "a"),
    "RG": ChannelOrder(0x10B2, "rg"),
    "RA": ChannelOrder(0x10B3, "ra"),
    "RGBA": ChannelOrder(0x10B5, "rgba"),
    "BGRA": ChannelOrder(0x10B6, "bgra"),
    "ARGB": ChannelOrder(0x10B7, "argb"),
    "INTENSITY": ChannelOrder(0x10B8, "i"),
    "LUMINANCE": ChannelOrder(0x10B9, "l"),
    "DEPTH": ChannelOrder(0x10BD, "r"),
    "sRGBA": ChannelOrder(0x10C1, "rgba"),
}
CHANNEL_TYPES = {
    "SNORM_INT8": ChannelType(0x10D0, np.dtype("i1"), normalized=True),
    "SNORM_INT16": ChannelType(0x10D1, np.dtype("i2"), normalized=True),
    "UNORM_INT8": ChannelType(0x10D2, np.dtype("u1"), normalized=True),
    "UNORM_INT16": ChannelType(0x10D3, np.dtype("u2"), normalized=True),
    "SIGNED_INT8": ChannelType(0x10D7, np.dtype("i1")),
    "SIGNED_INT16": ChannelType(0x10D8, np.dtype("i2")),
    "SIGNED_INT32": ChannelType(0x10D9, np.dtype("i4")),
    "UNSIGNED_INT8": ChannelType(0x10DA, np.dtype("u1")),
    "UNSIGNED_INT16": ChannelType(0x10DB, np.dtype("u2")),
    "UNSIGNED_INT32": ChannelType(0x10DC, np.dtype("u4")),
    "HALF_FLOAT": ChannelType(0x10DD, np.dtype("f2")),
    "FLOAT": ChannelType(0x10DE, np.dtype("f4")),
}

_BYTES = [name for name in CHANNEL_TYPES if name.endswith("INT8")]
_REALS = [name for name in CHANNEL_TYPES if "SIGNED" not in name]
FORMATS = (
    *((order, name) for order in ("R", "A", "RG", "RA", "RGBA") for name in CHANNEL_TYPES),
    *((order, name) for order in ("BGRA", "ARGB") for name in _BYTES),
    *((order, name) for order in ("INTENSITY", "LUMINANCE") for name in _REALS),
    *(("DEPTH", "UNORM_INT16"), ("DEPTH", "FLOAT"), ("sRGBA", "UNORM_INT8")),
)
"""The (order, channel type) pairs that the simulator takes."""

ADDRESSING = {"none": 0, "clamp_to_edge": 2, "clamp": 4, "repeat": 6, "mirrored_repeat": 8}
FILTERS = {"nearest": 0x10, "linear": 0x20}
"""A sampler's modes, with the values of their CLK_ constants."""


def _require_flag(normalized: object) -> None:
    """A mode or an order that is given in its place would count as true."""
    if normalized not in (False, True):
        raise TypeError(f"normalized must be True or False, not {normalized!r}; give other options by name")


@dataclass(frozen=True, eq=False)
class Image:
    """An image argument. The kernel's signature gives its kind.

    The array is (height, width, channels) for a 2-D image, and likewise for the others. `normalized` makes
    integers UNORM or SNORM. `order` is R, RG or RGBA, by the number of channels, unless it is given.
    """

    array: Any
    normalized: bool = False
    _: KW_ONLY
    order: str | None = None

    def __post_init__(self) -> None:
        _require_flag(self.normalized)


@dataclass(frozen=True, slots=True)
class Sampler:
    """A `sampler_t` argument. `normalized` makes coordinates run from 0 to 1."""

    normalized: bool = False
    addressing: Literal["none", "clamp", "clamp_to_edge", "repeat", "mirrored_repeat"] = "clamp"
    filter: Literal["nearest", "linear"] = "nearest"

    def __post_init__(self) -> None:
        _require_flag(self.normalized)
        if self.addressing not in ADDRESSING:
            raise ValueError(f"addressing must be one of {', '.join(ADDRESSING)}, not {self.addressing!r}")
        if self.filter not in FILTERS:
            raise ValueError(f"filter must be nearest or linear, not {self.filter!r}")

    @property
    def bits(self) -> int:
        """The sampler as OpenCL C writes it, with CLK_ constants."""
        return bool(self.normalized) | ADDRESSING[self.addressing] | FILTERS[self.filter]


@dataclass(frozen=True, slots=True)
class ImageFormat:
    """What makes a Pointer an image: keys of KINDS, ORDERS and CHANNEL_TYPES.

    The pointer's view gives the extents and the pitches. Within a row, pixels and channels have no gaps.
    """

    kind: str
    order: str
    channel_type: str

    def extents(self, view: View) -> dict[str, int]:
        """The extent along each axis that the kind has."""
        return dict(zip(KINDS[self.kind], view.shape, strict=False))

    def geometry(self, view: View) -> tuple[int, ...]:
        """Three extents, x first, and the pitches of the second and third axes."""
        rank = len(KINDS[self.kind])
        extents, pitches = (*view.shape[:rank][::-1], 1, 1), (*view.strides[:rank][::-1], 0, 0)
        return *extents[:3], *pitches[1:3]

    def view(self, extents: tuple[int, ...], pitches: tuple[int, ...] = (), offset: int = 0) -> View:
        """A view of raw bytes. `extents` follow KINDS, and `pitches` are the strides before the width's."""
        shape = (*extents, len(ORDERS[self.order].channels))
        dense = View.dense(CHANNEL_TYPES[self.channel_type].dtype, shape)
        return View(dense.dtype, shape, (*pitches, *dense.strides[len(pitches) :]), offset)


def pixel_name(image: ImageFormat, index: tuple[int, ...]) -> str:
    """The pixel at a NumPy coordinate, in a kernel's terms: "pixel x=3, y=1"."""
    parts = [f"{_COORDINATE_NAMES[axis]}={at}" for axis, at in zip(KINDS[image.kind], index, strict=False)]
    return f"pixel {', '.join(reversed(parts))}"
