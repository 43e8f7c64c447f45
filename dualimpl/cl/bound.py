"""Launches that are built, checked against the device's limits, and lack only their buffers."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from dualimpl.cl import eventless
from dualimpl.cl.events import flush_others
from dualimpl.cl.images import sampler_of
from dualimpl.cl.profile import profile_of
from dualimpl.cl.transfer.pool import release_memory
from dualimpl.errors import DeviceError, LaunchRefused
from dualimpl.frontend.rules import require_fit, validate_range
from dualimpl.images import Sampler
from dualimpl.launch import Launch, Local, Pointer, Signature

_NULL = bytes(ctypes.sizeof(ctypes.c_void_p))  # a null buffer; before 2026.1.3, pyopencl refuses None


class Bound:
    """Each launch has a kernel object of its own, which keeps the scalars from call to call."""

    def __init__(self, device: cl.Device, launches: Sequence[Launch], kernels: Sequence[cl.Kernel]) -> None:
        self.pointers = [arg for launch in launches for arg in launch.args if isinstance(arg, Pointer)]
        # The executor appends a memory object for each of these to the numbered buffers.
        self.windows = list(
            dict.fromkeys(pointer for pointer in self.pointers if pointer.start or pointer.image)
        )
        self._samplers: list[cl.Sampler] = []  # A kernel does not keep its arguments alive.
        self._lock = threading.Lock()
        self._steps = []
        for launch, kernel in zip(launches, kernels, strict=True):
            self._samplers += _set_scalars(launch, kernel)
            _check_limits(launch, kernel, device)
            slots = [(i, self._slot(arg)) for i, arg in enumerate(launch.args) if isinstance(arg, Pointer)]
            if all(launch.global_size):  # Before OpenCL 2.1 an empty range is an error.
                self._steps.append((launch, kernel, slots))

    def _slot(self, pointer: Pointer) -> int:
        if pointer not in self.windows:
            return pointer.buffer
        return self.windows.index(pointer) - len(self.windows)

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


def _set_scalars(launch: Launch, kernel: cl.Kernel) -> list[cl.Sampler]:
    """Set every argument that is no Pointer, and return the samplers that this took."""
    samplers = []
    if len(launch.args) != kernel.num_args:
        raise TypeError(f"{launch.kernel} takes {kernel.num_args} arguments, not {len(launch.args)}")
    for index, arg in enumerate(launch.args):
        try:
            if isinstance(arg, Local):
                kernel.set_arg(index, cl.LocalMemory(arg.nbytes))  # type: ignore[arg-type]
            elif isinstance(arg, Sampler):
                samplers.append(sampler_of(kernel.context, arg))
                kernel.set_arg(index, samplers[-1])
            elif not isinstance(arg, Pointer):
                kernel.set_arg(index, _NULL if arg is None else arg.tobytes())
        except cl.Error as error:
            raise DeviceError(f"the device refused argument {index} of {launch.kernel}: {error}") from None
    return samplers


def _check_limits(launch: Launch, kernel: cl.Kernel, device: cl.Device) -> None:
    """Name the rule or limit that a launch breaks. Drivers give a bare code, and PoCL may abort."""
    info: Any = cl.kernel_work_group_info
    x, y, z = kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device)
    own_bytes = 0
    if device.type & cl.device_type.CPU:  # A GPU may grant more than it reports, and itself refuses too much.
        given = sum(arg.nbytes for arg in launch.args if isinstance(arg, Local))
        own_bytes = max(kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device) - given, 0)
    signature, profile = Signature((), (x, y, z) if x else None, local_bytes=own_bytes), profile_of(device)
    validate_range(launch, signature, profile)
    if max(launch.global_size) + max(launch.global_offset or (0,)) >= 1 << device.address_bits:
        raise LaunchRefused(
            f"the global size {launch.global_size} is too large for a {device.address_bits}-bit device"
        )
    # NVIDIA reports a work-group size of 256 for every kernel, so only the device's limit is held.
    require_fit(launch, signature, profile)
