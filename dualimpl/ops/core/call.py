"""From an operation and its operands to a plan, and to the host memory that the plan runs on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from dualimpl.launch import Limits, Pointer
from dualimpl.ops.copy import densify, scatter
from dualimpl.ops.core.operation import Operation, Tolerance, one_of
from dualimpl.ops.plan import ALIGNMENT, TARGETS, Hardware, Plan, Planner, Target, as_input, is_dense
from dualimpl.tensor import Bytes, Span, View

if TYPE_CHECKING:
    from dualimpl.cl import Device


INPUT_NAMES = ("x", "weights", "bias")
UNWRITTEN = 0xA5
_SPARSE_BYTES = 1 << 20


def hardware_of(device: "Device", target: str | None = None) -> Hardware:
    """A device's limits, with its own target unless another is given."""
    chosen = cast("Target", target or device.target)
    limits = device.work_group_size, device.local_bytes, device.compute_units, device.has_wgmma
    return Hardware(chosen, *limits)


def validate(
    operation: Operation, inputs: Sequence[View], out: View | None, variant: str, target: str | None
) -> View:
    """Raise what every back end raises for these arguments, or else return the dense result."""
    one_of("variant", variant, ("tuned", "classic"))
    if target is not None:
        one_of("target", target, TARGETS)
    result = View.dense(inputs[0].dtype, operation.result_shape(inputs))
    if math.prod(max(extent, 1) for extent in result.shape) * result.dtype.itemsize >= 1 << 62:
        raise ValueError(f"a result of shape {result.shape} is too large for any machine")
    if out is not None:
        if out.dtype != result.dtype:
            raise TypeError(f"out must have the type {result.dtype}, not {out.dtype}")
        if out.shape != result.shape:
            raise ValueError(f"out must have the shape {result.shape}, not {out.shape}")
        if _may_repeat(out):
            raise ValueError(f"elements of out may overlap one another: its strides are {out.strides}")
    return result


def _may_repeat(view: View) -> bool:
    reach = view.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride < reach:
            return view.size > 0
        reach += stride * (extent - 1)
    return False


@lru_cache(maxsize=1024, typed=True)
def make_plan(
    operation: Operation,
    inputs: tuple[View, ...],
    out: View,
    overlaps: bool,
    variant: str,
    hardware: Hardware,
) -> Plan:
    """The plan for valid arguments. `overlaps` says that `out` shares memory with an input."""
    planner = Planner(hardware, first_scratch=len(inputs) + 1)
    pointers = tuple(Pointer(number, view, "input") for number, view in enumerate(inputs))
    output = Pointer(len(inputs), out, "output")
    if out.size:
        usable = [pointer if _is_aligned(pointer.view) else densify(planner, pointer) for pointer in pointers]
        direct = is_dense(out) and out.offset % ALIGNMENT == 0 and not overlaps
        dense = View.dense(out.dtype, out.shape)
        result = replace(output, view=replace(dense, offset=out.offset)) if direct else planner.scratch(dense)
        (operation.tuned if variant == "tuned" else operation.classic)(planner, usable, result)
        if not direct:
            scatter(planner, as_input(result), output)
    return Plan(tuple(planner.launches), pointers, output, tuple(planner.scratch_bytes))


def _is_aligned(view: View) -> bool:
    return not view.size or math.gcd(view.offset, *view.strides) % view.dtype.itemsize == 0


def view_of(array: NDArray[Any]) -> View:
    """Where an array lies in the smallest aligned buffer around it."""
    if not array.size:
        return View.dense(array.dtype, array.shape)
    view = View(array.dtype, array.shape, array.strides)
    below = -view.span()[0]
    return replace(view, offset=below + (array.ctypes.data - below) % ALIGNMENT)


def buffer_of(array: NDArray[Any], view: View) -> Bytes:
    """The bytes that `view_of(array)` counts in: read-only, and not copied."""
    return np.asarray(Span(array.ctypes.data - view.offset, view.span()[1], [array], read_only=True))


def compacted(array: NDArray[Any]) -> NDArray[Any]:
    """The array, or a copy if it takes up little of a wide span that would have to travel with it."""
    if array.flags.forc:
        return array
    first, end = View(array.dtype, array.shape, array.strides).span()
    return array.copy() if end - first > 8 * array.nbytes + _SPARSE_BYTES else array


@lru_cache(maxsize=1024)
def _limits_for(elements: int) -> Limits:
    """One work-group may take on a whole call's work, so the simulator's patience grows with it."""
    return Limits(steps=min(Limits().steps + (elements << 20), 1 << 62))


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """A valid call on host arrays, ready for any back end."""

    name: str
    operation: Operation
    arrays: tuple[NDArray[Any], ...]
    output: View
    variant: str
    target: Target | None

    @property
    def inputs(self) -> dict[str, NDArray[Any]]:
        return dict(zip(INPUT_NAMES, self.arrays, strict=False))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.output.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.output.dtype

    @property
    def limits(self) -> Limits:
        return _limits_for(max(self.output.size, *(array.size for array in self.arrays)))

    def reference(self) -> NDArray[Any]:
        return self.operation.reference(self.arrays)

    def tolerance(self) -> Tolerance | None:
        """The exact result and the error allowed around it, or None where every bit must match."""
        bound = getattr(self.operation, "tolerance", None)
        return bound(self.arrays) if bound else None

    def plan(self, hardware: Hardware) -> Plan:
        inputs = tuple(map(view_of, self.arrays))
        return make_plan(self.operation, inputs, self.output, False, self.variant, hardware)

    def buffers(self, plan: Plan) -> list[Bytes]:
        """The inputs' own memory, read-only."""
        return [buffer_of(array, p.view) for array, p in zip(self.arrays, plan.inputs, strict=True)]

    def memory(self, plan: Plan) -> list[Bytes]:
        """Fresh memory for every buffer of a plan, with the inputs copied in."""
        sizes = (plan.output.view.span()[1], *plan.scratch)
        return [*map(np.copy, self.buffers(plan)), *(np.full(size, UNWRITTEN, np.uint8) for size in sizes)]
