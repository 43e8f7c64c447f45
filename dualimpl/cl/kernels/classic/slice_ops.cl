// Strided slice of up to four dimensions. The output is described without the shrunk ones.
//
// DATA_TYPE                  the element type.
// SRC_DEPTH, DST_DEPTH       the z extents.
// START_i, STRIDE_i          for each input dimension i, from x: the first index, in range, and the step.
// SHRINK_i                   if given, dimension i is read at START_i only.
// VEC_SIZE, LAST_ACCESSED_X  select the vector path, for a kept x of stride 1: the elements that a work-item
//                            copies, and the last output x at which they fit.

#include "helpers.h"

__kernel void strided_slice(TENSOR4D_DECLARATION(input), TENSOR4D_DECLARATION(output))
{
    const Tensor4D input = CONVERT_TO_TENSOR4D_STRUCT_NO_STEP(input, SRC_DEPTH);
    const Tensor4D output = CONVERT_TO_TENSOR4D_STRUCT(output, DST_DEPTH);
    int4 to = (int4)(get_global_id(0), get_global_id(1), get_global_id(2) % DST_DEPTH,
                     get_global_id(2) / DST_DEPTH);
#if defined(VEC_SIZE) && defined(LAST_ACCESSED_X)
    const int step_back = min(LAST_ACCESSED_X - to.x * VEC_SIZE, 0);
    to.x = to.x * VEC_SIZE + step_back;
#endif

    // Each dimension that is kept takes the next output coordinate.
    int4 from = 0;
#if defined(SHRINK_0)
    from.x = START_0;
#elif defined(START_0)
    from.x = START_0 + to.x * STRIDE_0;
    to = to.yzwx;
#endif
#if defined(SHRINK_1)
    from.y = START_1;
#elif defined(START_1)
    from.y = START_1 + to.x * STRIDE_1;
    to = to.yzwx;
#endif
#if defined(SHRINK_2)
    from.z = START_2;
#elif defined(START_2)
    from.z = START_2 + to.x * STRIDE_2;
    to = to.yzwx;
#endif
#if defined(SHRINK_3)
    from.w = START_3;
#elif defined(START_3)
    from.w = START_3 + to.x * STRIDE_3;
#endif

    __global const DATA_TYPE *source =
        (__global const DATA_TYPE *)tensor4D_offset(&input, from.x, from.y, from.z, from.w);
#if defined(VEC_SIZE) && defined(LAST_ACCESSED_X)
    VSTORE(VEC_SIZE)(VLOAD(VEC_SIZE)(0, source), 0,
                     (__global DATA_TYPE *)tensor4D_offset(&output, step_back, 0, 0, 0));
#else
    *(__global DATA_TYPE *)output.ptr = *source;
#endif
}
