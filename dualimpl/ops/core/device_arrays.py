"""Operators on pyopencl arrays: no host copy, no wait, and little Python in a call that was seen before."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array, to_device

from dualimpl.cl import device_of, download, eventless
from dualimpl.cl.bound import Bound
from dualimpl.cl.transfer.pool import Pool, pool_of
from dualimpl.launch import Pointer
from dualimpl.ops.copy import copy
from dualimpl.ops.copy.mapping import Mapping
from dualimpl.ops.core.call import hardware_of, make_plan, validate
from dualimpl.ops.core.fallback import REFUSALS, fall_back
from dualimpl.ops.core.operation import Operation, Result, input_names
from dualimpl.ops.plan import Plan, Planner
from dualimpl.tensor import View

Description = tuple[Any, ...]
"""For each array in turn: a View's four fields, the size of its buffer, and its context."""

_FIELDS = 6
_SIZE = cl.mem_info.SIZE


@dataclass(frozen=True, slots=True)
class _Ready:
    plan: Plan
    bound: Bound
    enqueue_without_event: Callable[[Sequence[Any]], None] | None
    pool: Pool
    nbytes: int
    scratch: tuple[int, ...]
    template: eventless.Template  # of a result


def run(operation: Operation, inputs: Sequence[Array], out: Any, variant: str, target: str | None) -> Array:
    """Small calls spend most of their time here, so the usual case takes no step that it can do without."""
    operands = inputs if out is None else (*inputs, out)
    queue = inputs[0].queue
    if queue is None:
        queue = _queue_of(operands)
    buffers, description = _describe(operands)
    overlaps = out is not None and _overlaps(buffers)
    ready = _ready(type(operation), operation, len(inputs), overlaps, variant, target, queue, description)
    pool = ready.pool
    wait_for, borrowed = None, False
    for array in operands:
        allocator = array.allocator
        if allocator is pool:
            if "events" not in array.__dict__:  # To ask an eventless array would be to enqueue a marker.
                continue
        elif type(allocator) is Pool:
            borrowed = True
        if array.events:
            wait_for = (wait_for or []) + _pending(array.events, queue if pool.in_order else None)
    enqueue_without_event = None if wait_for or borrowed else ready.enqueue_without_event
    result: Array = out
    if out is None:
        data = pool.take(ready.nbytes)
        result = eventless.from_template(ready.template, data, enqueue_without_event is None)
        buffers.append(data)
    if ready.scratch:
        buffers += map(pool.take, ready.scratch)
    try:
        if enqueue_without_event:
            enqueue_without_event(buffers)
            return result
        event = ready.bound.enqueue(queue, buffers, wait_for or None)
    except REFUSALS as error:
        retry = partial(_run_afresh, operation, inputs, out, variant, target)
        return fall_back(device_of(queue), [ready.plan], error, retry)
    if out is None:
        result.events = [event]
    else:
        _supersede_events(out, event)
    if not pool.in_order:  # A later write to an input must be able to wait for this read.
        for array in inputs:
            _supersede_events(array, event)
    # Another queue's pool must not get a buffer back while this queue uses it. Nor may scratch be freed
    # early: behind a user event that is undefined, and it crashes NVIDIA's driver.
    if borrowed or (ready.scratch and (wait_for or not pool.in_order)):
        _hold_until(event, buffers)
    return result


def _run_afresh(*arguments: Any) -> Array:
    """Without the plans that were made before the device refused one, or while that was being mended."""
    _ready.cache_clear()
    try:
        return run(*arguments)
    finally:
        _ready.cache_clear()


def _hold_until(event: cl.Event, buffers: list[Any]) -> None:
    event.set_callback(cl.command_execution_status.COMPLETE, lambda _: buffers.clear())


def _pending(events: list[cl.Event], in_order: cl.CommandQueue | None) -> list[cl.Event]:
    """The events that a launch must name: a queue that runs in order waits for its own unasked.

    Complete ones leave the list, as they do in `Array.finish`, so that weights are not asked again.
    """
    pending = []
    for event in events.copy():
        status = event.command_execution_status
        if status == cl.command_execution_status.COMPLETE:
            with suppress(ValueError):  # Another thread was first.
                events.remove(event)
        elif status < 0 or in_order is None or event.command_queue != in_order:
            pending.append(event)
    return pending


def _supersede_events(array: Array, event: cl.Event) -> None:
    """`event` follows the array's others, so it stands for them. `add_event` would block on a long list.

    An event that guards host memory stays while it is pending, since dropping it waits for it.
    """
    guards = [
        old for old in array.events if isinstance(old, cl.NannyEvent) and old.command_execution_status > 0
    ]
    array.events[:] = [*guards, event]


def _describe(operands: Sequence[Any]) -> tuple[list[Any], Description]:
    """The operands' buffers, and all else that a plan depends on."""
    buffers = []
    description: Description = ()
    try:
        for a in operands:
            buffers.append(data := a.base_data)
            nbytes = data.get_info(_SIZE) if type(data) is cl.Buffer else 0 if data is None else data.size
            description += (a.dtype, a.shape, a.strides, a.offset, nbytes, a.context)
    except AttributeError:
        raise _not_on_device(operands) from None
    return buffers, description


def _not_on_device(operands: Sequence[Any]) -> TypeError:
    kinds = ", ".join(
        f"{type(a).__module__}.{type(a).__name__}" for a in operands if not isinstance(a, Array)
    )
    return TypeError(f"x is on a device, so the other arrays must be pyopencl arrays too, not {kinds}")


def _queue_of(operands: Sequence[Any]) -> cl.CommandQueue:
    for array in operands:
        if queue := getattr(array, "queue", None):
            return queue  # type: ignore[no-any-return]
    raise ValueError("x has no queue: give it one with x.with_queue(queue)")


def _views(description: Description, names: Sequence[str], context: cl.Context) -> list[View]:
    """The views of the named inputs and perhaps an output, once they are known to be sound."""
    views = []
    for name, at in zip((*names, "out"), range(0, len(description), _FIELDS), strict=False):
        dtype, shape, strides, offset, nbytes, own_context = description[at : at + _FIELDS]
        view = View(dtype, tuple(map(int, shape)), tuple(map(int, strides)), int(offset))
        if own_context != context:
            raise ValueError(f"{name} belongs to another OpenCL context than the queue of x")
        first, end = view.span()
        if view.size and (first < 0 or end > nbytes or min(shape, default=0) < 0):
            raise ValueError(
                f"{name} leaves its buffer: shape {shape} with strides {strides} takes bytes {first} to "
                f"{end} of {nbytes} (pyopencl makes such a view from an empty slice like x[3:1])"
            )
        views.append(view)
    return views


@lru_cache(maxsize=4096)
def _ready(
    kind: type[Operation],  # Operations of different kinds may be equal tuples.
    operation: Operation,
    count: int,
    overlaps: bool,
    variant: str,
    target: str | None,
    queue: cl.CommandQueue,
    description: Description,
) -> _Ready:
    views = _views(description, input_names(kind, count), queue.context)
    inputs, out = tuple(views[:count]), views[count] if views[count:] else None
    dense = validate(operation, inputs, out, variant, target)
    device = device_of(queue)
    plan = make_plan(operation, inputs, out or dense, overlaps, variant, hardware_of(device, target))
    try:
        bound = device.bind(plan.launches)
    except REFUSALS as error:
        retry = partial(
            _ready.__wrapped__, kind, operation, count, overlaps, variant, target, queue, description
        )
        return fall_back(device, [plan], error, retry)
    saves_event = out is None and device.has_slow_events and eventless.suits(queue)
    pool = pool_of(queue)
    enqueue = bound.without_events(queue) if saves_event else None
    return _Ready(plan, bound, enqueue, pool, dense.span()[1], plan.scratch, eventless.template(dense, pool))


def _overlaps(buffers: Sequence[Any]) -> bool:
    """Whether the last buffer lies in the same allocation as another. Even disjoint parts of one count."""
    *others, last = map(_allocation, buffers)
    return last in others


def _allocation(data: Any) -> int | None:
    """Tells allocations apart. All that live at a host address are taken to be one, as they may be."""
    if data is None:
        return None
    if not isinstance(data, cl.MemoryObjectHolder) or data.flags & cl.mem_flags.USE_HOST_PTR:
        return 0
    parent: Any = data.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    return int((data if parent is None else parent).int_ptr)


def host_copies(
    inputs: Sequence[Array], names: Sequence[str], out: Array | None
) -> list[NDArray[Any] | None]:
    """Copies of the inputs with the same strides, and then one of `out`, or None."""
    operands = inputs if out is None else (*inputs, out)
    queue = _queue_of(operands)
    _views(_describe(operands)[1], names, queue.context)  # raises what a call on the device would
    copies = download(operands, queue)
    return [*copies] if out is not None else [*copies, None]


class _Identity(NamedTuple):
    """Copies an array, so that a result can reach an `out` of any strides."""

    @property
    def takes_views(self) -> bool:
        return True

    def result(self, x: View) -> Result:
        return x.shape, x.dtype

    def reference(self, x: NDArray[Any]) -> NDArray[Any]:
        return x

    def launch(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        copy(planner, x, Mapping.of(x.view), out)


def upload(result: NDArray[Any], inputs: Sequence[Array], out: Array | None) -> Array:
    """A host result as a device array, in `out` if that is given."""
    array = to_device(_queue_of([*inputs, out]), np.asarray(result, order="C"))
    return array if out is None else run(_Identity(), [array], out, "tuned", None)
