"""The planner of tuned data movement: picks the kernel that fills a dense result from a Mapping.

On a GPU, work-items store whole aligned chunks of 16 bytes, whatever the shapes. Shapes are
arguments; only the element size and the innermost axis's pattern are built in.
"""

import math
from dataclasses import replace

import numpy as np

from dualimpl.launch import Argument, Local, Pointer
from dualimpl.ops.copy import cpu as copy_cpu
from dualimpl.ops.copy import pace
from dualimpl.ops.copy.bursts import Bursts
from dualimpl.ops.copy.mapping import PATTERNS, TYPES, Axis, Encoder, Mapping
from dualimpl.ops.copy.pace import Paced
from dualimpl.ops.plan import ALIGNMENT, Family, Planner, as_input, even_share, is_dense
from dualimpl.tensor import View, ceil_div

CHUNK = 16
GROUP = 256
NARROW_GROUP = 128  # for short tiles
LONGEST_PERIOD = 32  # bytes of a row's pattern that fit a work-item's registers
LONG_ROW = 128  # bytes from which few chunks span two rows
TILE_LOADS = 4  # for each work-item of a transposing group
TILE_VECTORS = 8  # chunks of a source row that a tile takes in, if the rows are long

_KERNELS = ("copy_gather", "copy_rows", "copy_transpose", "copy_scatter")

FAMILIES = (
    *(Family(kernel, (f"INDEX_BITS={bits}",)) for kernel in _KERNELS for bits in (32, 64)),
    *(Family("copy_gather", (f"UNIT={unit}", f"LANES={CHUNK // unit}")) for unit in TYPES),
    *(Family("copy_gather", (f"UNIT={unit}", f"LANES={max(4 // unit, 1)}")) for unit in (1, 2, 4, 8)),
    *(Family("copy_rows", (f"PATTERN={p}", f"GRAIN={grain}")) for p in PATTERNS for grain in (1, 2)),
    *(Family("copy_rows", (f"PATTERN={p}", "SEAMS_APART")) for p in ("REPEATED", "INTERLEAVED")),
    *(Family("copy_rows", (f"LAPS={laps}",)) for laps in (1, 2, 3)),
    *(Family("copy_gather", (f"LAPS={laps}",)) for laps in (1, 2, 4)),
    *(Family("copy_rows", (f"LOAD={load}",)) for load in (4, 8)),
    *(Family("copy_rows", (f"PIECES={pieces}",), ("SEAMS_APART",)) for pieces in (2, 4)),
    *(Family("copy_transpose", (f"UNIT={unit}",)) for unit in (1, 2, 4, 8)),
    *(Family("copy_transpose", (f"LOAD={load}",)) for load in (8, 16)),
    *copy_cpu.FAMILIES,
    Family("copy_clear"),
)


def copy(planner: Planner, source: Pointer, mapping: Mapping, out: Pointer) -> None:
    """Fill `out`, which is dense and aligned, with the elements of `source` that `mapping` names."""
    itemsize = source.view.dtype.itemsize
    mapping, unit = mapping.simplified(itemsize)
    grain = mapping.grain(unit)
    outer, last = _as_rows(mapping, unit)
    if planner.hardware.target == "cpu":
        copy_cpu.plan(planner, source, mapping, unit, out)
    elif (axis := _transposed_axis(mapping, unit)) is not None:
        _transpose(planner, source, mapping, axis, unit, out)
    elif grain < 4 and _suits_rows(last, unit, grain, mapping.repeats):
        _rows(planner, source, outer, last, unit, math.gcd(grain, itemsize), out)
    elif grain < 4 and unit > 7 * grain:
        grain = math.gcd(grain, itemsize)
        _rows(planner, source, mapping, Axis(unit // grain, grain), grain, grain, out)
    else:
        _gather(planner, source, mapping.with_axis(unit // grain, grain), grain, out)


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


def _is_sparse(row: Axis, unit: int) -> bool:
    """Whether units lie so far apart that reads outweigh writes."""
    return unit < CHUNK and row.extent >= CHUNK and row.block == 1 and abs(row.stride) >= 4 * unit


def _suits_rows(row: Axis, unit: int, grain: int, repeats: int) -> bool:
    """Finding a chunk's four words one by one keeps up with memory. Eight halves nearly do; bytes do not."""
    period, row_bytes = row.block * unit, row.extent * unit
    if unit >= CHUNK or not row.is_compact(unit) or _is_sparse(row, unit):
        return False
    if grain == 2:
        return period <= 4 and row_bytes > CHUNK
    return period <= LONGEST_PERIOD and (row_bytes >= CHUNK - 1 or (repeats > 1 and row_bytes > 4))


def _gather(planner: Planner, source: Pointer, mapping: Mapping, unit: int, out: Pointer) -> None:
    lanes, chosen = CHUNK // unit, pace.GATHERED if unit < 4 else pace.PLAIN
    if _is_sparse(mapping.split_last()[1], unit):  # Neighbouring work-items should read neighbours.
        lanes, chosen = (4 // unit, pace.SPARSE) if unit < 4 else (1, pace.SPARSE_WORDS)
    elif mapping.repeats > 1 and unit <= 4:
        chosen = pace.GATHERED_REPEATS if unit < 4 else pace.GATHERED_WORD_REPEATS
    paced = Paced.of(planner, source, mapping, unit, chosen, lanes * unit, unit)
    if unit > 4 and mapping.repeats <= 4:  # These keep up with memory unaided.
        paced = paced._replace(bursts=Bursts())
    encode = Encoder(planner.is_wide(source, out), mapping)
    macros = encode.macros | paced.macros | {"UNIT": unit, "TYPE": TYPES[unit], "LANES": lanes}
    args: list[Argument] = [
        source,
        encode.mapping(mapping),
        *paced.arguments(encode),
        out,
        encode.index(out.view.offset),
    ]
    planner.launch("copy/copy_gather.cl", "copy_gather", macros, *paced.sizes, args)


def _rows(
    planner: Planner, source: Pointer, rows: Mapping, row: Axis, unit: int, grain: int, out: Pointer
) -> None:
    row_bytes, whole = row.extent * unit, Mapping(rows.offset, (*rows.axes, row))
    # Dealing single bytes out three ways or more is slow enough to be worth doing once for each chunk.
    apart = row.block > 2 and unit == 1 and row_bytes >= LONG_ROW and planner.hardware.work_group_size > 1
    chosen = pace.INTERLEAVED_ROWS if row.block > 2 else pace.PLAIN
    chosen = pace.SEAMS_APART if apart else pace.REPEATED_ROWS if whole.repeats > 1 else chosen
    load = 4 if row.block > 1 or whole.repeats > 1 else 8
    paced = Paced.of(planner, source, whole, unit, chosen, CHUNK, load)
    encode = Encoder(planner.is_wide(source, out), rows)
    macros = encode.macros | paced.macros | {"PATTERN": row.pattern(unit), "SEAMS_APART": apart}
    macros |= {"UNIT": unit, "STEP": row.stride}
    macros |= {"BLOCK": row.block, "GRAIN": grain, "LOAD": load, "PIECES": 2 if row_bytes >= CHUNK - 1 else 4}
    args: list[Argument] = [
        source,
        encode.struct(*source.view.span()),
        encode.mapping(rows),
        encode.index(row.within),
        encode.index(row.skip * unit),
        encode.divisor(row_bytes),
        *paced.arguments(encode),
        out,
        encode.index(out.view.offset),
    ]
    planner.launch("copy/copy_rows.cl", "copy_rows", macros, *paced.sizes, args)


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


def _transpose(
    planner: Planner, source: Pointer, mapping: Mapping, axis: int, unit: int, out: Pointer
) -> None:
    matrices, rows = Mapping(mapping.offset, mapping.axes[:axis]), Mapping(0, mapping.axes[axis + 1 :])
    columns, lanes = mapping.axes[axis].extent, CHUNK // unit
    # A chunk of the result that starts in a tile may end in the next, unless all are aligned.
    overhang = lanes - 1 if rows.size % lanes else 0
    is_short = (rows.size + overhang) * TILE_VECTORS <= NARROW_GROUP * TILE_LOADS
    group = min(NARROW_GROUP if is_short else GROUP, planner.hardware.work_group_size)
    loads = max(TILE_LOADS, ceil_div(2 * lanes, group))
    slots = min(group * loads, planner.hardware.local_bytes // (2 * CHUNK))
    widest = max(min(TILE_VECTORS, slots // (2 * lanes)), slots // (rows.size + overhang))
    vectors = even_share(ceil_div(columns, lanes), widest)
    if not overhang and vectors < ceil_div(columns, lanes) <= 1.5 * widest:  # Halves would split sectors.
        vectors = ceil_div(columns, lanes)
    chunks = even_share(ceil_div(rows.size, lanes), (slots // vectors - overhang) // lanes or 1)
    if (rows.size + overhang) * vectors <= slots:
        chunks = ceil_div(rows.size, lanes)
    height = min(chunks * lanes, rows.size) + overhang
    # With this pitch a chunk is aligned in the tile when it is in the result. The skew spreads the banks.
    pitch = height + (rows.size - height) % lanes
    vector_pitch = (pitch | 1) * lanes
    across, down = ceil_div(columns, vectors * lanes), ceil_div(rows.size, chunks * lanes)

    tile_bytes = columns * rows.size * unit / (across * down)
    # Wider elements keep up with memory unaided.
    bursts = Bursts.of(mapping, unit, source.view.span()[1], 1, tile_bytes) if unit == 1 else Bursts()

    encode = Encoder(planner.is_wide(source, out), matrices, rows)
    tiling = [columns, rows.size, overhang, pitch, vector_pitch]
    args: list[Argument] = [
        source,
        encode.struct(*source.view.span()),
        encode.mapping(matrices),
        encode.mapping(rows),
        encode.struct(*tiling),
        *map(encode.divisor, (down, across, vectors, chunks)),
        encode.struct(*bursts),
        Local((vectors * vector_pitch + lanes) * unit),
        out,
        encode.index(out.view.offset),
    ]
    macros = encode.macros | {"UNIT": unit, "TYPE": TYPES[unit], "LOADS": loads}
    others = Mapping(mapping.offset, matrices.axes + rows.axes)
    aligned = others.grain(CHUNK) == CHUNK and not overhang
    macros |= {"GRAIN": CHUNK, "LOAD": CHUNK} if aligned else {"GRAIN": unit, "LOAD": 8}
    size = (matrices.size * across * down * group,)
    planner.launch("copy/copy_transpose.cl", "copy_transpose", macros, size, (group,), args)
