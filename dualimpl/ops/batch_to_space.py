"""Batch to space."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.classic.tensors import UNSIGNED, contiguous, tensor, unsupported
from dualimpl.ops.copy import copy
from dualimpl.ops.copy.mapping import Axis, Mapping
from dualimpl.ops.core.dispatch import dispatch
from dualimpl.ops.core.operation import (
    Array,
    Backend,
    Layout,
    Pair,
    Split,
    Variant,
    image_extents,
    integers,
    on_bits,
    positive_pair,
    require_movable,
)
from dualimpl.ops.plan import Family, Planner, Target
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
    result: Array = dispatch("batch_to_space", operation, (x,), out, backend, variant, target)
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


class BatchToSpace(NamedTuple):
    block: Pair
    crops: tuple[Pair, Pair]
    layout: str

    def result_shape(self, inputs: Sequence[View]) -> tuple[int, ...]:
        require_movable(inputs[0])
        extents = image_extents(inputs[0], self.layout)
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
        return tuple(extents.values())

    def reference(self, inputs: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return on_bits(reference.batch_to_space, inputs[0], *self)

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        return self, range(0, shape[0], shape[0] // (self.block[0] * self.block[1]))

    def tuned(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        x = inputs[0].view
        axes = {
            letter: Axis(n, s) for letter, n, s in zip(self.layout, out.view.shape, x.strides, strict=True)
        }
        group = out.view.shape[0] * x.strides[0]
        (bh, bw), ((top, _), (left, _)) = self.block, self.crops
        axes["H"] = axes["H"]._replace(block=bh, within=bw * group, skip=top)
        axes["W"] = axes["W"]._replace(block=bw, within=group, skip=left)
        copy(planner, inputs[0], Mapping(x.offset, tuple(axes.values())), out)

    def classic(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        if self.crops != _NO_CROPS:
            raise unsupported("crops")
        if self.layout != "NCHW":
            raise unsupported("batch to space in NHWC")
        batches, depth, height, width = out.view.shape
        macros = {
            "DATA_TYPE": UNSIGNED[out.view.dtype.itemsize],
            "DEPTH_OUT": depth,
            "BATCH_OUT": batches,
            "BLOCK_SIZE0": self.block[0],
            "BLOCK_SIZE1": self.block[1],
        }
        args = [*tensor(contiguous(planner, inputs[0]), 4), *tensor(out, 4)]
        size = (width, height, depth * batches)
        planner.launch("classic/batch_to_space_nd.cl", "batch_to_space_nd", macros, size, None, args)

    @staticmethod
    def families() -> list[Family]:
        return [Family("batch_to_space_nd")]
