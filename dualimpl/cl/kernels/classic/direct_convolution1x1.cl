// 1x1 convolution of one NCHW batch. Work-items read and write whole tiles, so rows must be padded.
//
// WEIGHTS_DEPTH         the input channels.
// HAS_BIAS              adds the `biases` argument.
// For the general kernel:
// DATA_TYPE, DATA_SIZE  float, half, qs8 or qs16, and its bits.
// DATA_TYPE_PROMOTED    the accumulator of a fixed-point type. Floating point is always summed in float.
// FIXED_POINT_POSITION  for qs8 and qs16.
// STRIDE_X              1, 2 or 3. The stride along y is in the source's step.

#include "helpers.h"

#ifdef HAS_BIAS
#define BIASES_DECLARATION VECTOR_DECLARATION(biases),
#else
#define BIASES_DECLARATION
#endif

#if defined(DATA_TYPE) && defined(DATA_SIZE) && defined(STRIDE_X)

#if defined(FIXED_POINT_POSITION)
#include "fixed_point.h"
MULQ_SAT_IMPL(qs32x8, qs32x8) // The operands have 16 bits, so their product fits.
typedef VEC_DATA_TYPE(DATA_TYPE_PROMOTED, 8) Sums;
#define LOAD(lanes, p) CONVERT(VLOAD(lanes)(0, p), VEC_DATA_TYPE(DATA_TYPE_PROMOTED, lanes))
#define LOAD_ONE(p) (*(p))
#define STORE(sums, p) vstore8(CONVERT_SAT(sums, VEC_DATA_TYPE(DATA_TYPE, 8)), 0, p)
#define ADD(a, b) ADD_SAT_OP_EXPAND(a, b, DATA_TYPE_PROMOTED, 8)
#define MULTIPLY(a, b) MUL_SAT_OP_EXPAND(a, b, DATA_TYPE_PROMOTED, 8, FIXED_POINT_POSITION)
#else
typedef float8 Sums;
#if DATA_SIZE == 16
#define LOAD(lanes, p) vload_half##lanes(0, p)
#define LOAD_ONE(p) vload_half(0, p)
#define STORE(sums, p) vstore_half8(sums, 0, p)
#else
#define LOAD(lanes, p) vload##lanes(0, p)
#define LOAD_ONE(p) (*(p))
#define STORE(sums, p) vstore8(sums, 0, p)
#endif
#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
#endif

// Eight pixels, STRIDE_X apart.
static inline Sums load_pixels(__global const DATA_TYPE *row)
{
#if STRIDE_X == 1
    return LOAD(8, row);
#elif STRIDE_X == 2
    return LOAD(16, row).even;
#elif STRIDE_X == 3 && DATA_SIZE == 32
    return (Sums)(LOAD(4, row).xw, LOAD(4, row + 6).xw, LOAD(4, row + 12).xw, LOAD(4, row + 18).xw);
#elif STRIDE_X == 3 && DATA_SIZE == 16
    return (Sums)(LOAD(8, row).s036, LOAD(8, row + 8).s147, LOAD(8, row + 16).s25);
#elif STRIDE_X == 3 && DATA_SIZE == 8
    return (Sums)(LOAD(16, row).s0369, LOAD(16, row + 12).s0369);
#else
#error STRIDE_X must be 1, 2 or 3
#endif
}

// A work-item computes eight neighbouring pixels of one filter.
__kernel void direct_convolution1x1(TENSOR3D_DECLARATION(src), TENSOR3D_DECLARATION(dst),
                                    TENSOR3D_DECLARATION(weights), BIASES_DECLARATION uint weights_stride_w)
{
    const uint filter = get_global_id(2);
    const Tensor3D dst = CONVERT_TO_TENSOR3D_STRUCT(dst);
    Image src = CONVERT_TO_IMAGE_STRUCT(src);
    Tensor3D weights = CONVERT_TO_TENSOR3D_STRUCT_NO_STEP(weights);
    weights.ptr += filter * weights_stride_w;

    Sums sums = 0;
    for (int channel = 0; channel < WEIGHTS_DEPTH; ++channel) {
        const Sums weight =
            (Sums)LOAD_ONE((__global const DATA_TYPE *)tensor3D_offset(&weights, 0, 0, channel));
        sums = ADD(sums, MULTIPLY(weight, load_pixels((__global const DATA_TYPE *)src.ptr)));
        src.ptr += src_stride_z;
    }
#ifdef HAS_BIAS
    const Vector biases = CONVERT_TO_VECTOR_STRUCT_NO_STEP(biases);
    sums = ADD(sums, (Sums)LOAD_ONE((__global const DATA_TYPE *)vector_offset(&biases, filter)));
#endif
    STORE(sums, (__global DATA_TYPE *)dst.ptr);
}

#endif

// For float with both strides 1. A work-item computes four rows of four pixels of one filter.
__kernel void direct_convolution1x1_f32_bifrost(TENSOR3D_DECLARATION(src), TENSOR3D_DECLARATION(dst),
                                                TENSOR3D_DECLARATION(weights),
                                                BIASES_DECLARATION uint weights_stride_w)
{
    const uint filter = get_global_id(2);
    const Tensor3D dst = CONVERT_TO_TENSOR3D_STRUCT(dst);
    Image src = CONVERT_TO_IMAGE_STRUCT(src);
    Tensor3D weights = CONVERT_TO_TENSOR3D_STRUCT_NO_STEP(weights);
    weights.ptr += filter * weights_stride_w;

    float4 tile[4] = {(float4)0, (float4)0, (float4)0, (float4)0};
    for (int channel = 0; channel < WEIGHTS_DEPTH; ++channel) {
        const float4 weight = *(__global const float *)tensor3D_offset(&weights, 0, 0, channel);
        for (int row = 0; row < 4; ++row)
            tile[row] = mad(vload4(0, (__global const float *)offset(&src, 0, row)), weight, tile[row]);
        src.ptr += src_stride_z;
    }
    for (int row = 0; row < 4; ++row) {
#ifdef HAS_BIAS
        const Vector biases = CONVERT_TO_VECTOR_STRUCT_NO_STEP(biases);
        tile[row] += *(__global const float *)vector_offset(&biases, filter);
#endif
        vstore4(tile[row], 0, (__global float *)tensor3D_offset(&dst, 0, row, 0));
    }
}
