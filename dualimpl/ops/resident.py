"""Operators on pyopencl arrays: no host copy, no wait, and little Python in a call that was seen before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array, to_device

from dualimpl.cl import device_of
from dualimpl.cl.bound import Bound
from dualimpl.cl.pool import Pool, pool_of
from dualimpl.ops.call import INPUT_NAMES, hardware_of, make_plan, validate
from dualimpl.ops.operation import Operation
from dualimpl.ops.strided_slice import StridedSlice
from dualimpl.tensor import View

Description = tuple[np.dtype[Any], tuple[int, ...], tuple[int, ...], int, int, cl.Context]
"""A View's fields, then the size of the array's buffer and its context."""

_WHOLE = StridedSlice((), (), (), 0, 0, 0, 0, 0)


@dataclass(frozen=True, slots=True)
class _Ready:
    bound: Bound
    pool: Pool
    output: View
    size: int
    scratch: tuple[int, ...]
    context: cl.Context


def run(operation: Operation, inputs: Sequence[Array], out: Any, variant: str, target: str | None) -> Array:
    operands = inputs if out is None else (*inputs, out)
    queue = inputs[0].queue or _queue_of(operands)
    overlaps = out is not None and _overlaps(out, inputs)
    ready = _ready(operation, _describe(operands), len(inputs), overlaps, variant, target, queue)
    pool, output = ready.pool, ready.output
    result: Array = out
    if out is None:
        result = Array(
            None,
            output.shape,
            output.dtype,
            allocator=pool,
            strides=output.strides,
            _fast=True,
            _size=ready.size,
            _context=ready.context,
            _queue=queue,
        )
    buffers, wait_for, borrowed = [], [], False
    for array in operands:
        buffers.append(array.base_data)
        wait_for += array.events
        borrowed |= array.allocator is not pool and type(array.allocator) is Pool
    if out is None:
        buffers.append(result.base_data)
    buffers += map(pool, ready.scratch)
    event = ready.bound.enqueue(queue, buffers, wait_for or None)
    # Ours follows the result's earlier events, so it replaces them; `add_event` would block on a long list.
    # Events that guard a host buffer stay, since dropping one waits for it.
    result.events[:] = [*filter(_guards_host_memory, result.events), event]
    if not pool.in_order:  # A later write to an input must be able to wait for this read.
        for array in inputs:
            array.events[:] = [*filter(_guards_host_memory, array.events), event]
    if borrowed:  # Another queue's pool must not get a buffer back while this queue uses it.
        event.set_callback(cl.command_execution_status.COMPLETE, lambda _: buffers.clear())
    return result


def _guards_host_memory(event: cl.Event) -> bool:
    return isinstance(event, cl.NannyEvent) and event.command_execution_status > 0


def _describe(operands: Sequence[Any]) -> tuple[Description, ...]:
    try:
        return tuple(
            [
                (
                    a.dtype,
                    a.shape,
                    a.strides,
                    a.offset,
                    0 if a.base_data is None else a.base_data.size,
                    a.context,
                )
                for a in operands
            ]
        )
    except AttributeError:
        raise _not_on_device(operands) from None


def _not_on_device(operands: Sequence[Any]) -> TypeError:
    kinds = ", ".join(
        f"{type(a).__module__}.{type(a).__name__}" for a in operands if not isinstance(a, Array)
    )
    return TypeError(f"x is on a device, so the other arrays must be pyopencl arrays too, not {kinds}")


def _queue_of(operands: Sequence[Any]) -> cl.CommandQueue:
    for array in operands:
        if queue := getattr(array, "queue", None):
            return queue  # type: ignore[no-any-return]
    raise ValueError("x has no queue: give it one with x.with_queue(queue)")


def _views(operands: Sequence[Description], count: int, context: cl.Context) -> list[View]:
    """The views of `count` inputs and perhaps an output, once they are known to be sound."""
    views = []
    for name, operand in zip((*INPUT_NAMES[:count], "out"), operands, strict=False):
        dtype, shape, strides, offset, nbytes, own_context = operand
        view = View(dtype, tuple(map(int, shape)), tuple(map(int, strides)), int(offset))
        if own_context != context:
            raise ValueError(f"{name} belongs to another OpenCL context than the queue of x")
        first, end = view.span()
        if view.size and (first < 0 or end > nbytes or min(shape, default=0) < 0):
            raise ValueError(
                f"{name} leaves its buffer: shape {shape} with strides {strides} takes bytes {first} to {end} "
                f"of {nbytes} (pyopencl makes such a view from an empty slice like x[3:1])"
            )
        views.append(view)
    return views


@lru_cache(maxsize=4096, typed=True)
def _ready(
    operation: Operation,
    operands: tuple[Description, ...],
    count: int,
    overlaps: bool,
    variant: str,
    target: str | None,
    queue: cl.CommandQueue,
) -> _Ready:
    views = _views(operands, count, queue.context)
    inputs, out = tuple(views[:count]), views[count] if views[count:] else None
    dense = validate(operation, inputs, out, variant, target)
    device = device_of(queue)
    plan = make_plan(operation, inputs, out or dense, overlaps, variant, hardware_of(device, target))
    return _Ready(device.bind(plan.launches), pool_of(queue), dense, dense.size, plan.scratch, queue.context)


def _overlaps(out: Array, inputs: Sequence[Array]) -> bool:
    """Whether `out` lies in the same allocation as an input. Even disjoint parts of one count."""
    try:
        root = _allocation(out.base_data)
        return any(_allocation(array.base_data) == root for array in inputs)
    except AttributeError:
        raise _not_on_device((*inputs, out)) from None


def _allocation(data: Any) -> int | None:
    """Tells allocations apart. All that live at a host address are taken to be one, as they may be."""
    if data is None:
        return None
    if not isinstance(data, cl.MemoryObjectHolder) or data.flags & cl.mem_flags.USE_HOST_PTR:
        return 0
    return (data.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT) or data).int_ptr  # type: ignore[no-any-return]


def download(inputs: Sequence[Array], out: Array | None) -> list[NDArray[Any] | None]:
    """Host copies of the inputs with the same strides, and then one of `out`, or None."""
    operands = inputs if out is None else (*inputs, out)
    queue = _queue_of(operands)
    copies: list[NDArray[Any] | None] = []
    for array, view in zip(operands, _views(_describe(operands), len(inputs), queue.context), strict=True):
        first, end = view.span() if view.size else (0, 0)
        buffer = np.empty(end, np.uint8)
        if isinstance(array.base_data, cl.SVMPointer):
            cl.enqueue_copy(queue, buffer, array.base_data, byte_count=end, wait_for=array.events)
        elif view.size:
            cl.enqueue_copy(queue, buffer[first:], array.base_data, src_offset=first, wait_for=array.events)
        copies.append(view.over(buffer))
    return copies if out is not None else [*copies, None]


def upload(result: NDArray[Any], inputs: Sequence[Array], out: Array | None) -> Array:
    """A host result as a device array, in `out` if that is given."""
    array = to_device(_queue_of([*inputs, out]), np.asarray(result, order="C"))
    return array if out is None else run(_WHOLE, [array], out, "tuned", None)
