// The order of a step's inputs in local memory, and how a warp moves 8 x 8 matrices from and to there.
//
// A *stage* holds one step of x or of the weights, as *lines*. A line is one filter's or pixel's channels or, for x
// in NCHW, one channel's pixels. A stage of split weights has all their high parts, then all their low parts.
//
// A warp's 32 lanes exchange registers inside ldmatrix and mma. The twins need no lockstep for that: a work-item
// works out what the 8 lanes that it would hear from hold, from the very addresses those lanes use.

#define DEPTH_BYTES (DEPTH * ELEMENT_BYTES)
#define WEIGHT_LINES_BYTES (FILTERS * DEPTH_BYTES)

// A step's stages, its tile's first pixel, and how many filters it multiplies.
typedef struct {
    __local const uchar *x, *weights;
    int tile_pixel, filters;
} Inputs;

// Where a byte of line `line + more` lies in a stage. Pieces of a line are permuted so that the lines which a warp
// reads at once fall in different banks; for the weights this is the order that wgmma expects.
// `more` is a constant: its multiples of 8 become part of the load or store instruction.
INLINE int stage_offset(int line_bytes, bool holds_pixels, uint line, uint more, uint byte) {
    uint piece = holds_pixels && ELEMENT_BYTES == 4 ? 32 : 16;
    line += more % 8;
    uint turn = line / max(128 / line_bytes, 1) % (min(line_bytes, 128) / piece);
    return line * line_bytes + (byte ^ turn * piece) + more / 8 * 8 * line_bytes;
}

// 16 lines by 32 bytes of a stage, and whether its four 8 x 16-byte matrices go along the lines first.
typedef struct {
    int line_bytes, line, more, byte;
    bool along_first;
} Patch;

// Lane 8 * m + r names row r of matrix m.
INLINE int lane_offset(Patch patch, uint lane) {
    uint down = patch.along_first ? lane / 16 : lane / 8 % 2, along = patch.along_first ? lane / 8 % 2 : lane / 16;
    return stage_offset(patch.line_bytes, false, patch.line + down * 8 + lane % 8, patch.more, patch.byte + along * 16);
}

// A lane's share of a patch: of each matrix, word lane % 4 of row lane / 4.
INLINE uint4 load_matrices(__local const uchar *stage, Patch patch, int lane, bool transposed) {
    uint words[4];
#ifdef DUALIMPL_PTX
#define LOAD(how)                                                                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"                     \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                              \
                 : "r"(SHARED(stage) + lane_offset(patch, lane)) : "memory")
    if (transposed) LOAD(".trans");
    else LOAD("");
#undef LOAD
#else
#define ROW(type, r) ((__local const type *)(stage + lane_offset(patch, 8 * m + (r))))
    int row = lane / 4, word = lane % 4;
    UNROLL for (int m = 0; m < 4; m++)
        words[m] = transposed ? join_halves(ROW(ushort, 2 * word)[row], ROW(ushort, 2 * word + 1)[row])
                              : ROW(uint, row)[word];
#undef ROW
#endif
    return (uint4)(words[0], words[1], words[2], words[3]);
}

#ifdef DUALIMPL_PTX
// Rounds a lane's two sums of an 8 x 8 matrix to half. If `transposed`, the lane gets two of the transposed matrix.
INLINE uint round_matrix(float2 pair, bool transposed) {
    uint word = round_pair(pair);
    if (transposed) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
    return word;
}
#endif

#ifdef DUALIMPL_WGMMA
// Rounds four matrices to half and stores them. Lane 8 * m + r gives the offset of row r of matrix m.
INLINE void store_matrices(__local uchar *band, int offset, const float2 pairs[4], bool transposed) {
    uint words[4];
    UNROLL for (int m = 0; m < 4; m++) words[m] = round_pair(pairs[m]);
#define STORE(how)                                                                                             \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" how ".shared.b16 [%0], {%1, %2, %3, %4};"                     \
                 :: "r"(SHARED(band) + offset), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory")
    if (transposed) STORE(".trans");
    else STORE("");
}
#endif
