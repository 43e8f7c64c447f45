"""Where each element of a dense result comes from: the one description that all data movement shares."""

import math
from typing import NamedTuple

import numpy as np

from dualimpl.ops.copy.divisor import reciprocal
from dualimpl.tensor import View

CHUNK = 16  # bytes in the widest load or store
LINE = 128  # bytes in a cache line of a GPU
TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "uint4"}
PATTERNS = ("STRAIGHT", "STEPPED", "REVERSED", "REPEATED", "INTERLEAVED")


class Axis(NamedTuple):
    """One axis of the result, with strides in bytes.

    Index i is place `(i + skip) % block` of block `(i + skip) // block`. Blocks lie `stride` apart and
    places `within` apart: 0 repeats an element, and anything else interleaves several sources.
    """

    extent: int
    stride: int
    block: int = 1
    within: int = 0
    skip: int = 0

    @property
    def interleaves(self) -> bool:
        """Whether a block's places lie far apart, rather than within one pixel."""
        return abs(self.within) * self.block > CHUNK

    def is_compact(self, unit: int) -> bool:
        """Whether neighbours come from so near one another that wide loads serve several."""
        return abs(self.stride) <= 4 * unit and self.block <= 8

    def is_sparse(self, unit: int) -> bool:
        """Whether units lie so far apart that reads outweigh writes."""
        return unit < CHUNK and self.extent >= CHUNK and self.block == 1 and abs(self.stride) >= 4 * unit

    def pattern(self, unit: int) -> str:
        if self.block > 1:
            return "INTERLEAVED" if self.within else "REPEATED"
        return "STRAIGHT" if self.stride == unit else "REVERSED" if self.stride < 0 else "STEPPED"


class Mapping(NamedTuple):
    """The result's axes, outermost first, and the byte that they are counted from."""

    offset: int
    axes: tuple[Axis, ...]

    @staticmethod
    def of(view: View) -> "Mapping":
        return Mapping(view.offset, tuple(map(Axis, view.shape, view.strides)))

    @property
    def size(self) -> int:
        return math.prod(axis.extent for axis in self.axes)

    @property
    def repeats(self) -> int:
        """How often the result holds each element, not counting axes without a stride."""
        return math.prod(axis.block for axis in self.axes if not axis.within)

    def simplified(self, itemsize: int) -> tuple["Mapping", int]:
        """The same copy with the fewest axes, and its unit: the bytes that lie together on both sides."""
        offset = self.offset
        axes: list[Axis] = []
        for extent, stride, block, within, skip in (*self.axes, Axis(itemsize, 1)):
            blocks, skip = divmod(skip, block)
            offset += blocks * stride
            if skip + extent <= block:
                offset += skip * within
                axis = Axis(extent, within)
            else:
                axis = Axis(extent, stride) if block == 1 else Axis(extent, stride, block, within, skip)
            if extent == 1:
                continue
            if axes and _continues(axis, axes[-1]):
                axis = axis._replace(extent=extent * axes.pop().extent)
            axes.append(axis)
        unit = axes.pop().extent if axes and axes[-1][1:3] == (1, 1) else 1
        return Mapping(offset, tuple(axes)), unit

    def grain(self, unit: int) -> int:
        """The largest power of two, up to 16, that every unit's size and address is a multiple of."""
        return math.gcd(
            CHUNK, unit, self.offset, *(n for axis in self.axes for n in (axis.stride, axis.within))
        )

    def split_last(self) -> tuple["Mapping", Axis]:
        """The mapping of the rows' starts, and the axis along a row."""
        return Mapping(self.offset, self.axes[:-1]), self.axes[-1] if self.axes else Axis(1, 0)

    def with_axis(self, extent: int, stride: int) -> "Mapping":
        """With one more, innermost axis."""
        return self if extent == 1 else Mapping(self.offset, (*self.axes, Axis(extent, stride)))


def _continues(inner: Axis, outer: Axis) -> bool:
    """Whether one step along `outer` is the step after the last along `inner`."""
    blocks, rest = divmod(inner.extent, inner.block)
    return outer.block == 1 and not rest and not inner.skip and outer.stride == blocks * inner.stride


class Encoder:
    """Packs arguments for the types of mapping.h, whose members are all `index_t`."""

    def __init__(self, wide: bool, *mappings: Mapping) -> None:
        # A block of a broadcast source can be larger than any buffer.
        wide = wide or any(axis.block >= 1 << 30 for mapping in mappings for axis in mapping.axes)
        self.bits = 64 if wide else 32
        self.axes = max(1, *(len(mapping.axes) for mapping in mappings))
        blocked = {k for mapping in mappings for k, axis in enumerate(mapping.axes[::-1]) if axis.block > 1}
        self.macros: dict[str, object] = {
            "INDEX_BITS": self.bits,
            "CHUNK": CHUNK,
            "AXES": self.axes,
            "BLOCKED": sum(1 << k for k in blocked),
        }

    def struct(self, *members: int) -> np.void:
        """Negative numbers wrap around, as the kernels' sums do."""
        return np.void(np.array([n % (1 << self.bits) for n in members], f"u{self.bits // 8}").tobytes())

    def index(self, value: int) -> np.generic:
        return (np.uint64 if self.bits == 64 else np.uint32)(value % (1 << self.bits))

    def divisor(self, value: int) -> np.void:
        return self.struct(*reciprocal(value, self.bits))

    def mapping(self, mapping: Mapping) -> np.void:
        members = [mapping.offset + sum(axis.skip * axis.within for axis in mapping.axes)]
        unused = [Axis(1, 0)] * (self.axes - len(mapping.axes))
        for extent, stride, block, within, skip in [*reversed(mapping.axes), *unused]:
            step, jump = (stride, 0) if block == 1 else (within, stride - block * within)
            members += [*reciprocal(extent, self.bits), step, *reciprocal(block, self.bits), skip, jump]
        return self.struct(*members)
