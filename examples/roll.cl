// Rotates each row by `shift` places.
__kernel void roll(__global const TYPE *x, __global TYPE *out, ulong shift)
{
    const size_t column = get_global_id(0), width = get_global_size(0), row = get_global_id(1) * width;
    out[row + (column + shift) % width] = x[row + column];
}
