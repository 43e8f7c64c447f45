"""A device with its limits, its built programs, and a queue for launches on host memory."""

import sqlite3
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Literal

import pyopencl as cl

from dualimpl.cl.bound import Bound
from dualimpl.cl.host import Host
from dualimpl.cl.source import self_contained, with_true_positions
from dualimpl.errors import BuildError, DeviceError
from dualimpl.launch import HostMemory, Launch, Program

_NVIDIA = 0x10DE
_WGMMA_PROBE = """
__kernel void probe(void) { asm volatile(".target sm_90a"); asm volatile("wgmma.fence.sync.aligned;"); }
"""
_BUILDING = threading.Lock()  # catch_warnings changes the whole process


def target_of(device: cl.Device) -> Literal["gpu", "nvidia", "cpu", "bifrost"]:
    """The plans that suit a device."""
    if device.type & cl.device_type.CPU:
        return "cpu"
    # The inline PTX needs Ampere or later, and NVIDIA's own compiler.
    is_nvidia = device.vendor_id == _NVIDIA and "cl_nv_device_attribute_query" in device.extensions
    if is_nvidia and device.compute_capability_major_nv >= 8:
        return "nvidia"
    return "bifrost" if "Mali-G" in device.name else "gpu"


class Device:
    """One device of one context. Any number of threads may use it."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context = context
        self.handle = device
        self.name = device.name.strip()
        self.extensions = frozenset(device.extensions.split())
        self.target = target_of(device)
        self.uses_ptx = self.target == "nvidia"
        self.has_slow_events = device.vendor_id == _NVIDIA
        self.work_group_size = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.local_bytes = device.local_mem_size
        self.compute_units = device.max_compute_units
        self.largest_buffer = device.max_mem_alloc_size
        self._compile = lru_cache(maxsize=512)(self._compile_text)

    @cached_property
    def queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, self.handle)

    @cached_property
    def host(self) -> Host:
        return Host(self.queue)

    @property
    def has_wgmma(self) -> bool:
        return self.uses_ptx and "-DDUALIMPL_WGMMA" in self._ptx_options

    def build(self, program: Program) -> cl.Program:
        """The built program. Files are read on every call; the compiler runs only if they changed."""
        if self.uses_ptx:
            program = replace(program, options=(*self._ptx_options, *program.options))
        with _BUILDING:
            return self._compile(*self_contained(program))

    @cached_property
    def _ptx_options(self) -> tuple[str, ...]:
        """The warp-group matrix instructions exist on Hopper alone, and not with every driver."""
        if (self.handle.compute_capability_major_nv, self.handle.compute_capability_minor_nv) == (9, 0):
            with _BUILDING, suppress(BuildError):
                self._compile(_WGMMA_PROBE, ())
                return "-DDUALIMPL_PTX", "-DDUALIMPL_WGMMA"
        return ("-DDUALIMPL_PTX",)

    def bind(self, launches: Sequence[Launch]) -> Bound:
        """Build the launches and set their scalars, so that only buffers remain to be given."""
        programs = {program: self.build(program) for program in {launch.program for launch in launches}}
        kernels = [_kernel(programs[launch.program], launch.kernel) for launch in launches]
        return Bound(self.handle, launches, kernels)

    def run(self, launches: Sequence[Launch], memory: HostMemory) -> None:
        """Run the launches in order on host memory, in place, and wait for them."""
        self.host.run(self.bind(launches), memory)

    def _compile_text(self, text: str, options: tuple[str, ...]) -> cl.Program:
        # Nobody is shown warnings, but PoCL would print their number.
        quiet = [] if "-Werror" in options else ["-w"]
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                program = cl.Program(self.context, text)
                program.build([*options, *quiet], [self.handle])
                return program
        except cl.Error as error:
            raise BuildError(_compiler_message(with_true_positions(str(error), text), self.name)) from None


def _compiler_message(message: str, device_name: str) -> str:
    """The build log out of pyopencl's message, or all of that if the log is empty."""
    log = message.partition(">:\n\n")[2].partition("\n(options:")[0].strip()
    return f"{log or message}\n(building for {device_name})"


def _kernel(program: cl.Program, name: str) -> cl.Kernel:
    names = [name for name in str(program.get_info(cl.program_info.KERNEL_NAMES)).split(";") if name]
    if name not in names:
        raise BuildError(f"no kernel named {name!r}; the source has {', '.join(names) or 'none'}")
    try:
        return cl.Kernel(program, name)
    except cl.Error as error:
        raise DeviceError(f"the device cannot load {name}: {error}") from None
    except (OSError, sqlite3.Error) as error:
        raise DeviceError(
            f"pyopencl cannot use its cache ({error}). Delete the folder `pytools` in your cache folder, "
            "or set PYOPENCL_NO_CACHE=1."
        ) from None


@lru_cache(maxsize=16)
def device_in(context: cl.Context, device: cl.Device) -> Device:
    return Device(context, device)


def device_of(queue: cl.CommandQueue) -> Device:
    """The Device behind anyone's queue."""
    return device_in(queue.context, queue.device)
