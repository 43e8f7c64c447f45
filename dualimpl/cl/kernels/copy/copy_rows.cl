// Copies rows of any length and alignment that follow a pattern of pattern.h.
//
// A work-item builds aligned chunks of the result in registers. For the row that a chunk starts in, it
// loads the window of the source that the chunk draws on, shifts it into place, and deals its bytes out
// by the pattern. Where the row ends within the chunk, it does so for the next row too, and blends them.
//
// PIECES         the most rows that a chunk draws on.
// GROUP, STORES  the local size, and each work-item's chunks in a lap.
// SEAMS_APART    leaves the sectors in which rows end to a second pass, so that most warps never blend.
//                It takes one lap.

#include "mapping.h"
#include "bursts.h"
#include "laps.h"
#include "pattern.h"

// The kernel's arguments, as one value to pass on.
typedef struct {
    __global const uchar *src;
    __global uchar *dst;
    Span span;
    Mapping rows;
    Divisor row_bytes;
    Laps laps;
    index_t within, skipped_bytes;
} Copy;

// At either end of the source, and at the end of the result, bytes move one by one.
INLINE void copy_bytes(const Copy *copy, index_t start, index_t end)
{
#pragma unroll 1
    for (index_t at = start; at < end; ++at) {
        const index_t row = divide(at, copy->row_bytes);
        const index_t j = at - row * copy->row_bytes.value + copy->skipped_bytes;
        const index_t in_row = j / PERIOD * (index_t)(STEP) + j % PERIOD / UNIT * copy->within + j % UNIT;
        copy->dst[at] = copy->src[locate(&copy->rows, row) + in_row];
    }
}

// How a chunk of the first lap is made. In any lap its windows lie within the span if `low`, moved on,
// is less than `room`.
typedef struct {
    Piece pieces[PIECES];
    index_t low, room;
} Recipe;

#define EACH_PIECE(p, recipe, most)                                                                           \
    UNROLLED for (uint p = 0; p < PIECES; ++p) if (p == 0 || (p < most && (recipe)->pieces[p].filled < CHUNK))

INLINE void work_out(Recipe *recipe, const Copy *copy, index_t start, uint most_pieces)
{
    const index_t row = divide(start, copy->row_bytes);
    offset_t low, high;
    UNROLLED for (uint p = 0; p < PIECES; ++p)
        recipe->pieces[p].filled = (row + p) * copy->row_bytes.value - start;
    EACH_PIECE(p, recipe, most_pieces) {
        Piece *piece = &recipe->pieces[p];
        const index_t ahead = copy->skipped_bytes - piece->filled + CHUNK * PERIOD;
        const index_t period = ahead / PERIOD - CHUNK + (STEP < 0 ? PERIODS - 1 : 0);
        piece->phase = ahead % PERIOD;
        piece->at = locate(&copy->rows, row + p) + period * (index_t)(STEP);
        low = p ? min(low, (offset_t)piece->at) : piece->at;
        high = p ? max(high, (offset_t)piece->at) : piece->at;
    }
    const offset_t last_source = (SOURCES - 1) * copy->within;
    const index_t first = ((index_t)low + min(last_source, (offset_t)0)) & -(index_t)LOAD;
    const index_t last = ((index_t)high + max(last_source, (offset_t)0)) & -(index_t)LOAD;
    recipe->low = first - copy->span.first;
    recipe->room = sub_sat(copy->span.end - copy->span.first + 1, last - first + 4 * WORDS);
}

// A chunk of each lap, on their way from the source.
typedef struct {
    Recipe recipe;
    uint windows[LAPS][PIECES][SOURCES * WORDS];
    bool fetched[LAPS];
} Chunks;

// Starts the loads for the chunks at `start`, and returns a bit for each that must move byte by byte.
INLINE uint fetch(Chunks *chunks, const Copy *copy, index_t start, bool wanted, uint most_pieces)
{
    Recipe *recipe = &chunks->recipe;
    work_out(recipe, copy, start, most_pieces);
    uint refused = 0;
    EACH_LAP(lap) {
        const bool is_loadable = recipe->low + lap * copy->laps.source_step < recipe->room;
        chunks->fetched[lap] = wanted && is_loadable && start + CHUNK <= copy->laps.lengths[lap];
        refused |= (uint)(wanted && !chunks->fetched[lap] && start < copy->laps.lengths[lap]) << lap;
    }
    EACH_PIECE(p, recipe, most_pieces) EACH_LAP(lap) if (chunks->fetched[lap]) {
        UNROLLED for (uint s = 0; s < SOURCES; ++s) {
            const index_t at = (recipe->pieces[p].at + s * copy->within) & -(index_t)LOAD;
            load_window(chunks->windows[lap][p] + s * WORDS, WORDS,
                        copy->src + (at + lap * copy->laps.source_step));
        }
    }
    return refused;
}

INLINE void store(Chunks *chunks, const Copy *copy, index_t start, uint most_pieces)
{
    const Recipe *recipe = &chunks->recipe;
    EACH_LAP(lap) if (chunks->fetched[lap]) {
        uint4 chunk;
        EACH_PIECE(p, recipe, most_pieces) {
            const uint4 piece = assemble(chunks->windows[lap][p], recipe->pieces[p], copy->within);
            chunk = p ? blend(chunk, piece, recipe->pieces[p].filled) : piece;
        }
        store_chunk((__global uint4 *)(copy->dst + (start + lap * copy->laps.step)), chunk);
    }
}

// Bit `n * LAPS + lap` stands for the n-th of a work-item's chunks in a lap.
INLINE void copy_refused(const Copy *copy, index_t first, uint refused)
{
#pragma unroll 1
    for (uint bit = 0; refused; ++bit, refused >>= 1) {
        const index_t start = first + bit / LAPS * GROUP * CHUNK + bit % LAPS * copy->laps.step;
        if (refused & 1)
            copy_bytes(copy, start, min(start + CHUNK, copy->laps.total));
    }
}

#ifdef SEAMS_APART

// Memory is written in sectors, and half of one is slow to write. Rows are at least one long.
#define SECTOR 32
#define OWN_PIECES 1

INLINE bool is_own(const Copy *copy, index_t start)
{
    const index_t column = start - divide(start, copy->row_bytes) * copy->row_bytes.value;
    return column - start % SECTOR <= copy->row_bytes.value - SECTOR;
}

// The sectors in which rows end, a chunk for each work-item.
INLINE void copy_seams(const Copy *copy, index_t first)
{
    if (copy->row_bytes.value % SECTOR == 0)
        return;
    const uint item = get_local_id(0), halves = SECTOR / CHUNK;
    const index_t last_row = divide(first + STORES * GROUP * CHUNK, copy->row_bytes);
#pragma unroll 1
    for (index_t row = divide(first, copy->row_bytes) + item / halves; row < last_row;
         row += GROUP / halves) {
        const index_t row_end = (row + 1) * copy->row_bytes.value;
        const index_t start = row_end - row_end % SECTOR + item % halves * CHUNK;
        Chunks chunks;
        const uint refused = fetch(&chunks, copy, start, row_end % SECTOR, PIECES);
        store(&chunks, copy, start, PIECES);
        copy_refused(copy, start, refused);
    }
}

#else

#define OWN_PIECES PIECES
INLINE bool is_own(const Copy *copy, index_t start) { return true; }
INLINE void copy_seams(const Copy *copy, index_t first) {}

#endif

__kernel void copy_rows(__global const uchar *restrict src, Span span, Mapping rows, index_t within,
                        index_t skipped_bytes, Divisor row_bytes, Laps laps, Bursts bursts,
                        __global uchar *restrict dst, index_t dst_offset)
{
    const Copy copy = {src, dst + dst_offset, span, rows, row_bytes, laps, within, skipped_bytes};
    const index_t first = own_share(&laps) * STORES * GROUP * CHUNK;
    const index_t own = first + (index_t)get_local_id(0) * CHUNK;
    prefetch_burst(src, bursts, own_share(&laps), LAPS, laps.source_step);
    // All loads start before any is waited for.
    Chunks chunks[STORES];
    uint refused = 0;
    UNROLLED for (uint n = 0; n < STORES; ++n) {
        const index_t start = own + n * GROUP * CHUNK;
        refused |= fetch(&chunks[n], &copy, start, is_own(&copy, start), OWN_PIECES) << n * LAPS;
    }
    UNROLLED for (uint n = 0; n < STORES; ++n)
        store(&chunks[n], &copy, own + n * GROUP * CHUNK, OWN_PIECES);
    copy_refused(&copy, own, refused);
    copy_seams(&copy, first);
}
