// A step's products by Hopper's `wgmma`: four warps' blocks of pixels, from registers, times weights in local memory.
//
// wgmma runs in the background, so products stand between `open_products` and `await_products`. Their registers are
// pinned on either side, so that the compiler moves nothing that touches them in between.

#define PTX(text) asm volatile(text ::: "memory")
INLINE void allow_wgmma(void) { PTX(".target sm_90a"); }  // the driver's own directive says sm_90
INLINE void publish_weights(void) { PTX("fence.proxy.async.shared::cta;"); }
INLINE void open_products(void) { PTX("wgmma.fence.sync.aligned;"); }
INLINE void commit_products(void) { PTX("wgmma.commit_group.sync.aligned;"); }
INLINE void await_products(void) { PTX("wgmma.wait_group.sync.aligned 0;"); }
INLINE void await_all_but_latest_products(void) { PTX("wgmma.wait_group.sync.aligned 1;"); }

#define QUAD(kind, v) kind((v).x), kind((v).y), kind((v).z), kind((v).w)
INLINE void pin_fragment(Fragment *fragment) { asm volatile("" : QUAD("+r", fragment->lanes[0])); }
INLINE void pin_sums(Sums sums) { UNROLL for (int j = 0; j < FILTERS / 8; j++) asm volatile("" : QUAD("+f", sums[j])); }

// The operands of the sums, and their names, for each number of filters.
#define SUMS(j) QUAD("+f", sums[j]), QUAD("+f", sums[j + 1])
#define SUMS_32 SUMS(0), SUMS(2)
#define SUMS_64 SUMS_32, SUMS(4), SUMS(6)
#define SUMS_96 SUMS_64, SUMS(8), SUMS(10)
#define SUMS_128 SUMS_96, SUMS(12), SUMS(14)
#define SUMS_160 SUMS_128, SUMS(16), SUMS(18)
#define SUMS_192 SUMS_160, SUMS(20), SUMS(22)
#define SUMS_256 SUMS_192, SUMS(24), SUMS(26), SUMS(28), SUMS(30)
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_64 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_96 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_128 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_160 NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_192 NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_224 NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103" \
                            ", %104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_256 NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119" \
                            ", %120, %121, %122, %123, %124, %125, %126, %127"

#ifdef F16
#define TYPES "k16.f32.f16.f16"
#define UNSCALED_UNTRANSPOSED "1, 1, 0"
#else
#define TYPES "k8.f32.tf32.tf32"
#define UNSCALED_UNTRANSPOSED "1, 1"
#endif

#define WGMMA(filters) WGMMA_OF(filters)
#define WGMMA_OF(filters)                                                                                      \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %[adds], 0; wgmma.mma_async.sync.aligned.m64n" #filters TYPES \
                 " {" NAMES_##filters "}, {%[a], %[b], %[c], %[d]}, %[tile], p, " UNSCALED_UNTRANSPOSED "; }"  \
                 : SUMS_##filters                                                                              \
                 : [a] "r"(own.x), [b] "r"(own.y), [c] "r"(own.z), [d] "r"(own.w), [tile] "l"(descriptor),     \
                   [adds] "r"((uint)adds))

// Sets `sums` to the product with fragment `k` of the weights, or `adds` that to them.
INLINE void multiply(Sums sums, const Fragment *pixels, __local const uchar *weights, int k, bool adds) {
    // In units of 16 bytes: the address, and the distance between groups of 8 lines. Then the permutation's width.
    uint layout = 8 * DEPTH_BYTES / 16 | (DEPTH_BYTES == 128 ? 1u : 2u) << 30;
    ulong descriptor = upsample(layout, SHARED(weights) % 0x40000 / 16 + 2 * k);
    uint4 own = pixels->lanes[0];
    WGMMA(FILTERS);
}

#ifdef F16
// One half of a step is loaded while the half before it is multiplied.
INLINE void start_step(Sums sums[BLOCKS], Sums partial, Inputs inputs, Shape shape) {
#define EACH_IN_HALF(k, i) UNROLL for (int k = 0; k < FRAGMENTS / 2; k++) EACH_BLOCK(i)
    UNROLL for (int first = 0; first < FRAGMENTS; first += FRAGMENTS / 2) {
        Fragment pixels[BLOCKS][FRAGMENTS / 2];
        await_all_but_latest_products();
        EACH_IN_HALF(k, i) load_fragment(&pixels[i][k], inputs, shape, i, first + k);
        open_products();
        EACH_IN_HALF(k, i) multiply(sums[i], &pixels[i][k], inputs.weights, first + k, true);
        commit_products();
    }
}

INLINE void end_tile(Sums sums[BLOCKS]) {
    await_products();
    EACH_BLOCK(i) pin_sums(sums[i]);
}

// Products run on into the next step, unless its copies would overwrite their weights.
INLINE void end_step(Sums sums[BLOCKS], Sums partial) {
    if (!STATIONARY && WEIGHT_STAGES == STAGES) end_tile(sums);
}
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
        EACH_FRAGMENT(k) multiply(partial, &low[k], inputs.weights, k, k > 0);
        EACH_FRAGMENT(k) multiply(partial, &high[k], inputs.weights + WEIGHT_LINES_BYTES, k, true);
        EACH_FRAGMENT(k) multiply(partial, &high[k], inputs.weights, k, true);
        commit_products();
    }
}

INLINE void end_step(Sums sums[BLOCKS], Sums partial) { add_partial(sums[BLOCKS - 1], partial); }
INLINE void end_tile(Sums sums[BLOCKS]) {}
#endif
