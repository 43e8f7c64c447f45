"""The calls that the operator benchmarks time: shapes of real networks, and a set drawn from a seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

import dualimpl as di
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

    def __str__(self) -> str:
        return f"{self.operator} {self.label} {self.dtype} {'x'.join(map(str, self.shapes[0]))}"

    @property
    def group(self) -> str:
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


def _image(layout: str, n: int, c: int, h: int, w: int) -> tuple[int, ...]:
    return (n, c, h, w) if layout == "NCHW" else (n, h, w, c)


def _slice(*subscript: int | slice) -> dict[str, Any]:
    entries = [slice(s, s + 1) if isinstance(s, int) else s for s in subscript]
    return {
        "begin": tuple((-1 if (s.step or 1) < 0 else 0) if s.start is None else s.start for s in entries),
        "end": tuple(s.stop or 0 for s in entries),
        "strides": tuple(s.step or 1 for s in entries),
        "end_mask": sum(1 << i for i, s in enumerate(entries) if s.stop is None),
        "shrink_axis_mask": sum(1 << i for i, s in enumerate(subscript) if isinstance(s, int)),
    }


ALL = slice(None)
Move = tuple[str, str, tuple[int, ...], dict[str, Any]]
"""An operator, a label, the shape for a batch of one, and parameters."""


def _upsample(layout: str, scale: int, c: int, h: int, w: int) -> Move:
    return "upsample", f"x{scale} {layout}", _image(layout, 1, c, h, w), {"scale": scale, "layout": layout}


def _batch_to_space(layout: str, block: tuple[int, int], crops: Any, c: int, h: int, w: int) -> Move:
    label = f"{block[0]}x{block[1]}{' cropped' if crops else ''} {layout}"
    shape = _image(layout, block[0] * block[1], c, h, w)
    return "batch_to_space", label, shape, {"block": block, "crops": crops, "layout": layout}


def _network_moves() -> list[Move]:
    return [
        _upsample("NCHW", 2, 256, 40, 40),  # YOLO's neck
        _upsample("NCHW", 3, 64, 85, 113),  # super-resolution
        _upsample("NHWC", 2, 256, 38, 50),  # a feature pyramid
        _upsample("NHWC", 3, 3, 240, 427),  # video frames
        _batch_to_space("NCHW", (2, 2), None, 128, 32, 32),  # DeepLab's dilated convolutions
        _batch_to_space("NCHW", (2, 3), ((0, 1), (0, 1)), 96, 33, 22),
        _batch_to_space("NHWC", (2, 2), ((0, 1), (0, 1)), 256, 33, 33),
        _batch_to_space("NHWC", (4, 2), None, 21, 33, 65),
        (
            "strided_slice",
            "crop",
            (1, 3, 256, 256),
            _slice(ALL, ALL, slice(15, 242), slice(15, 242)),
        ),  # AlexNet
        ("strided_slice", "step 2", (1, 3, 640, 640), _slice(ALL, ALL, slice(1, None, 2), slice(1, None, 2))),
        ("strided_slice", "reverse", (1, 3, 299, 299), _slice(ALL, ALL, ALL, slice(None, None, -1))),
        ("strided_slice", "shrink", (1, 197, 3, 768), _slice(ALL, ALL, 1, ALL)),  # the keys of fused QKV
        ("flatten", "NHWC as CHW", (1, 7, 7, 512), {}),  # VGG's classifier
        ("flatten", "NHWC as CHW", (1, 56, 56, 96), {}),
    ]


def _random_moves(rng: np.random.Generator) -> list[Move]:
    def n(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    def chw() -> tuple[int, int, int]:
        return n(8, 256), n(14, 128), n(14, 200)

    def crops() -> Any:
        return tuple(map(tuple, rng.integers(0, 4, (2, 2)).tolist()))

    last = [slice(n(1, 5), -n(1, 5)), slice(None, None, 2), slice(None, None, -1)][rng.integers(3)]
    return [
        *(_upsample(layout, n(2, 3), *chw()) for layout in ("NCHW", "NHWC")),
        *(_batch_to_space(layout, (n(2, 4), n(2, 4)), crops(), *chw()) for layout in ("NCHW", "NHWC")),
        ("strided_slice", f"step {last.step or 1}", (1, *chw()), _slice(ALL, ALL, slice(1, -2), last)),
        ("flatten", "NHWC as CHW", _image("NHWC", 1, *chw()), {}),
    ]


def movement(seed: int, least_bytes: float = 1e8, most_bytes: float = 1e9) -> Iterator[Workload]:
    """Each batch is sized to move a number of bytes that is drawn from this range."""
    rng = np.random.default_rng(seed)
    for dtype in ("float32", "float16", "uint8"):
        for operator, label, shape, parameters in [*_network_moves(), *_random_moves(rng)]:
            each = Workload(operator, label, dtype, (shape,), parameters).bytes_moved()
            batch = math.ceil(math.exp(rng.uniform(math.log(least_bytes), math.log(most_bytes))) / each)
            yield Workload(operator, label, dtype, ((shape[0] * batch, *shape[1:]),), parameters)


# (batch, channels, side, filters, stride)
RESNET_50 = [
    (32, 64, 56, 256, 1),
    (16, 256, 56, 64, 1),
    (32, 256, 56, 512, 2),
    (64, 512, 28, 128, 1),
    (32, 256, 14, 1024, 1),
    (64, 1024, 14, 2048, 2),
    (8, 2048, 7, 512, 1),
]
MOBILENET_V2 = [
    (32, 16, 112, 96, 1),
    (64, 144, 56, 24, 1),
    (16, 32, 28, 192, 1),
    (64, 576, 14, 96, 1),
    (64, 320, 7, 1280, 1),
]


def _convolution(layer: tuple[int, ...], dtype: str, layout: str, **parameters: Any) -> Workload:
    batch, channels, side, filters, stride = layer
    shapes = (_image(layout, batch, channels, side, side), (filters, channels), (filters,))
    label = f"to {filters} stride {stride} {layout}"
    return Workload("conv1x1", label, dtype, shapes, {"stride": stride, "layout": layout, **parameters})


def convolution(seed: int, dtypes: tuple[str, ...] = ("float32", "float16")) -> Iterator[Workload]:
    rng = np.random.default_rng(seed)
    drawn = rng.integers((8, 17, 13, 17, 1), (65, 400, 60, 400, 3), (4, 5)).tolist()
    for dtype, layout, layer in product(dtypes, ("NCHW", "NHWC"), [*RESNET_50, *MOBILENET_V2, *drawn]):
        yield _convolution(tuple(layer), dtype, layout)


def fixed_point() -> Iterator[Workload]:
    layers = [RESNET_50[0], RESNET_50[2], RESNET_50[4], MOBILENET_V2[1]]
    for (dtype, position), layer in product((("int8", 5), ("int16", 12)), layers):
        yield _convolution(layer, dtype, "NCHW", fixed_point_position=position)
