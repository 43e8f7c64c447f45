"""Events, markers and barriers."""

from dualimpl.driver.api.registry import (
    Int,
    Query,
    Uint,
    Work,
    call,
    counted,
    creates,
    enqueue,
    enqueues,
    query,
    uints,
    words,
)
from dualimpl.driver.commands import Command, EventObject, Queue
from dualimpl.driver.constants import COMMAND_TYPES, COMPLETE, QUEUE_PROFILING, SUBMITTED, Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, require

counted(EventObject, "Event")


@creates
def clCreateUserEvent(host: Host, context: Context) -> EventObject:
    return EventObject(host, context, Command(host, "a user event", COMMAND_TYPES["USER"], None))


@call
def clSetUserEventStatus(host: Host, event: EventObject, status: Int) -> None:
    require(not event.command.queue, Status.INVALID_EVENT, "that is not a user event")
    require(status <= COMPLETE, Status.INVALID_VALUE, "the status must be CL_COMPLETE or negative")
    require(event.command.status > COMPLETE, Status.INVALID_OPERATION, "its status was set before")
    event.command.end_user_event(host, status)


@call
def clSetEventCallback(host: Host, event: EventObject, status: Int, function: int, data: int) -> None:
    require(function and COMPLETE <= status <= SUBMITTED, Status.INVALID_VALUE, "no such callback can be set")
    event.holds += 1
    event.command.callbacks.append((status, function, event.handle, data))
    event.command.call_back(host)


@call
def clWaitForEvents(host: Host, count: Uint, pointer: int) -> None:
    succeeded = [event.command.wait(host) for event in _events(host, count, pointer)]
    require(all(succeeded), Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "an event has failed")


def _events(host: Host, count: int, pointer: int) -> list[EventObject]:
    require(count and pointer, Status.INVALID_VALUE, "no event was given")
    events = [host.process.handles.find(handle, EventObject) for handle in host.read_words(pointer, count)]
    require(
        len({event.context for event in events}) == 1, Status.INVALID_CONTEXT, "the events' contexts differ"
    )
    return events


@query
def clGetEventInfo(host: Host, event: EventObject, name: Query) -> bytes | None:
    command = event.command
    if name == "EVENT_COMMAND_EXECUTION_STATUS":
        if command.status <= COMPLETE:
            command.moment.tell_host()
        return uints(command.status)
    return {
        "EVENT_COMMAND_QUEUE": words(command.queue.handle if command.queue else 0),
        "EVENT_COMMAND_TYPE": uints(command.type),
        "EVENT_REFERENCE_COUNT": uints(event.references),
        "EVENT_CONTEXT": words(event.context.handle),
    }.get(name)


@query
def clGetEventProfilingInfo(host: Host, event: EventObject, name: Query) -> bytes | None:
    command = event.command
    is_timed = command.queue and command.queue.flags & QUEUE_PROFILING and command.status == COMPLETE
    require(is_timed, Status.PROFILING_INFO_NOT_AVAILABLE, "it has no times")
    command.moment.tell_host()
    queued, started, ended = command.times
    return {
        "PROFILING_COMMAND_QUEUED": words(queued),
        "PROFILING_COMMAND_SUBMIT": words(queued),
        "PROFILING_COMMAND_START": words(started),
        "PROFILING_COMMAND_END": words(ended),
        "PROFILING_COMMAND_COMPLETE": words(ended),
    }.get(name)


@enqueues("MARKER")
def clEnqueueMarkerWithWaitList(host: Host, queue: Queue) -> Work:
    return Work()


@enqueues("BARRIER")
def clEnqueueBarrierWithWaitList(host: Host, queue: Queue) -> Work:
    return Work()


@call
def clEnqueueMarker(host: Host, queue: Queue, event: int) -> None:
    require(event, Status.INVALID_VALUE, "a marker needs a place for its event")
    enqueue(host, queue, "clEnqueueMarker", "MARKER", Work(), (), event)


@call
def clEnqueueBarrier(host: Host, queue: Queue) -> None:
    enqueue(host, queue, "clEnqueueBarrier", "BARRIER", Work(), (), 0)


@call
def clEnqueueWaitForEvents(host: Host, queue: Queue, count: Uint, pointer: int) -> None:
    events = _events(host, count, pointer)
    work, wait_list = Work(uses=events), [event.command for event in events]
    enqueue(host, queue, "clEnqueueWaitForEvents", "BARRIER", work, wait_list, 0)
