"""A small convolution for each build that the tuned planner can choose, so that all can be replayed."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from dualimpl.ops.conv1x1.product import Product
from dualimpl.ops.conv1x1.tuned import TYPE_MACROS, choose, every
from dualimpl.ops.plan import Family, Hardware, Target, transposed
from dualimpl.tensor import View

# Planes and channels that allow 16, 8 or 4, and 2-byte loads. None fills its last tile or step.
_PLANES = ((6, 12), (6, 14), (7, 11))
_CHANNELS = (88, 90, 91, 216, 218, 219)
_FILTERS = (24, 58, 93, 124, 152)
_TARGETS: tuple[Target, ...] = ("nvidia", "gpu", "cpu")
# Few compute units make a small problem look large.
_UNITS = (1, 3, 132)


class Example(NamedTuple):
    """`shape` is (N, C, H, W) in either layout."""

    shape: tuple[int, int, int, int]
    filters: int
    stride: int
    dtype: str
    layout: str
    hardware: Hardware


@cache
def examples() -> dict[Family, Example]:
    """The cheapest example on a grid of shapes for each family."""
    found: dict[Family, Example] = {}
    for one in sorted(_grid(), key=lambda one: prod(one.shape) * one.filters / one.stride**2):
        dense = _dense_product(*one[:-1])
        found.setdefault(choose(dense, one.hardware).family(one.dtype, dense.nchw), one)
    return found


def _grid() -> Iterator[Example]:
    layouts = ("NCHW", "NHWC")
    common = [Hardware(t, compute_units=n, has_large_local=False) for t, n in product(_TARGETS, _UNITS)]
    for sizes in product(_shapes(_CHANNELS), _FILTERS, [1], TYPE_MACROS, layouts, common):
        yield Example(*sizes)
    # Hopper's larger tiles also take strides, more filters, and more channels than can stay resident.
    hoppers = [Hardware("nvidia", compute_units=units) for units in _UNITS]
    shapes = _shapes((88, 91, 219, 904, 1416))
    for sizes in product(shapes, (*_FILTERS, 187), (1, 2), ["float16"], layouts, hoppers):
        yield Example(*sizes)


def _shapes(channels: tuple[int, ...]) -> list[tuple[int, int, int, int]]:
    return [(batch, depth, *plane) for batch, depth, plane in product((1, 3, 6), channels, _PLANES)]


@cache
def _dense_product(
    shape: tuple[int, int, int, int], filters: int, stride: int, dtype: str, layout: str
) -> Product:
    def image(extents: tuple[int, ...]) -> View:
        stored = View.dense(np.dtype(dtype), [extents["NHWC".index(axis)] for axis in layout])
        return transposed(stored, [layout.index(axis) for axis in "NHWC"])

    batch, channels, height, width = shape
    x = every(image((batch, height, width, channels)), (stride, stride))
    weights = View.dense(np.dtype(dtype), (filters, channels))
    return Product(x, weights, None, image((*x.shape[:3], filters)), layout == "NCHW", None)
