"""The plan of copy_records.cl, for scales and blocks that are large, and rows that are short."""

import math
from typing import NamedTuple

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy.divisor import reciprocal
from dualimpl.ops.copy.mapping import CHUNK, LINE, TYPES, Axis, Encoder, Mapping
from dualimpl.ops.copy.prefetch import Prefetch
from dualimpl.ops.plan import Planner
from dualimpl.tensor import ceil_div

GROUP = 256
BATCHES_GROUP = 512  # With many batches, a larger tile reads a longer stretch of each.
ITEM_BYTES = 28  # With more, a work-item needs so many registers that its loads no longer overlap.
REPEATED_ITEM_BYTES = 36
BY_BATCH_RUNS = 4  # Single bytes need a tile this large to take enough from each batch.
MOST_TILE_BYTES = 32 << 10
MOST_LOADS = 48  # of a work-item; with more, speed halves
SHORT_ROW_BLOCKS = 24  # Up to this, work-items take the rows batch by batch.
TINY_ROW_BLOCKS = 8
WHOLE_ROW_BYTES, REPEATED_WHOLE_ROW_BYTES = 16, 32  # Up to this, a row of bytes is one record.


class Tiling(NamedTuple):
    """A work-item takes `runs` runs of `run` consecutive records, each a block or a whole row."""

    whole_rows: bool
    by_batch: bool
    run: int
    runs: int
    group: int


def tiling_for(planner: Planner, mapping: Mapping, unit: int) -> Tiling | None:
    """None where another kernel is faster, or where no tile fits the device."""
    grain = mapping.grain(unit)
    rows, row = mapping.split_last()
    if row.block == 1 or grain > 4 or unit > CHUNK or row.block * unit > MOST_LOADS * grain:
        return None
    longest = WHOLE_ROW_BYTES if row.within else REPEATED_WHOLE_ROW_BYTES
    whole_rows = grain == 1 and row.extent * unit <= longest and abs(row.stride) <= CHUNK
    if not whole_rows and not _beats_other_kernels(row, unit, grain):
        return None
    record, row_records = _record_of(row, whole_rows)
    record_bytes, batches = record.extent * unit, _batches(rows)
    by_batch = batches > 3 and row_records <= SHORT_ROW_BLOCKS
    is_cropped = row_records * record.extent != row.extent

    run = 4 // math.gcd(record_bytes, 4)  # the fewest records that fill whole words
    is_too_long = row.within and not whole_rows and run * record_bytes > ITEM_BYTES
    if is_too_long or by_batch or is_cropped:
        run = 1
    runs = max(round((ITEM_BYTES if row.within else REPEATED_ITEM_BYTES) / (run * record_bytes)), 1)
    if by_batch and unit == 1 and not whole_rows:
        runs = max(runs, min(BY_BATCH_RUNS, MOST_LOADS // record_bytes))

    room = min(MOST_TILE_BYTES, planner.hardware.local_bytes - 2 * LINE) // (runs * run * record_bytes)
    if not room:
        return None
    # Other GPUs often lack the registers for so large a group.
    is_large = batches > 4 and grain > 1 and planner.hardware.target == "nvidia"
    group = planner.group_size(min(BATCHES_GROUP if is_large else GROUP, room))
    return Tiling(whole_rows, by_batch and batches * row_records <= group * runs, run, runs, group)


def _beats_other_kernels(row: Axis, unit: int, grain: int) -> bool:
    """As measured on an H200. copy_rows does well on blocks of a few bytes, and copy_gather on words."""
    if not row.within or grain == 2:
        return row.block * unit > 4
    if grain == 4:
        return unit == 4 and row.block >= 5
    blocks = row.extent / row.block
    is_cropped = bool(row.skip or row.extent % row.block)  # Such records go to the tile byte by byte.
    if unit > 1:
        smallest_block = 4 if is_cropped else 2
    elif blocks > SHORT_ROW_BLOCKS:
        smallest_block = 7 if is_cropped else 6
    elif is_cropped:
        smallest_block = 5
    else:
        smallest_block = 3 if blocks <= TINY_ROW_BLOCKS else 4
    return row.block >= smallest_block


def _record_of(row: Axis, whole_rows: bool) -> tuple[Axis, int]:
    """A record's units, and how many records a row has."""
    if whole_rows:
        return row, 1
    return Axis(row.block, 0, row.block, row.within), ceil_div(row.skip + row.extent, row.block)


def _batches(rows: Mapping) -> int:
    """How many places of the source the rows come from in turn."""
    axis = rows.split_last()[1]
    return axis.block if axis.within else 1


def plan(
    planner: Planner, source: Pointer, mapping: Mapping, unit: int, tiling: Tiling, out: Pointer
) -> None:
    grain = mapping.grain(unit)
    rows, row = mapping.split_last()
    record, row_records = _record_of(row, tiling.whole_rows)
    is_cropped = row_records * record.extent != row.extent
    batches = _batches(rows) if tiling.by_batch else 1
    batch_records = tiling.group * tiling.runs * tiling.run // batches
    if tiling.by_batch:  # A tile then has the same number of whole rows from each batch.
        batch_records -= batch_records % row_records
    tile_records = batches * batch_records
    tiles = rows.size * row_records / tile_records
    prefetch = Prefetch.of(mapping, unit, source.view.span()[1], 1, mapping.size * unit / tiles)

    encode = Encoder(planner.is_wide(source, out), rows)
    macros = encode.macros | {"LINE": LINE, "TYPE": TYPES[grain], "GRAIN": grain, "UNIT": unit}
    macros |= {"UNITS": record.extent, "STEP": record.stride, "BLOCK": record.block, "SKIP": record.skip}
    macros |= {"GROUP": tiling.group, "RUNS": tiling.runs, "RUN": tiling.run}
    macros |= {"CROPPED": is_cropped, "BY_BATCH": tiling.by_batch}
    macros |= {"WORDWISE": not is_cropped and tiling.run * record.extent * unit % 4 == 0}
    macros |= {"REPEATS": not row.within, "STREAMING": mapping.repeats > 1}
    shape = [rows.size, tile_records, row.stride, row.within, row.extent, row.skip - record.skip]
    shape += [batches, batch_records // row_records]
    shape += [*reciprocal(row_records, encode.bits), *reciprocal(batch_records, encode.bits)]
    args: list[Argument] = [
        source,
        encode.mapping(rows),
        encode.struct(*shape),
        prefetch.argument(encode),
        out,
        encode.index(out.view.offset),
    ]
    size = ceil_div(rows.size * row_records, tile_records) * tiling.group
    planner.launch("copy/copy_records.cl", "copy_records", macros, (size,), (tiling.group,), args)
