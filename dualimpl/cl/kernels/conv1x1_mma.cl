// 1x1 convolution on NVIDIA's tensor cores, in float16 or float32. conv1x1.h has the common ground.
//
// A work-group owns PIXELS x FILTERS outputs and walks the channels DEPTH at a time, copying STAGES - 1 steps ahead
// into local memory. A team of four warps takes TEAM_PIXELS of the pixels, with all the filters, and SLICES teams
// share out each step's channels. Pixels reach the tensor cores through registers, weights from local memory.
// The sums then pass through local memory as well, so that they leave in wide, coalesced stores.
//
// X_BYTES and WEIGHTS_BYTES say how much of an input one aligned load may read.

#include "conv1x1.h"

#define SLICE_SIZE (128 * PIXELS / TEAM_PIXELS)
#define GROUP_SIZE (SLICE_SIZE * SLICES)
#define BLOCKS (TEAM_PIXELS / 64)  // of 16 pixels, in a warp
#define FRAGMENT_CHANNELS (32 / ELEMENT_BYTES)
#define FRAGMENTS (DEPTH / SLICES / FRAGMENT_CHANNELS)  // of a block, in a step

// One block's sums. For each 8 filters, a lane has pixels lane / 4 (x, y) and lane / 4 + 8 (z, w), of filters
// lane % 4 * 2 (x, z) and the next (y, w).
typedef float4 Sums[FILTERS / 8];

#define EACH_SUM(i, j) UNROLL for (int i = 0; i < BLOCKS; i++) UNROLL for (int j = 0; j < FILTERS / 8; j++)

#include "conv1x1_mma_layout.h"
#include "conv1x1_mma_ptx.h"
#include "conv1x1_mma_multiply.h"
#include "conv1x1_mma_copy.h"
#include "conv1x1_mma_store.h"

INLINE void load_pixels(Fragment *to, __local const uchar *stage, Warp warp, int block, int channel) {
    __local const uchar *tile = stage + WEIGHT_TILES_BYTES;
    UNROLL for (int n = 0; n < HELD_LANES; n++) {
        uint lane = held_lane(n, false);
        if (!PIXEL_LINES) {
            Patch patch = {DEPTH_BYTES, warp.pixel, 16 * block, channel * ELEMENT_BYTES, false};
            to->lanes[n] = load_matrices(tile, patch, lane, false);
        } else if (ELEMENT_BYTES == 2) {
            Patch patch = {PIXELS * 2, 0, channel, (warp.pixel + 16 * block) * 2, true};
            to->lanes[n] = load_matrices(tile, patch, lane, true);
        } else {  // ldmatrix cannot transpose 32-bit values
            int first = tile_offset(PIXELS * 4, true, lane % 4, 0, (warp.pixel + lane / 4) * 4);
#define WORD(down, along)                                                                                      \
    *(__local const uint *)(tile + (channel + down) * PIXELS * 4 + (first ^ (16 * block + along) * 4))
            to->lanes[n] = (uint4)(WORD(0, 0), WORD(0, 8), WORD(4, 0), WORD(4, 8));
        }
    }
}

#define EACH_FRAGMENT(k) UNROLL for (int k = 0; k < FRAGMENTS; k++)
#define CHANNEL(k) ((warp.slice * FRAGMENTS + k) * FRAGMENT_CHANNELS)

// Between `start_products` and `add_products` the tensor cores work in the background, on `sums` or on `part`.
#ifdef F16
INLINE void start_products(Sums sums[BLOCKS], Sums part, __local const uchar *stage, Warp warp) {
    Fragment pixels[BLOCKS][FRAGMENTS];
    UNROLL for (int i = 0; i < BLOCKS; i++) EACH_FRAGMENT(k) load_pixels(&pixels[i][k], stage, warp, i, CHANNEL(k));
    open_products();
    EACH_FRAGMENT(k) UNROLL for (int i = 0; i < BLOCKS; i++) multiply(sums[i], &pixels[i][k], stage, CHANNEL(k), true);
    commit_products();
}

INLINE void add_products(Sums sums[BLOCKS], Sums part, int block) {
    await_products();
    UNROLL for (int i = 0; i < BLOCKS; i++) pin_sums(sums[i]);
}
#else
INLINE void add_products(Sums sums[BLOCKS], Sums part, int block) {
    await_products();
    pin_sums(part);
    UNROLL for (int j = 0; j < FILTERS / 8; j++) sums[block][j] += part[j];
    pin_sums(sums[block]);
}

// Tensor cores round their sums towards zero, an error that would pile up. So they sum only one step, smallest
// parts first, and an ordinary addition does the rest.
INLINE void start_products(Sums sums[BLOCKS], Sums part, __local const uchar *stage, Warp warp) {
    UNROLL for (int i = 0; i < BLOCKS; i++) {
        Fragment high[FRAGMENTS], low[FRAGMENTS];
        EACH_FRAGMENT(k) {
            load_pixels(&high[k], stage, warp, i, CHANNEL(k));
            UNROLL for (int n = 0; n < HELD_LANES; n++) {
                Split parts = split(high[k].lanes[n]);
                high[k].lanes[n] = parts.high;
                low[k].lanes[n] = parts.low;
            }
            pin_fragment(&high[k]);
            pin_fragment(&low[k]);
        }
        if (i) add_products(sums, part, i - 1);
        open_products();
        EACH_FRAGMENT(k) multiply(part, &low[k], stage, CHANNEL(k), k > 0);
        EACH_FRAGMENT(k) multiply(part, &high[k], stage + WEIGHT_TILE_BYTES, CHANNEL(k), true);
        EACH_FRAGMENT(k) multiply(part, &high[k], stage, CHANNEL(k), true);
        commit_products();
    }
}
#endif

INLINE int next_stage(int offset) { return offset == (STAGES - 1) * STAGE_BYTES ? 0 : offset + STAGE_BYTES; }

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void conv1x1_mma(CONV1X1_PARAMETERS) {
    __local uint4 memory[LARGER(STAGES * STAGE_BYTES, STORE_BYTES) / 16] TILE_ALIGNMENT;
    __local uchar *stages = (__local uchar *)memory;
    allow_wgmma();
    int2 origin = tile_origin(shape, ROWS, COLUMNS);
    int first_pixel = COLUMNS_ARE_PIXELS ? origin.y : origin.x, first_filter = COLUMNS_ARE_PIXELS ? origin.x : origin.y;
    uint id = get_local_id(0);
    Warp warp = {id % SLICE_SIZE / 32 * 16 * BLOCKS, SLICES > 1 ? id / SLICE_SIZE : 0};

    Copier copier;
    start_copier(&copier, x, weights, shape, first_pixel, first_filter);
    UNROLL for (int stage = 0; stage < STAGES - 1; stage++)
        copy_step(&copier, stages + stage * STAGE_BYTES, shape, stage * DEPTH);
    fetch_step(&copier, shape, 0);
    if (COLUMNS_ARE_PIXELS && X_BYTES >= 8 && !first_filter) prefetch_later_tile(x, shape, first_pixel);
    float own_bias = id < FILTERS ? load_bias(bias, shape, first_filter + id) : 0;

    Sums sums[BLOCKS];
    EACH_SUM(i, j) sums[i][j] = 0;
    int channel = 0, reading = 0, filling = (STAGES - 1) * STAGE_BYTES;
    land_step(&copier, stages);
    publish_weights();
    ROLLED do {
        barrier(CLK_LOCAL_MEM_FENCE);
        bool last = channel + DEPTH >= shape.channels;
        if (!last) fetch_step(&copier, shape, channel + DEPTH);
        copy_step(&copier, stages + filling, shape, channel + (STAGES - 1) * DEPTH);
        Sums part;
        start_products(sums, part, stages + reading, warp);
        filling = reading;
        reading = next_stage(reading);
        if (!last) land_step(&copier, stages + reading);
        add_products(sums, part, BLOCKS - 1);
        if (!last) publish_weights();
    } while ((channel += DEPTH) < shape.channels);
    store_tile(x, weights, bias, out, shape, sums, own_bias, stages, warp, origin);
}
