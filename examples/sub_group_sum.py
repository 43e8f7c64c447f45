"""A sum that is right for sub-groups of 32, and wrong for those of 8 that another GPU may choose."""

import numpy as np

import dualimpl as di

SOURCE = """
__kernel void sum(__global const int *values, __global int *total)
{
    __local int partial[128];
    const uint lane = get_sub_group_local_id();
    const int own = sub_group_reduce_add(values[get_local_id(0)]);
    if (lane == 0)
        partial[get_sub_group_id()] = own;
    barrier(CLK_LOCAL_MEM_FENCE);

    int part = 0;
#ifdef MENDED
    for (uint i = lane; i < get_num_sub_groups(); i += get_sub_group_size())
        part += partial[i];
#else
    if (lane < get_num_sub_groups())  // assumes that there are no more sub-groups than lanes
        part = partial[lane];
#endif
    part = sub_group_reduce_add(part);
    if (get_local_id(0) == 0)
        *total = part;
}
"""

values = np.arange(128, dtype=np.int32)

for options, size in ("", 32), ("", 8), ("-DMENDED", 8):
    total = di.Out(np.empty(1, np.int32), expect=lambda values: values.sum(dtype=np.int32, keepdims=True))
    report = di.Kernel(SOURCE, "sum", options, sub_group_size=size).check((128,), (128,), values, total)
    print(f"{'mended, ' if options else ''}sub-groups of {size}: {report}\n")
