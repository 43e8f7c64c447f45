"""What every operator provides, and the checks of arguments that they share."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.plan import Planner
from dualimpl.tensor import View

if TYPE_CHECKING:
    from pyopencl.array import Array as DeviceArray

Array = TypeVar("Array", NDArray[Any], "DeviceArray")
Backend = Literal["cl", "sim", "reference"]
Variant = Literal["tuned", "classic"]
Layout = Literal["NCHW", "NHWC"]
Pair = tuple[int, int]
Tolerance = tuple[NDArray[np.float64], NDArray[np.float64]]
Split = tuple["Operation", Sequence[int]]
"""An operation that makes `result[a:b]` from the runs `x[s + a : s + b]` end to end, and each start `s`."""

LARGEST_RANK = 8


class Operation(Protocol):
    """An operator with its parameters, as a named tuple, so that it is a cheap key for cached plans.

    Two more methods are optional. `tolerance(inputs) -> Tolerance | None` allows results that differ from
    the reference's bits. `by_batch(shape) -> Split | None` lets a large NumPy input travel in parts.
    """

    def __hash__(self) -> int: ...

    def result_shape(self, inputs: Sequence[View]) -> tuple[int, ...]:
        """Reject inputs that the operator does not take."""

    def reference(self, inputs: Sequence[NDArray[Any]]) -> NDArray[Any]: ...

    def tuned(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        """Plan the launches that fill `out`, which is dense, aligned, not empty, and overlaps no input."""

    def classic(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        """The same, with the published kernels."""


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def integers(name: str, values: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, not {values!r}") from None


def positive_pair(name: str, value: Any) -> Pair:
    """(height, width) from one integer or two."""
    if type(value) is int:
        height = width = value
    else:
        try:
            height, width = map(operator.index, value if np.iterable(value) else (value, value))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} must be an integer or a pair (height, width), not {value!r}") from None
    if height < 1 or width < 1:
        raise ValueError(f"{name} must be at least 1, not {value!r}")
    return height, width


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def image_extents(x: View, layout: str) -> dict[str, int]:
    """The extents by their letters, in the layout's order."""
    one_of("layout", layout, ("NCHW", "NHWC"))
    if len(x.shape) != 4:
        raise ValueError(f"x must have 4 dimensions ({layout}), but its shape is {x.shape}")
    return dict(zip(layout, x.shape, strict=True))


def require_movable(x: View) -> None:
    if x.dtype.hasobject or x.dtype.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"x must have elements of 1, 2, 4 or 8 plain bytes, not {x.dtype}")
    if len(x.shape) > LARGEST_RANK:
        raise ValueError(f"x has {len(x.shape)} dimensions, but the most is {LARGEST_RANK}")


def on_bits(move: Callable[..., NDArray[Any]], x: NDArray[Any], *parameters: Any) -> NDArray[Any]:
    """Move elements as unsigned integers, which keeps every bit of any type."""
    return move(x.view(f"u{x.itemsize}"), *parameters).view(x.dtype)
