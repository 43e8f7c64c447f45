"""A 1x1 convolution seen as a matrix product of pixels by filters, and the kernels' `Shape` argument."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Any

import numpy as np

from dualimpl.ops.copy.divisor import reciprocal
from dualimpl.tensor import View, round_up

INDEX_LIMIT = 1 << 30  # for a count or an offset that kernels keep in an int, with room for a tile's excess
IMAGE, ROW, COLUMN, CHANNEL = range(4)

_DIVISOR = [("value", "u4"), ("multiplier", "u4"), ("shift", "u4")]
# Mirrors `Shape` in conv1x1.h.
SHAPE = np.dtype(
    [(name, "i8") for name in ("x_start", "weights_start", "bias_start", "out_start")]
    + [(name, "i8") for name in ("x_channel", "weights_channel", "out_filter")]
    + [(name, "i4") for name in ("x_image", "x_row", "x_column", "weights_filter", "bias_filter")]
    + [(name, "i4") for name in ("out_image", "out_column", "pixels", "channels", "filters", "plane_pixels")]
    + [(name, _DIVISOR) for name in ("plane", "width", "filter_tiles")]
    + [(name, "i4") for name in ("store_width", "weights_width", "position", "item_rows")],
    align=True,
)


@dataclass(frozen=True, slots=True)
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

    @property
    def pixels(self) -> int:
        return self.out.size // self.filters

    @property
    def channels(self) -> int:
        return self.weights.shape[1]

    @property
    def filters(self) -> int:
        return self.weights.shape[0]

    @property
    def x_bytes(self) -> int:
        return _access_bytes(self.x, self._column_axes)

    @property
    def weights_bytes(self) -> int:
        return _access_bytes(self.weights, [1])

    @property
    def out_bytes(self) -> int:
        return _access_bytes(self.out, self._column_axes)

    @property
    def x_is_sparse(self) -> bool:
        """Whether the elements that are read together have gaps between them."""
        return abs(_strides(self.x)[self._column_axes[0]]) > 1

    @property
    def plane(self) -> int:
        return self.x.shape[ROW] * self.x.shape[COLUMN]

    @property
    def has_whole_lines(self) -> bool:
        """Whether a pixel's channels or, if `nchw`, a channel's pixels in one image lie side by side in x."""
        if not self.nchw:
            return _run(self.x, [CHANNEL], 1)[0] == self.channels
        is_near = abs(_strides(self.x)[CHANNEL]) < INDEX_LIMIT >> 8
        return is_near and _run(self.x, [COLUMN, ROW], 1)[0] == self.plane

    def spaced_pixels(self, spacing: int) -> int:
        """The pixels, if each image starts at a multiple of `spacing`."""
        return self.x.shape[IMAGE] * round_up(self.plane, spacing)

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

    def shape_argument(self, filter_tiles: int, item_rows: int, image_spacing: int = 1) -> np.void:
        x, weights, out = (_strides(view) for view in (self.x, self.weights, self.out))
        itemsize = self.x.dtype.itemsize
        _, height, width, _ = self.x.shape
        spacing = x[COLUMN] or x[ROW] or x[IMAGE]
        if not self.nchw and _run(self.x, [COLUMN, ROW, IMAGE], spacing)[0] == self.pixels:
            height, width, x[COLUMN] = 1, self.pixels, spacing
        store_width = self.out_bytes // itemsize
        if image_spacing > 1:
            height, width, x[COLUMN] = 1, round_up(self.plane, image_spacing), 1
            store_width = gcd(store_width, self.plane)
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
            "x_column": x[COLUMN],
            "weights_filter": weights[0],
            "bias_filter": _strides(self.bias)[0] if self.bias else 0,
            "out_image": out[IMAGE] if self.nchw else 0,
            "out_column": out[COLUMN] or out[ROW] or out[IMAGE],
            "pixels": self.spaced_pixels(image_spacing),
            "channels": self.channels,
            "filters": self.filters,
            "plane_pixels": self.plane,
            "plane": reciprocal(height * width),
            "width": reciprocal(width),
            "filter_tiles": reciprocal(filter_tiles),
            "store_width": store_width,
            "weights_width": self.weights_bytes // itemsize,
            "position": self.position or 0,
            "item_rows": item_rows,
        }
        shape: np.void = np.zeros(1, SHAPE)[0]
        for name, value in fields.items():
            shape[name] = value
        return shape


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
