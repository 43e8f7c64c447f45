// The general copy: a work-item finds each of its units on its own, and stores them LANES at a time.
//
// UNIT, TYPE     the bytes in one load, and a type of that size.
// LANES          a chunk's worth of units, or else a word's, or 1.
// GROUP, STORES  the local size, and each work-item's stores in a section.

#include "mapping.h"
#include "prefetch.h"
#include "sections.h"

#define STORE_BYTES (LANES * UNIT)

#if STORE_BYTES == CHUNK
typedef uint4 Stored;
#define STORE store_chunk
#else
#if STORE_BYTES == 8
typedef ulong Stored;
#else
typedef uint Stored;
#endif
#define STORE(to, units) (*(to) = (units))
#endif

static inline TYPE unit_at(__global const uchar *src, index_t at)
{
    return *(__global const TYPE *)(src + at);
}

static inline Stored gather(__global const uchar *src, const index_t *at, index_t moved)
{
#if LANES == 1
    return unit_at(src, at[0] + moved);
#elif UNIT == 8
    return as_uint4((ulong2)(unit_at(src, at[0] + moved), unit_at(src, at[1] + moved)));
#else
    uint words[4] = {0};
    UNROLLED for (uint lane = 0; lane < LANES; ++lane)
        words[lane * UNIT / 4] |= (uint)unit_at(src, at[lane] + moved) << lane * UNIT % 4 * 8;
#if STORE_BYTES == 4
    return words[0];
#else
    return (uint4)(words[0], words[1], words[2], words[3]);
#endif
#endif
}

__kernel void copy_gather(__global const uchar *restrict src, Mapping mapping, Sections sections,
                          Prefetch prefetch, __global uchar *restrict dst, index_t dst_offset)
{
    const index_t first = (own_share(&sections) * STORES * GROUP + (index_t)get_local_id(0)) * STORE_BYTES;
    dst += dst_offset;
    prefetch_ahead(src, prefetch, own_share(&sections), SECTIONS, sections.source_step);

    // All loads start before any is waited for.
    Stored gathered[STORES][SECTIONS];
    UNROLLED for (uint n = 0; n < STORES; ++n) {
        const index_t start = first + n * GROUP * STORE_BYTES;
        index_t at[LANES];
        UNROLLED for (uint lane = 0; lane < LANES; ++lane)
            at[lane] = locate(&mapping, start / UNIT + lane);
        EACH_SECTION(section) if (start + STORE_BYTES <= sections.lengths[section])
            gathered[n][section] = gather(src, at, section * sections.source_step);
    }
    UNROLLED for (uint n = 0; n < STORES; ++n)
        EACH_SECTION(section) if (first + (n * GROUP + 1) * STORE_BYTES <= sections.lengths[section])
            STORE((__global Stored *)(dst + (first + section * sections.step)) + n * GROUP,
                  gathered[n][section]);

    // The end of the result.
    const index_t cut = sections.total % STORE_BYTES;
    if (get_group_id(0) != 0)
        return;
#pragma unroll 1
    for (index_t n = get_local_id(0); n < cut / UNIT; n += GROUP) {
        const index_t unit = (sections.total - cut) / UNIT + n;
        ((__global TYPE *)dst)[unit] = unit_at(src, locate(&mapping, unit));
    }
}
