"""The planner of data movement on a CPU: few work-items, each with a cache-sized share of the result."""

import math

import numpy as np

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy.mapping import TYPES, Axis, Encoder, Mapping
from dualimpl.ops.plan import Planner, even_share
from dualimpl.tensor import ceil_div, round_up

TASK_BYTES = 1 << 16
LONG_UNIT = 32  # bytes from which a unit is copied as a row of its own
TILE_ROWS = 256


def plan(planner: Planner, source: Pointer, mapping: Mapping, unit: int, out: Pointer) -> None:
    """`mapping` is simplified, and counts in units of `unit` bytes."""
    outer, rows = mapping.split_last()
    matrices, columns = outer.split_last()
    is_plain = unit == mapping.grain(unit) <= 8 and rows.block == columns.block == 1
    if is_plain and columns.stride == unit and min(rows.extent, columns.extent) >= 4:
        _transpose(planner, source, matrices, columns.extent, rows, unit, out)
    else:
        _loops(planner, source, mapping, unit, out)


def _transpose(
    planner: Planner, source: Pointer, matrices: Mapping, columns: int, rows: Axis, unit: int, out: Pointer
) -> None:
    lanes = next(n for n in (16, 8, 4) if n <= min(columns, rows.extent, 64 // unit))
    height = round_up(even_share(rows.extent, TILE_ROWS), lanes)
    width = round_up(even_share(columns, TASK_BYTES // (height * unit)), lanes)
    encode = Encoder(planner.is_wide(source, out), matrices)
    macros = encode.macros | {"TYPE": TYPES[unit], "LANES": lanes}
    sizes = map(np.int64, (columns, rows.extent, rows.stride, width, height))
    args: list[Argument] = [source, encode.mapping(matrices), *sizes, out, np.int64(out.view.offset)]
    size = (ceil_div(rows.extent, height), ceil_div(columns, width), matrices.size)
    planner.launch("copy/copy_cpu_transpose.cl", "copy_cpu_transpose", macros, size, (1, 1, 1), args)


def _loops(planner: Planner, source: Pointer, mapping: Mapping, unit: int, out: Pointer) -> None:
    """Each work-item copies a run of columns of a run of rows, in loops that the compiler vectorises."""
    grain = math.gcd(mapping.grain(unit), 8)
    if unit >= LONG_UNIT or not mapping.axes:
        rows, row, unit, grain = mapping, Axis(unit, 1), 1, 1
    else:
        rows, row = mapping.split_last()
    regular = row.is_compact(unit)
    # Rows that read across the source share its cache lines, so a task takes short runs of many of them.
    is_transposed = not regular and any(abs(axis.stride) < abs(row.stride) for axis in rows.axes[-1:])
    width = even_share(row.extent, 128 if is_transposed else TASK_BYTES // unit)
    height = max(TASK_BYTES // (width * unit), 1)
    encode = Encoder(planner.is_wide(source, out), rows)
    macros = encode.macros | {"PATTERN": row.pattern(unit) if regular else "ANY", "UNIT": unit}
    macros |= {"WHOLE_UNITS": True, "TYPE": TYPES[unit]} if unit == grain else {}
    if regular:
        macros |= {"STEP": row.stride, "BLOCK": row.block}
    args: list[Argument] = [
        source,
        encode.mapping(rows),
        np.void(np.array(row, np.int64).tobytes()),
        *map(encode.index, (rows.size, width, height)),
        out,
        encode.index(out.view.offset),
    ]
    size = (ceil_div(row.extent, width), ceil_div(rows.size, height))
    planner.launch("copy/copy_cpu.cl", "copy_cpu", macros, size, (1, 1), args)
