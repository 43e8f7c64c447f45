"""An array on its way from a user's argument to a Pointer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from dualimpl.images import ImageFormat
from dualimpl.launch import Parameter


@dataclass(slots=True)
class ArrayArgument:
    """A pointer argument whose buffer is not known yet."""

    slot: int
    parameter: Parameter
    data: NDArray[Any]
    role: Literal["input", "inout", "output"]
    rank: int | None = None  # of a Tensor
    step: Sequence[int] = ()
    padding: tuple[tuple[int, int], ...] = ()
    image: ImageFormat | None = None
