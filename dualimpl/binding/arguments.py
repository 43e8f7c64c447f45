"""Matching a user's arguments to a kernel's parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.arrays import as_numpy
from dualimpl.binding import tensors
from dualimpl.binding.array_argument import ArrayArgument
from dualimpl.binding.buffers import place
from dualimpl.binding.device_buffers import DeviceArray, place_on_device
from dualimpl.binding.images import format_of
from dualimpl.binding.values import check_elements, describe, value_of
from dualimpl.images import Image, Sampler
from dualimpl.launch import Argument, Local, Parameter, Pointer, Signature
from dualimpl.tensor import Out, Tensor, View


class InOut(Out):
    """An Out that starts with its array's contents, for a kernel that works in place or writes only part."""


@dataclass(slots=True)
class Binding:
    """The arguments of a Launch and the memory they point into. `outs` is keyed by place in `args`."""

    args: tuple[Argument, ...]
    memory: list[Any]
    outs: dict[int, Out]
    padded: list[tuple[NDArray[Any], NDArray[Any]]]  # a caller's array, and its elements in a padded copy

    def copy_back(self) -> None:
        """Bring what the kernel wrote to padded copies back to the caller's arrays."""
        for array, elements in self.padded:
            if array.flags.writeable:
                array[...] = elements


def bind(kernel: str, signature: Signature, arguments: Sequence[Any], *, on_device: bool = False) -> Binding:
    """Check every argument against its parameter. Only a Tensor with padding is read or copied.

    With `on_device`, the arrays are pyopencl's, and so are the buffers in `memory`.
    """
    parameters = signature.parameters
    args: list[Argument] = [None] * len(parameters)
    arrays, outs = [], {}
    for slot, rank, argument in _slots(kernel, parameters, arguments):
        parameter = parameters[slot]
        if parameter.space == "value":
            args[slot] = value_of(parameter, as_numpy(argument, parameter.name))
        elif parameter.space == "local":
            args[slot] = _local(parameter, argument)
        elif parameter.space == "sampler":
            args[slot] = _sampler(parameter, argument)
        elif argument is not None or parameter.space == "image":
            arrays.append(_array(slot, parameter, rank, argument, on_device))
            if isinstance(argument, Out):
                outs[slot] = argument

    if on_device:
        memory, placements = place_on_device(
            [DeviceArray(array.parameter, array.data, array.rank is not None) for array in arrays]
        )
    else:
        copies = tensors.padded_copies(arrays)
        memory, placements = place([copies.get(array.slot, array.data) for array in arrays])
    padded = []
    for array, placement in zip(arrays, placements, strict=True):
        view = placement.view
        if array.padding:
            view = View.dense(array.data.dtype, array.data.shape, array.padding)
            padded.append((array.data, view.over(memory[placement.buffer])))
        args[array.slot] = pointer = Pointer(placement.buffer, view, array.role, placement.start, array.image)
        if array.rank is not None:
            expanded = tensors.expanded(array, pointer, array.rank, parameters)
            args[array.slot : array.slot + len(expanded)] = expanded
    return Binding(tuple(args), memory, outs, padded)


def _slots(
    kernel: str, parameters: Sequence[Parameter], arguments: Sequence[Any]
) -> list[tuple[int, int | None, Any]]:
    """Each argument with the place of its first parameter and, if it is a Tensor, its rank."""
    slots: list[tuple[int, int | None, Any]] = []
    slot = 0
    for position, argument in enumerate(arguments):
        rank = None
        if slot < len(parameters) and isinstance(_inside(argument), Tensor):
            rank = tensors.rank_of(parameters[slot:], arguments[position + 1 :])
        slots.append((slot, rank, argument))
        slot += 1 if rank is None else 2 * rank + 2
    if slot != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        expansion = "" if slot == len(arguments) else " once each Tensor is expanded"
        raise TypeError(f"{kernel}({names}) takes {len(parameters)} arguments, but got {slot}{expansion}")
    return slots


def device_arrays(arguments: Sequence[Any]) -> list[Any]:
    """The pyopencl arrays among the arguments."""
    return [data for data in map(_data, arguments) if hasattr(data, "base_data")]


def with_arrays_replaced(arguments: Sequence[Any], replacements: Mapping[int, Any]) -> list[Any]:
    """The arguments, with another array for each one whose `id` is listed, wherever it is wrapped."""

    def replaced(argument: Any) -> Any:
        if isinstance(argument, Out):
            return replace(argument, array=replaced(argument.array), expect=replaced(argument.expect))
        if isinstance(argument, Tensor | Image):
            return replace(argument, array=replaced(argument.array))
        return replacements.get(id(argument), argument)

    return [replaced(argument) for argument in arguments]


def _inside(argument: Any) -> Any:
    return argument.array if isinstance(argument, Out) else argument


def _data(argument: Any) -> Any:
    inside = _inside(argument)
    return inside.array if isinstance(inside, Tensor | Image) else inside


def _local(parameter: Parameter, argument: Any) -> Local:
    if type(argument).__name__ == "LocalMemory":  # pyopencl's, recognised without importing it
        argument = Local(argument.size)
    if not isinstance(argument, Local):
        raise TypeError(
            f"{describe(parameter)} is __local: pass Local(nbytes), not {type(argument).__name__}"
        )
    if not isinstance(argument.nbytes, int | np.integer) or argument.nbytes <= 0:
        raise ValueError(f"{describe(parameter)} needs a positive whole number of bytes, not {argument}")
    return Local(int(argument.nbytes))


def _sampler(parameter: Parameter, argument: Any) -> Sampler:
    if not isinstance(argument, Sampler):
        raise TypeError(f"{describe(parameter)} needs a dualimpl.Sampler, not {type(argument).__name__}")
    return argument


def _array(
    slot: int, parameter: Parameter, rank: int | None, argument: Any, on_device: bool
) -> ArrayArgument:
    inside, data = _inside(argument), as_numpy(_data(argument), parameter.name)
    if parameter.space == "image" and not isinstance(inside, Image):
        raise TypeError(f"{describe(parameter)} needs a dualimpl.Image(array), not {type(inside).__name__}")
    if isinstance(inside, Image) and (parameter.space != "image" or on_device):
        cause = "an Image must be on the host" if parameter.space == "image" else "it is no image"
        raise TypeError(f"{describe(parameter)} cannot take this Image: {cause}")
    if isinstance(data, np.ndarray) and not hasattr(data, "mask"):
        if on_device:
            raise TypeError(f"{describe(parameter)} is on the host, but other arrays are on a device")
        array = ArrayArgument(
            slot, parameter, np.asarray(data), "inout" if data.flags.writeable else "input", rank
        )
    elif isinstance(data, Out | InOut):
        outer, inner = type(data).__name__, type(inside).__name__
        raise TypeError(f"{describe(parameter)}: {outer} goes outside, as in {outer}({inner}(array))")
    elif not hasattr(data, "base_data"):
        raise TypeError(f"{describe(parameter)} needs a plain array or None, not {type(data).__name__}")
    elif on_device:
        array = ArrayArgument(slot, parameter, data, "inout", rank)
    else:
        raise TypeError(
            f"{describe(parameter)} needs an array on the host here: call .get() on the device array"
        )
    check_elements(parameter, data.dtype)
    if isinstance(argument, Out):
        if cause := _why_read_only(array):
            raise ValueError(f"{describe(parameter)} cannot be an Out: {cause}")
        array.role = "inout" if isinstance(argument, InOut) else "output"
    if isinstance(inside, Image):
        array.image = format_of(parameter, inside, array.data)
        if parameter.access == "read_only":
            array.role = "input"
        elif parameter.access == "write_only" and array.role == "input":
            raise ValueError(f"{describe(parameter)} is write_only, but its array is read-only")
    elif isinstance(inside, Tensor):
        tensors.lay_out(array, inside, on_device)
    elif not data.flags.c_contiguous:
        raise ValueError(
            f"{describe(parameter)} needs a C-contiguous array, since a bare pointer carries no strides: "
            "use np.ascontiguousarray, or a Tensor"
        )
    return array


def _why_read_only(array: ArrayArgument) -> str:
    if array.parameter.space == "constant":
        return "it is __constant"
    if array.parameter.access == "read_only":
        return "it is read_only"
    return "its array is read-only" if array.role == "input" else ""
