"""Contexts and command queues."""

from collections.abc import Collection

from dualimpl.driver.api.devices import device_of_type
from dualimpl.driver.api.registry import (
    Device,
    Query,
    Uint,
    call,
    check_callback,
    check_device,
    counted,
    creates,
    query,
    uints,
    words,
)
from dualimpl.driver.commands import Queue
from dualimpl.driver.constants import QUEUE_ON_DEVICE, QUEUE_ON_DEVICE_DEFAULT, QUEUE_OUT_OF_ORDER, Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Refused, require

_CONTEXT_PLATFORM, _CONTEXT_INTEROP_USER_SYNC = 0x1084, 0x1085
_QUEUE_PROPERTIES, _QUEUE_SIZE = 0x1093, 0x1094

counted(Context, "Context")
counted(Queue, "CommandQueue")


def property_values(properties: tuple[int, ...], known: Collection[int], status: Status) -> dict[int, int]:
    values = dict(zip(properties[:-1:2], properties[1::2], strict=True))
    require(len(values) == len(properties) // 2, status, "a property is given twice")
    for key in values:
        require(key in known, status, f"this device has no property {key:#x}")
    return values


@creates
def clCreateContext(
    host: Host, properties: int, count: Uint, devices: int, notify: int, data: int
) -> Context:
    require(count and devices, Status.INVALID_VALUE, "no device was given")
    handles = [check_device(host, handle) for handle in host.read_words(devices, count)]
    return _context(host, handles[0], properties, notify, data)


@creates
def clCreateContextFromType(host: Host, properties: int, device_type: int, notify: int, data: int) -> Context:
    return _context(host, device_of_type(host, device_type), properties, notify, data)


def _context(host: Host, device: int, pointer: int, notify: int, data: int) -> Context:
    check_callback(notify, data)
    properties, platform = host.read_properties(pointer), host.process.platform_handle
    values = property_values(
        properties, (_CONTEXT_PLATFORM, _CONTEXT_INTEROP_USER_SYNC), Status.INVALID_PROPERTY
    )
    require(
        values.get(_CONTEXT_PLATFORM, platform) == platform, Status.INVALID_PLATFORM, "that is not a platform"
    )
    require(
        values.get(_CONTEXT_INTEROP_USER_SYNC, 0) in (0, 1),
        Status.INVALID_PROPERTY,
        "it must be true or false",
    )
    return Context(host, device, properties)


@query
def clGetContextInfo(host: Host, context: Context, name: Query) -> bytes | None:
    return {
        "CONTEXT_REFERENCE_COUNT": uints(context.references),
        "CONTEXT_DEVICES": words(context.device),
        "CONTEXT_PROPERTIES": words(*context.properties),
        "CONTEXT_NUM_DEVICES": uints(1),
    }.get(name)


@call
def clSetContextDestructorCallback(host: Host, context: Context, function: int, data: int) -> None:
    require(function, Status.INVALID_VALUE, "the callback is null")
    context.destructors.append((function, data))


@creates
def clCreateCommandQueue(host: Host, context: Context, device: Device, flags: int) -> Queue:
    require(flags < QUEUE_ON_DEVICE, Status.INVALID_VALUE, f"{flags:#x} has unknown properties")
    return Queue(host, context, flags, ())


@creates
def clCreateCommandQueueWithProperties(host: Host, context: Context, device: Device, pointer: int) -> Queue:
    properties = host.read_properties(pointer)
    values = property_values(properties, (_QUEUE_PROPERTIES, _QUEUE_SIZE), Status.INVALID_VALUE)
    flags = values.get(_QUEUE_PROPERTIES, 0)
    require(flags < 2 * QUEUE_ON_DEVICE_DEFAULT, Status.INVALID_VALUE, f"{flags:#x} has unknown properties")
    if flags & QUEUE_ON_DEVICE:
        require(
            flags & QUEUE_OUT_OF_ORDER, Status.INVALID_VALUE, "a queue on the device must be out of order"
        )
        raise Refused(Status.INVALID_QUEUE_PROPERTIES, "the simulator has no queues on the device")
    on_host = not flags & QUEUE_ON_DEVICE_DEFAULT and _QUEUE_SIZE not in values
    require(on_host, Status.INVALID_VALUE, "only a queue on the device has a size, or can be the default")
    return Queue(host, context, flags, properties)


@query
def clGetCommandQueueInfo(host: Host, queue: Queue, name: Query) -> bytes | None:
    require(name != "QUEUE_SIZE", Status.INVALID_COMMAND_QUEUE, "only a queue on the device has a size")
    return {
        "QUEUE_CONTEXT": words(queue.context.handle),
        "QUEUE_DEVICE": words(queue.context.device),
        "QUEUE_REFERENCE_COUNT": uints(queue.references),
        "QUEUE_PROPERTIES": words(queue.flags),
        "QUEUE_PROPERTIES_ARRAY": words(*queue.properties),
        "QUEUE_DEVICE_DEFAULT": words(0),
    }.get(name)


@call
def clFlush(host: Host, queue: Queue) -> None:
    """No command waits for a flush."""


@call
def clFinish(host: Host, queue: Queue) -> None:
    queue.finish(host)
