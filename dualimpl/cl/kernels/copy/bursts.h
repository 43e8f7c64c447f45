// Hints for the L2 cache of NVIDIA's Hopper. They change no result, so their twins do without.
//
// Where a copy walks its source in order, the first groups of each period prefetch what later groups will
// read. Those then wait less, and memory changes less often between reading and writing. ops/bursts.py fills
// the struct.
//
// STREAMING  makes what is stored leave the cache before what was prefetched.

typedef struct {
    index_t period, groups;         // in groups: a period, which is a power of two, and those of it that prefetch
    index_t streams, stream_step;   // the places that a lap reads side by side
    index_t first, lead, advance;   // in bytes of a stream: its start, the head start, and one period
    index_t share, end;             // the bytes in one prefetch, and the end of the source
} Bursts;

static inline void prefetch_share(__global const uchar *src, Bursts bursts, index_t at)
{
#ifdef DUALIMPL_WGMMA // Bulk copies came with it.
    at &= -(index_t)CHUNK;
    if (at + bursts.share <= bursts.end)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(src + at), "r"((uint)bursts.share));
#endif
}

// One work-item serves each stream of each lap.
static inline void prefetch_burst(__global const uchar *src, Bursts bursts, index_t group, uint laps,
                                  index_t lap_step)
{
    const index_t phase = group & (bursts.period - 1);
    const uint item = get_local_id(0);
    if (phase >= bursts.groups || item >= laps * bursts.streams)
        return;
    const index_t own = phase * bursts.share, periods = group >> popcount(bursts.period - 1);
    const index_t at = bursts.first + item % laps * lap_step + item / laps * bursts.stream_step + own;
    if (!periods && own < bursts.lead)
        prefetch_share(src, bursts, at);
    prefetch_share(src, bursts, at + bursts.lead + periods * bursts.advance);
}

static inline void store_chunk(__global uint4 *to, uint4 chunk)
{
#if defined(DUALIMPL_WGMMA) && defined(STREAMING)
    asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(chunk.x), "r"(chunk.y),
                 "r"(chunk.z), "r"(chunk.w));
#else
    *to = chunk;
#endif
}
