// The sum of each row. It is right if the work-group's size is a power of two, and has a bug on purpose.
__kernel void row_sums(__global const int *rows, __global int *sums)
{
    __local int partial[64];
    const int lane = get_local_id(0);
    partial[lane] = rows[get_global_id(0)];
    for (int reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach)
            partial[lane] += partial[lane + reach];
    }
    if (lane == 0)
        sums[get_group_id(0)] = partial[0];
}
