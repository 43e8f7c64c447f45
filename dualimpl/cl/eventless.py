"""Launches without an event, and the arrays that make one when it is asked for.

On NVIDIA's driver an event more than doubles the pause between two kernels. pyopencl always asks for one,
so these launches call the OpenCL library that it has loaded. No other module relies on pyopencl's insides.
"""

import ctypes
import inspect
import sys
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import pyopencl as cl
import pyopencl.array

from dualimpl.cl.transfer.pool import Pool
from dualimpl.launch import Launch
from dualimpl.tensor import View

Template = dict[str, Any]
"""The attributes of a pyopencl array, but for its buffer and events."""


def suits(queue: cl.CommandQueue) -> bool:
    """Whether a later marker can stand for a launch: the queue runs in order and untimed."""
    return sys.platform == "linux" and not queue.properties


def enqueuer(queue: cl.CommandQueue, kernel: cl.Kernel, launch: Launch) -> Callable[[], int]:
    """A call that enqueues the kernel and returns OpenCL's status. It keeps neither object alive."""
    sizes = (
        None if size is None else ctypes.byref((ctypes.c_size_t * len(size))(*size))
        for size in (launch.global_offset, launch.global_size, launch.local_size)
    )
    # Arguments in this form need no conversion.
    handles = map(ctypes.c_void_p.from_param, (queue.int_ptr, kernel.int_ptr))
    rank = len(launch.global_size)
    return partial(_library().clEnqueueNDRangeKernel, *handles, rank, *sizes, 0, None, None)


@cache
def _library() -> Any:
    """pyopencl's native module. A symbol is sought in the libraries that it depends on too."""
    return ctypes.CDLL(inspect.getfile(cl.Kernel))


class Array(pyopencl.array.Array):
    """A pyopencl array. If it has no `events` yet, all that writes it is on the queue of its allocator."""

    allocator: Pool

    @cached_property
    def events(self) -> list[cl.Event]:  # type: ignore[override]
        return [cl.enqueue_marker(self.allocator.queue)]


def template(view: View, pool: Pool) -> Template:
    no_buffer: Any = object()
    model = pyopencl.array.Array(
        pool.queue, view.shape, view.dtype, allocator=pool, data=no_buffer, strides=view.strides
    )
    return {name: value for name, value in vars(model).items() if name not in ("base_data", "events")}


def from_template(attributes: Template, data: Any, gets_event: bool) -> pyopencl.array.Array:
    """An array without pyopencl's constructor, which takes as long as a launch."""
    array = object.__new__(pyopencl.array.Array if gets_event else Array)
    array.__dict__ = attributes.copy()
    array.base_data = data
    return array
