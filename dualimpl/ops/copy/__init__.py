"""The planner of tuned data movement: picks the kernel that fills a dense result from a Mapping.

On a GPU, work-items store whole aligned chunks of 16 bytes, whatever the shapes. Shapes are arguments;
only the element size and the pattern of the innermost axes are built in. docs/operators.md lists the kernels.
"""

import math
from dataclasses import replace

import numpy as np

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy import cpu, gather, planes, records, rows, transpose
from dualimpl.ops.copy.mapping import CHUNK, TYPES, Axis, Encoder, Mapping
from dualimpl.ops.plan import ALIGNMENT, Planner, as_input, is_dense
from dualimpl.tensor import View

GROUP = 256
LONGEST_PERIOD = 32  # bytes of a row's pattern that fit a work-item's registers


def copy(planner: Planner, source: Pointer, mapping: Mapping, out: Pointer) -> None:
    """Fill `out`, which is dense and aligned, with the elements of `source` that `mapping` names."""
    itemsize = source.view.dtype.itemsize
    mapping, unit = mapping.simplified(itemsize)
    grain = mapping.grain(unit)
    outer, last = _as_rows(mapping, unit)
    # These two need the most registers. Once a device has refused either, the others take their place.
    may_tile = not any(kernel in ("copy_planes", "copy_records") for kernel, _ in planner.hardware.refused)
    if planner.hardware.target == "cpu":
        cpu.plan(planner, source, mapping, unit, out)
    elif may_tile and (found := planes.as_planes(mapping, unit, planner.hardware)):
        planes.plan(planner, source, *found, unit, out)
    elif (axis := _transposed_axis(mapping, unit)) is not None:
        transpose.plan(planner, source, mapping, axis, unit, out)
    elif may_tile and (tiling := records.tiling_for(planner, mapping, unit)):
        records.plan(planner, source, mapping, unit, tiling, out)
    elif grain < 4 and _suits_rows(last, unit, grain, mapping.repeats):
        rows.plan(planner, source, outer, last, unit, math.gcd(grain, itemsize), out)
    elif grain < 4 and unit > 7 * grain:
        grain = math.gcd(grain, itemsize)
        rows.plan(planner, source, mapping, Axis(unit // grain, grain), grain, grain, out)
    else:
        gather.plan(planner, source, mapping.with_axis(unit // grain, grain), grain, out)


def densify(planner: Planner, source: Pointer, view: View | None = None) -> Pointer:
    """A dense, aligned input that holds `view` of the source's buffer, copied only if it has to be."""
    view = view or source.view
    dense = View.dense(view.dtype, view.shape)
    if is_dense(view) and view.offset % ALIGNMENT == 0:
        return replace(source, view=replace(dense, offset=view.offset))
    scratch = planner.scratch(dense)
    copy(planner, source, Mapping.of(view), scratch)
    return as_input(scratch)


def scatter(planner: Planner, source: Pointer, out: Pointer) -> None:
    """Copy a dense, aligned source to an `out` of any strides."""
    mapping, unit = Mapping.of(out.view).simplified(out.view.dtype.itemsize)
    grain = math.gcd(mapping.grain(unit), out.view.dtype.itemsize)
    mapping = mapping.with_axis(unit // grain, grain)
    encode = Encoder(planner.is_wide(source, out), mapping)
    args: list[Argument] = [
        source,
        encode.index(source.view.offset),
        out,
        encode.mapping(mapping),
        encode.index(mapping.size),
    ]
    macros = encode.macros | {"TYPE": TYPES[grain]}
    planner.launch(
        "copy/copy_scatter.cl", "copy_scatter", macros, *planner.range_of(mapping.size, GROUP), args
    )


def clear(planner: Planner, out: Pointer) -> None:
    """Fill a dense `out` with zero bytes."""
    first, end = out.view.span()
    args: list[Argument] = [out, np.uint64(first), np.uint64(end)]
    planner.launch("copy/copy_clear.cl", "copy_clear", {}, *planner.range_of(end - first, GROUP), args)


def _as_rows(mapping: Mapping, unit: int) -> tuple[Mapping, Axis]:
    """The rows' starts and a row. A tiny last axis, such as colours, becomes the blocks of a longer row."""
    outer, last = mapping.split_last()
    starts, pixels = outer.split_last()
    if outer.axes and last.extent <= 4 and last.block == pixels.block == 1 and pixels.is_compact(unit):
        return starts, Axis(pixels.extent * last.extent, pixels.stride, last.extent, last.stride)
    return outer, last


def _suits_rows(row: Axis, unit: int, grain: int, repeats: int) -> bool:
    """Finding a chunk's four words one by one keeps up with memory. Eight halves nearly do; bytes do not."""
    period, row_bytes = row.block * unit, row.extent * unit
    if unit >= CHUNK or not row.is_compact(unit) or row.is_sparse(unit):
        return False
    if grain == 2:
        return period <= 4 and row_bytes > CHUNK
    return period <= LONGEST_PERIOD and (row_bytes >= CHUNK - 1 or (repeats > 1 and row_bytes > 4))


def _transposed_axis(mapping: Mapping, unit: int) -> int | None:
    """An outer axis along which the source is contiguous, if it and what it encloses are worth a tile."""
    if unit != mapping.grain(unit) or unit == CHUNK:
        return None
    for number, axis in enumerate(mapping.axes):
        inner = Mapping(0, mapping.axes[number + 1 :])
        is_wide = axis.extent * unit >= (10 if axis.extent > 4 else CHUNK)
        if axis.block == 1 and axis.stride == unit and is_wide and inner.size >= min(16, 32 // unit):
            return number
    return None
