"""What a process needs to know of a device that another process has opened."""

from dataclasses import dataclass

from dualimpl.cl.device import Device
from dualimpl.profiles import DeviceProfile


@dataclass(frozen=True, slots=True)
class DeviceFacts:
    name: str
    profile: DeviceProfile
    target: str
    uses_ptx: bool
    work_group_size: int
    memory_bytes: int


def facts_of(device: Device) -> DeviceFacts:
    return DeviceFacts(
        device.name,
        device.profile,
        device.target,
        device.uses_ptx,
        device.work_group_size,
        device.handle.global_mem_size,
    )
