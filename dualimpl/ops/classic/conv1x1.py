"""The plan for the published convolution kernels, which read and write whole tiles of padded NCHW rows."""

from dataclasses import replace

import numpy as np

from dualimpl.launch import Pointer
from dualimpl.ops.classic.tensors import contiguous, tensor, unsupported
from dualimpl.ops.copy import copy, densify, scatter
from dualimpl.ops.copy.mapping import Mapping
from dualimpl.ops.plan import Family, Planner, as_input, transposed
from dualimpl.tensor import View, ceil_div, round_up

GENERAL = "direct_convolution1x1"
BIFROST = "direct_convolution1x1_f32_bifrost"

# The stored type and the accumulator's. Half is summed in float, so it needs no cl_khr_fp16.
_TYPES = {"f": ("float", "float"), "e": ("half", "float"), "b": ("qs8", "qs16"), "h": ("qs16", "qs32")}
# How many elements the loads for eight pixels cover at stride 3, by element size.
_STRIDE_3_SPAN = {4: 22, 2: 24, 1: 28}

FAMILIES = (
    *(
        Family(GENERAL, (f"DATA_TYPE={name}", f"STRIDE_X={sx}"))
        for name, _ in _TYPES.values()
        for sx in (1, 2, 3)
    ),
    *(Family(kernel, having=("HAS_BIAS",)) for kernel in (GENERAL, BIFROST)),
    *(Family(kernel, lacking=("HAS_BIAS",)) for kernel in (GENERAL, BIFROST)),
)


def plan(
    planner: Planner,
    x: Pointer,
    weights: Pointer,
    bias: Pointer | None,
    out: Pointer,
    *,
    stride: tuple[int, int],
    layout: str,
    position: int | None,
) -> None:
    sy, sx = stride
    if sx > 3:
        raise unsupported("a stride above 3 along the width")
    dtype = out.view.dtype
    as_nchw = [layout.index(letter) for letter in "NCHW"]
    source = transposed(x.view, as_nchw)
    batches, filters, height, width = shape = transposed(out.view, as_nchw).shape
    macros: dict[str, object] = {"WEIGHTS_DEPTH": source.shape[1], "HAS_BIAS": bias is not None}
    if planner.hardware.target == "bifrost" and dtype == np.float32 and stride == (1, 1):
        kernel, columns, rows = BIFROST, 4, 4
        read = round_up(height, rows), round_up(width, columns)
    else:
        kernel, columns, rows = GENERAL, 8, 1
        stored, promoted = _TYPES[dtype.char]
        macros |= {"DATA_TYPE": stored, "DATA_TYPE_PROMOTED": promoted, "DATA_SIZE": 8 * dtype.itemsize}
        macros |= {"STRIDE_X": sx, "FIXED_POINT_POSITION": position}
        span = _STRIDE_3_SPAN[dtype.itemsize] if sx == 3 else columns * sx
        read = source.shape[2], (round_up(width, columns) - columns) * sx + span

    src = _padded_input(planner, x, source, read)
    written = _padded(dtype, shape, (round_up(height, rows), round_up(width, columns)))
    direct = layout == "NCHW" and not written.padding
    dst = out if direct else planner.scratch(written)
    weights = contiguous(planner, weights)
    per_filter, per_channel = weights.view.strides
    one_filter = View(dtype, (source.shape[1], 1, 1), (per_channel,) * 3, weights.view.offset)
    shared = [
        *tensor(weights, 3, seen_as=one_filter),
        *(tensor(contiguous(planner, bias), 1) if bias else []),
    ]
    size = (ceil_div(width, columns), ceil_div(height, rows), filters)
    for batch in range(batches):
        one_output = replace(dst, view=_image(dst.view, batch))
        args = [
            *tensor(src, 3, (columns * sx, rows * sy), _image(src.view, batch)),
            *tensor(one_output, 3, (columns, rows)),
            *shared,
            np.uint32(per_filter),
        ]
        planner.launch("classic/direct_convolution1x1.cl", kernel, macros, size, None, args)
    if not direct:
        in_layout = transposed(dst.view, ["NCHW".index(letter) for letter in layout])
        copy(planner, as_input(dst), Mapping.of(in_layout), out)


def _padded(dtype: np.dtype[np.generic], shape: tuple[int, ...], least: tuple[int, int]) -> View:
    """A dense NCHW view, padded below and on the right to at least this height and width."""
    margins = [(0, max(needed - extent, 0)) for needed, extent in zip(least, shape[2:], strict=True)]
    return View.dense(dtype, shape, [(0, 0), (0, 0), *margins] if margins != [(0, 0)] * 2 else ())


def _padded_input(planner: Planner, x: Pointer, source: View, least: tuple[int, int]) -> Pointer:
    view = _padded(source.dtype, source.shape, least)
    dense = contiguous(planner, densify(planner, x, source))
    if not view.padding:
        return dense
    padded = planner.scratch(view)
    scatter(planner, dense, padded)  # The padding only feeds lanes that are thrown away.
    return as_input(padded)


def _image(view: View, batch: int) -> View:
    """One batch of an NCHW view, still with four axes."""
    return replace(view, shape=(1, *view.shape[1:]), offset=view.offset + batch * view.strides[0])
