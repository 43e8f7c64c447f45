"""ONNX Flatten."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.classic import flatten as classic
from dualimpl.ops.copy import copy
from dualimpl.ops.copy.mapping import Mapping
from dualimpl.ops.core.dispatch import dispatch, operator
from dualimpl.ops.core.operation import (
    Array,
    Backend,
    Result,
    Split,
    Variant,
    integer,
    on_bits,
    require_movable,
)
from dualimpl.ops.plan import Planner, Target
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
    result: Array = dispatch(Flatten(integer("axis", axis)), (x,), out, backend, variant, target)
    return result


@operator
class Flatten(NamedTuple):
    axis: int

    @property
    def takes_views(self) -> bool:
        return True

    def result(self, x: View) -> Result:
        require_movable(x)
        shape = x.shape
        if not -len(shape) <= self.axis <= len(shape):
            raise ValueError(
                f"axis must be from {-len(shape)} to {len(shape)} for shape {shape}, not {self.axis}"
            )
        return (math.prod(shape[: self.axis]), math.prod(shape[self.axis :])), x.dtype

    def reference(self, x: NDArray[Any]) -> NDArray[Any]:
        return on_bits(reference.flatten, x, self.axis)

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        return (self, [0]) if self.axis in (1, 1 - len(shape)) and self.axis else None

    def launch(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        copy(planner, x, Mapping.of(x.view), out)

    def classic(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        classic.plan(planner, x, out, self.axis)
