"""A launch for each kernel in kernels.cl, with the result that NumPy expects of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import dualimpl as di

SOURCE = Path(__file__).with_name("kernels.cl")


@dataclass
class Workload:
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    arguments: list[Any]
    output: int  # its place among the arguments
    expected: NDArray[Any]

    def verify(self, result: NDArray[Any]) -> None:
        np.testing.assert_allclose(result.ravel(), self.expected.ravel(), rtol=1e-4, atol=1e-4)


def numbers(*shape: int, dtype: type = np.float32, high: int = 16) -> NDArray[Any]:
    return np.random.default_rng(math.prod(shape)).integers(high, size=shape).astype(dtype)


def _side(elements: float) -> int:
    return 16 * round(math.sqrt(elements) / 16)


def saxpy(scale: int) -> Workload:
    n = scale << 18
    x, y = numbers(n), numbers(n)
    return Workload((n,), (256,), [x, y, np.float32(2), np.int32(n)], 1, 2 * x + y)


def gather(scale: int) -> Workload:
    n = scale << 18
    table, indices = numbers(n), numbers(n, dtype=np.int32, high=n)
    return Workload((n,), (64,), [table, indices, np.zeros_like(table)], 2, table[indices])


def depth_to_space(scale: int) -> Workload:
    n = _side(scale * 2e5)
    planes = numbers(2, 2, n // 2, n // 2)
    arguments = [planes, np.zeros((n, n), np.float32), np.int32(n), np.int32(n), np.int32(2)]
    return Workload((n, n), (16, 4), arguments, 1, planes.transpose(2, 0, 3, 1))


def box_blur(scale: int) -> Workload:
    n = _side(scale * 5e4)
    image = numbers(n, n, dtype=np.uint8, high=256)
    expected = sliding_window_view(np.pad(image, 1, "edge"), (3, 3)).sum(axis=(2, 3)) // 9
    return Workload((n, n), (16, 16), [image, np.zeros_like(image), np.int32(n), np.int32(n)], 1, expected)


def invert_bytes(scale: int) -> Workload:
    data = numbers(scale << 20, dtype=np.uint8, high=256)
    return Workload((data.size // 16,), (128,), [data, np.zeros_like(data)], 1, ~data)


def row_dot(scale: int) -> Workload:
    matrix, vector = numbers(scale * 1024, 512), numbers(512)
    arguments = [matrix, vector, np.zeros(len(matrix), np.float32), np.int32(128)]
    return Workload((len(matrix),), (64,), arguments, 2, matrix @ vector)


def tiled_product(scale: int) -> Workload:
    n = 16 * round(5 * scale ** (1 / 3))
    a, b = numbers(n, n), numbers(n, n).T.copy()
    return Workload((n, n), (16, 16), [a, b, np.zeros_like(a), np.int32(n)], 2, a @ b)


def tiled_transpose(scale: int) -> Workload:
    n = _side(scale * 1.5e5)
    matrix = numbers(n, n)
    return Workload((n, n), (16, 16), [matrix, np.zeros_like(matrix), np.int32(n)], 1, matrix.T)


def tree_sum(scale: int) -> Workload:
    data = numbers(scale * 256, 256, dtype=np.int32)
    return Workload(
        (data.size,), (256,), [data, np.zeros(len(data), np.int32), di.Local(1024)], 1, data.sum(1)
    )


def prefix_sum(scale: int) -> Workload:
    data = numbers(scale * 256, 128, dtype=np.int32)
    return Workload((data.size,), (128,), [data, di.Local(512)], 0, data.cumsum(1))


def histogram(scale: int) -> Workload:
    data = numbers(scale << 18, dtype=np.uint8, high=256)
    return Workload((data.size,), (256,), [data, np.zeros(256, np.int32)], 1, np.bincount(data))


def local_histogram(scale: int) -> Workload:
    data = numbers(scale << 18, dtype=np.uint8, high=256)
    return Workload((data.size // 8,), (256,), [data, np.zeros(256, np.int32)], 1, np.bincount(data))


def median_of_five(scale: int) -> Workload:
    n = scale << 15
    data = numbers(n + 4, high=1000)
    return Workload(
        (n,), (64,), [data, np.zeros(n, np.float32)], 1, np.median(sliding_window_view(data, 5), 1)
    )


def softplus(scale: int) -> Workload:
    data = numbers(scale << 18) / 4
    return Workload((data.size,), (256,), [data, np.zeros_like(data)], 1, np.logaddexp(0, data))


WORKLOADS: dict[str, Callable[[int], Workload]] = {
    make.__name__: make
    for make in (
        *(saxpy, gather, depth_to_space, box_blur, invert_bytes, row_dot, median_of_five, softplus),
        *(tiled_product, tiled_transpose, tree_sum, prefix_sum, histogram, local_histogram),
    )
}
