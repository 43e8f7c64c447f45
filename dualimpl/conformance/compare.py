"""When two arrays count as the same."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Tolerance:
    """An element may be off by `absolute + relative * |expected|`. `absolute` may differ for each element."""

    relative: float = 0.0
    absolute: float | NDArray[np.float64] = 0.0


ANY_NAN = Tolerance()
"""Bit for bit, except among NaNs: OpenCL does not say which one an operation gives."""


def differing(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance | None) -> NDArray[np.bool_]:
    """Which elements differ: in any bit or, with a tolerance, by more than it (NaN then equals NaN)."""
    if actual.dtype.names:  # field by field, because a struct's padding is undefined
        fields = [differing(actual[name], expected[name], tolerance) for name in actual.dtype.names]
        return np.asarray(np.any([mask.any(axis=tuple(range(actual.ndim, mask.ndim))) for mask in fields], 0))
    if tolerance is None:
        return np.asarray(bits(actual) != bits(expected))
    if tolerance is ANY_NAN:
        excused = np.isnan(actual) & np.isnan(expected) if actual.dtype.kind in "fc" else np.False_
        return np.asarray(differing(actual, expected, None) & ~excused)
    if {actual.dtype.kind, expected.dtype.kind} <= set("iu"):  # float64 would round long integers
        low = np.subtract(actual, expected, dtype=np.uint64, casting="unsafe")
        distance = np.where(actual >= expected, low, np.negative(low))
        return np.asarray(distance > tolerance.absolute + tolerance.relative * np.abs(expected, dtype=float))
    wide = np.result_type(actual, expected, np.float64)
    # In blocks that fit the cache, a large array needs no wide copies.
    blocks = np.nditer(
        [actual, expected, tolerance.absolute, None],
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[wide, wide, np.float64, np.bool_],
        order="C",
        buffersize=1 << 15,
    )
    with blocks, np.errstate(all="ignore"):
        for got, wanted, absolute, wrong in blocks:
            wrong[...] = ~np.isclose(got, wanted, tolerance.relative, absolute, equal_nan=True)
        return blocks.operands[-1]


def bits(array: NDArray[Any]) -> NDArray[Any]:
    """A view in which equal elements are those with equal bits."""
    size = array.dtype.itemsize
    return array.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def rounding_allowance(simulated: NDArray[Any]) -> Tolerance | None:
    """How far a device may be from the simulator, since it may fuse operations and has its own builtins."""
    dtype = simulated.dtype
    if dtype.names:
        allowances = filter(None, (rounding_allowance(simulated[name]) for name in dtype.names))
        return max(allowances, key=lambda allowance: allowance.relative, default=None)
    if dtype.kind not in "fc":
        return None
    slack = float(np.finfo(dtype).eps) * (4 if dtype == np.float16 else 64)
    largest = np.abs(simulated).max(initial=0, where=np.isfinite(simulated))
    return Tolerance(slack, slack * float(largest))
