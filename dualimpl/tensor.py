"""Where an array's elements lie in a buffer, and the wrappers that users put around arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Bytes = NDArray[np.uint8]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(number: int, multiple: int) -> int:
    return ceil_div(number, multiple) * multiple


class Span:
    """A range of addresses for `np.asarray` to wrap as bytes. It keeps the arrays that own them alive."""

    def __init__(self, first: int, nbytes: int, owners: Sequence[NDArray[Any]], *, read_only: bool) -> None:
        self.owners = owners
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (nbytes,),
            "data": (first, read_only),
        }


@dataclass(frozen=True, slots=True)
class View:
    """Elements in a buffer. Strides and offset are in bytes; `padding` is (before, after) for each axis."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    padding: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def dense(dtype: np.dtype[Any], shape: Sequence[int], padding: Sequence[tuple[int, int]] = ()) -> "View":
        """A C-ordered array that fills its buffer, padding included."""
        margins = padding or [(0, 0)] * len(shape)
        extents = [before + extent + after for extent, (before, after) in zip(shape, margins, strict=True)]
        strides = tuple(dtype.itemsize * math.prod(extents[axis + 1 :]) for axis in range(len(shape)))
        offset = sum(before * stride for (before, _), stride in zip(margins, strides, strict=True))
        return View(dtype, tuple(shape), strides, offset, tuple(padding))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def with_padding(self) -> "View":
        """The view that takes in the padding as well."""
        if not self.padding:
            return self
        axes = list(zip(self.shape, self.strides, self.padding, strict=True))
        shape = tuple(before + extent + after for extent, _, (before, after) in axes)
        offset = self.offset - sum(before * stride for _, stride, (before, _) in axes)
        return View(self.dtype, shape, self.strides, offset)

    def span(self) -> tuple[int, int]:
        """The first byte that the elements occupy, and the byte after the last."""
        if not self.size:
            return self.offset, self.offset
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        first = self.offset + sum(reach for reach in reaches if reach < 0)
        return first, self.offset + sum(reach for reach in reaches if reach > 0) + self.dtype.itemsize

    def over(self, buffer: Bytes) -> NDArray[Any]:
        """The elements as a NumPy array that shares `buffer`."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, buffer, self.offset, self.strides)

    def bytes_over(self, buffer: Bytes) -> Bytes:
        """Like `over`, with a last axis for the bytes of each element."""
        return View(buffer.dtype, (*self.shape, self.dtype.itemsize), (*self.strides, 1), self.offset).over(
            buffer
        )

    def coordinate(self, byte_offset: Any) -> tuple[Any, ...]:
        """The NumPy coordinate at a byte offset (an int, or an array of them), inside the shape or not."""
        whole = self.with_padding()
        rest = byte_offset - whole.span()[0]
        index: list[Any] = [rest * 0] * len(self.shape)
        # An axis of extent 1 may have any stride, so it counts only where it nests as in a C-ordered array.
        axes = [axis for axis in range(len(index)) if self.strides[axis] and whole._nests(axis)]
        for axis in sorted(axes, key=lambda axis: (-abs(self.strides[axis]), whole.shape[axis] == 1, -axis)):
            steps, rest = divmod(rest, abs(self.strides[axis]))
            index[axis] = steps if self.strides[axis] > 0 else whole.shape[axis] - 1 - steps
        before = [margin[0] for margin in self.padding] or [0] * len(index)
        return tuple(steps - margin for steps, margin in zip(index, before, strict=True))

    def contains(self, index: Sequence[int]) -> bool:
        return all(0 <= i < extent for i, extent in zip(index, self.shape, strict=True))

    def holds(self, byte_offset: int) -> bool:
        """Whether a byte belongs to one of the elements."""
        index = self.coordinate(byte_offset)
        return self.contains(index) and 0 <= byte_offset - self.offset_of(index) < self.dtype.itemsize

    def holds_each(self, byte_offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
        index = self.coordinate(byte_offsets)
        within = byte_offsets - self.offset_of(index)
        inside = [(i >= 0) & (i < extent) for i, extent in zip(index, self.shape, strict=True)]
        return np.asarray(np.logical_and.reduce([within >= 0, within < self.dtype.itemsize, *inside]))

    def offset_of(self, index: Sequence[Any]) -> Any:
        """The byte offset of a coordinate, whose entries may be arrays."""
        return self.offset + sum(i * stride for i, stride in zip(index, self.strides, strict=True))

    def _nests(self, axis: int) -> bool:
        first, end = self.span()
        return self.shape[axis] != 1 or self.strides[axis] >= end - first


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array that expands to the pointer, stride, step and offset arguments of a Compute Library kernel.

    `step` is how many elements neighbouring work-items lie apart, x first. `padding` is as in `np.pad`.
    """

    array: Any  # on the host or, from pyopencl, on a device
    step: int | Sequence[int] = ()
    padding: ArrayLike = 0


@dataclass(frozen=True, eq=False)
class Out:
    """An output: it starts undefined, and every element must be written.

    `check` compares it with `expect`: bit for bit, or within `rtol` and `atol` if either is given. `expect`
    may be a function, which is called with the kernel's arguments that its own parameters name.
    """

    array: Any  # an array, a Tensor or an Image
    expect: ArrayLike | Callable[..., ArrayLike] | None = None
    _: KW_ONLY
    rtol: float | None = None
    atol: float | None = None
