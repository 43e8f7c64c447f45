"""The convolution layers that are timed: those of real networks, and more drawn from a seed."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

LAYOUTS = ("NCHW", "NHWC")
# About what a Hopper card does in a second, in float16. They only size the large layers' batches.
BYTES_PER_SECOND, FLOPS_PER_SECOND = 4e12, 7.5e14


class Layer(NamedTuple):
    batch: int
    channels: int
    side: int
    filters: int
    stride: int = 1


RESNET_50 = [
    Layer(32, 64, 56, 256),
    Layer(16, 256, 56, 64),
    Layer(32, 256, 56, 512, stride=2),
    Layer(64, 512, 28, 128),
    Layer(32, 256, 14, 1024),
    Layer(64, 1024, 14, 2048, stride=2),
    Layer(8, 2048, 7, 512),
]
MOBILENET_V2 = [
    Layer(32, 16, 112, 96),
    Layer(64, 144, 56, 24),
    Layer(16, 32, 28, 192),
    Layer(64, 576, 14, 96),
    Layer(64, 320, 7, 1280),
]


def everyday(seed: int, drawn: int = 4) -> list[Layer]:
    """The networks' layers, and some whose sizes are any numbers at all."""
    sizes = np.random.default_rng(seed).integers((8, 17, 13, 17, 1), (65, 400, 60, 400, 3), (drawn, 5))
    return [*RESNET_50, *MOBILENET_V2, *(Layer(*each) for each in sizes.tolist())]


def large(seed: int, each: int = 4) -> Iterator[tuple[str, str, Layer]]:
    """Layers that no host call limits, with the name of their kind and their layout.

    Widths and batches are multiples of 8, as in networks. The floor is 20 to 150 microseconds in float16.
    """
    rng = np.random.default_rng([seed, 1])

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    def width(low: int, high: int, multiple: int) -> int:
        return multiple * round(between(low, high) / multiple)

    def batched(channels: int, side: int, filters: int, stride: int = 1) -> Layer:
        pixels = math.ceil(side / stride) ** 2
        moving = 2 * pixels * (channels * stride + filters) / BYTES_PER_SECOND
        floor = max(moving, 2 * pixels * channels * filters / FLOPS_PER_SECOND)
        batch = math.ceil(between(20e-6, 150e-6) / floor)
        return Layer(batch - batch % 8 or batch, channels, side, filters, stride)

    for _ in range(each):
        for layout in 2 * LAYOUTS:
            side = int(rng.choice((14, 20, 28, 40, 56, 80, 112)))
            yield "any", layout, batched(width(24, 1024, 8), side, width(24, 1024, 8))
        side = int(rng.choice((14, 28, 56)))
        channels = width(96 * 56 // side, 256 * 56 // side, 32)
        yield "stride 2", "NCHW", batched(channels, side, 2 * channels, stride=2)
        narrow, wide = width(320, 768, 64), width(1536, 3072, 128)
        channels, filters = (narrow, wide) if rng.integers(2) else (wide, narrow)
        yield "7x7", "NCHW", batched(channels, 7, filters)
        narrow, wide = width(320, 1024, 64), width(1536, 4096, 128)
        channels, filters = (narrow, wide) if rng.integers(2) else (wide, narrow)
        yield "wide", "NHWC", batched(channels, int(rng.choice((7, 14))), filters)
