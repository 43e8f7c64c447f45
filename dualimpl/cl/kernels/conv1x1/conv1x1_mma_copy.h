// How a crew brings one step's pixels and weights into local memory. Channels past the end read as zero.
//
// Work-items take neighbouring units of a line in global memory, and go down the lines in passes. Most units are
// copied asynchronously, several steps ahead. Lone halves are fetched into registers one step ahead, and land later.

// Lone halves of a pixel's or a filter's line are fetched in pairs.
#define UNIT_OF(width, pixel_lines) ((pixel_lines) ? (width) : LARGER(width, 4))
#define PASSES(extent, unit) (((extent) * DEPTH_BYTES / (unit) + CREW_SIZE - 1) / CREW_SIZE)
#define MOST_PASSES \
    LARGER(PASSES(PIXELS, UNIT_OF(X_BYTES, COLUMNS_ARE_PIXELS)), PASSES(FILTERS, UNIT_OF(WEIGHTS_BYTES, false)))
// A literal bound lets a compiler unroll the loop before it has inlined the function. It is unrolled for the
// twins too: PoCL 3 mixes up work-items' copies of a Source that stays in memory.
#define EACH_PASS(share) _Pragma("unroll") for (int pass = 0; pass < MOST_PASSES; pass++) if (pass < share.passes)

// The part of a tile that one work-item copies: `unit` bytes at `byte` of every `spacing`-th line from `line` on.
// One load reads `width` bytes.
typedef struct {
    int lines, line_bytes, width, unit, passes, spacing, line, byte;
    bool pixel_lines;
} Share;

// A work-item's hold on one input.
typedef struct {
    __global const element *first;
    long channel_stride;
    int remaining;  // pixels or filters, from its first on
    int offsets[MOST_PASSES];
    uint held[MOST_PASSES], paired[MOST_PASSES];
} Source;

INLINE Share share_of(int extent, int width, bool pixel_lines) {
    uint line_bytes = pixel_lines ? extent * ELEMENT_BYTES : DEPTH_BYTES, unit = UNIT_OF(width, pixel_lines);
    uint across = line_bytes / unit, id = crew_member();
    return (Share){pixel_lines ? DEPTH : extent, line_bytes, width, unit, PASSES(extent, unit),
                   CREW_SIZE / across, id / across, id % across * unit, pixel_lines};
}

INLINE Share weights_share(int width) { return share_of(FILTERS, width, false); }

INLINE bool takes_part(Share share, int pass) {
    return (pass + 1) * share.spacing <= share.lines || share.line + pass * share.spacing < share.lines;
}

INLINE int share_offset(Share share, int pass) {
    return tile_offset(share.line_bytes, share.pixel_lines, share.line, pass * share.spacing, share.byte);
}

INLINE void aim_at_filters(Source *source, Share share, __global const element *weights, Shape shape, int filter) {
    filter += share.line;
    source->first = weights + shape.weights_start;
    source->channel_stride = shape.weights_channel;
    source->remaining = shape.filters - filter;
    EACH_PASS(share) source->offsets[pass] = filter_offset(shape, filter + pass * share.spacing);
}

INLINE void read_channel_lines(Source *source, Share share, __local uchar *tile, int channel, int channels,
                               bool reused) {
    channel += share.byte / ELEMENT_BYTES;
    __global const element *first =
        source->first + channel * (share.width > ELEMENT_BYTES ? 1 : source->channel_stride);
    int remaining = channel < channels ? source->remaining : 0;
    EACH_PASS(share) {
        __global const element *from = advanced(first, source->offsets[pass]);
        if (!IS_ASYNC(share.width)) {
            source->held[pass] = load_half(from, channel < channels);
            from = advanced(first + source->channel_stride, source->offsets[pass]);
            source->paired[pass] = load_half(from, channel + 1 < channels);
        } else if (takes_part(share, pass)) {
            copy_async(tile + share_offset(share, pass), from, share.unit, pass * share.spacing < remaining, reused);
        }
    }
}

INLINE void land_pair(const Source *source, Share share, __local uchar *tile, int pass) {
    *(__local uint *)(tile + share_offset(share, pass)) = join_halves(source->held[pass], source->paired[pass]);
}

// In float32 a work-item splits the weights that it copied itself, which takes no barrier.
INLINE void land_weights(const Source *source, Share share, __local uchar *tile) {
    EACH_PASS(share) if (takes_part(share, pass)) {
#ifdef F16
        if (!IS_ASYNC(share.width)) land_pair(source, share, tile, pass);
#else
        __local uchar *at = tile + share_offset(share, pass);
#if WEIGHTS_BYTES == 16
        Split parts = split(*(__local uint4 *)at);
        *(__local uint4 *)at = parts.high;
        *(__local uint4 *)(at + WEIGHT_TILE_BYTES) = parts.low;
#else
        Split parts = split((uint4)(*(__local uint *)at));
        *(__local uint *)at = parts.high.x;
        *(__local uint *)(at + WEIGHT_TILE_BYTES) = parts.low.x;
#endif
#endif
    }
}
