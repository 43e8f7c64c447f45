"""A Tensor as the pointer, strides, steps and offset that a Compute Library kernel takes."""

import math
import operator
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.binding.array_argument import ArrayArgument
from dualimpl.binding.values import describe, value_of
from dualimpl.launch import Argument, Parameter, Pointer, tensor_arguments
from dualimpl.tensor import Tensor, View


def rank_of(parameters: Sequence[Parameter], later_arguments: Sequence[Any]) -> int:
    """How many (stride, step) pairs lie between a pointer and its offset."""
    pointer = parameters[0]
    values = list(takewhile(lambda parameter: parameter.space == "value", parameters[1:]))
    words = list(takewhile(lambda parameter: parameter.dtype in (np.uint32, np.int32), values))
    rank = next((rank for rank, word in enumerate(words[::2]) if "offset" in word.name.lower()), None)
    if rank is None:  # names do not tell, so the Tensor takes what the numbers after it leave
        numbers = len(list(takewhile(_is_value, later_arguments)))
        rank, odd = divmod(len(values) - numbers - 1, 2)
        rank = -1 if odd else rank
    if pointer.space not in ("global", "constant") or not 0 <= 2 * rank < len(words):
        raise TypeError(
            f"{describe(pointer)} cannot take a Tensor, which needs a pointer followed by "
            "a uint stride and step for each dimension and then a uint offset"
        )
    return rank


def _is_value(argument: Any) -> bool:
    return isinstance(argument, int | float | np.generic | tuple | list | dict)


def lay_out(array: ArrayArgument, tensor: Tensor, on_device: bool) -> None:
    """Give `array` the tensor's step and padding, if the kernel's strides can describe it."""
    parameter, data, rank = array.parameter, array.data, array.rank
    array.step, array.padding = _step(parameter, tensor.step), _padding(parameter, tensor, data.ndim)
    if on_device and array.padding:
        raise ValueError(f"{describe(parameter)}: to pad a device array, pass a view of a larger one")
    backwards = any(stride < 0 and n > 1 for stride, n in zip(data.strides, data.shape, strict=True))
    if backwards and not array.padding:
        raise ValueError(f"{describe(parameter)} cannot take a reversed view: its strides are unsigned")
    if rank and not array.padding and not _folds(data.shape, data.strides, rank):
        raise ValueError(
            f"{describe(parameter)} has strides for {rank} dimensions, and the outer axes of this view "
            "do not follow on from one another: use np.ascontiguousarray"
        )


def _folds(shape: Sequence[int], strides: Sequence[int], rank: int) -> bool:
    """Whether the axes that the kernel has no stride for continue the outermost one that it has."""
    kept = len(shape) - rank
    return 0 in shape or all(
        shape[axis] == 1 or strides[axis] == strides[kept] * math.prod(shape[axis + 1 : kept + 1])
        for axis in range(kept)
    )


def _step(parameter: Parameter, step: int | Sequence[int]) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, np.atleast_1d(np.array(step, object))))
    except TypeError:
        raise TypeError(
            f"{describe(parameter)}: a step is a whole number of elements, not {step!r}"
        ) from None


def _padding(parameter: Parameter, tensor: Tensor, ndim: int) -> tuple[tuple[int, int], ...]:
    if isinstance(tensor.padding, int) and not tensor.padding:
        return ()
    try:
        margins = np.broadcast_to(tensor.padding, (ndim, 2))
    except ValueError:
        margins = None
    if margins is None or margins.dtype.kind not in "iu" or (margins < 0).any():
        raise ValueError(
            f"{describe(parameter)}: padding must be as np.pad takes it for an array of "
            f"{ndim} dimensions, not {tensor.padding!r}"
        )
    return tuple((before, after) for before, after in margins.tolist()) if margins.any() else ()


def padded_copies(arrays: Sequence[ArrayArgument]) -> dict[int, NDArray[Any]]:
    """A copy for each Tensor with padding, by slot. The same array, padded alike, shares one."""
    copies: dict[int, NDArray[Any]] = {}
    for array in arrays:
        if not array.padding:
            continue
        for other in arrays:
            if other is array or not np.shares_memory(array.data, other.data):
                continue
            if (array.padding, array.data.__array_interface__) == (
                other.padding,
                other.data.__array_interface__,
            ):
                if other.slot in copies:
                    copies[array.slot] = copies[other.slot]
            elif array.role != "input" or other.role != "input":
                raise ValueError(
                    f"'{array.parameter.name}' overlaps '{other.parameter.name}', but its padding makes it "
                    "a copy, so neither would see the other's writes: copy one of them, or pad both alike"
                )
        if array.slot not in copies:
            view = View.dense(array.data.dtype, array.data.shape, array.padding)
            copies[array.slot] = copy = np.zeros(view.with_padding().shape, view.dtype)
            view.over(copy.reshape(-1).view(np.uint8))[...] = array.data
    return copies


def expanded(
    array: ArrayArgument, pointer: Pointer, rank: int, parameters: Sequence[Parameter]
) -> list[Argument]:
    if len(array.step) > rank:
        raise ValueError(f"{describe(array.parameter)} has {rank} dimensions, but step is {array.step}")
    try:
        _, *counts = tensor_arguments(pointer, rank, array.step)
    except ValueError as error:
        raise ValueError(f"{describe(array.parameter)}: {error}") from None
    declared = parameters[array.slot + 1 :]
    return [pointer, *(value_of(word, int(count)) for word, count in zip(declared, counts, strict=False))]  # type: ignore[arg-type]
