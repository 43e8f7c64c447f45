// Joins the three inner dimensions of each batch into one dense row. One element for each work-item.
//
// DATA_TYPE                         the element type.
// SRC_WIDTH, SRC_HEIGHT, SRC_DEPTH  the extents that are joined.
// DST_DIM1                          if given, the rows fill planes of this many.

#include "helpers.h"

__kernel void flatten(TENSOR4D_DECLARATION(src), TENSOR3D_DECLARATION(dst))
{
    const Tensor4D src = CONVERT_TO_TENSOR4D_STRUCT(src, SRC_DEPTH);
    const Tensor3D dst = CONVERT_TO_TENSOR3D_STRUCT_NO_STEP(dst);
    const int channel = get_global_id(2) % SRC_DEPTH;
    const int batch = get_global_id(2) / SRC_DEPTH;
    const int column = (channel * SRC_HEIGHT + (int)get_global_id(1)) * SRC_WIDTH + (int)get_global_id(0);
#ifdef DST_DIM1
    __global uchar *row = tensor3D_offset(&dst, 0, batch % DST_DIM1, batch / DST_DIM1);
#else
    __global uchar *row = tensor3D_offset(&dst, 0, batch, 0);
#endif
    ((__global DATA_TYPE *)row)[column] = *(__global const DATA_TYPE *)src.ptr;
}
