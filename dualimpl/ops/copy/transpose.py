"""The plan of copy_transpose.cl."""

from dualimpl.launch import Argument, Local, Pointer
from dualimpl.ops.copy.mapping import CHUNK, TYPES, Encoder, Mapping
from dualimpl.ops.copy.prefetch import Prefetch
from dualimpl.ops.plan import Planner, even_share
from dualimpl.tensor import ceil_div

GROUP = 256
NARROW_GROUP = 128  # for short tiles
SMALLEST_GROUP = 32
TILE_LOADS = 4  # for each work-item
TILE_VECTORS = 8  # chunks of a source row that a tile takes in, if the rows are long


def plan(planner: Planner, source: Pointer, mapping: Mapping, axis: int, unit: int, out: Pointer) -> None:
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
    while group > SMALLEST_GROUP and group * loads >= 2 * height * vectors:  # A small matrix needs fewer.
        group //= 2
    # With this pitch a chunk is aligned in the tile when it is in the result. The skew spreads the banks.
    pitch = height + (rows.size - height) % lanes
    vector_pitch = (pitch | 1) * lanes
    across, down = ceil_div(columns, vectors * lanes), ceil_div(rows.size, chunks * lanes)

    tile_bytes = columns * rows.size * unit / (across * down)
    # Wider elements keep up with memory unaided.
    prefetch = Prefetch.of(mapping, unit, source.view.span()[1], 1, tile_bytes) if unit == 1 else Prefetch()

    encode = Encoder(planner.is_wide(source, out), matrices, rows)
    tiling = [columns, rows.size, overhang, pitch, vector_pitch]
    args: list[Argument] = [
        source,
        encode.struct(*source.view.span()),
        encode.mapping(matrices),
        encode.mapping(rows),
        encode.struct(*tiling),
        *map(encode.divisor, (down, across, vectors, chunks)),
        prefetch.argument(encode),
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
