// Data movement for a CPU: a work-item copies `width` columns of `height` rows, in plain loops.
//
// UNIT         bytes that move together.
// WHOLE_UNITS  they are aligned, and TYPE is an integer of that size.
// STEP, BLOCK  the row's stride and block as constants, which lets the loops vectorise. Not with ANY.

#include "mapping.h"

#ifdef WHOLE_UNITS
typedef TYPE Unit;
#else
typedef struct {
    uchar bytes[UNIT];
} Unit;
#endif

// Unit u of a row is at (u + skip) / block * stride + (u + skip) % block * within.
typedef struct {
    long extent, stride, block, within, skip;
} Row;

#if PATTERN == ANY
#define STEP row.stride
#define BLOCK row.block
#endif

#if PATTERN == STRAIGHT && UNIT == 1

// Copies whole vectors, the last of which steps back. Packed, they may lie at any address.
#define COPY_VECTORS(Vector)                                                                       \
    do {                                                                                           \
        typedef struct __attribute__((packed)) { Vector whole; } Packed;                           \
        const long last = end - sizeof(Packed);                                                    \
        for (long at = first; at < last; at += sizeof(Packed))                                     \
            ((__global Packed *)(dst + at))->whole = ((__global const Packed *)(src + at))->whole; \
        ((__global Packed *)(dst + last))->whole = ((__global const Packed *)(src + last))->whole; \
    } while (0)

static inline void copy_run(__global const uchar *restrict src, __global uchar *restrict dst, Row row,
                            long first, long end)
{
    if (end - first >= 64)
        COPY_VECTORS(uint16);
    else if (end - first >= 16)
        COPY_VECTORS(uint4);
    else
        for (long at = first; at < end; ++at)
            dst[at] = src[at];
}

#else

static inline void copy_run(__global const uchar *restrict src, __global Unit *restrict dst, Row row,
                            long first, long end)
{
    const long within = PATTERN == INTERLEAVED || PATTERN == ANY ? row.within : 0;
    long block = (first + row.skip) / BLOCK, u = first;
    if ((first + row.skip) % BLOCK) {
        for (long place = (first + row.skip) % BLOCK; place < BLOCK && u < end; ++place)
            dst[u++] = *(__global const Unit *)(src + block * STEP + place * within);
        ++block;
    }
    src += block * STEP;
    const long blocks = (end - u) / BLOCK;
    if (BLOCK == 1) {
        for (long b = 0; b < blocks; ++b)
            dst[u + b] = *(__global const Unit *)(src + b * STEP);
        return;
    }
    for (long b = 0; b < blocks; ++b)
#pragma unroll
        for (long place = 0; place < BLOCK; ++place)
            dst[u + b * BLOCK + place] = *(__global const Unit *)(src + b * STEP + place * within);
    u += blocks * BLOCK;
    for (long place = 0; u + place < end; ++place)
        dst[u + place] = *(__global const Unit *)(src + blocks * STEP + place * within);
}

#endif

__kernel void copy_cpu(__global const uchar *restrict src, Mapping rows, Row row, index_t row_count,
                       index_t width, index_t height, __global uchar *restrict dst, index_t dst_offset)
{
    const long first = get_global_id(0) * width, end = min(first + (long)width, row.extent);
    const index_t top = get_global_id(1) * height;
    for (index_t n = top; n < min(top + height, row_count); ++n)
        copy_run(src + locate(&rows, n), (__global Unit *)(dst + dst_offset) + n * row.extent, row, first,
                 end);
}
