// Brings halves of x to the tensor cores when its rows start anywhere, or a stride skips some of their elements.
//
// Think of one channel's rows laid end to end, each as the `shape.row_chunks` aligned 16-byte chunks that cover it.
// A line of the stage is the run of those chunks that holds the tile's pixels. Lanes then pick their elements out one
// by one. Nothing is read past the end of a row.
//
// Channels that are 8 apart are aligned alike, so a work-item copies the same chunk of every eighth line.

#define OWN_CHUNKS ((8 * LINE_CHUNKS + PIPELINE_SIZE - 1) / PIPELINE_SIZE)

// The L1 cache joins the pieces of short rows. It has little room beside stationary weights, or for a stride's gaps.
#define THROUGH_L1 (PERSISTENT && !STATIONARY && 8 * LINE_CHUNKS < 2 * PIXELS)

// Where a work-item's chunks start in the first 8 channels, and how many of their elements the row has.
typedef struct {
    __global const element *starts[OWN_CHUNKS];
    int counts[OWN_CHUNKS];
} PixelSource;

// How many elements of its first chunk come before a row.
INLINE int lead_in(Shape shape, int row, uint channel) {
    return ((uint)shape.x_start + x_row_offset(shape, row) + channel * (uint)shape.x_channel) % 8;
}

// A pixel's place among the chunks, in elements from those of the row where the tile starts. It leaves out the lead-in.
INLINE uint place_of(Shape shape, int tile_pixel, int pixel) {
    int row = divide(pixel, shape.width), rows_on = row - (int)divide(tile_pixel, shape.width);
    return rows_on * (int)shape.row_chunks.value * 8 + (pixel - row * (int)shape.width.value) * shape.x_column;
}

INLINE void aim_at_pixels(PixelSource *source, __global const element *x, Shape shape, int tile_pixel) {
    int last_pixel = min(tile_pixel + PIXELS, shape.pixels) - 1, last_row = divide(last_pixel, shape.width);
    int first_chunk = place_of(shape, tile_pixel, tile_pixel) / 8;
    int row_length = ((int)shape.width.value - 1) * shape.x_column + 1;
    _Pragma("unroll") for (int n = 0; n < OWN_CHUNKS; n++) {
        uint index = n * PIPELINE_SIZE + pipeline_member();
        int line = index / LINE_CHUNKS, chunk = first_chunk + index % LINE_CHUNKS;
        int rows_on = divide(chunk, shape.row_chunks);
        int row = min((int)divide(tile_pixel, shape.width) + rows_on, last_row);
        int along = (chunk - rows_on * (int)shape.row_chunks.value) * 8 - lead_in(shape, row, line);
        int last_chunk = (place_of(shape, tile_pixel, last_pixel) + lead_in(shape, last_row, line)) / 8;
        source->starts[n] = x + shape.x_start + x_row_offset(shape, row) + line * shape.x_channel + along;
        source->counts[n] = line < 8 && chunk <= last_chunk ? min(row_length - along, 8) : 0;
    }
}

INLINE void read_pixels(const PixelSource *source, __local uchar *stage, Shape shape, int channel) {
    _Pragma("unroll") for (int n = 0; n < OWN_CHUNKS; n++) {
        if (source->counts[n] <= 0) continue;
        uint index = n * PIPELINE_SIZE + pipeline_member();
        int remaining = shape.channels - channel - (int)(index / LINE_CHUNKS);
        __global const element *from = source->starts[n] + channel * shape.x_channel;
        UNROLL for (int line = 0; line < DEPTH; line += 8, from = advanced(from, 8 * shape.x_channel))
            copy_halves_async(stage, 16 * (index + line * LINE_CHUNKS), from, line < remaining ? source->counts[n] : 0,
                              THROUGH_L1);
    }
}

// One of the tile's pixels, in line `channel + more`. `more` is a constant multiple of 8.
INLINE uint load_one(__local const uchar *stage, Shape shape, int tile_pixel, int pixel, int channel, int more) {
    pixel = min(tile_pixel + pixel, shape.pixels - 1);
    int place = place_of(shape, tile_pixel, pixel) - place_of(shape, tile_pixel, tile_pixel) / 8 * 8;
    place += lead_in(shape, divide(pixel, shape.width), channel) + channel * LINE_CHUNKS * 8;
    return ((__local const ushort *)stage + place)[more * LINE_CHUNKS * 8];
}

// A lane's registers for one of its warp's blocks, from `channel` of the step on.
INLINE uint4 load_pixels(Inputs inputs, Shape shape, int block, int channel, uint lane) {
#define ONE(down, odd, along) \
    load_one(inputs.x, shape, inputs.tile_pixel, block_pixel(block) + lane / 4 + down, lane % 4 * 2 + odd, \
             channel + along)
#define PAIR(down, along) join_halves(ONE(down, 0, along), ONE(down, 1, along))
    return (uint4)(PAIR(0, 0), PAIR(8, 0), PAIR(0, 8), PAIR(8, 8));
}
