"""A small convolution for each build that the tuned planner can choose, so that all can be replayed."""

from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from dualimpl.ops.conv1x1_product import Product
from dualimpl.ops.conv1x1_tuned import TYPE_MACROS, choose
from dualimpl.ops.plan import Family, Hardware, Target, transposed
from dualimpl.tensor import View

# Planes and channels that allow 16, 8 or 4, and 2-byte loads. None fills its last tile or step.
_PLANES = ((6, 12), (6, 14), (7, 11))
_CHANNELS = (88, 90, 91, 216, 218, 219)
_FILTERS = (24, 58, 93, 124, 152)
_TARGETS: tuple[Target, ...] = ("nvidia", "gpu", "cpu")


class Example(NamedTuple):
    """`shape` is (N, C, H, W) in either layout. Few compute units make a small problem look large."""

    shape: tuple[int, int, int, int]
    filters: int
    dtype: str
    layout: str
    target: Target
    compute_units: int


@cache
def examples() -> dict[Family, Example]:
    """The cheapest example on a grid of shapes for each family, given the default Hardware otherwise."""
    shapes = [(batch, channels, *plane) for batch, channels, plane in product((1, 3, 6), _CHANNELS, _PLANES)]
    sizes = sorted(product(shapes, _FILTERS), key=lambda size: prod(size[0]) * size[1])
    found: dict[Family, Example] = {}
    for dtype, layout, (shape, filters) in product(TYPE_MACROS, ("NCHW", "NHWC"), sizes):
        dense = _dense_product(shape, filters, dtype, layout)
        for target, units in product(_TARGETS, (1, 3, 132)):
            family = choose(dense, Hardware(target, compute_units=units)).family(dtype, dense.nchw)
            found.setdefault(family, Example(shape, filters, dtype, layout, target, units))
    return found


def _dense_product(shape: tuple[int, int, int, int], filters: int, dtype: str, layout: str) -> Product:
    def image(channels: int) -> View:
        extents = dict(zip("NCHW", shape, strict=True), C=channels)
        stored = View.dense(np.dtype(dtype), [extents[axis] for axis in layout])
        return transposed(stored, [layout.index(axis) for axis in "NHWC"])

    weights = View.dense(np.dtype(dtype), (filters, shape[1]))
    return Product(image(shape[1]), weights, None, image(filters), layout == "NCHW", None)
