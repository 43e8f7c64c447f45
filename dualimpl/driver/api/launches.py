"""Enqueueing a kernel: its arguments become a Launch over the storages, which the simulator runs in place."""

import math
import operator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dualimpl import images
from dualimpl.driver.api import samplers
from dualimpl.driver.api.buffers import MemoryObject
from dualimpl.driver.api.images import ImageObject
from dualimpl.driver.api.kernels import KernelArgument, KernelObject, SvmPointer
from dualimpl.driver.api.registry import Uint, Work, enqueues
from dualimpl.driver.commands import Queue
from dualimpl.driver.constants import MEM_READ_ONLY, MEM_WRITE_ONLY, Status
from dualimpl.driver.host import Host
from dualimpl.driver.launching import launch_kernel
from dualimpl.driver.objects import Refused, require
from dualimpl.driver.placed_launch import Extent, PlacedLaunch
from dualimpl.errors import LaunchRefused
from dualimpl.frontend.rules import require_fit, validate_range
from dualimpl.launch import Launch, Parameter, Pointer
from dualimpl.numba_sim import choose_local_size
from dualimpl.tensor import View

Sizes = tuple[int, ...]

_MOST_WORK_ITEMS = 1 << 48
_UNTYPED = Parameter("", "global", None, "void")


@enqueues("NDRANGE_KERNEL")
def clEnqueueNDRangeKernel(
    host: Host,
    queue: Queue,
    kernel: KernelObject,
    dimensions: Uint,
    offset: int,
    global_size: int,
    local_size: int,
) -> Work:
    if not 1 <= dimensions <= 3:
        raise Refused(Status.INVALID_WORK_DIMENSION, f"a launch has 1 to 3 dimensions, not {dimensions}")
    start, size, group = (
        host.read_words(pointer, dimensions) if pointer else None
        for pointer in (offset, global_size, local_size)
    )
    return _work(host, kernel, size or (0,) * dimensions, group, start)


@enqueues("TASK")
def clEnqueueTask(host: Host, queue: Queue, kernel: KernelObject) -> Work:
    return _work(host, kernel, (1,), (1,), None)


def _work(host: Host, kernel: KernelObject, size: Sizes, group: Sizes | None, start: Sizes | None) -> Work:
    given = _arguments(host, kernel)
    if 0 in size:
        require(host.process.device.version >= 210, Status.INVALID_GLOBAL_WORK_SIZE, "the global size is 0")
        return Work(uses=[kernel])
    if math.prod(size) >= _MOST_WORK_ITEMS:
        raise Refused(Status.INVALID_GLOBAL_WORK_SIZE, f"the global size {size} is 2**48 work-items or more")
    if start and max(start) >= 1 << 62:
        raise Refused(Status.INVALID_GLOBAL_OFFSET, f"the global offset {start} is too large")
    placements, extents = _place(kernel, [*given, *_indirect(host, kernel, given)])
    arguments, indirect = placements[: len(given)], placements[len(given) :]
    program = kernel.executable.program
    launch = Launch(
        program, kernel.name, size, _local_size(host, kernel, size, group), arguments, start, indirect
    )
    try:
        validate_range(launch, kernel.signature, program.profile)
    except ValueError as error:
        raise Refused(Status.INVALID_WORK_GROUP_SIZE, str(error)) from None
    try:
        require_fit(launch, kernel.signature, host.process.device.bounded_profile)
    except LaunchRefused as error:
        raise Refused(Status.OUT_OF_RESOURCES, str(error)) from None
    placed = PlacedLaunch(launch, kernel.signature, kernel.executable, extents)
    uses = [kernel, *(argument for argument in given if isinstance(argument, MemoryObject))]
    return Work(partial(launch_kernel, placed), uses, kernel=kernel.name)


def _arguments(host: Host, kernel: KernelObject) -> list[KernelArgument]:
    arguments = []
    for index, parameter in enumerate(kernel.signature.parameters):
        if index not in kernel.arguments:
            raise Refused(Status.INVALID_KERNEL_ARGS, f"'{parameter.name}' of {kernel.name} was never set")
        argument = kernel.arguments[index]
        is_released = isinstance(argument, MemoryObject) and not argument.references + argument.holds
        if is_released or (isinstance(argument, SvmPointer) and argument.allocation.is_freed):
            reason = f"the memory for '{parameter.name}' of {kernel.name} was released after it was set"
            raise Refused(Status.INVALID_KERNEL_ARGS, reason)
        arguments.append(argument)
    return arguments


def _indirect(host: Host, kernel: KernelObject, given: list[KernelArgument]) -> list[SvmPointer]:
    """The allocations that clSetKernelExecInfo has named and that are no arguments, in its order."""
    named = filter(None, map(host.process.svm_at, kernel.indirect_pointers))
    arguments = {one.allocation for one in given if isinstance(one, SvmPointer)}
    return [SvmPointer(allocation, 0) for allocation in dict.fromkeys(named) if allocation not in arguments]


def _local_size(host: Host, kernel: KernelObject, size: Sizes, group: Sizes | None) -> Sizes:
    device = host.process.device
    if group is None:  # A driver may go this far, and so past the end of a local array.
        chosen = choose_local_size(
            size, kernel.signature, min(device.work_group_size, *device.work_item_sizes[:2])
        )
        return tuple(chosen)
    if math.prod(group) > device.work_group_size:
        reason = f"the local size {group} is more than {device.work_group_size:,} work-items"
        raise Refused(Status.INVALID_WORK_GROUP_SIZE, reason)
    if any(map(operator.gt, group, device.work_item_sizes)):
        raise Refused(
            Status.INVALID_WORK_ITEM_SIZE, f"the local size {group} exceeds {device.work_item_sizes}"
        )
    return group


def _place(kernel: KernelObject, given: list[KernelArgument]) -> tuple[tuple[Any, ...], list[Extent]]:
    """Each extent is one of the Launch's buffers. Arguments that overlap share one, so their races show.

    Indirect memory follows the arguments, both in `given` and in the result.
    """
    parameters = kernel.signature.parameters
    spans = {
        place: _span(one) for place, one in enumerate(given) if isinstance(one, MemoryObject | SvmPointer)
    }
    extents: list[Extent] = []
    arguments: list[Any] = [
        _sampler(one) if isinstance(one, samplers.SamplerObject) else one for one in given
    ]
    for place, span in sorted(spans.items(), key=lambda item: (item[1].storage.block.address, item[1].start)):
        if extents and extents[-1].storage is span.storage and span.start < extents[-1].end:
            extents[-1] = extents[-1]._replace(end=max(span.end, extents[-1].end))
        else:
            extents.append(span)
        parameter = parameters[place] if place < len(parameters) else _UNTYPED
        offset = span.start - extents[-1].start
        arguments[place] = _pointer(parameter, arguments[place], len(extents) - 1, offset)
    return tuple(arguments), extents


def _span(argument: MemoryObject | SvmPointer) -> Extent:
    if isinstance(argument, SvmPointer):
        return Extent(argument.allocation, 0, argument.allocation.data.size)
    return Extent(argument.storage, argument.offset, argument.whole().end)


def _pointer(parameter: Parameter, argument: MemoryObject | SvmPointer, buffer: int, offset: int) -> Pointer:
    start, image = offset, None
    if isinstance(argument, SvmPointer):
        allocation, start = argument
        # The kernel may index backwards too, so the elements begin as early as they can.
        first = start % (parameter.dtype.itemsize or 1) if parameter.dtype is not None else 0
        flags, view = allocation.flags, _flat_view(parameter.dtype, allocation.data.size - first, first)
    elif isinstance(argument, ImageObject):
        flags, view, image = argument.flags, argument.view(offset), argument.format
    else:
        flags, view = argument.flags, _flat_view(parameter.dtype, argument.size, offset)
    is_input = flags & MEM_READ_ONLY or parameter.access == "read_only"
    return Pointer(buffer, view, "input" if is_input else "inout", start, image, bool(flags & MEM_WRITE_ONLY))


@lru_cache(maxsize=1024)
def _flat_view(dtype: np.dtype[Any] | None, size: int, offset: int) -> View:
    """A buffer has no type of its own, so findings count in the parameter's, if that divides it."""
    if dtype is None or not dtype.itemsize or size % dtype.itemsize:
        dtype = np.dtype(np.uint8)
    dense = View.dense(dtype.base, (size // dtype.itemsize, *dtype.shape))
    return View(dense.dtype, dense.shape, dense.strides, offset)


def _sampler(sampler: samplers.SamplerObject) -> images.Sampler:
    addressing: Any = samplers.ADDRESSING[sampler.addressing]
    filter_: Any = samplers.FILTERS[sampler.filter]
    return images.Sampler(bool(sampler.normalized), addressing, filter_)
