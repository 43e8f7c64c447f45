"""The platform and its one device."""

import time

from dualimpl.driver.api.device_answers import device_answers, packed_version, versioned
from dualimpl.driver.api.registry import Device, Platform, Query, Uint, call, query, text, uints, words
from dualimpl.driver.constants import (
    DEVICE_TYPE_ALL,
    DEVICE_TYPE_CUSTOM,
    Status,
)
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Refused, require
from dualimpl.driver.shim.calls import CALLS

_EXTENSION_FUNCTIONS = {
    call.name.encode(): number
    for number, call in enumerate(CALLS)
    if call and call.name in ("clIcdGetPlatformIDsKHR", "clGetKernelSubGroupInfoKHR", "clGetPlatformInfo")
}


def device_of_type(host: Host, wanted: int) -> int:
    """The device is listed as a GPU, since some programs discard CPUs.

    A program that asks only for another type gets a second handle to it, which reports that type.
    """
    is_valid = 0 < wanted < 2 * DEVICE_TYPE_CUSTOM or wanted & DEVICE_TYPE_ALL == DEVICE_TYPE_ALL
    require(is_valid, Status.INVALID_DEVICE_TYPE, f"{wanted:#x} is no type of device")
    require(wanted != DEVICE_TYPE_CUSTOM, Status.DEVICE_NOT_FOUND, "")
    types = host.process.device_types
    return next((handle for handle in types if types[handle] & wanted), min(types))


def _list_one(host: Host, handle: int, capacity: int, destination: int, count_destination: int) -> None:
    is_valid = capacity if destination else count_destination
    require(is_valid, Status.INVALID_VALUE, "there is no room for an answer")
    host.write(destination, words(handle))
    host.write(count_destination, uints(1))


@call
def clGetPlatformIDs(host: Host, capacity: Uint, destination: int, count: int) -> None:
    _list_one(host, host.process.platform_handle, capacity, destination, count)


@call
def clIcdGetPlatformIDsKHR(host: Host, capacity: Uint, destination: int, count: int) -> None:
    clGetPlatformIDs(host, capacity, destination, count)


@call
def clGetDeviceIDs(
    host: Host, platform: Platform, kind: int, capacity: Uint, destination: int, count: int
) -> None:
    host.write(count, uints(0))
    _list_one(host, device_of_type(host, kind), capacity, destination, count)


@call
def clGetExtensionFunctionAddress(host: Host, name: int) -> int:
    number = _EXTENSION_FUNCTIONS.get(host.read_string(name))
    return 0 if number is None else host.read_words(host.process.dispatch + 8 * number, 1)[0]


@call
def clGetExtensionFunctionAddressForPlatform(host: Host, platform: int, name: int) -> int:
    return clGetExtensionFunctionAddress(host, name) if platform == host.process.platform_handle else 0


@call
def clRetainDevice(host: Host, device: Device) -> None:
    """A root device is not counted."""


@call
def clReleaseDevice(host: Host, device: Device) -> None:
    """A root device is not counted."""


@call
def clCreateSubDevices(
    host: Host, device: Device, properties: int, capacity: Uint, devices: int, count: int
) -> None:
    raise Refused(Status.INVALID_VALUE, "this device cannot be partitioned")


@call
def clGetHostTimer(host: Host, device: Device, destination: int) -> None:
    clGetDeviceAndHostTimer(host, device, destination, destination)


@call
def clGetDeviceAndHostTimer(host: Host, device: Device, device_time: int, host_time: int) -> None:
    require(device_time and host_time, Status.INVALID_VALUE, "there is no room for an answer")
    now = words(time.monotonic_ns())
    host.write(device_time, now)
    host.write(host_time, now)


@query
def clGetPlatformInfo(host: Host, platform: Platform, name: Query) -> bytes | None:
    return {
        "PLATFORM_PROFILE": text("FULL_PROFILE"),
        "PLATFORM_VERSION": text("OpenCL 3.0 dualimpl"),
        "PLATFORM_NUMERIC_VERSION": uints(packed_version(300)),
        "PLATFORM_NAME": text("dualimpl"),
        "PLATFORM_VENDOR": text("dualimpl"),
        "PLATFORM_EXTENSIONS": text("cl_khr_icd"),
        "PLATFORM_EXTENSIONS_WITH_VERSION": versioned([("cl_khr_icd", 100)]),
        "PLATFORM_HOST_TIMER_RESOLUTION": words(1),
        "PLATFORM_ICD_SUFFIX_KHR": text("DUALIMPL"),
    }.get(name)


@query
def clGetDeviceInfo(host: Host, device: Device, name: Query) -> bytes | None:
    if name == "DEVICE_TYPE":
        return words(host.process.device_types[device])
    if name == "DEVICE_PLATFORM":
        return words(host.process.platform_handle)
    return (
        device_answers(host.process.device).get(name.removeprefix("DEVICE_"))
        if name.startswith("DEVICE_")
        else None
    )
