// The general copy: a work-item finds each of its units on its own, and stores them LANES at a time.
//
// UNIT, TYPE  the bytes in one load, and a type of that size.
// LANES       a chunk's worth of units, or 1.
// STORES      for each work-item.

#include "mapping.h"

#if LANES == 1
typedef TYPE Stored;
#else
typedef uint4 Stored;
#endif

static inline TYPE unit_at(__global const uchar *src, const Mapping *mapping, index_t n)
{
    return *(__global const TYPE *)(src + locate(mapping, n));
}

static inline Stored gather(__global const uchar *src, const Mapping *mapping, index_t first)
{
#if LANES == 1
    return unit_at(src, mapping, first);
#elif UNIT == 8
    return as_uint4((ulong2)(unit_at(src, mapping, first), unit_at(src, mapping, first + 1)));
#else
    uint words[4] = {0};
#pragma unroll
    for (uint lane = 0; lane < LANES; ++lane)
        words[lane * UNIT / 4] |= (uint)unit_at(src, mapping, first + lane) << lane * UNIT % 4 * 8;
    return (uint4)(words[0], words[1], words[2], words[3]);
#endif
}

__kernel void copy_gather(__global const uchar *restrict src, Mapping mapping, __global uchar *restrict dst,
                          index_t dst_offset, index_t units)
{
    const index_t items = get_local_size(0);
    const index_t first = (index_t)get_group_id(0) * STORES * items + (index_t)get_local_id(0);
    dst += dst_offset;
    if (first + (STORES - 1) * items < units / LANES) {
        Stored gathered[STORES];
#pragma unroll
        for (uint n = 0; n < STORES; ++n)
            gathered[n] = gather(src, &mapping, (first + n * items) * LANES);
#pragma unroll
        for (uint n = 0; n < STORES; ++n)
            ((__global Stored *)dst)[first + n * items] = gathered[n];
        return;
    }
    // The end of the result.
#pragma unroll 1
    for (uint n = 0; n < STORES * LANES; ++n) {
        const index_t unit = (first + n / LANES * items) * LANES + n % LANES;
        if (unit < units)
            ((__global TYPE *)dst)[unit] = unit_at(src, &mapping, unit);
    }
}
