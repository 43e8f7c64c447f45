// Where the tensor cores' kernels keep a step's operands in local memory: a tile of pixels and a tile of weights (in
// float32, one of high parts and one of low parts).
//
// A tile is made of lines. A line holds one filter's or pixel's channels or, where x is copied straight from NCHW,
// one channel's pixels.

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define DEPTH_BYTES (DEPTH * ELEMENT_BYTES)
#define WEIGHT_TILE_BYTES (FILTERS * DEPTH_BYTES)
#define WEIGHT_TILES_BYTES (WEIGHT_TILE_BYTES * ELEMENT_BYTES / 2)
#define PIXEL_TILE_BYTES (PIXELS * DEPTH_BYTES + X_LOOSE * 16 * (COLUMNS_ARE_PIXELS ? DEPTH : PIXELS))

// Lone halves pass through registers. Those of NCHW are turned round on the way.
#define IS_ASYNC(width) ((width) >= 4)
#define PIXEL_LINES (COLUMNS_ARE_PIXELS && IS_ASYNC(X_BYTES))

// The tile's first pixel, the warp's first in the tile, and its slice.
typedef struct {
    int tile_pixel, pixel, slice;
} Warp;

INLINE uint own_crew(void) { return CREWS > 1 ? (uint)get_local_id(0) / CREW_SIZE : 0; }
INLINE uint crew_member(void) { return CREWS > 1 ? (uint)get_local_id(0) % CREW_SIZE : (uint)get_local_id(0); }

INLINE Warp own_warp(Corner corner) {
    uint id = crew_member();
    return (Warp){corner.pixel, id % SLICE_SIZE / 32 * 16 * BLOCKS, SLICES > 1 ? id / SLICE_SIZE : 0};
}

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
