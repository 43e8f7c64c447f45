// Copies rows of any length and alignment that follow a short pattern: straight, stepped, reversed,
// repeated or interleaved.
//
// A work-item builds aligned chunks of the result in registers. For the row that a chunk starts in, it
// loads the window of the source that the chunk draws on, shifts it into place, and deals its bytes out
// by the pattern. Where the row ends within the chunk, it does so for the next row too, and blends them.
//
// PATTERN        names the pattern that the next three give.
// UNIT, STEP, BLOCK  unit u of a row has UNIT bytes, and is at u / BLOCK * STEP + u % BLOCK * within.
// GRAIN          1 or 2: divides UNIT and every address.
// PIECES         the most rows that a chunk draws on.
// GROUP, CHUNKS  the local size, and the chunks for each work-item: one, unless SEAMS_APART.
// SEAMS_APART    leaves the sectors in which rows end to a second pass, so that most warps never blend.

#include "mapping.h"
#include "window.h"

#define PERIOD (UNIT * BLOCK)
#define SOURCES (PATTERN == INTERLEAVED ? BLOCK : 1)
#define DISTANCE (STEP < 0 ? -(STEP) : STEP)

// A chunk starts a multiple of PHASE_GRAIN bytes into a period. The run is it and those bytes.
#define PHASE_GRAIN (UNIT & -UNIT)
#define RUN_BYTES (CHUNK + PERIOD - PHASE_GRAIN)
#define RUN_WORDS CEIL_DIV(RUN_BYTES, 4)
#define PERIODS CEIL_DIV(RUN_BYTES, PERIOD)
#define WORDS WINDOW_WORDS((PERIODS - 1) * DISTANCE + UNIT, GRAIN)

// Where byte j of the run lies in the windows.
static inline uint origin(uint j)
{
    j = min_int(j, RUN_BYTES - 1);
    const uint period = STEP < 0 ? PERIODS - 1 - j / PERIOD : j / PERIOD;
    return j % PERIOD / UNIT % SOURCES * (4 * WORDS) + period * DISTANCE + j % UNIT;
}

static inline uint deal_word(const uint *windows, uint w)
{
    const uint a = origin(4 * w), b = origin(4 * w + 1), c = origin(4 * w + 2), d = origin(4 * w + 3);
    if (a % 4 == 0 && b == a + 1 && c == a + 2 && d == a + 3)
        return windows[a / 4];
    const uint first = a / 4, second = b / 4 != first ? b / 4 : c / 4 != first ? c / 4 : d / 4;
#define DIGIT(byte) ((byte) % 4 + ((byte) / 4 == first ? 0 : 4))
    const uint word = pick_bytes(windows[first], windows[second],
                                 DIGIT(a) | DIGIT(b) << 4 | DIGIT(c) << 8 | DIGIT(d) << 12);
    if ((c / 4 == first || c / 4 == second) && (d / 4 == first || d / 4 == second))
        return word;
    return pick_bytes(word, pick_bytes(windows[c / 4], windows[d / 4], c % 4 | (d % 4 + 4) << 4), 0x5410);
}

// Sixteen bytes of a row, on their way from the source.
typedef struct {
    uint windows[SOURCES * WORDS];
    index_t at;
    uint phase;
} Piece;

// Starts the loads for the bytes from `column` on, which may lie up to a chunk before the row.
// False if they would leave the span.
static inline bool fetch(Piece *piece, __global const uchar *src, Span span, index_t row_at, index_t within,
                         index_t column)
{
    const index_t ahead = column + CHUNK * PERIOD;
    piece->phase = ahead % PERIOD;
    piece->at = row_at + (ahead / PERIOD - CHUNK + (STEP < 0 ? PERIODS - 1 : 0)) * (index_t)(STEP);
    if (!can_load(span, piece->at, WORDS) || !can_load(span, piece->at + (SOURCES - 1) * within, WORDS))
        return false;
#pragma unroll
    for (uint s = 0; s < SOURCES; ++s)
        load_window(piece->windows + s * WORDS, WORDS, src, piece->at + s * within);
    return true;
}

static inline uint4 assemble(Piece *piece, index_t within)
{
#pragma unroll
    for (uint s = 0; s < SOURCES; ++s)
        drop_bytes(piece->windows + s * WORDS, WORDS, (piece->at + s * within) % LOAD, GRAIN, LOAD);
    uint run[RUN_WORDS];
#pragma unroll
    for (uint w = 0; w < RUN_WORDS; ++w)
        run[w] = deal_word(piece->windows, w);
    drop_bytes(run, RUN_WORDS, piece->phase, PHASE_GRAIN, PERIOD);
    return (uint4)(run[0], run[1], run[2], run[3]);
}

// The first `count` bytes of `head`, and the rest of `tail`.
static inline uint4 blend(uint4 head, uint4 tail, uint count)
{
    const int4 bits = max((int4)(32, 64, 96, 128) - 8 * (int)count, 0);
    const uint4 kept = (uint4)(funnel(~0u, 0, bits.x), funnel(~0u, 0, bits.y), funnel(~0u, 0, bits.z),
                               funnel(~0u, 0, bits.w));
    return (head & kept) | (tail & ~kept);
}

// The kernel's arguments, as one value to pass on.
typedef struct {
    __global const uchar *src;
    __global uchar *dst;
    Span span;
    Mapping rows;
    Divisor row_bytes;
    index_t within, skipped_bytes, total_bytes;
} Copy;

// At either end of the source, and at the end of the result, bytes move one by one.
static inline void copy_bytes(const Copy *copy, index_t start)
{
#pragma unroll 1
    for (index_t at = start; at < min(start + CHUNK, copy->total_bytes); ++at) {
        const index_t row = divide(at, copy->row_bytes);
        const index_t j = at - row * copy->row_bytes.value + copy->skipped_bytes;
        const index_t in_row = j / PERIOD * (index_t)(STEP) + j % PERIOD / UNIT * copy->within + j % UNIT;
        copy->dst[at] = copy->src[locate(&copy->rows, row) + in_row];
    }
}

static inline void copy_chunk(const Copy *copy, index_t start)
{
    const index_t row = divide(start, copy->row_bytes), length = copy->row_bytes.value;
    bool whole = start + CHUNK <= copy->total_bytes;
    Piece pieces[PIECES];
#pragma unroll
    for (uint p = 0; p < PIECES; ++p) {
        const index_t filled = (row + p) * length - start; // by the rows before this one
        if (p == 0 || filled < CHUNK)
            whole &= fetch(&pieces[p], copy->src, copy->span, locate(&copy->rows, row + p), copy->within,
                           copy->skipped_bytes - filled);
    }
    if (!whole) {
        copy_bytes(copy, start);
        return;
    }
    uint4 chunk = assemble(&pieces[0], copy->within);
#pragma unroll
    for (uint p = 1; p < PIECES; ++p) {
        const index_t filled = (row + p) * length - start;
        if (filled < CHUNK)
            chunk = blend(chunk, assemble(&pieces[p], copy->within), filled);
    }
    *(__global uint4 *)(copy->dst + start) = chunk;
}

#ifdef SEAMS_APART

// Memory is written in sectors, and half of one is slow to write. Rows are at least one long.
#define SECTOR 32

// The chunks whose sectors lie within one row. All their loads start before any is waited for.
static inline void copy_inner(const Copy *copy, index_t first, index_t end)
{
    const index_t own = first + (index_t)get_local_id(0) * CHUNK;
    Piece pieces[CHUNKS];
    bool fetched[CHUNKS];
    uint refused = 0;
#pragma unroll
    for (uint n = 0; n < CHUNKS; ++n) {
        const index_t start = own + n * GROUP * CHUNK, row = divide(start, copy->row_bytes);
        const index_t column = start - row * copy->row_bytes.value, in_sector = own % SECTOR;
        const bool inner = start < end && column - in_sector <= copy->row_bytes.value - SECTOR;
        fetched[n] = inner && fetch(&pieces[n], copy->src, copy->span, locate(&copy->rows, row), copy->within,
                                    column + copy->skipped_bytes);
        refused |= (uint)(inner && !fetched[n]) << n;
    }
#pragma unroll
    for (uint n = 0; n < CHUNKS; ++n)
        if (fetched[n])
            ((__global uint4 *)(copy->dst + own))[n * GROUP] = assemble(&pieces[n], copy->within);
#pragma unroll 1
    for (uint n = 0; refused >> n; ++n)
        if (refused >> n & 1)
            copy_bytes(copy, own + n * GROUP * CHUNK);
}

// The other sectors, a chunk for each work-item.
static inline void copy_seams(const Copy *copy, index_t first, index_t end)
{
    const uint item = get_local_id(0), halves = SECTOR / CHUNK;
    const index_t last_row = divide(end, copy->row_bytes);
#pragma unroll 1
    for (index_t row = divide(first, copy->row_bytes) + item / halves; row < last_row;
         row += GROUP / halves) {
        const index_t row_end = (row + 1) * copy->row_bytes.value;
        const index_t start = row_end - row_end % SECTOR + item % halves * CHUNK;
        if (row_end % SECTOR && start < end)
            copy_chunk(copy, start);
    }
}

#endif

__kernel void copy_rows(__global const uchar *restrict src, Span span, Mapping rows, index_t within,
                        index_t skipped_bytes, Divisor row_bytes, __global uchar *restrict dst,
                        index_t dst_offset, index_t total_bytes)
{
    const Copy copy = {src, dst + dst_offset, span, rows, row_bytes, within, skipped_bytes, total_bytes};
    // The last group goes first: its slow path would otherwise hold up the end of the launch.
    const index_t group = (get_group_id(0) ? get_group_id(0) : get_num_groups(0)) - 1;
    const index_t first = group * (CHUNKS * GROUP * CHUNK);
#ifdef SEAMS_APART
    const index_t end = min(first + CHUNKS * GROUP * CHUNK, total_bytes);
    copy_inner(&copy, first, end);
    if (row_bytes.value % SECTOR)
        copy_seams(&copy, first, end);
#else
    const index_t start = first + (index_t)get_local_id(0) * CHUNK;
    if (start < total_bytes)
        copy_chunk(&copy, start);
#endif
}
