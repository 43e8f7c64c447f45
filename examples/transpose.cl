// Five ways to transpose a square matrix of floats, whose side is a multiple of 32.

#ifndef PITCH
#define PITCH 32  // 33 pads the rows of the tile
#endif

// In work-groups of 32 by 8, each of which moves a tile of 32 by 32.
__kernel void tiled(__global const float *src, __global float *dst, int side)
{
    __local float tile[32][PITCH];
    const int x = get_local_id(0), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    for (int y = get_local_id(1); y < 32; y += 8)
        tile[y][x] = src[(top + y) * side + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int y = get_local_id(1); y < 32; y += 8)
        dst[(left + y) * side + top + x] = tile[x][y];
}

// The narrower the work-group, the more of a sub-group's stores are neighbours.
__kernel void direct(__global const float *src, __global float *dst, int side)
{
    const int x = get_global_id(0), y = get_global_id(1);
    dst[x * side + y] = src[y * side + x];
}

// Neighbouring work-items walk a diagonal, so neither their loads nor their stores are neighbours.
__kernel void diagonal(__global const float *src, __global float *dst, int side)
{
    const int x = get_global_id(0), y = (get_global_id(1) + x) % side;
    dst[x * side + y] = src[y * side + x];
}
