"""1x1 convolution. `weights` is (K, C)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def conv1x1(
    x: Array, weights: Array, bias: Array | None, stride: tuple[int, int], layout: str, position: int | None
) -> Array:
    pixels = _pixels(x, stride, layout)
    sums = (
        _exact(pixels, weights, bias) if position is None else _fixed_point(pixels, weights, bias, position)
    )
    with np.errstate(over="ignore"):
        return _in_layout(sums, layout).astype(x.dtype, order="C")


def tolerance(
    x: Array, weights: Array, bias: Array | None, stride: tuple[int, int], layout: str
) -> tuple[Array, Array]:
    """The float64 result, and how far from it a sum in float32, in any order, may land once stored."""
    pixels = _pixels(x, stride, layout)
    exact = _exact(pixels, weights, bias)
    magnitude = _exact(abs(pixels), abs(weights), None if bias is None else abs(bias))
    single, stored = np.finfo(np.float32), np.finfo(x.dtype)
    # Each addition loses less than one unit in the last place, even on matrix units, which truncate.
    # Devices may also flush float32's subnormal numbers to zero.
    summing = (weights.shape[1] + 2) * (float(single.eps) * magnitude + float(single.tiny))
    storing = float(stored.eps) / 2 * (abs(exact) + summing) + float(stored.smallest_subnormal)
    return _in_layout(exact, layout), _in_layout(summing + storing, layout)


def _pixels(x: Array, stride: tuple[int, int], layout: str) -> Array:
    """The pixels that the stride visits, as NHWC."""
    return x.transpose([layout.index(axis) for axis in "NHWC"])[:, :: stride[0], :: stride[1]]


def _in_layout(nhwc: Array, layout: str) -> Array:
    return nhwc.transpose(["NHWC".index(axis) for axis in layout])


def _exact(pixels: Array, weights: Array, bias: Array | None) -> Array:
    with np.errstate(invalid="ignore"):
        sums = np.tensordot(pixels.astype(np.float64, order="C"), weights.astype(np.float64).T, axes=1)
        return sums if bias is None else sums + bias


def _fixed_point(pixels: Array, weights: Array, bias: Array | None, position: int) -> Array:
    """Every product is rounded, ties upwards, and the sum saturates after every channel."""
    stored, accumulator = np.iinfo(pixels.dtype), np.iinfo(f"int{16 * pixels.itemsize}")
    sums = np.zeros((*pixels.shape[:3], len(weights)), np.int64)
    for channel in range(weights.shape[1]):
        products = pixels[..., channel, None].astype(np.int32) * weights[:, channel]
        sums += (products + (1 << position - 1)) >> position
        sums.clip(accumulator.min, accumulator.max, out=sums)
    if bias is not None:
        sums = (sums + bias).clip(accumulator.min, accumulator.max)
    return sums.clip(stored.min, stored.max)
