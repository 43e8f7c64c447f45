"""A 1x1 convolution seen as a matrix product of pixels by filters, and the kernels' `Shape` argument."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, inf
from typing import Any, NamedTuple

import numpy as np

from dualimpl.ops.copy.divisor import reciprocal
from dualimpl.ops.plan import is_dense, transposed
from dualimpl.tensor import View, ceil_div, round_up

INDEX_LIMIT = 1 << 30  # for a count or an offset that kernels keep in an int, with room for a tile's excess
IMAGE, ROW, COLUMN, CHANNEL = range(4)
CHUNK = 8  # halves in an aligned load of 16 bytes
SECTOR_BYTES = 32  # the least that the cache reads or writes

_DIVISOR = [("value", "u4"), ("multiplier", "u4"), ("shift", "u4")]
# Mirrors `Shape` in product.h.
SHAPE = np.dtype(
    [(name, "i8") for name in ("x_start", "weights_start", "bias_start", "out_start")]
    + [(name, "i8") for name in ("x_channel", "weights_channel", "out_filter")]
    + [(name, "i4") for name in ("x_image", "x_row", "x_column", "weights_filter", "bias_filter")]
    + [(name, "i4") for name in ("out_image", "out_column", "pixels", "channels", "filters", "tiles")]
    + [(name, _DIVISOR) for name in ("width", "height", "plane", "filter_tiles", "row_chunks")]
    + [(name, "i4") for name in ("x_bytes", "weights_bytes", "out_bytes")]
    + [("plane_boxes", _DIVISOR)]
    + [(name, "i4") for name in ("images", "tile_filters", "band_pitch", "band_bytes")]
    + [(name, "i4") for name in ("x_stages", "weight_stages", "is_stationary")]
    + [(name, "i4") for name in ("position", "item_rows")],
    align=True,
)


class Rows(NamedTuple):
    """x as rows of evenly spaced pixels. Where the spacing runs on from row to row, they count as one."""

    height: int
    width: int
    spacing: int


@dataclass(frozen=True)
class Product:
    """One launch's operands. `x` holds only the pixels that are read; it and `out` are indexed as NHWC.

    The columns of the product are neighbours in `out`: pixels if `nchw`, and filters if not.
    """

    x: View
    weights: View
    bias: View | None
    out: View
    nchw: bool
    position: int | None

    @staticmethod
    def dense(
        shape: tuple[int, int, int, int], filters: int, stride: int, dtype: str, layout: str
    ) -> "Product":
        """That of dense arrays with no bias. `shape` is (N, C, H, W) in either layout."""
        batch, channels, height, width = shape
        x = strided(_stored(dtype, (batch, height, width, channels), layout), (stride, stride))
        weights = View.dense(np.dtype(dtype), (filters, channels))
        out = _stored(dtype, (*x.shape[:CHANNEL], filters), layout)
        return Product(x, weights, None, out, layout == "NCHW", 1 if x.dtype.kind == "i" else None)

    @property
    def layout(self) -> str:
        return "NCHW" if self.nchw else "NHWC"

    @cached_property
    def pixels(self) -> int:
        return self.out.size // self.filters

    @property
    def images(self) -> int:
        return self.x.shape[IMAGE]

    @property
    def plane(self) -> int:
        """The pixels of one image."""
        return self.x.shape[ROW] * self.x.shape[COLUMN]

    @property
    def channels(self) -> int:
        return self.weights.shape[1]

    @property
    def filters(self) -> int:
        return self.weights.shape[0]

    @cached_property
    def x_bytes(self) -> int:
        return _access_bytes(self.x, self._column_axes)

    @cached_property
    def weights_bytes(self) -> int:
        return _access_bytes(self.weights, [1])

    @cached_property
    def out_bytes(self) -> int:
        return _access_bytes(self.out, self._column_axes)

    @property
    def has_dense_channels(self) -> bool:
        return _run(self.x, [CHANNEL], 1)[0] == self.channels

    @cached_property
    def has_aligned_rows(self) -> bool:
        """Whether x and the output are aligned rows of neighbours, in the order of a tensor map's axes."""
        x = _strides(self.x)
        if self.nchw:
            is_mapped = _run(self.x, [COLUMN, ROW], 1)[0] == self.plane and self.plane % CHUNK == 0
            is_mapped &= x[CHANNEL] > 0 and (x[IMAGE] > 0 or self.images == 1)
        else:
            is_mapped = self.rows.width == self.pixels and self.rows.spacing > 0
        return is_mapped and self.x_bytes == self.out_bytes == 16

    @cached_property
    def has_aligned_images(self) -> bool:
        """Whether each image of x and of the output is one aligned run in NCHW."""
        axes = [COLUMN, ROW, CHANNEL]
        return all(
            _run(view, axes, 1)[0] * self.images == view.size and _access_bytes(view, axes) == 16
            for view in (self.x, self.out)
        )

    @cached_property
    def rows(self) -> Rows:
        strides = _strides(self.x)
        _, height, width, _ = self.x.shape
        spacing = strides[COLUMN] or strides[ROW] or strides[IMAGE]
        run, _ = _run(self.x, [COLUMN, ROW, IMAGE], spacing)
        return Rows(1, run, spacing) if run >= height * width else Rows(height, width, strides[COLUMN])

    @cached_property
    def _largest_lead_in(self) -> int:
        """The most elements that come before a row of x in its first chunk."""
        strides = _strides(self.x)
        alignment = gcd(CHUNK, strides[IMAGE], strides[ROW] * (self.rows.height > 1), strides[CHANNEL])
        return CHUNK - alignment + self.x.offset // self.x.dtype.itemsize % alignment

    @cached_property
    def _row_chunks(self) -> int:
        length = (self.rows.width - 1) * abs(self.rows.spacing) + 1
        return ceil_div(self._largest_lead_in + length, CHUNK)

    def line_chunks(self, pixels: int) -> float:
        """The most chunks that hold one channel of a tile, in mma/x_unaligned_nchw.h."""
        _, width, spacing = self.rows
        if spacing < 0:
            return inf
        row_ends = ceil_div(pixels - 1, width) if width < self.pixels else 0
        gap = max(self._row_chunks * CHUNK - width * spacing, 0)
        reach = (pixels - 1) * spacing + row_ends * gap + self._largest_lead_in
        return ceil_div(reach, CHUNK) + 1

    @property
    def packed_orders(self) -> tuple[str, ...]:
        """With the channels outermost, the pixels of all images form one run. The first suits most tiles."""
        return ("CNHW", "NCHW") if self.nchw else ("NHWC",)

    def packed(self, order: str) -> "Product":
        """The same product, after x has been copied into a dense array with its axes in this order."""
        return replace(self, x=_stored(self.x.dtype.name, self.x.shape, order))

    @property
    def can_pad_weights(self) -> bool:
        """Whether the weights are dense, aligned halves, but only every other filter starts on a sector."""
        is_aligned = is_dense(self.weights) and self.weights_bytes == 16
        return is_aligned and self.weights.dtype == np.float16 and self.channels % (2 * CHUNK) != 0

    def with_padded_weights(self) -> "Product":
        """The same product, after the weights have been copied so that every filter starts on a sector."""
        strides = round_up(self.weights.strides[0], SECTOR_BYTES), self.weights.dtype.itemsize
        return replace(self, weights=View(self.weights.dtype, self.weights.shape, strides, 0))

    @property
    def packing_bytes(self) -> int:
        """What that copy writes and reads. A stride's gaps come from memory with the pixels."""
        first, end = self.x.span()
        written = self.x.size * self.x.dtype.itemsize
        return written + min(end - first, written * max(abs(self.rows.spacing), 1) if self.nchw else written)

    @property
    def _column_axes(self) -> list[int]:
        return [COLUMN, ROW, IMAGE] if self.nchw else [CHANNEL]

    def pieces(self) -> Iterator["Product"]:
        """The product, halved until every pixel and filter offset is within INDEX_LIMIT."""
        pixel_axes = [IMAGE, ROW, COLUMN]
        out_reach = _reach(self.out, pixel_axes) if self.nchw else 0
        if max(self.pixels, _reach(self.x, pixel_axes), out_reach) > INDEX_LIMIT:
            # Halving the outermost axis leaves the output's pixels evenly spaced, as the kernels expect.
            axis = next(axis for axis in pixel_axes if self.x.shape[axis] > 1)
            for x, out in zip(_halves(self.x, axis), _halves(self.out, axis), strict=True):
                yield from replace(self, x=x, out=out).pieces()
        elif max(self.filters, *(_reach(v, [0]) for v in (self.weights, self.bias) if v)) > INDEX_LIMIT:
            biases = _halves(self.bias, 0) if self.bias else (None, None)
            for weights, bias, out in zip(
                _halves(self.weights, 0), biases, _halves(self.out, CHANNEL), strict=True
            ):
                yield from replace(self, weights=weights, bias=bias, out=out).pieces()
        else:
            yield self

    def shape_argument(self, tile_pixels: int, tile_filters: int, /, **own_fields: Any) -> np.void:
        x, weights, out = (_strides(view) for view in (self.x, self.weights, self.out))
        itemsize = self.x.dtype.itemsize
        filter_tiles = ceil_div(self.filters, tile_filters)
        fields: dict[str, Any] = {
            "x_start": self.x.offset // itemsize,
            "weights_start": self.weights.offset // itemsize,
            "bias_start": self.bias.offset // itemsize if self.bias else 0,
            "out_start": self.out.offset // itemsize,
            "x_channel": x[CHANNEL],
            "weights_channel": weights[1],
            "out_filter": out[CHANNEL],
            "x_image": x[IMAGE],
            "x_row": x[ROW],
            "x_column": self.rows.spacing,
            "weights_filter": weights[0],
            "bias_filter": _strides(self.bias)[0] if self.bias else 0,
            "out_image": out[IMAGE] if self.nchw else 0,
            "out_column": out[COLUMN] or out[ROW] or out[IMAGE],
            "pixels": self.pixels,
            "channels": self.channels,
            "filters": self.filters,
            "tiles": ceil_div(self.pixels, tile_pixels) * filter_tiles,
            "width": reciprocal(self.rows.width),
            "height": reciprocal(self.rows.height),
            "plane": reciprocal(self.plane),
            "filter_tiles": reciprocal(filter_tiles),
            "row_chunks": reciprocal(self._row_chunks),
            "x_bytes": self.x_bytes,
            "weights_bytes": self.weights_bytes,
            "out_bytes": self.out_bytes,
            "position": self.position or 0,
            "item_rows": tile_filters if self.nchw else tile_pixels,
        }
        shape: np.void = np.zeros(1, SHAPE)[0]
        for name, value in (fields | own_fields).items():
            shape[name] = value
        return shape


def reordered(view: View, axes: str, order: str) -> View:
    return transposed(view, [axes.index(axis) for axis in order])


def strided(view: View, stride: tuple[int, int]) -> View:
    """The pixels of an NHWC view that a stride takes."""
    steps = (1, *stride, 1)
    shape = tuple(ceil_div(extent, step) for extent, step in zip(view.shape, steps, strict=True))
    return replace(view, shape=shape, strides=tuple(a * b for a, b in zip(view.strides, steps, strict=True)))


def _stored(dtype: str, shape: Sequence[int], order: str) -> View:
    """An NHWC view of a dense array whose axes are stored in this order."""
    dense = View.dense(np.dtype(dtype), [shape["NHWC".index(axis)] for axis in order])
    return reordered(dense, order, "NHWC")


def _strides(view: View) -> list[int]:
    """In elements. An axis of extent 1 gets 0, since its own may be anything."""
    return [
        stride // view.dtype.itemsize * (n > 1) for n, stride in zip(view.shape, view.strides, strict=True)
    ]


def _reach(view: View, axes: Sequence[int]) -> int:
    strides = _strides(view)
    return sum((view.shape[axis] - 1) * abs(strides[axis]) for axis in axes)


def _halves(view: View, axis: int) -> tuple[View, View]:
    def part(start: int, extent: int) -> View:
        shape = (*view.shape[:axis], extent, *view.shape[axis + 1 :])
        return replace(view, shape=shape, offset=view.offset + start * view.strides[axis])

    half = view.shape[axis] // 2
    return part(0, half), part(half, view.shape[axis] - half)


def _run(view: View, axes: Sequence[int], spacing: int) -> tuple[int, list[int]]:
    """How many elements lie `spacing` apart along `axes` (innermost first), and the other axes' strides."""
    strides, length = _strides(view), 1
    for axis in axes:
        if view.shape[axis] > 1 and strides[axis] != length * spacing:
            break
        length *= view.shape[axis]
        strides[axis] = 0
    return length, strides


def _access_bytes(view: View, axes: Sequence[int]) -> int:
    """The widest aligned access, up to 16 bytes, to neighbours along `axes` (innermost first)."""
    length, strides = _run(view, axes, 1)
    return gcd(16, view.offset, gcd(length, *strides) * view.dtype.itemsize)
