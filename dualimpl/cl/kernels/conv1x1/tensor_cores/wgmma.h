// A step's products by Hopper's `wgmma`: four warps' blocks of pixels times weights in local memory. The pixels come
// from registers, unless the kernel defines PIXELS_STAY_LOCAL.
//
// wgmma runs in the background, so products stand between `open_products` and `await_products`. Their registers are
// pinned on either side, so that the compiler moves nothing that touches them in between.

#define PTX(text) asm volatile(text ::: "memory")
INLINE void allow_wgmma(void) { PTX(".target sm_90a"); }  // the driver's own directive says sm_90
INLINE void open_products(void) { PTX("wgmma.fence.sync.aligned;"); }
INLINE void commit_products(void) { PTX("wgmma.commit_group.sync.aligned;"); }
INLINE void await_products(void) { PTX("wgmma.wait_group.sync.aligned 0;"); }
INLINE void await_all_but_latest_products(void) { PTX("wgmma.wait_group.sync.aligned 1;"); }

#define QUAD(kind, v) kind((v).x), kind((v).y), kind((v).z), kind((v).w)
INLINE void pin_fragment(Fragment *fragment) { asm volatile("" : QUAD("+r", fragment->lanes[0])); }
INLINE void pin_sums(Sums sums) { UNROLL for (int j = 0; j < FILTERS / 8; j++) asm volatile("" : QUAD("+f", sums[j])); }

// An instruction lists all its sums. These macros write the list for each number of filters, 8 at a time.
#define UP_TO_16(first, more) first(0) more(1)
#define UP_TO_32(first, more) UP_TO_16(first, more) more(2) more(3)
#define UP_TO_48(first, more) UP_TO_32(first, more) more(4) more(5)
#define UP_TO_64(first, more) UP_TO_48(first, more) more(6) more(7)
#define UP_TO_80(first, more) UP_TO_64(first, more) more(8) more(9)
#define UP_TO_96(first, more) UP_TO_80(first, more) more(10) more(11)
#define UP_TO_112(first, more) UP_TO_96(first, more) more(12) more(13)
#define UP_TO_128(first, more) UP_TO_112(first, more) more(14) more(15)
#define UP_TO_144(first, more) UP_TO_128(first, more) more(16) more(17)
#define UP_TO_160(first, more) UP_TO_144(first, more) more(18) more(19)
#define UP_TO_176(first, more) UP_TO_160(first, more) more(20) more(21)
#define UP_TO_192(first, more) UP_TO_176(first, more) more(22) more(23)
#define UP_TO_208(first, more) UP_TO_192(first, more) more(24) more(25)
#define UP_TO_224(first, more) UP_TO_208(first, more) more(26) more(27)
#define UP_TO_240(first, more) UP_TO_224(first, more) more(28) more(29)
#define UP_TO_256(first, more) UP_TO_240(first, more) more(30) more(31)
#define NAME(j) "%[x" #j "], %[y" #j "], %[z" #j "], %[w" #j "]"
#define NEXT_NAME(j) ", " NAME(j)
#define SUM(j) [x##j] "+f"(sums[j].x), [y##j] "+f"(sums[j].y), [z##j] "+f"(sums[j].z), [w##j] "+f"(sums[j].w)
#define NEXT_SUM(j) , SUM(j)

// In units of 16 bytes: the address, and the distance between groups of 8 lines. Then the permutation's width.
INLINE ulong descriptor_of(__local const uchar *stage, int offset) {
    uint layout = 8 * DEPTH_BYTES / 16 | (DEPTH_BYTES == 128 ? 1u : 2u) << 30;
    return upsample(layout, SHARED(stage) % 0x40000 / 16 + offset / 16);
}

#ifdef F16
#define TYPES "k16.f32.f16.f16"
#define UNSCALED_UNTRANSPOSED "1, 1, 0"
#else
#define TYPES "k8.f32.tf32.tf32"
#define UNSCALED_UNTRANSPOSED "1, 1"
#endif

// Sets `sums` to the product of the pixels with fragment `k` of so many `filters`, or `adds` that to them.
#define WGMMA(n)                                                                                               \
    case n:                                                                                                    \
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %[adds], 0; wgmma.mma_async.sync.aligned.m64n" #n TYPES   \
                     " {" UP_TO_##n(NAME, NEXT_NAME) "}, " PIXELS_NAME ", %[tile], p, " MODIFIERS "; }"        \
                     : UP_TO_##n(SUM, NEXT_SUM)                                                                \
                     : [tile] "l"(descriptor_of(weights, 32 * k)), [adds] "r"((uint)adds), PIXELS_OPERAND);    \
        break;

#ifdef PIXELS_STAY_LOCAL
typedef __local const uchar *Pixels;
#define PIXELS_NAME "%[box]"
#define MODIFIERS "1, 1, %[transposed], 0"
#define PIXELS_OPERAND                                                                                         \
    [box] "l"(descriptor_of(pixels, k * (COLUMNS_ARE_PIXELS ? FRAGMENT_CHANNELS * 128 : 32))),                 \
        [transposed] "n"((int)COLUMNS_ARE_PIXELS)
#else
typedef const Fragment *Pixels;
#define PIXELS_NAME "{%[a], %[b], %[c], %[d]}"
#define MODIFIERS UNSCALED_UNTRANSPOSED
#define PIXELS_OPERAND                                                                                         \
    [a] "r"(pixels->lanes[0].x), [b] "r"(pixels->lanes[0].y), [c] "r"(pixels->lanes[0].z), [d] "r"(pixels->lanes[0].w)
#endif

// A number without a case in the switch below would build, and multiply nothing.
#define OR_FILTERS_IS(n) || FILTERS == n
#if !(0 EACH_WIDTH(OR_FILTERS_IS))
#error "FILTERS is not among EACH_WIDTH"
#endif

INLINE void multiply(Sums sums, Pixels pixels, __local const uchar *weights, int filters, int k, bool adds) {
    switch (FEWEST_FILTERS == FILTERS ? FILTERS : filters) { EACH_WIDTH(WGMMA) }
}

#ifdef F16
#ifdef PIXELS_STAY_LOCAL
INLINE void start_step(Sums sums[BLOCKS], Sums partial, Inputs inputs, Shape shape) {
    open_products();
    EACH_FRAGMENT(k) multiply(sums[0], inputs.x, inputs.weights, inputs.filters, k, true);
    commit_products();
    await_all_but_latest_products();
}
#else
#ifndef HELD_FRAGMENTS
#define HELD_FRAGMENTS (FRAGMENTS / 2)
#endif

// So many fragments are loaded while as many before them are multiplied.
INLINE void start_step(Sums sums[BLOCKS], Sums partial, Inputs inputs, Shape shape) {
#define EACH_HELD(k, i) UNROLL for (int k = 0; k < HELD_FRAGMENTS; k++) EACH_BLOCK(i)
    UNROLL for (int first = 0; first < FRAGMENTS; first += HELD_FRAGMENTS) {
        Fragment pixels[BLOCKS][HELD_FRAGMENTS];
        await_all_but_latest_products();
        EACH_HELD(k, i) load_fragment(&pixels[i][k], inputs, shape, i, first + k);
        open_products();
        EACH_HELD(k, i) multiply(sums[i], &pixels[i][k], inputs.weights, inputs.filters, first + k, true);
        commit_products();
    }
}
#endif

INLINE void end_tile(Sums sums[BLOCKS], int filters) {
    await_products();
    EACH_SUM(i, j) if (8 * j < filters) asm volatile("" : QUAD("+f", sums[i][j]));
}

INLINE void end_step(Sums sums[BLOCKS], Sums partial) {}
#else
INLINE void add_partial(Sums sums, Sums partial) {
    await_products();
    pin_sums(partial);
    UNROLL for (int j = 0; j < FILTERS / 8; j++) sums[j] += partial[j];
    pin_sums(sums);
}

// One block is split while the block before it is multiplied.
INLINE void start_step(Sums sums[BLOCKS], Sums partial, Inputs inputs, Shape shape) {
    EACH_BLOCK(i) {
        Fragment high[FRAGMENTS], low[FRAGMENTS];
        EACH_FRAGMENT(k) {
            load_split_fragment(&high[k], &low[k], inputs, shape, i, k);
            pin_fragment(&high[k]);
            pin_fragment(&low[k]);
        }
        if (i) add_partial(sums[i - 1], partial);
        open_products();
        EACH_FRAGMENT(k) multiply(partial, &low[k], inputs.weights, FILTERS, k, k > 0);
        EACH_FRAGMENT(k) multiply(partial, &high[k], inputs.weights + WEIGHT_LINES_BYTES, FILTERS, k, true);
        EACH_FRAGMENT(k) multiply(partial, &high[k], inputs.weights, FILTERS, k, true);
        commit_products();
    }
}

INLINE void end_step(Sums sums[BLOCKS], Sums partial) { add_partial(sums[BLOCKS - 1], partial); }
INLINE void end_tile(Sums sums[BLOCKS], int filters) {}
#endif
