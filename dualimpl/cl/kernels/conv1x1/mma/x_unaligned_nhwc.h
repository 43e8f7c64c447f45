// Brings halves of x to the tensor cores when a pixel's channels lie side by side, but start anywhere.
//
// A line is copied in the aligned 16-byte chunks that cover it, so it starts a few elements into its place in the
// stage. Lanes then pick their elements out one by one. Nothing is read past the end of a line.

#define X_PASSES ((PIXELS * LINE_CHUNKS + PIPELINE_SIZE - 1) / PIPELINE_SIZE)

// Where a work-item's chunks start in the first step, and how many elements their lines have from there on.
typedef struct {
    __global const element *first;
    int offsets[X_PASSES], lengths[X_PASSES];
} PixelSource;

// How many elements of its chunk come before a pixel's line. It is the same in every step.
INLINE int lead_in(Shape shape, int pixel) { return ((uint)shape.x_start + row_offset(shape, pixel)) % 8; }

INLINE void aim_at_pixels(PixelSource *source, __global const element *x, Shape shape, int tile_pixel) {
    source->first = x + shape.x_start;
    _Pragma("unroll") for (int pass = 0; pass < X_PASSES; pass++) {
        uint chunk = pass * PIPELINE_SIZE + pipeline_member();
        int pixel = tile_pixel + chunk / LINE_CHUNKS, along = (int)(chunk % LINE_CHUNKS * 8) - lead_in(shape, pixel);
        source->offsets[pass] = row_offset(shape, pixel) + along;
        source->lengths[pass] = shape.channels - along;
    }
}

INLINE void read_pixels(const PixelSource *source, __local uchar *stage, Shape shape, int channel) {
    _Pragma("unroll") for (int pass = 0; pass < X_PASSES; pass++) {
        int chunk = pass * PIPELINE_SIZE + pipeline_member(), count = max(min(source->lengths[pass] - channel, 8), 0);
        if (chunk < PIXELS * LINE_CHUNKS)
            copy_halves_async(stage, 16 * chunk, indexed(source->first + channel, source->offsets[pass]), count, false);
    }
}

// Two neighbouring channels of one of the tile's pixels.
INLINE uint load_pair(__local const uchar *stage, Shape shape, int tile_pixel, int pixel, int channel, int more) {
    __local const ushort *line = (__local const ushort *)stage + pixel * LINE_CHUNKS * 8;
    line += lead_in(shape, tile_pixel + pixel) + channel;
    return join_halves(line[more], line[more + 1]);
}

// A lane's registers for one of its warp's blocks, from `channel` of the step on.
INLINE uint4 load_pixels(Inputs inputs, Shape shape, int block, int channel, uint lane) {
#define PAIR(down, along) \
    load_pair(inputs.x, shape, inputs.tile_pixel, block_pixel(block) + lane / 4 + down, lane % 4 * 2, channel + along)
    return (uint4)(PAIR(0, 0), PAIR(8, 0), PAIR(0, 8), PAIR(8, 8));
}
