"""Test data in which a misplaced element shows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def telltale(shape: int | Sequence[int], dtype: DTypeLike, digit: int = 0) -> NDArray[Any]:
    """Random bits, different in every element. Floats include -0 and a signalling NaN.

    A narrow type has too few values for a large array, and counting round them would hide an error of
    exactly 256 elements. Each element then has a longer code, and this is one of its `digits`.
    """
    dtype, count = np.dtype(dtype), int(np.prod(shape))
    width = min(8 * dtype.itemsize, 32)
    generator = np.random.default_rng(count)
    codes = generator.choice(1 << width * digits(count, dtype), count, replace=False)
    words = (codes >> width * digit).astype(f"u{width // 8}")
    if dtype.itemsize > 4:
        rest = generator.integers(1 << 32, size=(count, dtype.itemsize // 4 - 1), dtype=np.uint32)
        words = np.column_stack([words, rest])
    data = words.view(dtype).reshape(count)
    if dtype.kind == "f" and count > 3 and digits(count, dtype) == 1:
        bits = data.view(f"u{dtype.itemsize}")
        specials = np.array([-0.0, np.inf], dtype).view(bits.dtype) | np.array([0, 1], bits.dtype)
        for place, special in enumerate(specials, count // 2):
            bits[bits == special] = bits[place]
            bits[place] = special
    return data.reshape(shape)


def digits(count: int, dtype: DTypeLike) -> int:
    """How many values of `dtype` it takes to tell `count` elements apart."""
    return max(1, math.ceil((count - 1).bit_length() / min(8 * np.dtype(dtype).itemsize, 32)))


def noise(
    shape: int | Sequence[int], dtype: DTypeLike, largest: float = 1, seed: int = 0, infinities: int = 0
) -> NDArray[Any]:
    """Numbers to compute with, spread evenly from `-largest` to `largest` as far as the type allows.

    Among floats, `infinities` of them are replaced by an infinity.
    """
    generator = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(np.dtype(dtype).name)
        low, high = max(-int(largest), limits.min), min(int(largest), limits.max)
        return generator.integers(low, high, shape, np.dtype(dtype), endpoint=True)
    numbers = generator.uniform(-largest, largest, shape).astype(dtype)
    numbers.flat[generator.choice(numbers.size, infinities, replace=False)] = np.inf
    return numbers
