// How conv1x1_mma.cl brings one step's rows and columns into local memory.
//
// Work-items take neighbouring units of a line, and go down the lines in passes. Units of 4 bytes or more are
// copied asynchronously. Lone halves are fetched into registers, and land once the current step is multiplied.

#define ROW_UNIT (COLUMNS_ARE_PIXELS ? WEIGHTS_BYTES : X_BYTES)
#define COLUMN_UNIT (COLUMNS_ARE_PIXELS ? X_BYTES : WEIGHTS_BYTES)
#define PASSES(extent, unit) (((extent) * DEPTH_BYTES / (unit) + GROUP_SIZE - 1) / GROUP_SIZE)
// A literal bound lets a compiler unroll the loop before it has inlined the function.
#define EACH_PASS(share)                                                                                       \
    UNROLL for (int pass = 0; pass < LARGER(PASSES(ROWS, ROW_UNIT), PASSES(COLUMNS, COLUMN_UNIT)); pass++)     \
        if (pass < share.passes)

typedef struct {
    Operand rows, columns;
    int row_offsets[PASSES(ROWS, ROW_UNIT)], column_offsets[PASSES(COLUMNS, COLUMN_UNIT)];
    ushort held_rows[PASSES(ROWS, ROW_UNIT)], held_columns[PASSES(COLUMNS, COLUMN_UNIT)];
} Copier;

// The part of a tile that one work-item copies: `unit` bytes at `byte` of every `spacing`-th line from `line` on.
typedef struct {
    int lines, line_bytes, unit, passes, spacing, line, byte;
    bool pixel_lines;
} Share;

INLINE Share share_of(int extent, int unit, bool pixel_lines) {
    uint line_bytes = pixel_lines ? extent * ELEMENT_BYTES : DEPTH_BYTES, across = line_bytes / unit;
    uint id = get_local_id(0);
    return (Share){pixel_lines ? DEPTH : extent, line_bytes,        unit,       PASSES(extent, unit),
                   GROUP_SIZE / across,          id / across, id % across * unit, pixel_lines};
}

INLINE Share row_share(void) { return share_of(ROWS, ROW_UNIT, false); }
INLINE Share column_share(void) { return share_of(COLUMNS, COLUMN_UNIT, COLUMNS_ARE_PIXELS); }

INLINE bool takes_part(Share share, int pass) {
    return (pass + 1) * share.spacing <= share.lines || share.line + pass * share.spacing < share.lines;
}

INLINE int share_offset(Share share, int pass) {
    return tile_offset(share.line_bytes, share.pixel_lines, share.line, pass * share.spacing, share.byte);
}

INLINE void start_copier(Copier *copier, __global const element *x, __global const element *weights, Shape shape,
                         int2 origin) {
    Share rows = row_share(), columns = column_share();
    copier->rows = row_operand(x, weights, shape);
    copier->columns = column_operand(x, weights, shape);
    EACH_PASS(rows)
        copier->row_offsets[pass] = row_offset(shape, origin.x + rows.line + pass * rows.spacing);
    if (COLUMNS_ARE_PIXELS) {
        int pixel = min(origin.y + columns.byte / ELEMENT_BYTES, shape.pixels - X_BYTES / ELEMENT_BYTES);
        copier->columns.first += pixel_offset(shape, pixel);
    } else {
        EACH_PASS(columns)
            copier->column_offsets[pass] = filter_offset(shape, origin.y + columns.line + pass * columns.spacing);
    }
}

// Channels past the end read as zero.
INLINE void fetch_channel_lines(Share share, __local uchar *tile, Operand operand, const int *offsets, ushort *held,
                                int channel, int channels) {
    channel += share.byte / ELEMENT_BYTES;
    __global const element *from = operand.first + channel * (share.unit > ELEMENT_BYTES ? 1 : operand.channel_stride);
    EACH_PASS(share) {
        if (share.unit == 2) held[pass] = channel < channels ? *advanced(from, offsets[pass]) : 0;
        else if (takes_part(share, pass))
            copy_async(tile + share_offset(share, pass), advanced(from, offsets[pass]), share.unit, channel < channels);
    }
}

INLINE void fetch_pixel_lines(Share share, __local uchar *tile, Operand operand, ushort *held, int channel, int channels) {
    // A work-item that gathers takes neighbouring channels, to land them as one piece of a column's line.
    int spacing = GATHERS ? 1 : share.spacing;
    channel += GATHERS ? share.line * share.passes : share.line;
    __global const element *from = operand.first + channel * operand.channel_stride;
    EACH_PASS(share) {
        bool inside = pass * spacing < channels - channel;
        if (GATHERS) held[pass] = inside ? *from : 0;
        else if (takes_part(share, pass)) copy_async(tile + share_offset(share, pass), from, share.unit, inside);
        from += spacing * operand.channel_stride;
    }
}

INLINE void fetch_step(Copier *copier, __local uchar *stage, Shape shape, int channel) {
    __local uchar *column_tile = stage + ROWS * DEPTH_BYTES;
    if (COLUMNS_ARE_PIXELS)
        fetch_pixel_lines(column_share(), column_tile, copier->columns, copier->held_columns, channel, shape.channels);
    else
        fetch_channel_lines(column_share(), column_tile, copier->columns, copier->column_offsets, copier->held_columns,
                            channel, shape.channels);
    fetch_channel_lines(row_share(), stage, copier->rows, copier->row_offsets, copier->held_rows, channel, shape.channels);
}

INLINE void land_channel_lines(Share share, __local uchar *tile, const ushort *held) {
    EACH_PASS(share) *(__local ushort *)(tile + share_offset(share, pass)) = held[pass];
}

INLINE void land_gathered(Share share, __local uchar *tile, const ushort *held) {
    UNROLL for (int pass = 0; pass + 8 <= PASSES(COLUMNS, COLUMN_UNIT); pass += 8) {
#define PAIR(n) upsample(held[pass + n + 1], held[pass + n])
        int offset = tile_offset(DEPTH_BYTES, false, share.byte / 2, 0, (share.line * share.passes + pass) * 2);
        *(__local uint4 *)(tile + offset) = (uint4)(PAIR(0), PAIR(2), PAIR(4), PAIR(6));
    }
}

INLINE void land_step(const Copier *copier, __local uchar *stage) {
    __local uchar *column_tile = stage + ROWS * DEPTH_BYTES;
    if (GATHERS) land_gathered(column_share(), column_tile, copier->held_columns);
    else if (COLUMN_UNIT == 2) land_channel_lines(column_share(), column_tile, copier->held_columns);
    if (ROW_UNIT == 2) land_channel_lines(row_share(), stage, copier->held_rows);
}
