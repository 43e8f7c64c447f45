"""Operators on NumPy arrays, in the simulator and on the default device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.errors import KernelFault
from dualimpl.ops.core.call import OperatorCall, hardware_of, make_plan, view_of
from dualimpl.ops.core.fallback import REFUSALS, fall_back
from dualimpl.ops.plan import Hardware, Plan, is_dense, transposed
from dualimpl.tensor import Bytes

if TYPE_CHECKING:
    from dualimpl.cl import Device
    from dualimpl.cl.bound import Bound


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


def run(call: OperatorCall, out: NDArray[Any] | None) -> NDArray[Any]:
    """The result: `out` itself if the device could write there."""
    from dualimpl import cl
    from dualimpl.cl.host import Part

    device = cl.default_device()
    plan = call.plan(hardware_of(device, call.target))
    if not call.output.size:
        return np.empty(call.shape, call.dtype)
    if out is not None and _can_receive(out, call.arrays):
        result, output = out, np.asarray(out).reshape(-1).view(np.uint8)
    else:
        output = device.host.empty(call.output.span()[1])
        result = call.output.over(output)
    inputs = call.buffers(plan)
    parts = _parts(call, device, plan, inputs[0], output)
    try:
        if parts:
            streamed = [Part(_bind(device, p.plan), p.pieces, p.output, p.plan.scratch) for p in parts]
            device.host.stream(streamed, inputs[1:])
        else:
            device.host.compute(_bind(device, plan), inputs, output, plan.scratch)
    except REFUSALS as error:
        return fall_back(device, [part.plan for part in parts] or [plan], error, lambda: run(call, out))
    return result


def _can_receive(out: NDArray[Any], inputs: Sequence[NDArray[Any]]) -> bool:
    view = view_of(out)
    return is_dense(view) and not view.offset and not any(np.may_share_memory(out, x) for x in inputs)


def _parts(call: OperatorCall, device: "Device", plan: Plan, source: Bytes, output: Bytes) -> list[_Batches]:
    """A large call as runs of batches, so that results come down the bus while inputs still go up."""
    x, *others = (pointer.view for pointer in plan.inputs)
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
    for first in range(0, call.shape[0], length):
        count = min(length, call.shape[0] - first)
        inputs = (replace(x, shape=(count * len(starts), *x.shape[1:]), offset=0), *others)
        out = replace(call.output, shape=(count, *call.shape[1:]))
        own = make_plan(operation, inputs, out, False, call.variant, plan.hardware)
        pieces = [source[x.offset + (start + first) * taken :][: count * taken] for start in starts]
        parts.append(_Batches(own, pieces, output[first * given :][: count * given]))
    return parts


@lru_cache(maxsize=1024)
def _bind(device: "Device", plan: Plan) -> "Bound":
    return device.bind(plan.launches)
