// The operands of the tensor cores' instructions, as a warp holds them in its registers.
//
// The kernel defines `load_pixels`, which gives a lane's registers for one of its warp's blocks of pixels.
// wgmma.h and mma_sync.h each multiply a step in the same two calls, `start_step` and `end_step`. Products may run in
// the background until `end_tile`.

#define BLOCKS (WARP_PIXELS / 16)  // of 16 pixels, in a warp
#define FRAGMENT_CHANNELS (32 / ELEMENT_BYTES)
#define FRAGMENTS (DEPTH / FRAGMENT_CHANNELS)  // of a block, in a step

// One block's sums. For each 8 filters, a lane has pixels lane / 4 (x, y) and lane / 4 + 8 (z, w), of filters
// lane % 4 * 2 (x, z) and the next (y, w).
typedef float4 Sums[FILTERS / 8];

#define EACH_BLOCK(i) UNROLL for (int i = 0; i < BLOCKS; i++)
#define EACH_SUM(i, j) EACH_BLOCK(i) UNROLL for (int j = 0; j < FILTERS / 8; j++)
#define EACH_FRAGMENT(k) UNROLL for (int k = 0; k < FRAGMENTS; k++)

// The numbers of filters that a product can have. A build has those from FEWEST_FILTERS to FILTERS.
#ifndef FEWEST_FILTERS
#define FEWEST_FILTERS FILTERS
#endif
#define EACH_WIDTH(f) f(32) f(64) f(80) f(96) f(112) f(128) \
    f(144) f(160) f(176) f(192) f(208) f(224) f(240) f(256)

// 16 pixels, or 16 filters, by FRAGMENT_CHANNELS channels: four registers in each lane.
typedef struct {
    uint4 lanes[HELD_LANES];
} Fragment;

// The lane whose registers are Fragment.lanes[n].
INLINE int held_lane(int n, bool of_filters) {
    return HELD_LANES == 1 ? own_lane() : n + 8 * (of_filters ? own_lane() % 4 : own_lane() / 8);
}

INLINE void load_fragment(Fragment *to, Inputs inputs, Shape shape, int block, int k) {
    int channel = k * FRAGMENT_CHANNELS;
    UNROLL for (int n = 0; n < HELD_LANES; n++)
        to->lanes[n] = load_pixels(inputs, shape, block, channel, held_lane(n, false));
}

#ifdef F32
// Tensor cores round their sums towards zero, an error that would pile up. So in float32 they sum only one step,
// smallest parts first, and an ordinary addition does the rest.
INLINE void split_fragment(Fragment *high, Fragment *low) {
    UNROLL for (int n = 0; n < HELD_LANES; n++) {
        Split parts = split(high->lanes[n]);
        high->lanes[n] = parts.high;
        low->lanes[n] = parts.low;
    }
}

INLINE void load_split_fragment(Fragment *high, Fragment *low, Inputs inputs, Shape shape, int block, int k) {
    load_fragment(high, inputs, shape, block, k);
    split_fragment(high, low);
}
#endif

#if defined(DUALIMPL_WGMMA) && (defined(F16) || WEIGHT_PARTS == 2)
#include "wgmma.h"
#else
#include "mma_sync.h"
#endif
