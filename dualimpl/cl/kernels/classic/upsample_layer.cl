// Nearest-neighbour upsampling by 2. Batches are folded into the third dimension.
//
// DATA_TYPE  the element type.
// VEC_SIZE_IN, VEC_SIZE_OUT, LAST_ACCESSED_X_IN, LAST_ACCESSED_X_OUT
//            select the vector path: the elements that a work-item reads and writes along x, and the last x
//            at which a whole vector fits. The last work-item of a row steps back to there.

#include "helpers.h"

#if defined(VEC_SIZE_IN) && defined(VEC_SIZE_OUT) && defined(LAST_ACCESSED_X_IN) && \
    defined(LAST_ACCESSED_X_OUT)
#define VECTORISED
#define STEP_BACK(lanes, last) min((int)(last) - (int)get_global_id(0) * (lanes), 0)
#endif

#define ELEMENT(tensor, x, y, z) ((__global DATA_TYPE *)tensor3D_offset(&tensor, x, y, z))

// Vector path: 8 elements in, 16 out, in two rows. Otherwise one output column for each work-item.
__kernel void upsample_layer_nchw(TENSOR3D_DECLARATION(src), TENSOR3D_DECLARATION(dst))
{
    const Tensor3D src = CONVERT_TO_TENSOR3D_STRUCT(src);
    const Tensor3D dst = CONVERT_TO_TENSOR3D_STRUCT(dst);
#ifdef VECTORISED
    const int src_x = STEP_BACK(VEC_SIZE_IN, LAST_ACCESSED_X_IN);
    const int dst_x = STEP_BACK(VEC_SIZE_OUT, LAST_ACCESSED_X_OUT);
    const VEC_DATA_TYPE(DATA_TYPE, 16) doubled = vload8(0, ELEMENT(src, src_x, 0, 0)).s0011223344556677;
    for (int row = 0; row < 2; ++row)
        vstore16(doubled, 0, ELEMENT(dst, dst_x, row, 0));
#else
    // The steps have moved `src` as far as `dst`, which is twice too far.
    const int column = get_global_id(0);
    const DATA_TYPE value = *ELEMENT(src, column / 2 - column, 0, 0);
    for (int row = 0; row < 2; ++row)
        *ELEMENT(dst, 0, row, 0) = value;
#endif
}

// A work-item copies 16 channels of a pixel, or one, to four pixels.
__kernel void upsample_layer_nhwc(TENSOR3D_DECLARATION(src), TENSOR3D_DECLARATION(dst))
{
    const Tensor3D src = CONVERT_TO_TENSOR3D_STRUCT(src);
    const Tensor3D dst = CONVERT_TO_TENSOR3D_STRUCT(dst);
#ifdef VECTORISED
    const int src_x = STEP_BACK(VEC_SIZE_IN, LAST_ACCESSED_X_IN);
    const int dst_x = STEP_BACK(VEC_SIZE_OUT, LAST_ACCESSED_X_OUT);
    const VEC_DATA_TYPE(DATA_TYPE, 16) channels = vload16(0, ELEMENT(src, src_x, 0, 0));
    for (int pixel = 0; pixel < 4; ++pixel)
        vstore16(channels, 0, ELEMENT(dst, dst_x, pixel % 2, pixel / 2));
#else
    const DATA_TYPE value = *ELEMENT(src, 0, 0, 0);
    for (int pixel = 0; pixel < 4; ++pixel)
        *ELEMENT(dst, 0, pixel % 2, pixel / 2) = value;
#endif
}
