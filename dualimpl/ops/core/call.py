"""From an operation and its operands to a plan, and to the host memory that the plan runs on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from dualimpl.launch import Limits, Pointer
from dualimpl.ops.copy import copy, densify, scatter
from dualimpl.ops.copy.mapping import Mapping
from dualimpl.ops.core.fallback import refused_by
from dualimpl.ops.core.operation import Operation, input_names, integers, name_of, one_of, takes_views
from dualimpl.ops.plan import (
    ALIGNMENT,
    TARGETS,
    Hardware,
    Plan,
    PlannedArray,
    Planner,
    Target,
    as_input,
    is_dense,
)
from dualimpl.tensor import Bytes, Span, View

if TYPE_CHECKING:
    from dualimpl.cl import Device


UNWRITTEN = 0xA5
_SPARSE_BYTES = 1 << 20


def hardware_of(device: "Device", target: str | None = None) -> Hardware:
    """A device's limits, with its own target unless another is given."""
    chosen = cast("Target", target or device.target)
    limits = device.work_group_size, device.local_bytes, device.compute_units
    grants = device.grants.has_large_local, device.grants.has_tensor_maps
    return Hardware(chosen, *limits, *grants, refused=refused_by(device))


def validate_options(operation: Operation, variant: str, target: str | None) -> None:
    one_of("variant", variant, ("tuned", "classic") if hasattr(operation, "classic") else ("tuned",))
    if target is not None:
        one_of("target", target, TARGETS)


def validate(
    operation: Operation, inputs: Sequence[View], out: View | None, variant: str, target: str | None
) -> View:
    """Raise what every back end raises for these arguments, or else return the dense result."""
    validate_options(operation, variant, target)
    result = _declared_result(operation, tuple(inputs))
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


@lru_cache(maxsize=1024, typed=True)
def _declared_result(operation: Operation, inputs: tuple[View, ...]) -> View:
    declared = operation.result(*inputs)
    try:
        extents, kind = declared
        shape, dtype = integers("shape", extents), np.dtype(kind)
    except (TypeError, ValueError):
        raise TypeError(
            f"{type(operation).__name__}.result must give (shape, dtype), not {declared!r}"
        ) from None
    if min(shape, default=0) < 0:
        raise ValueError(f"{type(operation).__name__}.result gave a negative extent: {shape}")
    if not takes_views(operation):
        for used in (*(view.dtype for view in inputs), dtype):
            if used.hasobject or not used.isnative:
                raise TypeError(f"a kernel needs plain numbers in the host's byte order, not {used}")
    return View.dense(dtype, shape)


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
        direct = is_dense(out) and not overlaps
        direct &= out.offset % ALIGNMENT == 0 if takes_views(operation) else out.offset == 0
        dense = View.dense(out.dtype, out.shape)
        result = replace(output, view=replace(dense, offset=out.offset)) if direct else planner.scratch(dense)
        plan_launches = getattr(operation, "launch" if variant == "tuned" else "classic")
        if takes_views(operation):
            aligned = [p if _is_aligned(p.view) else densify(planner, p) for p in pointers]
            plan_launches(planner, *aligned, out=result)
        else:
            plain = [_in_c_order(planner, pointer) for pointer in pointers]
            plan_launches(planner, *plain, out=PlannedArray(result.buffer, dense, "output"))
        if not any(
            result.buffer == getattr(arg, "buffer", None) for one in planner.launches for arg in one.args
        ):
            raise ValueError(f"{type(operation).__name__}.launch gave `out` to no kernel")
        if not direct:
            scatter(planner, as_input(result), output)
    return Plan(tuple(planner.launches), pointers, output, tuple(planner.scratch_bytes), hardware)


def _in_c_order(planner: Planner, pointer: Pointer) -> PlannedArray:
    """An input that starts its buffer and has no gaps, copied only if it has to be."""
    view, dense = pointer.view, View.dense(pointer.view.dtype, pointer.view.shape)
    if view.size and (view.offset or not is_dense(view)):
        scratch = planner.scratch(dense)
        copy(planner, pointer, Mapping.of(view), scratch)
        return PlannedArray(scratch.buffer, dense, "input")
    return PlannedArray(pointer.buffer, dense, "input")


def _is_aligned(view: View) -> bool:
    return not view.size or math.gcd(view.offset, *view.strides) % view.dtype.itemsize == 0


def place(view: View, address: int) -> View:
    """Where elements lie in the smallest aligned buffer around them, if the first has this address."""
    if not view.size:
        return View.dense(view.dtype, view.shape)
    below = -view.span()[0]
    return View(view.dtype, view.shape, view.strides, below + (address - below) % ALIGNMENT)


def view_of(array: NDArray[Any]) -> View:
    return place(View(array.dtype, array.shape, array.strides), array.ctypes.data)


def buffer_of(array: NDArray[Any], address: int, view: View, nbytes: int) -> Bytes:
    """The bytes that `view_of(array)` counts in: read-only, and not copied."""
    return np.asarray(Span(address - view.offset, nbytes, [array], read_only=True))


def compacted(array: NDArray[Any]) -> NDArray[Any]:
    """The array, or a copy if it takes up little of a wide span that would have to travel with it."""
    if array.flags.forc:
        return array
    first, end = View(array.dtype, array.shape, array.strides).span()
    return array.copy() if end - first > 8 * array.nbytes + _SPARSE_BYTES else array


@lru_cache(maxsize=1024)
def _limits_for(elements: int) -> Limits:
    """One work-group may take on a whole call's work, so the simulator's step limit grows with it."""
    return Limits(steps=min(Limits().steps + (elements << 20), 1 << 62))


@dataclass(frozen=True, slots=True, eq=False)
class OperatorCall:
    """A valid call on host arrays, ready for any back end."""

    operation: Operation
    arrays: tuple[NDArray[Any], ...]
    output: View
    variant: str
    target: Target | None

    @property
    def name(self) -> str:
        return name_of(self.operation)

    @property
    def inputs(self) -> dict[str, NDArray[Any]]:
        return dict(zip(input_names(type(self.operation), len(self.arrays)), self.arrays, strict=True))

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
        result = np.asarray(self.operation.reference(*self.arrays))
        if (result.shape, result.dtype) != (self.shape, self.dtype):
            kind = type(self.operation).__name__
            raise TypeError(
                f"{kind}.reference gave {result.dtype} of shape {result.shape}, "
                f"but {kind}.result says {self.dtype} of shape {self.shape}"
            )
        is_view = any(np.may_share_memory(result, array) for array in self.arrays)
        return result.copy() if is_view else result

    def tolerance(self) -> dict[str, Any]:
        """Any of `rtol`, `atol`, and an `expect` that is more exact than the reference."""
        method = getattr(self.operation, "tolerance", None)
        terms = (method(*self.arrays) if method else None) or {}
        if not isinstance(terms, dict) or not terms.keys() <= {"rtol", "atol", "expect"}:
            kind = type(self.operation).__name__
            raise TypeError(f"{kind}.tolerance must give a dict of rtol, atol or expect, not {terms!r}")
        return terms

    def plan(self, hardware: Hardware) -> Plan:
        inputs = tuple(map(view_of, self.arrays))
        return make_plan(self.operation, inputs, self.output, False, self.variant, hardware)

    def buffers(self, plan: Plan) -> list[Bytes]:
        """The inputs' own memory, read-only."""
        pairs = zip(self.arrays, plan.inputs, strict=True)
        return [buffer_of(array, array.ctypes.data, p.view, p.view.span()[1]) for array, p in pairs]

    def memory(self, plan: Plan) -> list[Bytes]:
        """Fresh memory for every buffer of a plan, with the inputs copied in."""
        sizes = (plan.output.view.span()[1], *plan.scratch)
        return [*map(np.copy, self.buffers(plan)), *(np.full(size, UNWRITTEN, np.uint8) for size in sizes)]
