"""The plan of copy_rows.cl."""

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy import schedule
from dualimpl.ops.copy.mapping import CHUNK, Axis, Encoder, Mapping
from dualimpl.ops.copy.schedule import Scheduled
from dualimpl.ops.plan import Planner

LONG_ROW = 128  # bytes from which few chunks span two rows


def plan(
    planner: Planner, source: Pointer, rows: Mapping, row: Axis, unit: int, grain: int, out: Pointer
) -> None:
    row_bytes, whole = row.extent * unit, Mapping(rows.offset, (*rows.axes, row))
    is_shuffled = bool(row.within) and not row.interleaves
    # Interleaving three or more sources of bytes is slow, so do it only once for most chunks.
    apart = (
        row.block > 2
        and not is_shuffled
        and unit == 1
        and row_bytes >= LONG_ROW
        and planner.hardware.work_group_size > 1
    )
    chosen = schedule.INTERLEAVED_ROWS if row.block > 2 and not is_shuffled else schedule.PLAIN
    chosen = schedule.ROW_ENDS_APART if apart else schedule.REPEATED_ROWS if whole.repeats > 1 else chosen
    load = 4 if row.interleaves or whole.repeats > 1 else 8
    scheduled = Scheduled.of(planner, source, whole, unit, chosen, CHUNK, load)
    encode = Encoder(planner.is_wide(source, out), rows)
    macros = encode.macros | scheduled.macros | {"ROW_ENDS_APART": apart}
    macros |= {"PATTERN": "SHUFFLED", "WITHIN": row.within} if is_shuffled else {"PATTERN": row.pattern(unit)}
    macros |= {"UNIT": unit, "STEP": row.stride}
    macros |= {"BLOCK": row.block, "GRAIN": grain, "LOAD": load, "PIECES": 2 if row_bytes >= CHUNK - 1 else 4}
    args: list[Argument] = [
        source,
        encode.struct(*source.view.span()),
        encode.mapping(rows),
        encode.index(row.within),
        encode.index(row.skip * unit),
        encode.divisor(row_bytes),
        *scheduled.arguments(encode),
        out,
        encode.index(out.view.offset),
    ]
    planner.launch("copy/copy_rows.cl", "copy_rows", macros, *scheduled.sizes, args)
