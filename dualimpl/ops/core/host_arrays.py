"""Operators on NumPy arrays, in the simulator and on the default device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.errors import KernelFault
from dualimpl.ops.core.call import (
    OperatorCall,
    buffer_of,
    hardware_of,
    make_plan,
    place,
    validate,
    validate_options,
    view_of,
)
from dualimpl.ops.core.fallback import REFUSALS, Builds, fall_back, refused_by
from dualimpl.ops.core.operation import Operation
from dualimpl.ops.plan import ALIGNMENT, Hardware, Plan, is_dense, transposed
from dualimpl.tensor import Bytes, View

if TYPE_CHECKING:
    from types import ModuleType

    from dualimpl.cl import Device
    from dualimpl.cl.bound import Bound


@dataclass(frozen=True, slots=True, eq=False)
class _Call:
    """A valid call without its data. The sizes are those of the buffers around the arrays."""

    operation: Operation
    variant: str
    target: str | None
    inputs: tuple[View, ...]
    input_bytes: tuple[int, ...]
    output: View
    output_bytes: int


class _Batches(NamedTuple):
    """Part of a large call. Its first input is `pieces`, end to end."""

    plan: Plan
    pieces: Sequence[Bytes]
    output: Bytes


def simulate(call: OperatorCall) -> NDArray[Any]:
    from dualimpl import numba_sim

    plan = call.plan(Hardware(call.target or "gpu"))
    sizes = (call.output.span()[1], *plan.scratch)
    memory = [*call.buffers(plan), *(np.zeros(size, np.uint8) for size in sizes)]
    for launch in plan.launches:
        if not (run := numba_sim.simulate(launch, memory, limits=call.limits, counts_coverage=True)).ok:
            raise KernelFault(run.findings)
    return call.output.over(memory[plan.output.buffer])


def run(
    operation: Operation, arrays: Sequence[NDArray[Any]], out: NDArray[Any] | None, variant: Any, target: Any
) -> NDArray[Any]:
    """The result: `out` itself if the device could write there.

    A kernel on a CPU empties the caches, which makes Python several times slower. So all that depends only
    on the arrays' shapes is worked out once.
    """
    addresses = [array.ctypes.data for array in arrays]
    layouts = [(a.dtype, a.shape, a.strides, at % ALIGNMENT) for a, at in zip(arrays, addresses, strict=True)]
    out_layout = None if out is None else (out.dtype, out.shape, out.strides)
    validate_options(operation, variant, target)  # They must be hashable.
    call = _validated(operation, variant, target, out_layout, *layouts)
    device = _cl().default_device()
    plan = _plan(call, device, refused_by(device))
    if not call.output_bytes:
        return np.empty(call.output.shape, call.output.dtype)
    if out is not None and _can_receive(out, arrays):
        result, output = out, np.asarray(out).reshape(-1).view(np.uint8)
    else:
        output = device.host.empty(call.output_bytes)
        result = call.output.over(output)
    inputs = list(map(buffer_of, arrays, addresses, call.inputs, call.input_bytes))
    parts = _parts(call, device, plan, inputs[0], output)
    try:
        if parts:
            from dualimpl.cl.host import Part

            streamed = [Part(_bind(device, p.plan), p.pieces, p.output, p.plan.scratch) for p in parts]
            device.host.stream(streamed, inputs[1:])
        else:
            device.host.compute(_bind(device, plan), inputs, output, plan.scratch)
    except REFUSALS as error:
        retry = partial(run, operation, arrays, out, variant, target)
        return fall_back(device, [part.plan for part in parts] or [plan], error, retry)
    return result


@cache
def _cl() -> "ModuleType":
    from dualimpl import cl

    return cl


@lru_cache(maxsize=1024, typed=True)
def _validated(
    operation: Operation,
    variant: str,
    target: str | None,
    out: tuple[Any, ...] | None,
    *inputs: tuple[Any, ...],
) -> _Call:
    """Each array is given as a View's fields, with its address modulo ALIGNMENT for the offset."""
    views = [View(*layout[:3]) for layout in inputs]
    output = validate(operation, views, None if out is None else View(*out), variant, target)
    placed = tuple(place(view, layout[3]) for view, layout in zip(views, inputs, strict=True))
    sizes = tuple(view.span()[1] for view in placed)
    return _Call(operation, variant, target, placed, sizes, output, output.span()[1])


@lru_cache(maxsize=1024)
def _plan(call: _Call, device: "Device", refused: Builds) -> Plan:
    """`refused` is part of the key, so that a refusal brings a new plan."""
    hardware = hardware_of(device, call.target)
    return make_plan(call.operation, call.inputs, call.output, False, call.variant, hardware)


def _can_receive(out: NDArray[Any], inputs: Sequence[NDArray[Any]]) -> bool:
    view = view_of(out)
    return is_dense(view) and not view.offset and not any(np.may_share_memory(out, x) for x in inputs)


def _parts(call: _Call, device: "Device", plan: Plan, source: Bytes, output: Bytes) -> list[_Batches]:
    """A large call as runs of batches, so that results come down the bus while inputs still go up."""
    x, *others = call.inputs
    most = device.host.part_bytes
    if most is None or x.size * x.dtype.itemsize <= most or not hasattr(call.operation, "by_batch"):
        return []
    outermost_first = [0, *sorted(range(1, len(x.shape)), key=lambda axis: -x.strides[axis])]
    split = call.operation.by_batch(x.shape)
    if split is None or x.shape[0] == 1 or not is_dense(transposed(x, outermost_first)):
        return []
    operation, starts = split
    taken, given = x.strides[0], call.output.strides[0]  # bytes for each batch
    if not (length := most // (taken * len(starts))):
        return []

    parts = []
    for first in range(0, call.output.shape[0], length):
        count = min(length, call.output.shape[0] - first)
        inputs = (replace(x, shape=(count * len(starts), *x.shape[1:]), offset=0), *others)
        out = replace(call.output, shape=(count, *call.output.shape[1:]))
        own = make_plan(operation, inputs, out, False, call.variant, plan.hardware)
        pieces = [source[x.offset + (start + first) * taken :][: count * taken] for start in starts]
        parts.append(_Batches(own, pieces, output[first * given :][: count * given]))
    return parts


@lru_cache(maxsize=1024)
def _bind(device: "Device", plan: Plan) -> "Bound":
    return device.bind(plan.launches)
