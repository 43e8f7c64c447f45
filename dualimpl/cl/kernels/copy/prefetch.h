// Hints for the L2 cache of NVIDIA's Hopper. They change no result, so other devices do without.
//
// Where a copy walks its source in order, the work-groups are counted off in periods, and the first few of
// each period prefetch what a later period will read. Those groups then wait less, and memory changes less
// often between reading and writing. ops/copy/prefetch.py fills the struct.
//
// STREAMING  makes what is stored leave the cache before what was prefetched.

typedef struct {
    index_t period;               // in work-groups: a power of two
    index_t requests, items;      // the prefetches in a period, and how many of them one group makes
    index_t stream_step;          // the bytes from one stream to the next
    index_t first, lead, advance; // in bytes of a stream: its start, the head start, and one period
    index_t share, end;           // the bytes in one prefetch, and the end of the source
    Divisor streams;              // the places in the source that a section reads side by side
} Prefetch;

static inline void prefetch_share(__global const uchar *src, Prefetch prefetch, index_t at)
{
#ifdef DUALIMPL_WGMMA // Bulk copies came with it.
    at &= -(index_t)CHUNK;
    if (at + prefetch.share <= prefetch.end)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(src + at), "r"((uint)prefetch.share));
#endif
}

// Requests go round the streams of every section, and each round takes the next share of them.
static inline void prefetch_ahead(__global const uchar *src, Prefetch prefetch, index_t group, uint sections,
                                  index_t section_step)
{
    const uint item = get_local_id(0), request = (group & (prefetch.period - 1)) * prefetch.items + item;
    if (item >= prefetch.items || request >= prefetch.requests)
        return;
    const index_t section = request % sections, turn = divide(request / sections, prefetch.streams);
    const index_t stream = request / sections - turn * prefetch.streams.value, own = turn * prefetch.share;
    const index_t at = prefetch.first + section * section_step + stream * prefetch.stream_step + own;
    const index_t periods = group >> popcount(prefetch.period - 1);
    if (!periods && own < prefetch.lead)
        prefetch_share(src, prefetch, at);
    prefetch_share(src, prefetch, at + prefetch.lead + periods * prefetch.advance);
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
