// Writes part of the result out of local memory, in whole aligned chunks wherever it can.
//
// LINE        the bytes in a cache line. A tile starts on the line that holds its first byte.
// TILE_BYTES  the most bytes of the result that a tile holds.
// WRITERS     how many work-items write a tile out together.

#define TILE_CHUNKS ((TILE_BYTES + LINE + CHUNK - 1) / CHUNK)

// The tile holds bytes `first` to `end` of the result.
static inline void store_tile(__local const uint4 *tile, __global uchar *dst, index_t first, index_t end,
                              uint writer)
{
    const uint head = first % LINE, tail = head + (end - first);
    dst += first - head;
    UNROLLED for (uint n = 0; n < TILE_CHUNKS; n += WRITERS) {
        const uint at = (writer + n) * CHUNK;
        if ((n * CHUNK >= LINE || at >= head) && at + CHUNK <= tail)
            store_chunk((__global uint4 *)dst + writer + n, tile[writer + n]);
    }
    if ((head | tail) % CHUNK == 0 || writer >= 2 * CHUNK)
        return;

    // The chunks at either end are shared with other tiles, so their bytes go one by one.
    const uint head_end = min((head + CHUNK - 1) & -CHUNK, tail), tail_start = max(tail & -CHUNK, head_end);
#pragma unroll 1
    for (uint n = writer; n < head_end - head + tail - tail_start; n += WRITERS) {
        const uint at = head + n < head_end ? head + n : tail_start + (head + n - head_end);
        dst[at] = ((__local const uchar *)tile)[at];
    }
}
