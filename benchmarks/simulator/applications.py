"""A launch for each kernel in applications.cl, with the result that NumPy expects of it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.simulator.workloads import Workload, numbers

SOURCE = Path(__file__).with_name("applications.cl")


def register_product(scale: int) -> Workload:
    n = 32 * round(3 * scale ** (1 / 3))
    a, b = numbers(n, n), numbers(n, n).T.copy()
    return Workload((n // 4, n // 4), (8, 8), [a, b, np.zeros_like(a), np.int32(n)], 2, a @ b)


def depthwise(scale: int) -> Workload:
    image, taps = numbers(10 * scale, 57, 57), numbers(10 * scale, 3, 3)
    windows = sliding_window_view(np.pad(image, ((0, 0), (1, 1), (1, 1))), (3, 3), axis=(1, 2))
    arguments = [image, taps, np.zeros_like(image), np.int32(57), np.int32(image.size)]
    return Workload(
        (image.size // 64 * 64 + 64,), (64,), arguments, 2, np.einsum("cyxij,cij->cyx", windows, taps)
    )


def layer_norm(scale: int) -> Workload:
    rows = numbers(100 * scale, 1000)
    expected = (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)
    return Workload((64 * len(rows),), (64,), [rows, np.zeros_like(rows), np.int32(1000)], 1, expected)


def sparse_product(scale: int) -> Workload:
    n = scale << 15
    starts = np.cumsum(numbers(n + 1, dtype=np.int32) + 1, dtype=np.int32)
    columns, vector = numbers(int(starts[-1]), dtype=np.int32, high=n), numbers(n)
    expected = np.add.reduceat(vector[columns], starts[:-1])
    return Workload((n,), (64,), [starts, columns, vector, np.zeros_like(vector)], 3, expected)


def bitonic_sort(scale: int) -> Workload:
    keys = numbers(20 * scale, 256, dtype=np.int32, high=1 << 20)
    return Workload((keys.size,), (256,), [keys], 0, np.sort(keys))


def scatter(scale: int) -> Workload:
    n = scale << 18
    places, data = np.random.default_rng(n).permutation(n).astype(np.int32), numbers(n, dtype=np.uint8)
    return Workload((n,), (64,), [places, data, np.ones_like(data)], 2, data[np.argsort(places)] + 1)


def collatz(scale: int) -> Workload:
    values, steps = np.arange(1, 1 + (scale << 12)), np.zeros(scale << 12, np.int32)
    while (going := values != 1).any():
        values, steps = np.where(values & 1, np.where(going, 3 * values + 1, 1), values // 2), steps + going
    return Workload((steps.size,), (64,), [np.zeros_like(steps)], 0, steps)


WORKLOADS: dict[str, Callable[[int], Workload]] = {
    make.__name__: make
    for make in (register_product, depthwise, layer_norm, sparse_product, bitonic_sort, scatter, collatz)
}
