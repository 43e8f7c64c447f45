"""The calls that the operator benchmarks time: shapes of real networks, and a set drawn from a seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

import dualimpl as di
from benchmarks.operators import layers
from dualimpl.ops import prepare

SECTOR = 32  # No memory system reads less at once.


@dataclass(frozen=True)
class Workload:
    """`shapes` are those of the dense inputs. A flatten reads its NHWC input as NCHW."""

    operator: str
    label: str
    dtype: str
    shapes: tuple[tuple[int, ...], ...]
    parameters: dict[str, Any] = field(default_factory=dict)
    kind: str = ""  # a group of its own in the report

    def __str__(self) -> str:
        return f"{self.operator} {self.label} {self.dtype} {'x'.join(map(str, self.shapes[0]))}"

    @property
    def group(self) -> str:
        if self.kind:
            return self.kind
        if self.operator != "conv1x1":
            return "data movement"
        return f"conv1x1 {self.dtype}" if self.dtype.startswith("float") else "fixed point"

    @property
    def layout(self) -> str:
        return str(self.parameters.get("layout", "NCHW"))

    def view(self, x: Any) -> Any:
        return x.transpose((0, 3, 1, 2)) if self.operator == "flatten" else x

    def call(self, x: Any, *others: Any, **options: Any) -> Any:
        """dualimpl's public call, on an `x` that has been through `view`."""
        return getattr(di, self.operator)(x, *others, **self.parameters, **options)

    def subscript(self) -> tuple[int | slice, ...]:
        """A strided slice's parameters as NumPy would take them."""
        p = self.parameters
        return tuple(
            begin
            if p["shrink_axis_mask"] >> i & 1
            else slice(begin, None if p["end_mask"] >> i & 1 else end, step)
            for i, (begin, end, step) in enumerate(zip(p["begin"], p["end"], p["strides"], strict=True))
        )

    def result_size(self) -> int:
        x, *others = (np.broadcast_to(np.zeros((), self.dtype), shape) for shape in self.shapes)
        return math.prod(prepare(self.call, self.view(x), *others).shape)

    def bytes_moved(self) -> int:
        """The result, and each part of an input that it needs, read once in whole sectors."""
        itemsize, written = np.dtype(self.dtype).itemsize, self.result_size()
        x, *others = self.shapes
        if self.operator == "upsample":
            read = math.prod(x)
        elif self.operator == "strided_slice":
            last = self.subscript()[-1]
            gap = x[-1] if isinstance(last, int) else abs(last.step)
            read = written * min(gap, SECTOR // itemsize)
        elif self.operator == "conv1x1":
            filters, channels = others[0]
            gap = self.parameters["stride"] if self.layout == "NCHW" else 1
            read = min(written // filters * channels * gap, math.prod(x)) + filters * channels
        else:
            read = written
        return (read + written) * itemsize

    def flops(self) -> int:
        return 2 * self.result_size() * self.shapes[1][1] if self.operator == "conv1x1" else 0


def image_shape(layout: str, n: int, c: int, h: int, w: int) -> tuple[int, ...]:
    return (n, c, h, w) if layout == "NCHW" else (n, h, w, c)


def _convolution(layer: layers.Layer, dtype: str, layout: str, **parameters: Any) -> Workload:
    batch, channels, side, filters, stride = layer
    shapes = (image_shape(layout, batch, channels, side, side), (filters, channels), (filters,))
    label = f"to {filters} stride {stride} {layout}"
    return Workload("conv1x1", label, dtype, shapes, {"stride": stride, "layout": layout, **parameters})


def convolution(seed: int, dtypes: tuple[str, ...] = ("float32", "float16")) -> Iterator[Workload]:
    for dtype, layout, layer in product(dtypes, layers.LAYOUTS, layers.everyday(seed)):
        yield _convolution(layer, dtype, layout)


def large_convolution(seed: int) -> Iterator[Workload]:
    for kind, layout, layer in layers.large(seed):
        yield replace(_convolution(layer, "float16", layout), kind=f"large float16: {kind}")


def fixed_point() -> Iterator[Workload]:
    chosen = [*layers.RESNET_50[0:5:2], layers.MOBILENET_V2[1]]
    for (dtype, position), layer in product((("int8", 5), ("int16", 12)), chosen):
        yield _convolution(layer, dtype, "NCHW", fixed_point_position=position)
