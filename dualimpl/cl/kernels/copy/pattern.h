// Rearranges the bytes of a row in registers, by a short pattern: straight, stepped, reversed, repeated,
// interleaved from several places, or shuffled within each pixel.
//
// PATTERN            names the pattern that the next three give.
// UNIT, STEP, BLOCK  unit u of a row has UNIT bytes, and is at u / BLOCK * STEP + u % BLOCK * within.
// WITHIN             with SHUFFLED: `within`, which is so small that one window holds a whole block.
// GRAIN              1 or 2: divides UNIT and every address.

#include "window.h"

#define INLINE static inline __attribute__((always_inline))
#define PERIOD (UNIT * BLOCK)
#define SOURCES (PATTERN == INTERLEAVED ? BLOCK : 1)
#define DISTANCE (STEP < 0 ? -(STEP) : STEP)
#if PATTERN != SHUFFLED
#define WITHIN 0
#endif

// Where a block starts in the source, counted from its first unit, and the bytes that it spans there.
#define LOWEST MIN((BLOCK - 1) * (WITHIN), 0)
#define BLOCK_BYTES ((BLOCK - 1) * (WITHIN) - 2 * LOWEST + UNIT)

// A chunk starts a multiple of PHASE_GRAIN bytes into a period. The run is it and those bytes.
#define PHASE_GRAIN (UNIT & -UNIT)
#define RUN_BYTES (CHUNK + PERIOD - PHASE_GRAIN)
#define RUN_WORDS CEIL_DIV(RUN_BYTES, 4)
#define PERIODS CEIL_DIV(RUN_BYTES, PERIOD)
#define WORDS WINDOW_WORDS((PERIODS - 1) * DISTANCE + BLOCK_BYTES, GRAIN)

// Where byte j of the run lies in the windows.
INLINE uint origin(uint j)
{
    j = MIN(j, RUN_BYTES - 1);
    const uint period = STEP < 0 ? PERIODS - 1 - j / PERIOD : j / PERIOD;
    const int place = j % PERIOD / UNIT;
    return place % SOURCES * (4 * WORDS) + period * DISTANCE + (place * (WITHIN) - LOWEST) + j % UNIT;
}

INLINE uint permuted_word(const uint *windows, uint w)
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

// Sixteen bytes of a row: where their window starts, how far into a period they start, and how many bytes
// of the chunk the rows before have filled.
typedef struct {
    index_t at, filled;
    uint phase;
} Piece;

INLINE uint4 assemble(uint *windows, Piece piece, index_t within)
{
#pragma unroll
    for (uint s = 0; s < SOURCES; ++s)
        drop_bytes(windows + s * WORDS, WORDS, (piece.at + s * within) % LOAD, GRAIN, LOAD);
    uint run[RUN_WORDS];
#pragma unroll
    for (uint w = 0; w < RUN_WORDS; ++w)
        run[w] = permuted_word(windows, w);
    drop_bytes(run, RUN_WORDS, piece.phase, PHASE_GRAIN, PERIOD);
    return (uint4)(run[0], run[1], run[2], run[3]);
}

// The first `count` bytes of `head`, and the rest of `tail`.
INLINE uint4 blend(uint4 head, uint4 tail, uint count)
{
    const int4 bits = max((int4)(32, 64, 96, 128) - 8 * (int)count, 0);
    const uint4 kept = (uint4)(funnel(~0u, 0, bits.x), funnel(~0u, 0, bits.y), funnel(~0u, 0, bits.z),
                               funnel(~0u, 0, bits.w));
    return (head & kept) | (tail & ~kept);
}
