// What the two kernels for NVIDIA's tensor cores share. conv1x1.h has the common ground.
//
// A *crew* of work-items owns PIXELS x FILTERS outputs and walks the channels DEPTH at a time, copying STAGES - 1 steps
// ahead into local memory. A *team* of four warps takes TEAM_PIXELS of the pixels, with all the filters, and SLICES
// teams share out each step's channels. Pixels reach the tensor cores through registers, weights from local memory.
// The sums then pass through local memory as well, so that they leave in wide, coalesced stores.
//
// A work-group has CREWS crews. X_BYTES and WEIGHTS_BYTES say how much of an input one aligned load may read.
// With X_LOOSE, the lines of x need not be aligned at all.

#include "conv1x1.h"

#define SLICE_SIZE (128 * PIXELS / TEAM_PIXELS)
#define CREW_SIZE (SLICE_SIZE * SLICES)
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
#if X_LOOSE
#include "conv1x1_mma_loose.h"
#else
#include "conv1x1_mma_pixels.h"
#endif
#include "conv1x1_mma_store.h"

INLINE void load_fragment(Fragment *to, __local const uchar *x, Shape shape, Warp warp, int block, int channel) {
    UNROLL for (int n = 0; n < HELD_LANES; n++)
        to->lanes[n] = load_pixels(x, shape, warp, block, channel, held_lane(n, false));
}

#define EACH_FRAGMENT(k) UNROLL for (int k = 0; k < FRAGMENTS; k++)
#define CHANNEL(k) ((warp.slice * FRAGMENTS + k) * FRAGMENT_CHANNELS)

// Between `start_products` and `add_products` the tensor cores work in the background, on `sums` or on `part`.
#ifdef F16
INLINE void start_products(Sums sums[BLOCKS], Sums part, __local const uchar *weights, __local const uchar *x,
                           Shape shape, Warp warp) {
    Fragment pixels[BLOCKS][FRAGMENTS];
    UNROLL for (int i = 0; i < BLOCKS; i++)
        EACH_FRAGMENT(k) load_fragment(&pixels[i][k], x, shape, warp, i, CHANNEL(k));
    open_products();
    EACH_FRAGMENT(k) UNROLL for (int i = 0; i < BLOCKS; i++)
        multiply(sums[i], &pixels[i][k], weights, CHANNEL(k), true);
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
INLINE void start_products(Sums sums[BLOCKS], Sums part, __local const uchar *weights, __local const uchar *x,
                           Shape shape, Warp warp) {
    UNROLL for (int i = 0; i < BLOCKS; i++) {
        Fragment high[FRAGMENTS], low[FRAGMENTS];
        EACH_FRAGMENT(k) {
            load_fragment(&high[k], x, shape, warp, i, CHANNEL(k));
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
        EACH_FRAGMENT(k) multiply(part, &low[k], weights, CHANNEL(k), k > 0);
        EACH_FRAGMENT(k) multiply(part, &high[k], weights + WEIGHT_TILE_BYTES, CHANNEL(k), true);
        EACH_FRAGMENT(k) multiply(part, &high[k], weights, CHANNEL(k), true);
        commit_products();
    }
}
#endif

INLINE int next_stage(int offset, int bytes) { return offset == (STAGES - 1) * bytes ? 0 : offset + bytes; }
