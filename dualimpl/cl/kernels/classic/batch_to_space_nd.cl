// Batch to space for NCHW, without crops. One output element for each work-item.
//
// DATA_TYPE                 the element type.
// DEPTH_OUT, BATCH_OUT      the output's channels and batches.
// BLOCK_SIZE0, BLOCK_SIZE1  the block's height and width.

#include "helpers.h"

__kernel void batch_to_space_nd(TENSOR4D_DECLARATION(input), TENSOR4D_DECLARATION(output))
{
    const Tensor4D input = CONVERT_TO_TENSOR4D_STRUCT_NO_STEP(input, DEPTH_OUT);
    const Tensor4D output = CONVERT_TO_TENSOR4D_STRUCT(output, DEPTH_OUT);
    const int x = get_global_id(0);
    const int y = get_global_id(1);
    const int channel = get_global_id(2) % DEPTH_OUT;
    const int place_in_block = y % BLOCK_SIZE0 * BLOCK_SIZE1 + x % BLOCK_SIZE1;
    const int batch = place_in_block * BATCH_OUT + get_global_id(2) / DEPTH_OUT;
    __global const uchar *source = tensor4D_offset(&input, x / BLOCK_SIZE1, y / BLOCK_SIZE0, channel, batch);
    *(__global DATA_TYPE *)output.ptr = *(__global const DATA_TYPE *)source;
}
