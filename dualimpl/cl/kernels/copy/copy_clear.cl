// Zeroes a range of bytes: the result of a sum over no channels.

__kernel void copy_clear(__global uchar *dst, ulong first, ulong end)
{
    const ulong at = first + get_global_id(0);
    if (at < end)
        dst[at] = 0;
}
