// Reads a window of bytes at any address with aligned loads, and moves bytes about within registers.
// Every loop here unrolls, so that each array index is a constant.
//
// LOAD  bytes in one load: 4, 8 or 16.

#define LOAD_WORDS (LOAD / 4)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// The words to load for `bytes` bytes at a multiple of `grain`, wherever that falls within a load.
#define WINDOW_WORDS(bytes, grain) (CEIL_DIV((bytes) + LOAD - MIN(grain, LOAD), LOAD) * LOAD_WORDS)
#define MIN(a, b) ((a) < (b) ? (a) : (b))

// The bytes that the source's elements lie among. No load may leave them.
typedef struct {
    index_t first, end;
} Bounds;

static inline bool can_load(Bounds bounds, index_t at, uint words)
{
    const index_t starts = sub_sat(bounds.end - bounds.first + 1, (index_t)(4 * words));
    return (at & -(index_t)LOAD) - bounds.first < starts;
}

static inline void load_window(uint *window, uint words, __global const uchar *src)
{
#pragma unroll
    for (uint w = 0; w < words; w += LOAD_WORDS) {
#if LOAD == 16
        const uint4 loaded = *(__global const uint4 *)(src + 4 * w);
        window[w] = loaded.x, window[w + 1] = loaded.y, window[w + 2] = loaded.z, window[w + 3] = loaded.w;
#elif LOAD == 8
        const uint2 loaded = *(__global const uint2 *)(src + 4 * w);
        window[w] = loaded.x, window[w + 1] = loaded.y;
#else
        window[w] = *(__global const uint *)(src + 4 * w);
#endif
    }
}

// The element with this number, of UNIT bytes, in a window that starts with element 0.
#if UNIT == 8
#define ELEMENT_OF(window, n) as_ulong((uint2)((window)[2 * (n)], (window)[2 * (n) + 1]))
#else
#define ELEMENT_OF(window, n) (TYPE)((window)[(n) * UNIT / 4] >> (n) * UNIT % 4 * 8)
#endif

// Four of the eight bytes of `low` and `high`, each chosen by one hexadecimal digit of `selector`.
static inline uint pick_bytes(uint low, uint high, uint selector)
{
    uint picked = 0;
#ifdef DUALIMPL_PTX
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
#else
#pragma unroll
    for (uint b = 0; b < 4; ++b) {
        const uint digit = selector >> 4 * b & 7;
        picked |= ((digit < 4 ? low : high) >> 8 * (digit & 3) & 0xff) << 8 * b;
    }
#endif
    return picked;
}

// The word that starts `bits` bits into `low`, or `high` if that is 32 or more.
static inline uint funnel(uint low, uint high, uint bits)
{
#ifdef DUALIMPL_PTX
    uint word;
    asm("shf.r.clamp.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(bits));
    return word;
#else
    return (uint)(((ulong)high << 32 | low) >> min(bits, 32u));
#endif
}

// Drops the first `count` bytes, a multiple of `grain` that is less than `limit`.
static inline void drop_bytes(uint *window, uint words, uint count, uint grain, uint limit)
{
#pragma unroll
    for (uint level = 0; level < 4; ++level) {
        const uint by = 8 >> level;
        if (4 * by < limit && 4 * by >= grain) {
#pragma unroll
            for (uint w = 0; w < words; ++w)
                if (w + by < words)
                    window[w] = count & 4 * by ? window[w + by] : window[w];
        }
    }
    if (grain < MIN(limit, 4)) {
#pragma unroll
        for (uint w = 0; w < words; ++w)
            window[w] = funnel(window[w], w + 1 < words ? window[w + 1] : 0, 8 * (count & 3));
    }
}
