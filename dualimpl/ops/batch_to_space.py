"""Batch to space."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.classic import batch_to_space as classic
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
    integers,
    on_bits,
    positive_pair,
    require_movable,
)
from dualimpl.ops.plan import Planner, Target
from dualimpl.reference import batch_to_space as reference
from dualimpl.tensor import View

_NO_CROPS = ((0, 0), (0, 0))


def batch_to_space(
    x: Array,
    block: int | Sequence[int],
    crops: Sequence[Sequence[int]] | None = None,
    *,
    layout: Layout = "NCHW",
    backend: Backend = "cl",
    variant: Variant = "tuned",
    target: Target | None = None,
    out: Array | None = None,
) -> Array:
    """Interleave groups of batches into blocks of pixels, then crop ((top, bottom), (left, right))."""
    margins = _NO_CROPS if crops is None else _margins(crops)
    operation = BatchToSpace(positive_pair("block", block), margins, layout)
    result: Array = dispatch(operation, (x,), out, backend, variant, target)
    return result


def _margins(crops: Any) -> tuple[Pair, Pair]:
    try:
        (top, bottom), (left, right) = crops
    except (TypeError, ValueError):
        raise ValueError(f"crops must be ((top, bottom), (left, right)), not {crops!r}") from None
    top, bottom, left, right = integers("crops", (top, bottom, left, right))
    if min(top, bottom, left, right) < 0:
        raise ValueError(f"crops must not be negative: {crops!r}")
    return (top, bottom), (left, right)


@operator
class BatchToSpace(NamedTuple):
    block: Pair
    crops: tuple[Pair, Pair]
    layout: str

    @property
    def takes_views(self) -> bool:
        return True

    def result(self, x: View) -> Result:
        require_movable(x)
        extents = image_extents(x, self.layout)
        area = self.block[0] * self.block[1]
        if extents["N"] % area:
            raise ValueError(
                f"the batch of {extents['N']} is not a multiple of the block {self.block}, or {area}"
            )
        extents["N"] //= area
        for letter, block, crop in zip("HW", self.block, self.crops, strict=True):
            whole = extents[letter] * block
            if sum(crop) > whole:
                raise ValueError(f"the crops {crop} are more than the {whole} pixels along {letter}")
            extents[letter] = whole - sum(crop)
        return tuple(extents.values()), x.dtype

    def reference(self, x: NDArray[Any]) -> NDArray[Any]:
        return on_bits(reference.batch_to_space, x, *self)

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        return self, range(0, shape[0], shape[0] // (self.block[0] * self.block[1]))

    def launch(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        axes = {
            letter: Axis(n, s)
            for letter, n, s in zip(self.layout, out.view.shape, x.view.strides, strict=True)
        }
        group = out.view.shape[0] * x.view.strides[0]
        (bh, bw), ((top, _), (left, _)) = self.block, self.crops
        axes["H"] = axes["H"]._replace(block=bh, within=bw * group, skip=top)
        axes["W"] = axes["W"]._replace(block=bw, within=group, skip=left)
        copy(planner, x, Mapping(x.view.offset, tuple(axes.values())), out)

    def classic(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        classic.plan(planner, x, out, *self)
