// Copies rows of any length and alignment that follow a pattern of pattern.h.
//
// A work-item builds aligned chunks of the result in registers. For the row that a chunk starts in, it
// loads the window of the source that the chunk draws on, shifts it into place, and rearranges its bytes
// by the pattern. Where the row ends within the chunk, it does so for the next row too, and blends them.
//
// PIECES          the most rows that a chunk draws on.
// GROUP, STORES   the local size, and each work-item's chunks in a section.
// ROW_ENDS_APART  leaves the sectors in which rows end to a second pass, so that most warps never blend.
//                 There is then one section.

#include "mapping.h"
#include "prefetch.h"
#include "sections.h"
#include "pattern.h"

// The kernel's arguments, as one value to pass on.
typedef struct {
    __global const uchar *src;
    __global uchar *dst;
    Bounds bounds;
    Mapping rows;
    Divisor row_bytes;
    Sections sections;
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

// Where a chunk of the first section comes from. In any section, its windows lie within the bounds if
// `low` plus that section's offset is less than `room`.
typedef struct {
    Piece pieces[PIECES];
    index_t low, room;
} Origin;

#define EACH_PIECE(p, from, most)                                                                           \
    UNROLLED for (uint p = 0; p < PIECES; ++p) if (p == 0 || (p < most && (from)->pieces[p].filled < CHUNK))

INLINE void find_origin(Origin *from, const Copy *copy, index_t start, uint most_pieces)
{
    const index_t row = divide(start, copy->row_bytes);
    offset_t low, high;
    UNROLLED for (uint p = 0; p < PIECES; ++p)
        from->pieces[p].filled = (row + p) * copy->row_bytes.value - start;
    EACH_PIECE(p, from, most_pieces) {
        Piece *piece = &from->pieces[p];
        const index_t ahead = copy->skipped_bytes - piece->filled + CHUNK * PERIOD;
        const index_t period = ahead / PERIOD - CHUNK + (STEP < 0 ? PERIODS - 1 : 0);
        piece->phase = ahead % PERIOD;
        piece->at = locate(&copy->rows, row + p) + period * (index_t)(STEP) + (index_t)LOWEST;
        low = p ? min(low, (offset_t)piece->at) : piece->at;
        high = p ? max(high, (offset_t)piece->at) : piece->at;
    }
    const offset_t last_source = (SOURCES - 1) * copy->within;
    const index_t first = ((index_t)low + min(last_source, (offset_t)0)) & -(index_t)LOAD;
    const index_t last = ((index_t)high + max(last_source, (offset_t)0)) & -(index_t)LOAD;
    from->low = first - copy->bounds.first;
    from->room = sub_sat(copy->bounds.end - copy->bounds.first + 1, last - first + 4 * WORDS);
}

// A chunk of each section, on their way from the source.
typedef struct {
    Origin from;
    uint windows[SECTIONS][PIECES][SOURCES * WORDS];
    bool fetched[SECTIONS];
} Chunks;

// Starts the loads for the chunks at `start`, and returns a bit for each that must move byte by byte.
INLINE uint fetch(Chunks *chunks, const Copy *copy, index_t start, bool wanted, uint most_pieces)
{
    Origin *from = &chunks->from;
    find_origin(from, copy, start, most_pieces);
    uint bytewise = 0;
    EACH_SECTION(section) {
        const bool is_loadable = from->low + section * copy->sections.source_step < from->room;
        chunks->fetched[section] = wanted && is_loadable && start + CHUNK <= copy->sections.lengths[section];
        const bool is_left = wanted && !chunks->fetched[section] && start < copy->sections.lengths[section];
        bytewise |= (uint)is_left << section;
    }
    EACH_PIECE(p, from, most_pieces) EACH_SECTION(section) if (chunks->fetched[section]) {
        UNROLLED for (uint s = 0; s < SOURCES; ++s) {
            const index_t at = (from->pieces[p].at + s * copy->within) & -(index_t)LOAD;
            load_window(chunks->windows[section][p] + s * WORDS, WORDS,
                        copy->src + (at + section * copy->sections.source_step));
        }
    }
    return bytewise;
}

INLINE void store(Chunks *chunks, const Copy *copy, index_t start, uint most_pieces)
{
    const Origin *from = &chunks->from;
    EACH_SECTION(section) if (chunks->fetched[section]) {
        uint4 chunk;
        EACH_PIECE(p, from, most_pieces) {
            const uint4 piece = assemble(chunks->windows[section][p], from->pieces[p], copy->within);
            chunk = p ? blend(chunk, piece, from->pieces[p].filled) : piece;
        }
        store_chunk((__global uint4 *)(copy->dst + (start + section * copy->sections.step)), chunk);
    }
}

// Bit `n * SECTIONS + section` stands for the n-th of a work-item's chunks in a section.
INLINE void copy_bytewise(const Copy *copy, index_t first, uint bytewise)
{
#pragma unroll 1
    for (uint bit = 0; bytewise; ++bit, bytewise >>= 1) {
        const index_t start = first + bit / SECTIONS * GROUP * CHUNK + bit % SECTIONS * copy->sections.step;
        if (bytewise & 1)
            copy_bytes(copy, start, min(start + CHUNK, copy->sections.total));
    }
}

#ifdef ROW_ENDS_APART

// Memory is written in sectors, and half of one is slow to write. Rows are at least one long.
#define SECTOR 32
#define OWN_PIECES 1

INLINE bool is_own(const Copy *copy, index_t start)
{
    const index_t column = start - divide(start, copy->row_bytes) * copy->row_bytes.value;
    return column - start % SECTOR <= copy->row_bytes.value - SECTOR;
}

// The sectors in which rows end, a chunk for each work-item.
INLINE void copy_row_ends(const Copy *copy, index_t first)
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
        const uint bytewise = fetch(&chunks, copy, start, row_end % SECTOR, PIECES);
        store(&chunks, copy, start, PIECES);
        copy_bytewise(copy, start, bytewise);
    }
}

#else

#define OWN_PIECES PIECES
INLINE bool is_own(const Copy *copy, index_t start) { return true; }
INLINE void copy_row_ends(const Copy *copy, index_t first) {}

#endif

__kernel void copy_rows(__global const uchar *restrict src, Bounds bounds, Mapping rows, index_t within,
                        index_t skipped_bytes, Divisor row_bytes, Sections sections, Prefetch prefetch,
                        __global uchar *restrict dst, index_t dst_offset)
{
    const Copy copy = {src, dst + dst_offset, bounds, rows, row_bytes, sections, within, skipped_bytes};
    const index_t first = own_share(&sections) * STORES * GROUP * CHUNK;
    const index_t own = first + (index_t)get_local_id(0) * CHUNK;
    prefetch_ahead(src, prefetch, own_share(&sections), SECTIONS, sections.source_step);
    // All loads start before any is waited for.
    Chunks chunks[STORES];
    uint bytewise = 0;
    UNROLLED for (uint n = 0; n < STORES; ++n) {
        const index_t start = own + n * GROUP * CHUNK;
        bytewise |= fetch(&chunks[n], &copy, start, is_own(&copy, start), OWN_PIECES) << n * SECTIONS;
    }
    UNROLLED for (uint n = 0; n < STORES; ++n)
        store(&chunks[n], &copy, own + n * GROUP * CHUNK, OWN_PIECES);
    copy_bytewise(&copy, own, bytewise);
    copy_row_ends(&copy, first);
}
