"""From logged byte ranges to the elements of an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import bits
from dualimpl.conformance.job import Operand
from dualimpl.tensor import View

Integers = NDArray[np.int64]


def split(operand: Operand, byte_offset: Integers, nbytes: Integers) -> tuple[Integers, Integers]:
    """One entry for each element-sized piece of each access: the access's number, and the piece's offset."""
    size = operand.view.dtype.itemsize
    if nbytes.max(initial=0) <= size:
        return np.arange(len(nbytes)), byte_offset
    pieces = -(-nbytes // size)
    access = np.repeat(np.arange(len(pieces)), pieces)
    within = np.arange(len(access)) - (np.cumsum(pieces) - pieces)[access]
    return access, byte_offset[access] + within * size


def flat_index(operand: Operand, byte_offset: Integers) -> Integers:
    """The C-order number of the element that holds each byte, or -1 in padding, in a gap or outside."""
    view = operand.view
    if view.strides == View.dense(view.dtype, view.shape).strides:
        flat = (byte_offset - view.offset) // view.dtype.itemsize
        return np.where((flat >= 0) & (flat < view.size), flat, -1)
    index = view.coordinate(byte_offset)
    into_element = byte_offset - view.offset_of(index)
    inside = (into_element >= 0) & (into_element < view.dtype.itemsize)
    flat = np.zeros_like(byte_offset)
    for position, extent in zip(index, view.shape, strict=True):
        inside &= (position >= 0) & (position < extent)
        flat = flat * extent + position
    return np.where(inside, flat, -1)


def sole_places(contents: NDArray[Any], values: NDArray[Any]) -> Integers:
    """For each value, the C-order number of the one element that holds it, or -1 if none or several do."""
    held, wanted = bits(contents).reshape(-1), bits(values)
    order = np.argsort(held)
    first, end = (np.searchsorted(held[order], wanted, side) for side in ("left", "right"))
    return np.where(end - first == 1, order[np.minimum(first, len(order) - 1)], -1)
