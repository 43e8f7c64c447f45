"""ONNX Flatten."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.classic.tensors import UNSIGNED, contiguous, reshaped, tensor, unsupported
from dualimpl.ops.copy import copy
from dualimpl.ops.copy.mapping import Mapping
from dualimpl.ops.core.dispatch import dispatch
from dualimpl.ops.core.operation import (
    Array,
    Backend,
    Split,
    Variant,
    integer,
    on_bits,
    require_movable,
)
from dualimpl.ops.plan import Family, Planner, Target
from dualimpl.reference import flatten as reference
from dualimpl.tensor import View


def flatten(
    x: Array,
    axis: int = 1,
    *,
    backend: Backend = "cl",
    variant: Variant = "tuned",
    target: Target | None = None,
    out: Array | None = None,
) -> Array:
    """Copy `x` into a matrix whose rows are the axes before `axis` and whose columns are the rest."""
    result: Array = dispatch("flatten", Flatten(integer("axis", axis)), (x,), out, backend, variant, target)
    return result


class Flatten(NamedTuple):
    axis: int

    def result_shape(self, inputs: Sequence[View]) -> tuple[int, ...]:
        require_movable(inputs[0])
        shape = inputs[0].shape
        if not -len(shape) <= self.axis <= len(shape):
            raise ValueError(
                f"axis must be from {-len(shape)} to {len(shape)} for shape {shape}, not {self.axis}"
            )
        return math.prod(shape[: self.axis]), math.prod(shape[self.axis :])

    def reference(self, inputs: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return on_bits(reference.flatten, inputs[0], self.axis)

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        return (self, [0]) if self.axis in (1, 1 - len(shape)) and self.axis else None

    def tuned(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        copy(planner, inputs[0], Mapping.of(inputs[0].view), out)

    def classic(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        """The kernel joins up to three inner axes, and keeps up to two outer ones."""
        shape = inputs[0].view.shape
        outer, inner = shape[: self.axis], shape[self.axis :]
        if len(shape) > 5:
            raise unsupported(f"rank {len(shape)}, only up to 5")
        height, width = (1, 1, *inner)[-2:]
        depth, batches = math.prod(inner[:-2]), math.prod(outer)
        rows = outer[-1] if len(outer) > 1 else batches
        macros = {
            "DATA_TYPE": UNSIGNED[out.view.dtype.itemsize],
            "SRC_WIDTH": width,
            "SRC_HEIGHT": height,
            "SRC_DEPTH": depth,
            "DST_DIM1": rows if len(outer) > 1 else None,
        }
        x = contiguous(planner, inputs[0])
        args = [
            *tensor(x, 4, seen_as=reshaped(x.view, (batches, depth, height, width))),
            *tensor(out, 3, seen_as=reshaped(out.view, (batches // rows, rows, math.prod(inner)))),
        ]
        planner.launch("classic/flatten.cl", "flatten", macros, (width, height, depth * batches), None, args)

    @staticmethod
    def families() -> list[Family]:
        return [Family("flatten", having=("DST_DIM1",)), Family("flatten", lacking=("DST_DIM1",))]
