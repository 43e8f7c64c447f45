"""Nearest-neighbour upsampling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.classic import upsample as classic
from dualimpl.ops.copy import copy
from dualimpl.ops.copy.mapping import Axis, Mapping
from dualimpl.ops.core.dispatch import dispatch, operator
from dualimpl.ops.core.operation import (
    Array,
    Backend,
    Layout,
    Pair,
    Result,
    Split,
    Variant,
    image_extents,
    on_bits,
    positive_pair,
    require_movable,
)
from dualimpl.ops.plan import Planner, Target
from dualimpl.reference import upsample as reference
from dualimpl.tensor import View


def upsample(
    x: Array,
    scale: int | Sequence[int] = 2,
    *,
    layout: Layout = "NCHW",
    backend: Backend = "cl",
    variant: Variant = "tuned",
    target: Target | None = None,
    out: Array | None = None,
) -> Array:
    """Repeat each pixel of a 4-D array `scale` times; `scale` is an int or (height, width)."""
    operation = Upsample(positive_pair("scale", scale), layout)
    result: Array = dispatch(operation, (x,), out, backend, variant, target)
    return result


@operator
class Upsample(NamedTuple):
    scale: Pair
    layout: str

    @property
    def takes_views(self) -> bool:
        return True

    def result(self, x: View) -> Result:
        require_movable(x)
        extents = image_extents(x, self.layout)
        extents["H"] *= self.scale[0]
        extents["W"] *= self.scale[1]
        return tuple(extents.values()), x.dtype

    def reference(self, x: NDArray[Any]) -> NDArray[Any]:
        return on_bits(reference.upsample, x, *self)

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        return self, [0]

    def launch(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        repeats = dict(zip("HW", self.scale, strict=True))
        axes = zip(out.view.shape, x.view.strides, self.layout, strict=True)
        mapping = Mapping(
            x.view.offset, tuple(Axis(n, stride, repeats.get(letter, 1)) for n, stride, letter in axes)
        )
        copy(planner, x, mapping, out)

    def classic(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        classic.plan(planner, x, out, *self)
