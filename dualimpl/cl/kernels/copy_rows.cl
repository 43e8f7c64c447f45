// Copies rows of any length and alignment that follow a short pattern: straight, stepped, reversed,
// repeated or interleaved.
//
// A work-item builds aligned chunks of the result in registers. For the row that a chunk starts in, it
// loads the window of the source that the chunk draws on, shifts it into place, and deals its bytes out
// by the pattern. Where the row ends within the chunk, it does so for the next row too, and blends them.
//
// UNIT    bytes that move together. Unit u of a row is at u / BLOCK * STEP + u % BLOCK * within.
// GRAIN   1, 2 or 4: divides UNIT and every address.
// PIECES  the most rows that a chunk draws on.
// CHUNKS  for each work-item.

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
    const uint word = pick_bytes(windows[first], windows[second], DIGIT(a) | DIGIT(b) << 4 | DIGIT(c) << 8 | DIGIT(d) << 12);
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
static inline bool fetch(Piece *piece, __global const uchar *src, Span span, index_t row_at, index_t within, index_t column)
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
    const uint4 kept = (uint4)(funnel(~0u, 0, bits.x), funnel(~0u, 0, bits.y), funnel(~0u, 0, bits.z), funnel(~0u, 0, bits.w));
    return (head & kept) | (tail & ~kept);
}

__kernel void copy_rows(__global const uchar *restrict src, Span span, Mapping rows, index_t within, index_t skipped_bytes,
                        Divisor row_bytes, __global uchar *restrict dst, index_t dst_offset, index_t total_bytes)
{
    // The last group goes first: its slow path would otherwise hold up the end of the launch.
    const index_t group = (get_group_id(0) ? get_group_id(0) : get_num_groups(0)) - 1;
    dst += dst_offset;
#if UNROLL
#pragma unroll
#else
#pragma unroll 1
#endif
    for (uint n = 0; n < CHUNKS; ++n) {
        const index_t start = ((group * CHUNKS + n) * (index_t)get_local_size(0) + (index_t)get_local_id(0)) * CHUNK;
        if (start >= total_bytes)
            return;
        index_t row = divide(start, row_bytes);
        const index_t column = start - row * row_bytes.value;
        const index_t in_first_row = row_bytes.value - column;

        Piece first;
        bool whole = start + CHUNK <= total_bytes && fetch(&first, src, span, locate(&rows, row), within, column + skipped_bytes);
        // All loads start before any is waited for.
        Piece later[PIECES - 1];
#pragma unroll
        for (uint p = 0; p < PIECES - 1; ++p) {
            const index_t filled = in_first_row + p * row_bytes.value;
            if (filled < CHUNK)
                whole &= fetch(&later[p], src, span, locate(&rows, row + p + 1), within, skipped_bytes - filled);
        }
        if (whole) {
            uint4 chunk = assemble(&first, within);
#pragma unroll
            for (uint p = 0; p < PIECES - 1; ++p) {
                const index_t filled = in_first_row + p * row_bytes.value;
                if (filled < CHUNK)
                    chunk = blend(chunk, assemble(&later[p], within), filled);
            }
            *(__global uint4 *)(dst + start) = chunk;
            continue;
        }
        // At either end of the source, and at the end of the result, bytes move one by one.
#pragma unroll 1
        for (index_t at = start; at < min(start + CHUNK, total_bytes); ++at) {
            row = divide(at, row_bytes);
            const index_t j = at - row * row_bytes.value + skipped_bytes;
            dst[at] = src[locate(&rows, row) + j / PERIOD * (index_t)(STEP) + j % PERIOD / UNIT * within + j % UNIT];
        }
    }
}
