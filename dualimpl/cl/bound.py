"""Launches that are built, checked against the device's limits, and lack only their buffers."""

import ctypes
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyopencl as cl

from dualimpl.cl import eventless
from dualimpl.cl.pool import release_memory
from dualimpl.errors import DeviceError, LaunchRefused
from dualimpl.launch import Launch, Local, Pointer

_NULL = bytes(ctypes.sizeof(ctypes.c_void_p))  # a null buffer; before 2026.1.3, pyopencl refuses None


class Bound:
    """Each launch has a kernel object of its own, which keeps the scalars from call to call."""

    def __init__(self, device: cl.Device, launches: Sequence[Launch], kernels: Sequence[cl.Kernel]) -> None:
        self.pointers = [arg for launch in launches for arg in launch.args if isinstance(arg, Pointer)]
        # The executor appends one buffer for each of these (buffer, start) pairs to the numbered ones.
        self.windows = sorted({(pointer.buffer, pointer.start) for pointer in self.pointers if pointer.start})
        self._lock = threading.Lock()
        self._steps = []
        for launch, kernel in zip(launches, kernels, strict=True):
            _set_scalars(launch, kernel)
            _check_range(launch, kernel, device)
            slots = [(i, self._slot(arg)) for i, arg in enumerate(launch.args) if isinstance(arg, Pointer)]
            if all(launch.global_size):  # Before OpenCL 2.1 an empty range is an error.
                self._steps.append((launch, kernel, slots))

    def _slot(self, pointer: Pointer) -> int:
        if not pointer.start:
            return pointer.buffer
        return self.windows.index((pointer.buffer, pointer.start)) - len(self.windows)

    def enqueue(
        self, queue: cl.CommandQueue, buffers: Sequence[Any], wait_for: Sequence[cl.Event] | None = None
    ) -> cl.Event:
        """Enqueue the launches, each after the one before, and return the last one's event."""
        if wait_for:
            flush_others(wait_for, queue)
        event = None
        with self._lock:
            for launch, kernel, slots in self._steps:
                try:
                    for index, slot in slots:
                        kernel.set_arg(index, buffers[slot] or _NULL)
                    sizes = launch.global_size, launch.local_size, launch.global_offset
                    try:
                        event = cl.enqueue_nd_range_kernel(queue, kernel, *sizes, wait_for)
                    except cl.MemoryError:
                        release_memory()
                        event = cl.enqueue_nd_range_kernel(queue, kernel, *sizes, wait_for)
                except cl.Error as error:
                    kind = DeviceError if isinstance(error, cl.MemoryError) else LaunchRefused
                    raise kind(f"{queue.device.name} refused {launch.kernel}: {error}") from None
                wait_for = [event]
        return cl.enqueue_marker(queue, wait_for) if event is None else event

    def without_events(self, queue: cl.CommandQueue) -> Callable[[Sequence[Any]], None]:
        """`enqueue` for a queue that `eventless.suits`, with nothing to wait for and no event to return."""
        acquire, release = self._lock.acquire, self._lock.release  # `with` takes twice as long.
        steps = [
            (kernel.set_arg, slots, eventless.enqueuer(queue, kernel, launch))
            for launch, kernel, slots in self._steps
        ]

        def enqueue(buffers: Sequence[Any]) -> None:
            acquire()
            try:
                for set_arg, slots, enqueue_step in steps:
                    for index, slot in slots:
                        set_arg(index, buffers[slot] or _NULL)
                    if enqueue_step():
                        break
                else:
                    return
            finally:
                release()
            self.enqueue(queue, buffers)  # It makes room, or else names the error.

        return enqueue


def flush_others(events: Iterable[cl.Event], queue: cl.CommandQueue) -> None:
    """Call this before `queue` waits for `events`: another queue need not start its commands until asked."""
    for other in {event.command_queue for event in events} - {None, queue}:
        other.flush()


def _set_scalars(launch: Launch, kernel: cl.Kernel) -> None:
    if len(launch.args) != kernel.num_args:
        raise TypeError(f"{launch.kernel} takes {kernel.num_args} arguments, not {len(launch.args)}")
    for index, arg in enumerate(launch.args):
        try:
            if isinstance(arg, Local):
                kernel.set_arg(index, cl.LocalMemory(arg.nbytes))  # type: ignore[arg-type]
            elif not isinstance(arg, Pointer):
                kernel.set_arg(index, _NULL if arg is None else arg.tobytes())
        except cl.Error as error:
            raise DeviceError(f"the device refused argument {index} of {launch.kernel}: {error}") from None


def _check_range(launch: Launch, kernel: cl.Kernel, device: cl.Device) -> None:
    """Name the limit that a launch breaks. Drivers give a bare code, and PoCL may abort."""
    size, group, offset = launch.global_size, launch.local_size, launch.global_offset
    if not 1 <= len(size) <= 3 or min(size) < 0:
        raise ValueError(f"a global size is one to three numbers, none negative, not {size}")
    if offset is not None and (len(offset) != len(size) or min(offset) < 0):
        raise ValueError(f"the global offset {offset} does not suit the global size {size}")
    if max(size) + max(offset or (0,)) >= 1 << device.address_bits:
        raise DeviceError(f"the global size {size} is too large for a {device.address_bits}-bit device")
    info = cl.kernel_work_group_info
    if group is not None:
        if len(group) != len(size) or min(group) < 1 or any(n % g for n, g in zip(size, group, strict=True)):
            raise ValueError(f"the local size {group} does not divide the global size {size}")
        # NVIDIA reports 256 for every kernel, whatever it can run, so only the device's limit is held.
        most, each = device.max_work_group_size, device.max_work_item_sizes
        if math.prod(group) > most or any(g > limit for g, limit in zip(group, each, strict=False)):
            raise DeviceError(
                f"the local size {group} is too large: {device.name} allows {most} work-items "
                f"in a group, and {tuple(each)} along the axes"
            )
        required = tuple(kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device))
        if any(required) and (*group, 1, 1)[:3] != required:
            raise ValueError(f"{launch.kernel} requires the local size {required}, not {group}")
    given = sum(arg.nbytes for arg in launch.args if isinstance(arg, Local))
    needed = max(given, kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device))
    # NVIDIA counts a few bytes of its own, and itself refuses what does not fit.
    if needed > device.local_mem_size and (device.type & cl.device_type.CPU or given > device.local_mem_size):
        raise DeviceError(
            f"{launch.kernel} needs {needed:,} bytes of local memory; "
            f"{device.name} has {device.local_mem_size:,}"
        )
