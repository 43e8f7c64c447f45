// One block of pixels times a tile of weights, three ways: by Hopper's wgmma, where the executor finds that it
// builds and defines DUALIMPL_WGMMA; by Ampere's mma; and in plain OpenCL C.
//
// wgmma runs in the background, so products stand between `open_products` and `await_products`, and their registers
// are pinned on either side, lest the compiler move what touches them in between.

#ifdef DUALIMPL_WGMMA

#define PTX(text) asm volatile(text ::: "memory")
INLINE void allow_wgmma(void) { PTX(".target sm_90a"); }  // the driver's own directive says sm_90
INLINE void publish_weights(void) { PTX("fence.proxy.async.shared::cta;"); }
INLINE void open_products(void) { PTX("wgmma.fence.sync.aligned;"); }
INLINE void commit_products(void) { PTX("wgmma.commit_group.sync.aligned;"); }
INLINE void await_products(void) { PTX("wgmma.wait_group.sync.aligned 0;"); }

#define QUAD(kind, v) kind((v).x), kind((v).y), kind((v).z), kind((v).w)
INLINE void pin_fragment(Fragment *fragment) { asm volatile("" : QUAD("+r", fragment->lanes[0])); }
INLINE void pin_sums(Sums sums) { UNROLL for (int j = 0; j < FILTERS / 8; j++) asm volatile("" : QUAD("+f", sums[j])); }

// The operands of the sums, and their names, for each number of filters.
#define SUMS(j) QUAD("+f", sums[j]), QUAD("+f", sums[j + 1])
#define SUMS_16 SUMS(0)
#define SUMS_32 SUMS_16, SUMS(2)
#define SUMS_64 SUMS_32, SUMS(4), SUMS(6)
#define SUMS_96 SUMS_64, SUMS(8), SUMS(10)
#define SUMS_128 SUMS_96, SUMS(12), SUMS(14)
#define SUMS_160 SUMS_128, SUMS(16), SUMS(18)
#define SUMS_192 SUMS_160, SUMS(20), SUMS(22)
#define SUMS_256 SUMS_192, SUMS(24), SUMS(26), SUMS(28), SUMS(30)
#define NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_32 NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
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

INLINE void multiply(Sums sums, const Fragment *pixels, __local const uchar *weights, int channel, bool adds) {
    // In units of 16 bytes: the address, and the distance between groups of 8 lines. Then the permutation's width.
    uint layout = 8 * DEPTH_BYTES / 16 | (DEPTH_BYTES == 128 ? 1u : 2u) << 30;
    ulong descriptor = upsample(layout, SHARED(weights) % 0x40000 / 16 + channel * ELEMENT_BYTES / 16);
    uint4 own = pixels->lanes[0];
    WGMMA(FILTERS);
}

#else

INLINE void allow_wgmma(void) {}
INLINE void publish_weights(void) {}
INLINE void open_products(void) {}
INLINE void commit_products(void) {}
INLINE void await_products(void) {}
INLINE void pin_fragment(Fragment *fragment) {}
INLINE void pin_sums(Sums sums) {}

#ifndef DUALIMPL_PTX
// Two registers of a pixel times two of a filter. Each is two halves, or a float cut to TF32's 11 bits.
INLINE float register_product(uint2 pixel, uint2 filter) {
    uint4 bits = (uint4)(pixel, filter);
#ifdef F16
    float8 halves = vload_half8(0, (const half *)&bits);
    float4 products = halves.lo * halves.hi;
    return products.x + products.y + products.z + products.w;
#else
    float4 cut = as_float4(bits & ~0x1FFFu);
    return cut.x * cut.z + cut.y * cut.w;
#endif
}
#endif

// `sums` plus the product of 16 pixels with the first or `second` 8 of 16 filters.
INLINE float4 multiply_8(float4 sums, const Fragment *pixels, const Fragment *filters, bool second) {
#define FILTER(n) (second ? filters->lanes[n].hi : filters->lanes[n].lo)
#ifdef DUALIMPL_PTX
#ifdef F16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
    uint4 a = pixels->lanes[0];
    asm volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(FILTER(0).x), "r"(FILTER(0).y));
#else
    UNROLL for (int n = 0; n < 4; n++) {
        uint4 a = pixels->lanes[(own_lane() & 4) + n];
        uint2 even = FILTER(n), odd = FILTER(4 + n);
        sums += (float4)(register_product(a.xz, even), register_product(a.xz, odd), register_product(a.yw, even),
                         register_product(a.yw, odd));
    }
#endif
    return sums;
}

// Sets `sums` to the product over one fragment's channels, or `adds` that to them.
INLINE void multiply(Sums sums, const Fragment *pixels, __local const uchar *weights, int channel, bool adds) {
    UNROLL for (int j = 0; j < FILTERS / 8; j += 2) {
        Patch patch = {DEPTH_BYTES, 0, 8 * j, channel * ELEMENT_BYTES, true};
        Fragment filters;
        UNROLL for (int n = 0; n < HELD_LANES; n++)
            filters.lanes[n] = load_matrices(weights, patch, held_lane(n, true), false);
        sums[j] = multiply_8(adds ? sums[j] : (float4)0, pixels, &filters, false);
        sums[j + 1] = multiply_8(adds ? sums[j + 1] : (float4)0, pixels, &filters, true);
    }
}

#endif
