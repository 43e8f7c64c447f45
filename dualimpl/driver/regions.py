"""The bytes that a command touches: a plain range, the rows of a rectangle, or whatever a kernel reaches."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.tensor import Bytes


class Rectangle(NamedTuple):
    """`slices` times `rows` runs of `width` bytes, in ascending order and apart from each other."""

    start: int
    width: int
    rows: int = 1
    row_pitch: int = 0
    slices: int = 1
    slice_pitch: int = 0

    @property
    def end(self) -> int:
        return (
            self.start + (self.slices - 1) * self.slice_pitch + (self.rows - 1) * self.row_pitch + self.width
        )

    @property
    def size(self) -> int:
        return self.width * self.rows * self.slices

    @property
    def is_dense(self) -> bool:
        return self.end - self.start == self.size

    def __str__(self) -> str:
        return f"bytes {self.start:,} to {self.end - 1:,}"

    def moved(self, distance: int) -> "Rectangle":
        return Rectangle(self.start + distance, *self[1:])

    def of(self, data: Bytes) -> Bytes:
        """These bytes of `data`, as a view of slices, rows and columns."""
        shape, strides = (self.slices, self.rows, self.width), (self.slice_pitch, self.row_pitch, 1)
        return np.ndarray(shape, np.uint8, data, self.start, strides)

    def row_starts(self) -> NDArray[np.int64]:
        slices, rows = np.arange(self.slices) * self.slice_pitch, np.arange(self.rows) * self.row_pitch
        starts: NDArray[Any] = self.start + np.add.outer(slices, rows).ravel()
        return starts

    def runs(self) -> "ByteRanges":
        if self.is_dense:
            return ByteRanges(np.array([self.start]), np.array([self.end]))
        return ByteRanges(starts := self.row_starts(), starts + self.width)

    def may_overlap(self, other: "Rectangle") -> bool:
        return max(self.start, other.start) < min(self.end, other.end)

    def first_shared_byte(self, other: "Rectangle") -> int | None:
        return self.runs().first_shared_byte(other.runs()) if self.may_overlap(other) else None


class ByteRanges(NamedTuple):
    """Ranges of bytes, in ascending order and apart from each other."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def identity(self) -> int:
        return hash(self.starts.tobytes() + self.ends.tobytes())

    def first_shared_byte(self, other: "ByteRanges") -> int | None:
        # For each of these ranges, the first of the others that ends after it begins.
        places = np.searchsorted(other.ends, self.starts, side="right")
        has_one = places < other.ends.size
        firsts = np.maximum(self.starts[has_one], other.starts[places[has_one]])
        shared = firsts[firsts < self.ends[has_one]]
        return int(shared[0]) if shared.size else None


NO_BYTES = ByteRanges(np.empty(0, np.int64), np.empty(0, np.int64))


class Footprint:
    """The bytes that a command touches within `bounds`. Finding them out may be slow, so it is put off.

    A later footprint with the same `key` touches the same bytes.
    """

    __slots__ = ("_identity", "_runs", "bounds")

    def __init__(
        self,
        bounds: Rectangle,
        runs: ByteRanges | Callable[[], ByteRanges] | None = None,
        identity: Callable[[], object] | None = None,
    ) -> None:
        self.bounds, self._identity, self._runs = bounds, identity, runs or bounds.runs

    def key(self) -> object:
        return self.bounds, self._identity and self._identity()

    def first_shared_byte(self, other: "Footprint") -> int | None:
        return (
            self._exact().first_shared_byte(other._exact()) if self.bounds.may_overlap(other.bounds) else None
        )

    def _exact(self) -> ByteRanges:
        if not isinstance(self._runs, ByteRanges):
            self._runs = self._runs()
        return self._runs


def moves(destination: Rectangle, source: Rectangle) -> Iterator[tuple[int, int, int]]:
    """The calls of `memmove` that copy one region to another of the same shape."""
    if destination.is_dense and source.is_dense:
        yield destination.start, source.start, source.size
        return
    for to, origin in zip(destination.row_starts().tolist(), source.row_starts().tolist(), strict=True):
        yield to, origin, source.width
