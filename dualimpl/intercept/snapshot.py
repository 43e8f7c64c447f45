"""An intercepted launch as a Launch, with a host copy of the buffers that it is about to use."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from dualimpl import numba_sim
from dualimpl.binding import ndrange, program_of
from dualimpl.binding.buffers import Placement, place
from dualimpl.intercept.hooks import Enqueued
from dualimpl.launch import Argument, HostMemory, Launch, Limits, Local, Parameter, Pointer, Program
from dualimpl.tensor import View


class Unreplayable(Exception):
    """The launch uses something that the simulator cannot be given."""


def snapshot(call: Enqueued, limits: Limits, extensions: frozenset[str]) -> tuple[Launch, HostMemory]:
    if call.may_block:
        raise Unreplayable("its buffers cannot be read while a user event is open")
    program, name = _program(call), call.kernel.function_name
    signature = numba_sim.signature(program, name, limits, extensions=extensions)
    if len(call.arguments) != len(signature.parameters):
        raise Unreplayable("not all of its arguments were set through pyopencl")
    size, group, offset = ndrange(signature, call.global_size, call.local_size, call.global_offset)
    if group is None:  # the driver may go this far, past the end of a local array
        largest: Any = call.kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, call.queue.device
        )
        group = numba_sim.choose_local_size(size, signature, min(largest, limits.work_group_size))
    contents = _contents(call)
    memory, placements = place(list(contents.values()))
    placed = dict(zip(contents, placements, strict=True))
    args = tuple(
        _pointer(parameter, contents[slot], placed[slot])
        if slot in placed
        else _value(parameter, call.arguments[slot])
        for slot, parameter in enumerate(signature.parameters)
    )
    return Launch(program, name, size, group, args, offset), memory


def _program(call: Enqueued) -> Program:
    program: Any = call.kernel.get_info(cl.kernel_info.PROGRAM)
    if not (source := program.get_info(cl.program_info.SOURCE)):
        raise Unreplayable("its program was linked or loaded from a binary, and has no source")
    return program_of(source + "\n", program.get_build_info(call.queue.device, cl.program_build_info.OPTIONS))


def _pointer(parameter: Parameter, content: NDArray[np.uint8], placement: Placement) -> Pointer:
    """A buffer has no type of its own, so findings count in the parameter's."""
    dtype = parameter.dtype if parameter.dtype is not None and parameter.dtype.itemsize else content.dtype
    view = View.dense(dtype.base, (content.size // dtype.itemsize, *dtype.shape))
    role: Any = "inout" if content.flags.writeable else "input"
    return Pointer(placement.buffer, replace(view, offset=placement.start), role, placement.start)


def _value(parameter: Parameter, argument: Any) -> Argument:
    dtype = parameter.dtype
    if isinstance(argument, cl.LocalMemory):
        return Local(argument.size)
    if argument is None:
        return None
    if not isinstance(argument, bytes) or parameter.space != "value" or dtype is None:
        raise Unreplayable(f"'{parameter.name}' is {type(argument).__name__}, not a buffer")
    if len(argument) != dtype.itemsize:
        raise Unreplayable(f"'{parameter.name}' has {dtype.itemsize} bytes, but was given {len(argument)}")
    scalar: np.generic = np.void(argument) if dtype.kind == "V" else np.frombuffer(argument, dtype)[0]
    return scalar


def _contents(call: Enqueued) -> dict[int, NDArray[np.uint8]]:
    """Each buffer argument's bytes. Sub-buffers that overlap on the device overlap here too."""
    families: dict[int, list[tuple[int, int, Any]]] = defaultdict(list)
    for slot, buffer in call.arguments.items():
        if isinstance(buffer, cl.MemoryObjectHolder) and not isinstance(buffer, cl.Image):
            parent: Any = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
            offset: Any = buffer.get_info(cl.mem_info.OFFSET)
            families[(buffer if parent is None else parent).int_ptr].append((slot, offset, buffer))

    contents = {}
    for members in families.values():
        whole = np.empty(max(offset + buffer.size for _, offset, buffer in members), np.uint8)
        for slot, offset, buffer in members:
            contents[slot] = part = whole[offset : offset + buffer.size]
            _download(call, buffer, part)
            part.flags.writeable = not buffer.flags & cl.mem_flags.READ_ONLY
    return contents


def _download(call: Enqueued, buffer: Any, host: NDArray[np.uint8]) -> None:
    events = call.wait_for
    if buffer.flags & (cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY):
        readable = cl.Buffer(call.queue.context, cl.mem_flags.READ_WRITE, host.size)
        events = [cl.enqueue_copy(call.queue, readable, buffer, byte_count=host.size, wait_for=events)]
        buffer = readable
    cl.enqueue_copy(call.queue, host, buffer, wait_for=events)
