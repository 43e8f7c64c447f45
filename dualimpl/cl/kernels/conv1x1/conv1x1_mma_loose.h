// Copies halves of x asynchronously although their lines start anywhere.
//
// A line arrives in the aligned chunks that cover it, so it starts a few elements into its place in the tile. Lanes
// then pick their elements out one by one. No chunk is read past the end of its line. Under -DNCHW no tile spans two
// images.

#define LINES (COLUMNS_ARE_PIXELS ? DEPTH : PIXELS)
#define LINE_CHUNKS (PIXEL_TILE_BYTES / 16 / LINES)
#define LOOSE_PASSES ((LINES * LINE_CHUNKS + CREW_SIZE - 1) / CREW_SIZE)

// A work-item's hold on x: where its chunks start in the first step, and how many elements their lines have from there.
typedef struct {
    __global const element *first;
    int offsets[LOOSE_PASSES], lengths[LOOSE_PASSES];
} PixelSource;

// Where a line of the first step starts, in the tile whose first pixel this is.
INLINE int line_offset(Shape shape, int pixel, int line) {
    if (COLUMNS_ARE_PIXELS) return pixel_offset(shape, pixel) + line * (int)shape.x_channel;
    return row_offset(shape, pixel + line);
}

// The elements of its chunk that come before this one.
INLINE int lead_in(Shape shape, int offset) { return ((uint)shape.x_start + offset) % 8; }

INLINE void aim_at_pixels(PixelSource *source, __global const element *x, Shape shape, int pixel) {
    int length = COLUMNS_ARE_PIXELS ? min(left_in_plane(shape, pixel), PIXELS) : shape.channels;
    source->first = x + shape.x_start;
    _Pragma("unroll") for (int pass = 0; pass < LOOSE_PASSES; pass++) {
        uint chunk = pass * CREW_SIZE + crew_member();
        int offset = line_offset(shape, pixel, chunk / LINE_CHUNKS);
        int along = (int)(chunk % LINE_CHUNKS * 8) - lead_in(shape, offset);
        source->offsets[pass] = offset + along;
        source->lengths[pass] = length - along;
    }
}

INLINE void read_pixels(PixelSource *source, __local uchar *tile, Shape shape, int channel) {
    __global const element *first = source->first + channel * (COLUMNS_ARE_PIXELS ? shape.x_channel : 1);
    int chunks = (COLUMNS_ARE_PIXELS ? min(shape.channels - channel, DEPTH) : PIXELS) * LINE_CHUNKS;
    _Pragma("unroll") for (int pass = 0; pass < LOOSE_PASSES; pass++) {
        int chunk = pass * CREW_SIZE + crew_member();
        int length = !COLUMNS_ARE_PIXELS ? source->lengths[pass] - channel : chunk < chunks ? source->lengths[pass] : 0;
        if (chunk < LINES * LINE_CHUNKS)
            copy_halves_async(tile + 16 * chunk, advanced(first, source->offsets[pass]), max(min(length, 8), 0));
    }
}

INLINE void land_pixels(const PixelSource *source, __local uchar *tile) {}

// Two neighbouring channels of a pixel. Lines 8 apart in NCHW, and all steps, have the same lead-in.
INLINE uint loose_pair(__local const ushort *tile, Shape shape, int first_pixel, int pixel, int channel, int more) {
#define LINE(line) (tile + (line) * LINE_CHUNKS * 8 + lead_in(shape, line_offset(shape, first_pixel, line)))
    if (!COLUMNS_ARE_PIXELS) return join_halves(LINE(pixel)[channel + more], LINE(pixel)[channel + more + 1]);
    pixel += more * LINE_CHUNKS * 8;
    return join_halves(LINE(channel)[pixel], LINE(channel + 1)[pixel]);
}

// A lane's registers for a block of the warp's pixels, from `channel` on.
INLINE uint4 load_pixels(__local const uchar *tile, Shape shape, Warp warp, int block, int channel, uint lane) {
    int pixel = warp.pixel + 16 * block + lane / 4;
#define PAIR(down, along)                                                                                      \
    loose_pair((__local const ushort *)tile, shape, warp.tile_pixel, pixel + down, lane % 4 * 2, channel + along)
    return (uint4)(PAIR(0, 0), PAIR(8, 0), PAIR(0, 8), PAIR(8, 8));
}
