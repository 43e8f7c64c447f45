"""The plan of copy_gather.cl, which can make any copy."""

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy import schedule
from dualimpl.ops.copy.mapping import CHUNK, TYPES, Encoder, Mapping
from dualimpl.ops.copy.prefetch import Prefetch
from dualimpl.ops.copy.schedule import Scheduled
from dualimpl.ops.plan import Planner


def plan(planner: Planner, source: Pointer, mapping: Mapping, unit: int, out: Pointer) -> None:
    lanes, chosen = CHUNK // unit, schedule.GATHERED if unit < 4 else schedule.PLAIN
    if mapping.split_last()[1].is_sparse(unit):  # Neighbouring work-items should read neighbours.
        lanes, chosen = (4 // unit, schedule.SPARSE) if unit < 4 else (1, schedule.SPARSE_WORDS)
    elif mapping.repeats > 1 and unit <= 4:
        chosen = schedule.GATHERED_REPEATS if unit < 4 else schedule.GATHERED_WORD_REPEATS
    scheduled = Scheduled.of(planner, source, mapping, unit, chosen, lanes * unit, unit)
    # These keep up with memory unaided.
    if unit > 4 and mapping.repeats <= 4 and scheduled.prefetch.streams <= 4:
        scheduled = scheduled._replace(prefetch=Prefetch())
    encode = Encoder(planner.is_wide(source, out), mapping)
    macros = encode.macros | scheduled.macros | {"UNIT": unit, "TYPE": TYPES[unit], "LANES": lanes}
    args: list[Argument] = [
        source,
        encode.mapping(mapping),
        *scheduled.arguments(encode),
        out,
        encode.index(out.view.offset),
    ]
    planner.launch("copy/copy_gather.cl", "copy_gather", macros, *scheduled.sizes, args)
