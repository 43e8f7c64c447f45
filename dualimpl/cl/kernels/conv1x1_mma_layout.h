// Where conv1x1_mma.cl keeps a step's operands in local memory.
//
// A stage holds the tile of weights (in float32, one of high parts and one of low parts), then the tile of pixels.
// A tile is made of lines. A line holds one filter's or pixel's channels or, where x is copied straight from NCHW,
// one channel's pixels.

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define DEPTH_BYTES (DEPTH * ELEMENT_BYTES)
#define WEIGHT_TILE_BYTES (FILTERS * DEPTH_BYTES)
#define WEIGHT_TILES_BYTES (WEIGHT_TILE_BYTES * ELEMENT_BYTES / 2)
#define STAGE_BYTES (WEIGHT_TILES_BYTES + PIXELS * DEPTH_BYTES)

// Lone halves pass through registers. Those of NCHW are turned round on the way.
#define IS_ASYNC(unit) ((unit) >= 4)
#define PIXEL_LINES (COLUMNS_ARE_PIXELS && IS_ASYNC(X_BYTES))

// The warp's first pixel in the tile, and its slice.
typedef struct {
    int pixel, slice;
} Warp;

// Where a byte of line `line + more` lies. Pieces of a line are permuted so that the lines which a warp reads at
// once fall in different banks; for the weights this is the order that wgmma expects.
// `more` is a constant: its multiples of 8 become part of the load or store instruction.
INLINE int tile_offset(int line_bytes, bool pixel_line, uint line, uint more, uint byte) {
    uint piece = pixel_line && ELEMENT_BYTES == 4 ? 32 : 16;
    line += more % 8;
    uint turn = line / max(128 / line_bytes, 1) % (min(line_bytes, 128) / piece);
    return line * line_bytes + (byte ^ turn * piece) + more / 8 * 8 * line_bytes;
}

// 16 lines by 32 bytes of a tile, and whether its four 8 x 16-byte matrices go along the lines first.
typedef struct {
    int line_bytes, line, more, byte;
    bool along_first;
} Patch;

// Lane 8 * m + r names row r of matrix m.
INLINE int lane_offset(Patch patch, uint lane) {
    uint down = patch.along_first ? lane / 16 : lane / 8 % 2, along = patch.along_first ? lane / 8 % 2 : lane / 16;
    return tile_offset(patch.line_bytes, false, patch.line + down * 8 + lane % 8, patch.more, patch.byte + along * 16);
}

#ifdef F32
// Tensor cores take 11 bits of a float, so each is split in two, by Veltkamp's method, and multiplied in three
// parts. The split also scales by 2^23, which keeps the low part of the smallest floats from underflow. What
// overflows instead, and whatever meets an infinity or NaN, comes out non-finite and is summed again by `mend_band`.
#define SCALE 0x1p23f

typedef struct {
    uint4 high, low;
} Split;

INLINE Split split(uint4 bits) {
    float4 whole = as_float4(bits);
    float4 high = fma(whole, (float4)(-0x1p13f * SCALE), whole * ((0x1p13f + 1) * SCALE));
    return (Split){as_uint4(high), as_uint4(fma(whole, (float4)SCALE, -high))};
}
#else
#define SCALE 1.0f
#endif
