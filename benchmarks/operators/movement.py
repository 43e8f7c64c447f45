"""The calls that move data: shapes of real networks, and sets drawn from a seed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.operators.workloads import Workload, image_shape

AWKWARD = "awkward movement"
TYPES = ("float32", "float16", "uint8")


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
    return (
        "upsample",
        f"x{scale} {layout}",
        image_shape(layout, 1, c, h, w),
        {"scale": scale, "layout": layout},
    )


def _batch_to_space(layout: str, block: tuple[int, int], crops: Any, c: int, h: int, w: int) -> Move:
    label = f"{block[0]}x{block[1]}{' cropped' if crops else ''} {layout}"
    shape = image_shape(layout, block[0] * block[1], c, h, w)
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


def _between(rng: np.random.Generator, low: int, high: int) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _crops(rng: np.random.Generator) -> Any:
    return tuple(map(tuple, rng.integers(0, 4, (2, 2)).tolist()))


def _random_moves(rng: np.random.Generator) -> list[Move]:
    n = partial(_between, rng)

    def chw() -> tuple[int, int, int]:
        return n(8, 256), n(14, 128), n(14, 200)

    last = [slice(n(1, 5), -n(1, 5)), slice(None, None, 2), slice(None, None, -1)][rng.integers(3)]
    return [
        *(_upsample(layout, n(2, 3), *chw()) for layout in ("NCHW", "NHWC")),
        *(_batch_to_space(layout, (n(2, 4), n(2, 4)), _crops(rng), *chw()) for layout in ("NCHW", "NHWC")),
        ("strided_slice", f"step {last.step or 1}", (1, *chw()), _slice(ALL, ALL, slice(1, -2), last)),
        ("flatten", "NHWC as CHW", image_shape("NHWC", 1, *chw()), {}),
    ]


def _awkward_moves(rng: np.random.Generator) -> list[Move]:
    """RGB and RGBA images, planes of 7x7, and scales and blocks of 4 to 12."""
    n = partial(_between, rng)

    def large() -> int:
        return int(rng.integers(4, 13))

    def picture(shortest: int = 200, longest: int = 1200) -> tuple[int, int, int]:
        return n(3, 4), n(shortest, longest), n(shortest, longest)

    def planes() -> tuple[int, int, int]:
        return n(64, 1024), 7, 7

    def features() -> tuple[int, int, int]:
        return n(4, 32), n(14, 64), n(14, 100)

    def sliced(label: str, shape: tuple[int, ...], *subscript: slice) -> Move:
        return "strided_slice", label, shape, _slice(ALL, *subscript)

    backwards, inner = slice(None, None, -1), slice(n(1, 30), -n(1, 30))
    return [
        _upsample("NHWC", n(2, 3), *picture()),
        _upsample("NHWC", large(), *picture(30, 200)),
        _upsample("NCHW", large(), *features()),
        _upsample("NCHW", 2, *planes()),
        _upsample("NCHW", large(), *planes()),
        _batch_to_space("NHWC", (n(2, 3),) * 2, _crops(rng), *picture(100, 600)),
        _batch_to_space("NHWC", (large(),) * 2, None, *picture(30, 200)),
        _batch_to_space("NCHW", (large(),) * 2, None, *features()),
        _batch_to_space("NCHW", (large(), large()), _crops(rng), *features()),
        _batch_to_space("NCHW", (n(2, 6),) * 2, None, *planes()),
        sliced("crop NHWC", image_shape("NHWC", 1, *picture()), inner, inner, ALL),
        sliced("mirror NHWC", image_shape("NHWC", 1, *picture()), ALL, backwards, ALL),
        sliced("channels reversed", image_shape("NHWC", 1, *picture()), ALL, ALL, backwards),
        sliced("reverse", (1, *planes()), ALL, ALL, backwards),
        ("flatten", "NHWC as CHW", image_shape("NHWC", 1, *picture()), {}),
        ("flatten", "NHWC as CHW", image_shape("NHWC", 1, *planes()), {}),
    ]


def movement(seed: int, least_bytes: float = 1e8, most_bytes: float = 1e9) -> Iterator[Workload]:
    return _batched(lambda rng: [*_network_moves(), *_random_moves(rng)], seed, least_bytes, most_bytes)


def awkward_movement(seed: int, least_bytes: float = 1e8, most_bytes: float = 1e9) -> Iterator[Workload]:
    return (replace(work, kind=AWKWARD) for work in _batched(_awkward_moves, seed, least_bytes, most_bytes))


def _batched(
    moves: Callable[[np.random.Generator], list[Move]], seed: int, least_bytes: float, most_bytes: float
) -> Iterator[Workload]:
    """Each batch is sized to move a number of bytes that is drawn from this range."""
    rng = np.random.default_rng(seed)
    for dtype in TYPES:
        for operator, label, shape, parameters in moves(rng):
            each = Workload(operator, label, dtype, (shape,), parameters).bytes_moved()
            batch = math.ceil(math.exp(rng.uniform(math.log(least_bytes), math.log(most_bytes))) / each)
            yield Workload(operator, label, dtype, ((shape[0] * batch, *shape[1:]),), parameters)
