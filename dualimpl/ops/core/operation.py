"""What every operator provides, and the checks of arguments that they share."""

import inspect
import operator
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from dualimpl.tensor import View

if TYPE_CHECKING:
    from pyopencl.array import Array as DeviceArray

Array = TypeVar("Array", NDArray[Any], "DeviceArray", object)  # The last is any other library's array.
Backend = Literal["cl", "sim", "reference"]
Variant = Literal["tuned", "classic"]
Layout = Literal["NCHW", "NHWC"]
Pair = tuple[int, int]
Result = tuple[tuple[int, ...], np.dtype[Any]]
Split = tuple["Operation", Sequence[int]]
"""An operation that makes `result[a:b]` from the runs `x[s + a : s + b]` end to end, and each start `s`."""

LARGEST_RANK = 8


class Operation(Protocol):
    """An instance of a class marked with `di.operator`: an operator with its parameters.

    docs/new-operators.md describes these methods and the optional `tolerance`, `classic` and `takes_views`.
    Our own operators also have `by_batch(shape) -> Split | None`, which lets a large NumPy input travel
    to the device in parts.
    """

    def __hash__(self) -> int: ...

    @property
    def result(self) -> Callable[..., tuple[Sequence[int], Any]]: ...

    @property
    def reference(self) -> Callable[..., NDArray[Any]]: ...

    @property
    def launch(self) -> Callable[..., None]: ...


def name_of(operation: Operation) -> str:
    """`BatchToSpace` is called batch_to_space."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(operation).__name__).lower()


def takes_views(operation: Operation) -> bool:
    """Whether its plans deal with any strides, offset and byte order themselves."""
    return getattr(operation, "takes_views", False)


@cache
def input_names(kind: type[Operation], count: int) -> tuple[str, ...]:
    """The names that the operator's `reference` gives to this many inputs."""
    try:
        _, *given = inspect.signature(kind.reference).bind(None, *range(count)).arguments.items()
    except TypeError as error:
        raise TypeError(f"{kind.__name__} does not take {count} arrays: {error}") from None
    names = []
    for name, value in given:
        names += [f"{name}{n}" for n in range(len(value))] if isinstance(value, tuple) else [name]
    return tuple(names)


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
