// A step's products by `mma.sync`, which NVIDIA's cards have from Ampere on, or by the same in plain OpenCL C.

INLINE void allow_wgmma(void) {}
INLINE void end_step(Sums sums[BLOCKS], Sums partial) {}
INLINE void end_tile(Sums sums[BLOCKS], int filters) {}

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
INLINE float4 multiply(float4 sums, const Fragment *pixels, const Fragment *filters, bool second) {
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

// Fragment `k` of the filters from 8 * j on.
INLINE void load_filters(Fragment *to, __local const uchar *weights, int j, int k) {
    Patch patch = {DEPTH_BYTES, 0, 8 * j, 32 * k, true};
    UNROLL for (int n = 0; n < HELD_LANES; n++) to->lanes[n] = load_matrices(weights, patch, held_lane(n, true), false);
}

#ifdef F16
INLINE void start_step(Sums sums[BLOCKS], Sums partial, Inputs inputs, Shape shape) {
    EACH_FRAGMENT(k) {
        Fragment pixels[BLOCKS], filters;
        EACH_BLOCK(i) load_fragment(&pixels[i], inputs, shape, i, k);
        UNROLL for (int j = 0; j < FILTERS / 8; j += 2) {
            if (FEWEST_FILTERS < FILTERS && 8 * j >= inputs.filters) break;
            load_filters(&filters, inputs.weights, j, k);
            EACH_BLOCK(i) UNROLL for (int n = 0; n < 2; n++)
                sums[i][j + n] = multiply(sums[i][j + n], &pixels[i], &filters, n);
        }
    }
}
#else
INLINE void start_step(Sums sums[BLOCKS], Sums partial, Inputs inputs, Shape shape) {
    Fragment high[BLOCKS][FRAGMENTS], low[BLOCKS][FRAGMENTS];
    EACH_BLOCK(i) EACH_FRAGMENT(k) load_split_fragment(&high[i][k], &low[i][k], inputs, shape, i, k);
    UNROLL for (int j = 0; j < FILTERS / 8; j += 2) {
        Fragment high_filters[FRAGMENTS], low_filters[FRAGMENTS];
        EACH_FRAGMENT(k) {
            load_filters(&high_filters[k], inputs.weights, j, k);
            if (WEIGHT_PARTS == 1) split_fragment(&high_filters[k], &low_filters[k]);
            else load_filters(&low_filters[k], inputs.weights + WEIGHT_LINES_BYTES, j, k);
        }
        EACH_BLOCK(i) UNROLL for (int n = 0; n < 2; n++) {
            float4 step_sums = 0;
            EACH_FRAGMENT(k) step_sums = multiply(step_sums, &low[i][k], &high_filters[k], n);
            EACH_FRAGMENT(k) step_sums = multiply(step_sums, &high[i][k], &low_filters[k], n);
            EACH_FRAGMENT(k) step_sums = multiply(step_sums, &high[i][k], &high_filters[k], n);
            sums[i][j + n] += step_sums;
        }
    }
}
#endif
