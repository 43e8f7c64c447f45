"""The size of a real device's sub-groups. Some compilers choose it anew for each kernel and local size."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from dualimpl.cl.device import Device
from dualimpl.errors import BuildError
from dualimpl.launch import Program

_OFFERS = frozenset({"cl_khr_subgroups", "cl_intel_subgroups", "__opencl_c_subgroups"})


@dataclass(frozen=True, slots=True)
class SubGroupSize:
    """A question for a DeviceProcess, which remembers answers. `frozen` makes an edited source a new one."""

    program: Program
    frozen: Program
    folder: str  # the asker's current one, where source text finds its headers
    kernel: str
    local_size: tuple[int, ...]

    def __call__(self, device: Device) -> int | None:
        """None if the device does not say. If it cannot build the kernel, the launch will report that."""
        if _OFFERS.isdisjoint([*device.profile.extensions, *device.profile.features]):
            return None
        os.chdir(self.folder)
        wanted: Any = cl.kernel_sub_group_info.MAX_SUB_GROUP_SIZE_FOR_NDRANGE
        with suppress(BuildError, cl.Error):
            kernel = cl.Kernel(device.build(self.program), self.kernel)
            size: Any = kernel.get_sub_group_info(device.handle, wanted, self.local_size)
            return int(size)
        return None
