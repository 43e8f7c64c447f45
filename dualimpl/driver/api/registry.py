"""Turns a Python function into an OpenCL function.

Its parameters are the host and then the call's arguments, each converted as its annotation says. A decorator
takes care of the arguments that a whole family of calls ends with:

    @call      none                           returns nothing, and raises Refused for an error code
    @creates   errcode_ret                    returns the new object
    @query     size, value, size_ret          returns the answer's bytes, or None if there is no such query
    @enqueues  count, wait list, event        returns the Work to do; a map also ends with errcode_ret
"""

import inspect
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NewType, TypeVar

from dualimpl.driver.commands import Action, Command, EventObject, Queue
from dualimpl.driver.constants import COMMAND_TYPES, QUERIES, Status
from dualimpl.driver.host import WORD, Host
from dualimpl.driver.objects import Context, Object, Refused, require

Uint = NewType("Uint", int)  # 32 bits. The rest of its register is rubbish.
Int = NewType("Int", int)
Query = NewType("Query", str)  # a name from QUERIES, or empty
Platform = NewType("Platform", int)
Device = NewType("Device", int)

Words = tuple[int, ...]
F = TypeVar("F", bound=Callable[..., Any])

_INT = struct.Struct("<i")
_SUCCESS = _INT.pack(0)


@dataclass(frozen=True, slots=True)
class ApiFunction:
    """`invoke` returns the call's result. With `returns_pointer`, errors go to the last argument instead."""

    invoke: Callable[[Host, Words], int]
    arguments: int
    returns_pointer: bool = False


@dataclass(slots=True)
class Work:
    """What a command does once its turn comes. It keeps `uses` alive until then."""

    action: Action | None = None
    uses: Sequence[Any] = ()
    blocking: int = False
    result: int = 0
    kernel: str | None = None


FUNCTIONS: dict[str, ApiFunction] = {}


def call(function: F) -> F:
    bound, count = _bind(function)
    FUNCTIONS[function.__name__] = ApiFunction(lambda host, words: bound(host, words) or 0, count)
    return function


def creates(function: F) -> F:
    bound, count = _bind(function)

    def invoke(host: Host, words: Words) -> int:
        handle: int = bound(host, words).handle
        host.write(words[-1], _SUCCESS)
        return handle

    FUNCTIONS[function.__name__] = ApiFunction(invoke, count + 1, returns_pointer=True)
    return function


def query(function: F) -> F:
    bound, count = _bind(function)

    def invoke(host: Host, words: Words) -> int:
        answer(host, bound(host, words), *words[-3:])
        return 0

    FUNCTIONS[function.__name__] = ApiFunction(invoke, count + 3)
    return function


def answer(host: Host, value: bytes | None, capacity: int, destination: int, size_destination: int) -> None:
    if value is None:
        raise Refused(Status.INVALID_VALUE, "there is no such query")
    require(not destination or capacity >= len(value), Status.INVALID_VALUE, "the answer does not fit")
    host.write(destination, value)
    host.write(size_destination, WORD.pack(len(value)))


def enqueues(type_name: str, maps: bool = False) -> Callable[[F], F]:
    """The function's first parameter after the host is the queue."""

    def register(function: F) -> F:
        bound, count = _bind(function)

        def invoke(host: Host, words: Words) -> int:
            queue = host.process.handles.find(words[0], Queue)
            wait_list = read_wait_list(host, queue.context, words[count] & 0xFFFFFFFF, words[count + 1])
            work: Work = bound(host, words)
            enqueue(host, queue, function.__name__, type_name, work, wait_list, words[count + 2])
            if maps:
                host.write(words[-1], _SUCCESS)
            return work.result

        FUNCTIONS[function.__name__] = ApiFunction(invoke, count + 3 + maps, returns_pointer=maps)
        return function

    return register


def enqueue(
    host: Host, queue: Queue, name: str, type_name: str, work: Work, wait_list: Sequence[Command], event: int
) -> None:
    for used in work.uses:
        if used.context is not queue.context:
            raise Refused(Status.INVALID_CONTEXT, f"the {used.noun} and the queue have different contexts")
    command = Command(host, name, COMMAND_TYPES[type_name], queue)
    command.action, command.kernel, command.wait_list = work.action, work.kernel, wait_list
    command.held = [queue, *work.uses]
    follows_all = type_name in ("MARKER", "BARRIER") and not wait_list
    queue.submit(host, command, follows_all, is_barrier=type_name == "BARRIER")
    if work.blocking and not command.wait(host):
        raise Refused(
            Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "an event in its wait list has failed"
        )
    if event:
        host.write(event, WORD.pack(EventObject(host, queue.context, command).handle))


def read_wait_list(host: Host, context: Context, count: int, pointer: int) -> list[Command]:
    if not count and not pointer:
        return []
    invalid = Status.INVALID_EVENT_WAIT_LIST
    require(count and pointer, invalid, "a wait list and its length must both be given, or neither")
    events = [
        host.process.handles.find(handle, EventObject, invalid) for handle in host.read_words(pointer, count)
    ]
    require(
        all(event.context is context for event in events),
        Status.INVALID_CONTEXT,
        "an event is of another context",
    )
    return [event.command for event in events]


def counted(kind: type[Object], name: str) -> None:
    """Add clRetainNAME and clReleaseNAME."""

    def retain(host: Host, words: Words) -> int:
        host.process.handles.find(words[0], kind).references += 1
        return 0

    def release(host: Host, words: Words) -> int:
        host.process.handles.find(words[0], kind).release(host)
        return 0

    FUNCTIONS[f"clRetain{name}"], FUNCTIONS[f"clRelease{name}"] = (
        ApiFunction(retain, 1),
        ApiFunction(release, 1),
    )


def check_callback(function: int, data: int) -> None:
    require(function or not data, Status.INVALID_VALUE, "user data was given without a callback")


def check_device(host: Host, handle: int) -> int:
    require(handle in host.process.device_types, Status.INVALID_DEVICE, "that is not a device")
    return handle


def check_platform(host: Host, handle: int) -> int:
    require(handle in (0, host.process.platform_handle), Status.INVALID_PLATFORM, "that is not a platform")
    return handle


def uints(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *(value & 0xFFFFFFFF for value in values))


def words(*values: int) -> bytes:
    """Sizes, handles and bit fields."""
    return struct.pack(f"<{len(values)}Q", *values)


def text(value: str) -> bytes:
    return value.encode(errors="surrogateescape") + b"\0"


_CONVERTERS: dict[object, Callable[[Host, int], Any]] = {
    Uint: lambda host, word: word & 0xFFFFFFFF,
    Int: lambda host, word: ((word & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000,
    Query: lambda host, word: QUERIES.get(word & 0xFFFFFFFF, ""),
    Platform: check_platform,
    Device: check_device,
}


def _converter(kind: Any) -> Callable[[Host, int], Any]:
    return _CONVERTERS.get(kind) or (lambda host, word: host.process.handles.find(word, kind))


def _bind(function: Callable[..., Any]) -> tuple[Callable[[Host, Words], Any], int]:
    """The function as one of raw words, and how many of them it takes."""
    _, *kinds = (kind for name, kind in inspect.get_annotations(function).items() if name != "return")
    conversions = [(place, _converter(kind)) for place, kind in enumerate(kinds) if kind is not int]
    count = len(kinds)

    def bound(host: Host, words: Words) -> Any:
        arguments = list(words[:count])
        for place, convert in conversions:
            arguments[place] = convert(host, words[place])
        return function(host, *arguments)

    return bound, count
