// How conv1x1_mma.cl brings one step's pixels and weights into local memory. Channels past the end read as zero.
//
// Work-items take neighbouring units of a line in global memory, and go down the lines in passes. Most units are
// copied asynchronously, several steps ahead. Lone halves are fetched into registers one step ahead, and land later.

#define PASSES(extent, unit) (((extent) * DEPTH_BYTES / (unit) + GROUP_SIZE - 1) / GROUP_SIZE)
#define MOST_PASSES LARGER(PASSES(PIXELS, X_BYTES), PASSES(FILTERS, WEIGHTS_BYTES))
// A literal bound lets a compiler unroll the loop before it has inlined the function. It is unrolled for the
// twins too: PoCL 3 mixes up work-items' copies of a Copier that stays in memory.
#define EACH_PASS(share) _Pragma("unroll") for (int pass = 0; pass < MOST_PASSES; pass++) if (pass < share.passes)

// The part of a tile that one work-item copies: `unit` bytes at `byte` of every `spacing`-th line from `line` on.
typedef struct {
    int lines, line_bytes, unit, passes, spacing, line, byte;
    bool pixel_lines;
} Share;

// A work-item's hold on one input.
typedef struct {
    __global const element *first;
    long channel_stride;
    int remaining;  // pixels or filters, from its first on
    int offsets[MOST_PASSES];
    uint held[MOST_PASSES];
} Source;

typedef struct {
    Source x, weights;
} Copier;

INLINE Share share_of(int extent, int unit, bool pixel_lines) {
    uint line_bytes = pixel_lines ? extent * ELEMENT_BYTES : DEPTH_BYTES, across = line_bytes / unit;
    uint id = get_local_id(0);
    return (Share){pixel_lines ? DEPTH : extent, line_bytes, unit, PASSES(extent, unit),
                   GROUP_SIZE / across, id / across, id % across * unit, pixel_lines};
}

INLINE Share x_share(void) { return share_of(PIXELS, X_BYTES, COLUMNS_ARE_PIXELS); }
INLINE Share weights_share(void) { return share_of(FILTERS, WEIGHTS_BYTES, false); }

INLINE bool takes_part(Share share, int pass) {
    return (pass + 1) * share.spacing <= share.lines || share.line + pass * share.spacing < share.lines;
}

INLINE int share_offset(Share share, int pass) {
    return tile_offset(share.line_bytes, share.pixel_lines, share.line, pass * share.spacing, share.byte);
}

INLINE void start_copier(Copier *copier, __global const element *x, __global const element *weights, Shape shape,
                         int pixel, int filter) {
    Share of_x = x_share(), of_weights = weights_share();
    pixel += COLUMNS_ARE_PIXELS ? of_x.byte / ELEMENT_BYTES : of_x.line;
    copier->x.first = x + shape.x_start + (COLUMNS_ARE_PIXELS ? pixel_offset(shape, pixel) : 0);
    copier->x.channel_stride = shape.x_channel;
    copier->x.remaining = shape.pixels - pixel;
    if (!COLUMNS_ARE_PIXELS && is_one_row(shape)) {
        EACH_PASS(of_x) copier->x.offsets[pass] = offset_in_row(shape, pixel + pass * of_x.spacing);
    } else if (!COLUMNS_ARE_PIXELS) {
        EACH_PASS(of_x) copier->x.offsets[pass] = pixel_offset(shape, pixel + pass * of_x.spacing);
    }

    filter += of_weights.line;
    copier->weights.first = weights + shape.weights_start;
    copier->weights.channel_stride = shape.weights_channel;
    copier->weights.remaining = shape.filters - filter;
    EACH_PASS(of_weights) copier->weights.offsets[pass] = filter_offset(shape, filter + pass * of_weights.spacing);
}

INLINE void read_channel_lines(Source *source, Share share, __local uchar *tile, int channel, int channels,
                               bool reused) {
    channel += share.byte / ELEMENT_BYTES;
    __global const element *first = source->first + channel * (share.unit > ELEMENT_BYTES ? 1 : source->channel_stride);
    int remaining = channel < channels ? source->remaining : 0;
    EACH_PASS(share) {
        __global const element *from = advanced(first, source->offsets[pass]);
        if (!IS_ASYNC(share.unit)) source->held[pass] = load_half(from, channel < channels);
        else if (takes_part(share, pass))
            copy_async(tile + share_offset(share, pass), from, share.unit, pass * share.spacing < remaining, reused);
    }
}

INLINE void read_pixel_lines(Source *source, Share share, __local uchar *tile, int channel, int channels) {
    // A work-item that fetches takes neighbouring channels, to land them as pieces of one pixel's line.
    int spacing = PIXEL_LINES ? share.spacing : 1;
    channel += PIXEL_LINES ? share.line : share.line * share.passes;
    int remaining = source->remaining > 0 ? channels - channel : 0;
    __global const element *from = source->first + channel * source->channel_stride;
    EACH_PASS(share) {
        if (!PIXEL_LINES) source->held[pass] = load_half(from, pass < remaining);
        else copy_async(tile + share_offset(share, pass), from, share.unit, pass * spacing < remaining, false);
        from += spacing * source->channel_stride;
    }
}

// Starts to read the inputs that are, or are not, copied asynchronously.
INLINE void read_step(Copier *copier, __local uchar *stage, Shape shape, int channel, bool async) {
    if (IS_ASYNC(X_BYTES) == async) {
        __local uchar *tile = stage + WEIGHT_TILES_BYTES;
        if (COLUMNS_ARE_PIXELS) read_pixel_lines(&copier->x, x_share(), tile, channel, shape.channels);
        else read_channel_lines(&copier->x, x_share(), tile, channel, shape.channels, false);
    }
    if (IS_ASYNC(WEIGHTS_BYTES) != async) return;
    // Every work-group reads the same weights. Where their lines straddle the L2 cache's, it needs the L1's help.
    if (WEIGHTS_BYTES == 16 && shape.weights_filter % (64 / ELEMENT_BYTES) == 0)
        read_channel_lines(&copier->weights, weights_share(), stage, channel, shape.channels, false);
    else read_channel_lines(&copier->weights, weights_share(), stage, channel, shape.channels, true);
}

INLINE void copy_step(Copier *copier, __local uchar *stage, Shape shape, int channel) {
    if (channel < shape.channels) read_step(copier, stage, shape, channel, true);
    commit_copies();
}

INLINE void fetch_step(Copier *copier, Shape shape, int channel) { read_step(copier, 0, shape, channel, false); }

// With few channels a work-group spends most of its life waiting for x, so it prefetches for one that starts later.
INLINE void prefetch_later_tile(__global const element *x, Shape shape, int first_pixel) {
    const uint later_groups = 512, across = PIXELS * ELEMENT_BYTES / 64, id = get_local_id(0);
    int pixel = first_pixel + divide(later_groups, shape.filter_tiles) * PIXELS + id % across * (PIXELS / across);
    if (shape.channels > 256 / ELEMENT_BYTES || pixel >= shape.pixels) return;
    x += shape.x_start + pixel_offset(shape, pixel);
    ROLLED for (int channel = id / across; channel < shape.channels; channel += GROUP_SIZE / across)
        prefetch_to_l2(x + channel * shape.x_channel);
}

INLINE void land_x(const uint *held, Share share, __local uchar *tile) {
    EACH_PASS(share) {
        if (!COLUMNS_ARE_PIXELS) {
            *(__local ushort *)(tile + share_offset(share, pass)) = held[pass];
        } else if (pass % 8 == 0) {
            int offset = tile_offset(DEPTH_BYTES, false, share.byte / 2, 0, (share.line * share.passes + pass) * 2);
#define PAIR(n) join_halves(held[pass + n], held[pass + n + 1])
            *(__local uint4 *)(tile + offset) = (uint4)(PAIR(0), PAIR(2), PAIR(4), PAIR(6));
        }
    }
}

// In float32 a work-item splits the weights that it copied itself, which takes no barrier.
INLINE void land_weights(const uint *held, Share share, __local uchar *tile) {
    EACH_PASS(share) if (takes_part(share, pass)) {
        __local uchar *at = tile + share_offset(share, pass);
#ifdef F16
        if (!IS_ASYNC(share.unit)) *(__local ushort *)at = held[pass];
#elif WEIGHTS_BYTES == 16
        Split parts = split(*(__local uint4 *)at);
        *(__local uint4 *)at = parts.high;
        *(__local uint4 *)(at + WEIGHT_TILE_BYTES) = parts.low;
#else
        Split parts = split((uint4)(*(__local uint *)at));
        *(__local uint *)at = parts.high.x;
        *(__local uint *)(at + WEIGHT_TILE_BYTES) = parts.low.x;
#endif
    }
}

// Completes this work-item's part of a stage.
INLINE void land_step(const Copier *copier, __local uchar *stage) {
    await_copies();
    land_weights(copier->weights.held, weights_share(), stage);
    if (!IS_ASYNC(X_BYTES)) land_x(copier->x.held, x_share(), stage + WEIGHT_TILES_BYTES);
}
