"""TensorFlow's strided slice, as the NumPy subscript that it encodes."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray


def strided_slice(
    x: NDArray[Any],
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> NDArray[Any]:
    subscript: list[Any] = []
    for entry, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << entry
        if ellipsis_mask & bit:
            subscript.append(...)
        elif new_axis_mask & bit:
            subscript.append(None)
        elif shrink_axis_mask & bit:
            subscript.append(start)
        else:
            subscript.append(
                slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)
            )
    if ... not in subscript:
        subscript.append(...)  # Keeps a result of rank 0 an array.
    result: NDArray[Any] = x[tuple(subscript)].copy(order="C")
    return result
