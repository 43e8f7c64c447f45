// Rotates each row. The offsets are in bytes.
__kernel void roll(__global const TYPE *x, ulong x_offset, __global TYPE *out, ulong out_offset, ulong shift)
{
    const size_t column = get_global_id(0), width = get_global_size(0), row = get_global_id(1) * width;
    out[out_offset / sizeof(TYPE) + row + (column + shift) % width] = x[x_offset / sizeof(TYPE) + row + column];
}
