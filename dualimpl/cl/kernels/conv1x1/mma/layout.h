// Who does what in a work-group, and where things lie in its local memory.

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define PIPELINE_SIZE (32 * PIXELS / WARP_PIXELS)

#define WEIGHT_STAGE_BYTES (WEIGHT_PARTS * WEIGHT_LINES_BYTES)
#define X_LINES (COLUMNS_ARE_PIXELS ? DEPTH : PIXELS)
#define X_STAGE_BYTES (LINE_CHUNKS ? X_LINES * LINE_CHUNKS * 16 : PIXELS * DEPTH_BYTES)

// A *band* is the part of a tile that is stored at once: all its pixels, and BAND_FILTERS of its filters. Its rows
// are BAND_PITCH elements apart, so that those which a warp writes at once fall in different banks.
#define BAND_ROWS (COLUMNS_ARE_PIXELS ? BAND_FILTERS : PIXELS)
#define BAND_COLUMNS (COLUMNS_ARE_PIXELS ? PIXELS : BAND_FILTERS)
#define BAND_BYTES (BAND_ROWS * BAND_PITCH * ELEMENT_BYTES)

// A work-group with one tile has no more use for its stages when it stores, so the band takes their place.
#define X_OFFSET (WEIGHT_STAGES * WEIGHT_STAGE_BYTES)
#define STAGES_END (X_OFFSET + PIPELINES * STAGES * X_STAGE_BYTES)
#define BAND_OFFSET (PERSISTENT ? STAGES_END : 0)
#define BIASES_OFFSET LARGER(STAGES_END, BAND_OFFSET + PIPELINES * BAND_BYTES)
typedef char the_planner_counts_the_same_bytes[BIASES_OFFSET + PIPELINES * FILTERS * 4 == LOCAL_BYTES ? 1 : -1];

INLINE uint own_pipeline(void) { return PIPELINES > 1 ? (uint)get_local_id(0) / PIPELINE_SIZE : 0; }
INLINE uint pipeline_member(void) { return (uint)get_local_id(0) - own_pipeline() * PIPELINE_SIZE; }

// The first pixel of one of this warp's blocks, counted from the tile's.
INLINE int block_pixel(int block) { return pipeline_member() / 32 * WARP_PIXELS + 16 * block; }

// A pipeline's parts of local memory.
typedef struct {
    __local uchar *weights, *x, *band;
    __local float2 *biases;
} Memory;

INLINE Memory own_memory(__local uchar *start) {
    return (Memory){start, start + X_OFFSET + own_pipeline() * STAGES * X_STAGE_BYTES,
                    start + BAND_OFFSET + own_pipeline() * BAND_BYTES,
                    (__local float2 *)(start + BIASES_OFFSET + own_pipeline() * FILTERS * 4)};
}

// The part of a stage that one work-item copies: `bytes` bytes at `byte` of every `spacing`-th line from `line` on,
// one line in each pass. Neighbouring work-items take neighbouring parts of a line.
typedef struct {
    int lines, line_bytes, bytes, passes, spacing, line, byte;
    bool holds_pixels;
} Share;

#define PASSES(extent, bytes) (((extent) * DEPTH_BYTES / (bytes) + PIPELINE_SIZE - 1) / PIPELINE_SIZE)
// A literal bound lets a compiler unroll the loop before it has inlined the function.
#define EACH_PASS(share, most) for (int pass = 0; pass < (most); pass++) if (pass < share.passes)

// `extent` is PIXELS or FILTERS.
INLINE Share share_of(int extent, int bytes, bool holds_pixels, uint member) {
    uint line_bytes = holds_pixels ? extent * ELEMENT_BYTES : DEPTH_BYTES, across = line_bytes / bytes;
    return (Share){holds_pixels ? DEPTH : extent, line_bytes, bytes, PASSES(extent, bytes),
                   PIPELINE_SIZE / across, member / across, member % across * bytes, holds_pixels};
}

INLINE bool takes_part(Share share, int pass) {
    return (pass + 1) * share.spacing <= share.lines || share.line + pass * share.spacing < share.lines;
}

INLINE int share_offset(Share share, int pass) {
    return stage_offset(share.line_bytes, share.holds_pixels, share.line, pass * share.spacing, share.byte);
}
