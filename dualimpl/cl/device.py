"""A device with its limits, its built programs, and a queue for launches on host memory."""

import sqlite3
import threading
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import pyopencl as cl

from dualimpl.cl import nvidia
from dualimpl.cl.bound import Bound
from dualimpl.cl.host import HostTransfers
from dualimpl.cl.profile import profile_of
from dualimpl.cl.signature import reported_signature
from dualimpl.cl.source import LIMITS, driver_source
from dualimpl.errors import BuildError, DeviceError
from dualimpl.frontend.includes import Snapshot
from dualimpl.launch import HostMemory, Launch, Program, Signature

KEPT_PROGRAMS = 512
POCL = "Portable Computing Language"

_NVIDIA = 0x10DE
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
        self.profile = profile_of(device)
        is_later_pocl = device.platform.name == POCL and not device.driver_version.startswith("3.")
        self._hides_images = is_later_pocl and self.profile.has_images
        self.target = target_of(device)
        self.uses_ptx = self.target == "nvidia"
        self.has_slow_events = device.vendor_id == _NVIDIA
        self.work_group_size = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.local_bytes = device.local_mem_size
        self.compute_units = device.max_compute_units
        self.largest_buffer = device.max_mem_alloc_size
        self._built: OrderedDict[tuple[Program, Path], tuple[list[Snapshot], cl.Program]] = OrderedDict()

    @cached_property
    def queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, self.handle)

    @cached_property
    def host(self) -> HostTransfers:
        return HostTransfers(self.queue)

    @cached_property
    def grants(self) -> nvidia.Grants:
        """What the card offers beyond OpenCL."""

        def compile_text(text: str, options: tuple[str, ...]) -> cl.Program:
            return self._compile([Snapshot(Program(text, options), LIMITS)])

        with _BUILDING:
            return nvidia.probe(self.queue, compile_text) if self.uses_ptx else nvidia.Grants()

    def build(self, program: Program) -> cl.Program:
        """The built program. The compiler runs again only if one of its files has changed."""
        key = program, Path.cwd()
        ptx_options = self.grants.options
        with _BUILDING:
            entry = self._built.pop(key, None)
            if entry is None or not all(map(Snapshot.is_current, entry[0])):
                snapshots = [
                    Snapshot(
                        replace(unit, options=(*ptx_options, *unit.options), profile=self.profile), LIMITS
                    )
                    for unit in program.units
                ]
                entry = snapshots, self._compile(snapshots)
            self._built[key] = entry
            if len(self._built) > KEPT_PROGRAMS:
                self._built.popitem(last=False)
            return entry[1]

    def bind(self, launches: Sequence[Launch]) -> Bound:
        """Build the launches and set their scalars, so that only buffers remain to be given."""
        programs = {program: self.build(program) for program in {launch.program for launch in launches}}
        kernels = [_kernel(programs[launch.program], launch.kernel) for launch in launches]
        return Bound(self.handle, launches, kernels)

    def signature(self, program: Program, kernel: str) -> Signature:
        """What the driver says that a kernel declares, for a source that only the driver can build."""
        built = self.build(replace(program, options=(*program.options, "-cl-kernel-arg-info")))
        return reported_signature(_kernel(built, kernel), self.handle)

    def run(self, launches: Sequence[Launch], memory: HostMemory) -> None:
        """Run the launches in order on host memory, in place, and wait for them."""
        self.host.run(self.bind(launches), memory)

    def _compile(self, snapshots: list[Snapshot]) -> cl.Program:
        programs = []
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                for snapshot in snapshots:
                    source = driver_source(snapshot, self._hides_images)
                    # Nobody is shown warnings, but PoCL would print their number.
                    options = [*source.options, *([] if "-Werror" in source.options else ["-w"])]
                    programs.append(program := cl.Program(self.context, source.text))
                    if len(snapshots) == 1:
                        program.build(options, [self.handle])
                        return program
                    program.compile(options, [self.handle])
                linked: cl.Program = cl.link_program(self.context, programs, devices=[self.handle])  # type: ignore[no-untyped-call]
                return linked
        except cl.Error as error:
            raise BuildError(_compiler_message(source.with_true_positions(str(error)), self.name)) from None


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
