"""Sees every kernel launch that goes through pyopencl. All use of pyopencl's private names is here."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import pyopencl as cl
import pyopencl.characterize
from pyopencl import _cl

_ARGUMENTS = "_dualimpl_arguments"


@dataclass(frozen=True, slots=True)
class Enqueued:
    """A launch that is about to reach the driver. A by-value argument is its bytes."""

    queue: cl.CommandQueue
    kernel: cl.Kernel
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    global_offset: tuple[int, ...] | None
    wait_for: list[cl.Event]
    arguments: dict[int, Any]
    may_block: bool  # a user event is open, so waiting for the queue might never end


@contextmanager
def intercepting(observe: Callable[[Enqueued], None]) -> Iterator[None]:
    """Call `observe` before each launch. If it raises, the launch does not happen."""
    enqueue: Callable[..., cl.Event] = _cl.enqueue_nd_range_kernel
    user_events: list[cl.Event] = []

    class UserEvent(cl.UserEvent):
        def __init__(self, context: cl.Context) -> None:
            super().__init__(context)
            user_events.append(self)

    def enqueue_nd_range_kernel(
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> Any:
        sizes = _sizes(global_work_size, local_work_size, global_work_offset, g_times_l)
        events = list(wait_for or ())
        user_events[:] = [event for event in user_events if event.command_execution_status > 0]
        observe(Enqueued(queue, kernel, *sizes, events, vars(kernel).get(_ARGUMENTS, {}), bool(user_events)))
        return enqueue(queue, kernel, *sizes, events, False, allow_empty_ndrange)

    with ExitStack() as patches:
        for module in (cl, _cl):
            patches.enter_context(patch.object(module, "enqueue_nd_range_kernel", enqueue_nd_range_kernel))
        patches.enter_context(patch.object(cl, "UserEvent", UserEvent))
        for name, decode in _SETTERS.items():
            patches.enter_context(patch.object(cl.Kernel, name, _recording(getattr(cl.Kernel, name), decode)))
        # Otherwise pyopencl loads binaries from its own cache, and the program has no source to replay.
        patches.enter_context(patch.object(pyopencl.characterize, "has_src_build_cache", lambda device: True))
        yield


def _sizes(
    global_size: Sequence[int],
    local_size: Sequence[int] | None,
    offset: Sequence[int] | None,
    in_groups: bool,
) -> tuple[Any, Any, Any]:
    """The global size, local size and offset, counted in work-items."""
    size, group, start = (None if n is None else tuple(n) for n in (global_size, local_size, offset))
    if in_groups and size and group:
        rank = max(len(size), len(group))
        size, group = (*size, 1, 1)[:rank], (*group, 1, 1)[:rank]
        size = tuple(n * g for n, g in zip(size, group, strict=True))
        start = start and tuple(n * g for n, g in zip(start, group, strict=True))
    return size, group, start


def _recording(setter: Callable[..., None], decode: Callable[..., dict[int, Any]]) -> Callable[..., None]:
    def set_and_record(kernel: Any, *args: Any, **kwargs: Any) -> None:
        setter(kernel, *args, **kwargs)
        vars(kernel).setdefault(_ARGUMENTS, {}).update(decode(*args, **kwargs))

    return set_and_record


def _one(arg_index: int, arg: Any) -> dict[int, Any]:
    """Values are copied now, as the driver copies them."""
    try:
        return {arg_index: memoryview(arg).tobytes()}
    except TypeError:
        return {arg_index: arg}


def _pairs(flat: tuple[Any, ...]) -> dict[int, Any]:
    return {index: _one(index, arg)[index] for index, arg in zip(flat[::2], flat[1::2], strict=True)}


def _packed(flat: tuple[Any, ...]) -> dict[int, Any]:
    return {index: _pack(code.decode(), value) for index, code, value in zip(*[iter(flat)] * 3, strict=True)}


def _pack(code: str, value: Any) -> bytes:
    return bytes([int(value) % 256]) if code in "cbB" else struct.pack(code, value)  # pyopencl wraps chars


_SETTERS: dict[str, Callable[..., dict[int, Any]]] = {
    "set_arg": _one,
    "_set_arg_multi": _pairs,
    "_set_arg_buf_multi": _pairs,
    "_set_arg_buf_pack_multi": _packed,
}
