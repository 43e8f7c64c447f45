"""1x1 convolution, in floating point or fixed point."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.classic import conv1x1 as conv1x1_classic
from dualimpl.ops.conv1x1 import tuned as conv1x1_tuned
from dualimpl.ops.copy import clear, copy
from dualimpl.ops.copy.mapping import Mapping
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
    integer,
    positive_pair,
)
from dualimpl.ops.plan import Family, Planner, Target
from dualimpl.reference import conv1x1 as reference
from dualimpl.tensor import View, ceil_div


def conv1x1(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    stride: int | Sequence[int] = 1,
    layout: Layout = "NCHW",
    fixed_point_position: int | None = None,
    backend: Backend = "cl",
    variant: Variant = "tuned",
    target: Target | None = None,
    out: Array | None = None,
) -> Array:
    """Mix the channels of each pixel by `weights`, which is (K, C) or (K, C, 1, 1), and add `bias`.

    The arrays are all float32, all float16, or, with `fixed_point_position`, all int8 or all int16.
    """
    position = None if fixed_point_position is None else integer("fixed_point_position", fixed_point_position)
    operation = Conv1x1(positive_pair("stride", stride), layout, position)
    inputs: tuple[Any, ...] = (x, weights) if bias is None else (x, weights, bias)
    if isinstance(x, np.ndarray):
        inputs = tuple(map(_native, inputs))
    result: Array = dispatch(operation, inputs, out, backend, variant, target)
    return result


def _native(array: Any) -> Any:
    swapped = isinstance(array, np.ndarray) and not array.dtype.isnative
    return array.astype(array.dtype.newbyteorder("=")) if swapped else array


@operator
class Conv1x1(NamedTuple):
    stride: Pair
    layout: str
    position: int | None

    @property
    def takes_views(self) -> bool:
        return True

    def result(self, x: View, weights: View, *bias: View) -> Result:
        self._check_types((x, weights, *bias))
        extents = image_extents(x, self.layout)
        if len(weights.shape) < 2 or weights.shape[2:] not in ((), (1, 1)):
            raise ValueError(f"weights must have the shape (K, C) or (K, C, 1, 1), not {weights.shape}")
        filters, channels = weights.shape[:2]
        if channels != extents["C"]:
            raise ValueError(
                f"x has {extents['C']} channels ({self.layout} {x.shape}), but weights has {channels}"
            )
        if bias and bias[0].shape != (filters,):
            raise ValueError(
                f"bias must have the shape {(filters,)}, one for each filter, not {bias[0].shape}"
            )
        extents["C"] = filters
        extents["H"] = ceil_div(extents["H"], self.stride[0])
        extents["W"] = ceil_div(extents["W"], self.stride[1])
        return tuple(extents.values()), x.dtype

    def _check_types(self, inputs: Sequence[View]) -> None:
        dtype = inputs[0].dtype
        if dtype not in (np.float32, np.float16, np.int8, np.int16):
            raise TypeError(f"x must be float32, float16, int8 or int16, not {dtype}")
        for name, other in zip(("weights", "bias"), inputs[1:], strict=False):
            if other.dtype != dtype:
                raise TypeError(f"{name} must have the type of x, {dtype}, not {other.dtype}")
        last = 8 * dtype.itemsize - 1
        if dtype.kind == "f" and self.position is not None:
            raise ValueError(f"fixed_point_position is for int8 and int16, not {dtype}")
        if dtype.kind == "i" and (self.position is None or not 1 <= self.position <= last):
            raise ValueError(
                f"fixed_point_position must be from 1 to {last} for {dtype}, not {self.position}"
            )

    def reference(
        self, x: NDArray[Any], weights: NDArray[Any], bias: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        return reference.conv1x1(x, weights.reshape(weights.shape[:2]), bias, *self)

    def tolerance(
        self, x: NDArray[Any], weights: NDArray[Any], bias: NDArray[Any] | None = None
    ) -> dict[str, Any]:
        if self.position:
            return {}
        exact, error = reference.tolerance(
            x, weights.reshape(weights.shape[:2]), bias, self.stride, self.layout
        )
        return {"expect": exact, "atol": error}

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        return self, [0]

    def launch(self, planner: Planner, *inputs: Pointer, out: Pointer) -> None:
        self._plan(conv1x1_tuned.plan, planner, inputs, out)

    def classic(self, planner: Planner, *inputs: Pointer, out: Pointer) -> None:
        self._plan(conv1x1_classic.plan, planner, inputs, out)

    def _plan(self, plan: Any, planner: Planner, inputs: Sequence[Pointer], out: Pointer) -> None:
        x, weights, bias = inputs[0], inputs[1], inputs[2] if inputs[2:] else None
        matrix = replace(weights.view, shape=weights.view.shape[:2], strides=weights.view.strides[:2])
        if matrix.size:
            # A stride past the extent visits one pixel, and need not fit a kernel's integers.
            extents = image_extents(x.view, self.layout)
            stride = min(self.stride[0], extents["H"]), min(self.stride[1], extents["W"])
            weights = replace(weights, view=matrix)
            plan(planner, x, weights, bias, out, stride=stride, layout=self.layout, position=self.position)
        elif bias is None:  # With no channels, every sum is empty.
            clear(planner, out)
        else:
            strides = tuple(bias.view.strides[0] * (letter == "C") for letter in self.layout)
            copy(planner, bias, Mapping.of(replace(out.view, strides=strides, offset=bias.view.offset)), out)

    @staticmethod
    def families() -> list[Family]:
        return [*conv1x1_classic.FAMILIES, *conv1x1_tuned.families()]
