"""Nearest-neighbour upsampling."""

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
    on_bits,
    positive_pair,
    require_movable,
)
from dualimpl.ops.plan import Family, Planner, Target
from dualimpl.reference import upsample as reference
from dualimpl.tensor import View, ceil_div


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
    result: Array = dispatch("upsample", operation, (x,), out, backend, variant, target)
    return result


class Upsample(NamedTuple):
    scale: Pair
    layout: str

    def result_shape(self, inputs: Sequence[View]) -> tuple[int, ...]:
        require_movable(inputs[0])
        extents = image_extents(inputs[0], self.layout)
        extents["H"] *= self.scale[0]
        extents["W"] *= self.scale[1]
        return tuple(extents.values())

    def reference(self, inputs: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return on_bits(reference.upsample, inputs[0], *self)

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        return self, [0]

    def tuned(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        x = inputs[0].view
        repeats = dict(zip("HW", self.scale, strict=True))
        axes = zip(out.view.shape, x.strides, self.layout, strict=True)
        mapping = Mapping(
            x.offset, tuple(Axis(n, stride, repeats.get(letter, 1)) for n, stride, letter in axes)
        )
        copy(planner, inputs[0], mapping, out)

    def classic(self, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        if self.scale != (2, 2):
            raise unsupported(f"the scale {self.scale}, only 2")
        x = contiguous(planner, inputs[0])
        batches, depth, height, width = x.view.shape  # In the kernel's terms, whatever the layout.
        widening = 2 if self.layout == "NCHW" else 1
        macros: dict[str, object] = {"DATA_TYPE": UNSIGNED[x.view.dtype.itemsize]}
        if width * widening >= 16:
            read, written = 16 // widening, 16
            items = ceil_div(width, read)
            macros |= {"VEC_SIZE_IN": read, "LAST_ACCESSED_X_IN": width - read}
            macros |= {"VEC_SIZE_OUT": written, "LAST_ACCESSED_X_OUT": width * widening - written}
        else:
            read, written, items = 1, 1, width * widening
        args = [*tensor(x, 3, (read,)), *tensor(out, 3, (written, 2, 2 // widening))]
        kernel = f"upsample_layer_{self.layout.lower()}"
        planner.launch(
            "classic/upsample_layer.cl", kernel, macros, (items, height, depth * batches), None, args
        )

    @staticmethod
    def families() -> list[Family]:
        kernels = ("upsample_layer_nchw", "upsample_layer_nhwc")
        return [
            *(Family(kernel, having=("VEC_SIZE_IN",)) for kernel in kernels),
            *(Family(kernel, lacking=("VEC_SIZE_IN",)) for kernel in kernels),
        ]
