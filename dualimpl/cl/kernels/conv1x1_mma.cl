// 1x1 convolution on NVIDIA's tensor cores, in float16 or float32. conv1x1.h explains rows and columns.
//
// A work-group owns ROWS x COLUMNS outputs and walks the channels DEPTH at a time, copying STAGES - 1 steps ahead
// into local memory. A warp owns WARP_ROWS x WARP_COLUMNS of them; SLICES warps share out each step's channels.
// The sums then pass through local memory, so that they leave in wide, coalesced stores.
//
// X_BYTES and WEIGHTS_BYTES say how much of an input one aligned load may read.

#include "conv1x1.h"

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define WARPS_ACROSS (COLUMNS / WARP_COLUMNS)
#define SLICE_SIZE (32 * WARPS_ACROSS * (ROWS / WARP_ROWS))
#define GROUP_SIZE (SLICE_SIZE * SLICES)
#define DEPTH_BYTES (DEPTH * ELEMENT_BYTES)
#define STAGE_BYTES ((ROWS + COLUMNS) * DEPTH_BYTES)

// A tile in local memory is made of lines. A line holds one row's or column's channels or, where pixels are
// neighbours in x, one channel's pixels. Lone halves pass through registers, and are turned round on the way.
#define GATHERS (COLUMNS_ARE_PIXELS && X_BYTES == 2)
#define PIXEL_LINES (COLUMNS_ARE_PIXELS && !GATHERS)

// Where a byte of line `line + more` lies. Pieces of a line are permuted so that the lines which a warp reads at
// once fall in different banks. `more` is a constant: its multiples of 8 become part of the load instruction.
INLINE int tile_offset(int line_bytes, bool pixel_line, uint line, uint more, uint byte) {
    uint piece = pixel_line && ELEMENT_BYTES == 4 ? 32 : 16;
    line += more % 8;
    uint turn = line / max(128 / line_bytes, 1) % (min(line_bytes, 128) / piece);
    return line * line_bytes + (byte ^ turn * piece) + more / 8 * 8 * line_bytes;
}

// 16 lines by 32 bytes of a tile, and whether its four matrices go along the lines first.
typedef struct {
    int line_bytes, line, more, byte;
    bool along_first;
} Block;

INLINE int lane_offset(Block block, uint lane) {
    uint down = block.along_first ? lane / 16 : lane / 8 % 2, along = block.along_first ? lane / 8 % 2 : lane / 16;
    return tile_offset(block.line_bytes, false, block.line + down * 8 + lane % 8, block.more, block.byte + along * 16);
}

#include "conv1x1_tensor_cores.h"
#include "conv1x1_mma_copy.h"

#define ROW_FRAGMENTS (WARP_ROWS / 16)
#define COLUMN_FRAGMENTS (WARP_COLUMNS / 16)
#define FRAGMENT_CHANNELS (32 / ELEMENT_BYTES)
#define EACH_SUM(i, j) UNROLL for (int i = 0; i < ROW_FRAGMENTS; i++) UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; j++)

typedef float4 Sums[ROW_FRAGMENTS][2 * COLUMN_FRAGMENTS];

// The warp's first row and column in the tile, and its slice.
typedef struct {
    int row, column, slice;
} Warp;

INLINE void load_rows(Fragment *to, __local const uchar *stage, Warp warp, int i, int channel) {
    Block block = {DEPTH_BYTES, warp.row, 16 * i, channel * ELEMENT_BYTES, false};
    UNROLL for (int n = 0; n < HELD_LANES; n++) to->lanes[n] = load_matrices(stage, block, held_lane(n, false), false);
}

INLINE void load_columns(Fragment *to, __local const uchar *stage, Warp warp, int j, int channel) {
    __local const uchar *tile = stage + ROWS * DEPTH_BYTES;
    UNROLL for (int n = 0; n < HELD_LANES; n++) {
        uint lane = held_lane(n, true);
        if (!PIXEL_LINES) {
            Block block = {DEPTH_BYTES, warp.column, 16 * j, channel * ELEMENT_BYTES, true};
            to->lanes[n] = load_matrices(tile, block, lane, false);
        } else if (ELEMENT_BYTES == 2) {
            Block block = {COLUMNS * 2, 0, channel, (warp.column + 16 * j) * 2, false};
            to->lanes[n] = load_matrices(tile, block, lane, true);
        } else {  // ldmatrix cannot transpose 32-bit values
            int first = tile_offset(COLUMNS * 4, true, lane % 4, 0, (warp.column + lane / 4) * 4);
#define WORD(down, along)                                                                                      \
    *(__local const uint *)(tile + (channel + down) * COLUMNS * 4 + (first ^ (16 * j + along) * 4))
            to->lanes[n] = (uint4)(WORD(0, 0), WORD(4, 0), WORD(0, 8), WORD(4, 8));
        }
    }
}

#ifdef F16
#define SUM_SCALE 1.0f

INLINE void add_16_channels(Sums sums, __local const uchar *stage, Warp warp, int channel) {
    Fragment rows[ROW_FRAGMENTS], columns[COLUMN_FRAGMENTS];
    UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; j++) load_columns(&columns[j], stage, warp, j, channel);
    UNROLL for (int i = 0; i < ROW_FRAGMENTS; i++) load_rows(&rows[i], stage, warp, i, channel);
    EACH_SUM(i, j) sums[i][j] = multiply_add(&rows[i], &columns[j / 2], j % 2, sums[i][j]);
}
#else
// Tensor cores take 11 bits of a float, so each is split in two and multiplied in three parts. The split also
// scales by 2^23, which keeps the low part of the smallest floats from underflow. What overflows instead, and
// whatever meets an infinity or NaN, comes out non-finite and is summed again by `plain_sum`.
#define SCALE 0x1p23f
#define SUM_SCALE (SCALE * SCALE)

typedef struct {
    Fragment high, low;
} Split;

// Veltkamp's splitting of `parts->high`.
INLINE void split(Split *parts) {
    UNROLL for (int n = 0; n < HELD_LANES; n++) {
        float4 whole = as_float4(parts->high.lanes[n]);
        float4 high = fma(whole, (float4)(-0x1p13f * SCALE), whole * ((0x1p13f + 1) * SCALE));
        parts->high.lanes[n] = as_uint4(high);
        parts->low.lanes[n] = as_uint4(fma(whole, (float4)SCALE, -high));
    }
}

// Tensor cores round their sums towards zero, an error that would pile up. So they sum only 16 channels, smallest
// parts first, and an ordinary addition does the rest.
INLINE void add_16_channels(Sums sums, __local const uchar *stage, Warp warp, int channel) {
    Split columns[2][COLUMN_FRAGMENTS];
    UNROLL for (int k = 0; k < 2; k++) UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; j++) {
        load_columns(&columns[k][j].high, stage, warp, j, channel + 8 * k);
        split(&columns[k][j]);
    }
    UNROLL for (int i = 0; i < ROW_FRAGMENTS; i++) {
        Split rows[2];
        UNROLL for (int k = 0; k < 2; k++) {
            load_rows(&rows[k].high, stage, warp, i, channel + 8 * k);
            split(&rows[k]);
        }
        float4 part[2 * COLUMN_FRAGMENTS] = {0};
#define ADD_PRODUCTS(of_rows, of_columns)                                                                      \
    UNROLL for (int k = 0; k < 2; k++) UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; j++)                   \
        part[j] = multiply_add(&rows[k].of_rows, &columns[k][j / 2].of_columns, j % 2, part[j])
        ADD_PRODUCTS(low, high);
        ADD_PRODUCTS(high, low);
        ADD_PRODUCTS(high, high);
        UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; j++) sums[i][j] += part[j];
    }
}
#endif

// Sums start from the bias, whose loads then overlap the first copies.
INLINE void start_sums(Sums sums, __global const element *bias, Shape shape, int2 first) {
    float2 pairs[COLUMNS_ARE_PIXELS ? ROW_FRAGMENTS : 2 * COLUMN_FRAGMENTS] = {0};
    if (bias) UNROLL for (int n = 0; n < sizeof(pairs) / sizeof(float2); n++) {
        int2 filters = COLUMNS_ARE_PIXELS ? first.x + 16 * n + own_lane() / 4 + (int2)(0, 8)
                                          : first.y + 8 * n + own_lane() % 4 * 2 + (int2)(0, 1);
        pairs[n] = (float2)(load_bias(bias, shape, filters.x), load_bias(bias, shape, filters.y)) * SUM_SCALE;
    }
    EACH_SUM(i, j) sums[i][j] = COLUMNS_ARE_PIXELS ? pairs[i].xxyy : pairs[j].xyxy;
}

// Leaves the sum of all slices in the first.
INLINE void add_slices(Sums sums, __local float4 *scratch, Warp warp) {
    __local float4 *own = scratch + (uint)get_local_id(0) % SLICE_SIZE;
#define HANDED(slice, i, j) own[(((slice - 1) * ROW_FRAGMENTS + i) * 2 * COLUMN_FRAGMENTS + j) * SLICE_SIZE]
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp.slice) EACH_SUM(i, j) HANDED(warp.slice, i, j) = sums[i][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!warp.slice)
        UNROLL for (int slice = 1; slice < SLICES; slice++) EACH_SUM(i, j) sums[i][j] += HANDED(slice, i, j);
}

#include "conv1x1_mma_store.h"

#define LOCAL_BYTES LARGER(LARGER(STAGES * STAGE_BYTES, (SLICES - 1) * ROWS * COLUMNS * 4), BAND_BYTES)

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void conv1x1_mma(CONV1X1_PARAMETERS) {
    __local uint4 memory[LOCAL_BYTES / 16] __attribute__((aligned(128)));
    __local uchar *stages = (__local uchar *)memory;
    int2 origin = tile_origin(shape, ROWS, COLUMNS);
    uint warp_id = (uint)get_local_id(0) / 32, in_slice = warp_id % (SLICE_SIZE / 32);
    Warp warp = {in_slice / WARPS_ACROSS * WARP_ROWS, in_slice % WARPS_ACROSS * WARP_COLUMNS,
                 SLICES > 1 ? warp_id / (SLICE_SIZE / 32) : 0};

    Copier copier;
    start_copier(&copier, x, weights, shape, origin);
    UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
        if (stage * DEPTH < shape.channels) {
            fetch_step(&copier, stages + stage * STAGE_BYTES, shape, stage * DEPTH);
            land_step(&copier, stages + stage * STAGE_BYTES);
        }
        commit_copies();
    }

    Sums sums;
    start_sums(sums, warp.slice ? 0 : bias, shape, origin + (int2)(warp.row, warp.column));

    int reading = 0, filling = (STAGES - 1) * STAGE_BYTES;
    _Pragma("nounroll") for (int channel = 0; channel < shape.channels; channel += DEPTH) {
        await_copies();
        barrier(CLK_LOCAL_MEM_FENCE);
        int ahead = channel + (STAGES - 1) * DEPTH;
        if (ahead < shape.channels) fetch_step(&copier, stages + filling, shape, ahead);
        commit_copies();
        UNROLL for (int k = 0; k < DEPTH; k += 16 * SLICES)
            add_16_channels(sums, stages + reading, warp, k + 16 * warp.slice);
        if (ahead < shape.channels) land_step(&copier, stages + filling);
        filling = reading;
        reading = reading == (STAGES - 1) * STAGE_BYTES ? 0 : reading + STAGE_BYTES;
    }

    if (SLICES > 1) add_slices(sums, (__local float4 *)memory, warp);
    store_tile(x, weights, bias, out, shape, sums, (__local element *)memory, warp, origin);
}
