// Copies a dense source to a destination of any strides, one element of TYPE for each work-item.

#include "mapping.h"

__kernel void copy_scatter(__global const uchar *src, index_t src_offset, __global uchar *dst,
                           Mapping mapping, index_t count)
{
    const index_t n = get_global_id(0);
    if (n < count)
        *(__global TYPE *)(dst + locate(&mapping, n)) = ((__global const TYPE *)(src + src_offset))[n];
}
