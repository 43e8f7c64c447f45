"""When two arrays count as the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Tolerance:
    """An element may be off by `absolute + relative * |expected|`. `absolute` may differ for each element."""

    relative: float = 0.0
    absolute: float | NDArray[np.float64] = 0.0


class Allowance(Enum):
    """The differences that pass where nobody gave a tolerance."""

    ANY_NAN = (
        "bit for bit, with any NaN equal to any other"  # OpenCL does not say which one an operation gives
    )
    ROUNDING = "within rounding"  # a device may fuse operations, and has its own builtins


Rule = Tolerance | Allowance | None
"""None is bit for bit."""

_SAMPLE = 1 << 12
_WIDEST_SPREAD = 8  # a magnitude of more than this many medians is an outlier


def differing(actual: NDArray[Any], expected: NDArray[Any], rule: Rule) -> NDArray[np.bool_]:
    """Which elements differ by more than the rule allows."""
    if not actual.dtype.names:
        return _differing_numbers(actual, expected, rule)
    # Member by member, because a struct's padding is undefined.
    wrong = np.zeros(actual.shape, bool)
    mixed = has_floats(actual)
    for got, wanted in zip(members(actual), members(expected), strict=True):
        mask = _differing_numbers(got, wanted, None if mixed and not has_floats(got) else rule)
        wrong |= mask.any(axis=tuple(range(actual.ndim, mask.ndim)))
    return wrong


def members(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """The arrays of plain numbers inside an array of structs, or else the array itself."""
    if not array.dtype.names:
        yield array
    for name in array.dtype.names or ():
        yield from members(array[name])


def has_floats(array: NDArray[Any]) -> bool:
    return any(member.dtype.kind in "fc" for member in members(array))


def _differing_numbers(actual: NDArray[Any], expected: NDArray[Any], rule: Rule) -> NDArray[np.bool_]:
    if isinstance(rule, Tolerance):
        return _outside(actual, expected, rule)
    wrong = np.asarray(bits(actual) != bits(expected))
    if rule is None or actual.dtype.kind not in "fc" or not wrong.any():
        return wrong
    if rule is Allowance.ANY_NAN:
        return np.asarray(wrong & ~(np.isnan(actual) & np.isnan(expected)))
    return _outside(actual, expected, rounding_tolerance(expected, actual.dtype))


@np.errstate(invalid="ignore")  # Widening a signalling NaN would warn.
def _outside(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> NDArray[np.bool_]:
    """Here NaN equals NaN."""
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


def rounding_tolerance(expected: NDArray[Any], dtype: np.dtype[Any]) -> Tolerance:
    """What rounding in `dtype` can explain. A sum whose terms cancel is as far off as its neighbours are."""
    relative = float(np.finfo(dtype).eps) * (4 if dtype == np.float16 else 64)
    return Tolerance(relative, relative * typical_magnitude(expected))


@np.errstate(invalid="ignore")  # Comparing a signalling NaN would warn.
def typical_magnitude(array: NDArray[Any]) -> float:
    """The largest magnitude, outliers aside. Each value counts once, since markers such as FLT_MAX repeat."""
    values = array[np.isfinite(array) & (array != 0)]
    sample = values[:: len(values) // _SAMPLE | 1]
    magnitudes = np.unique(np.abs(sample.astype(np.result_type(sample, np.float64)))).tolist()
    if len(magnitudes) < 2:  # nothing tells whether a lone value is an outlier
        return min(magnitudes[0], 1.0) if magnitudes else 0.0
    median = magnitudes[(len(magnitudes) - 1) // 2]
    return float(min(magnitudes[-1], _WIDEST_SPREAD * median))
