"""A reduction that lacks a barrier. Many devices give the right sum anyway; the simulator names the race."""

import numpy as np

import dualimpl as di

SOURCE = """
__kernel void sum(__global const float *values, __global float *sums, __local float *partial)
{
    const size_t i = get_local_id(0);
    partial[i] = values[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (size_t reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        if (i < reach)
            partial[i] += partial[i + reach];
#ifdef MENDED
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
    }
    if (i == 0)
        sums[get_group_id(0)] = partial[0];
}
"""

values, sums = np.arange(64, dtype=np.float32), np.empty(2, np.float32)
launch = (64,), (32,), values, di.Out(sums), di.Local(32 * 4)

try:
    di.Kernel(SOURCE, "sum").simulate(*launch)
except di.KernelFault as fault:
    print(fault)

di.Kernel(SOURCE, "sum", "-DMENDED").simulate(*launch)
print("with the barrier:", sums)
