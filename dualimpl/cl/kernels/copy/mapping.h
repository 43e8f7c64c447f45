// Where each element of a dense result lies in a strided source. ops/copy/mapping.py fills these structs.
// Byte offsets are unsigned and wrap around, so a negative stride is just a large one.
//
// INDEX_BITS  32 or 64. Every count and offset stays below half the range.
// CHUNK       the bytes in the widest store.
// AXES        how many axes a Mapping has.
// BLOCKED     bit k is set if axis k may be cut into blocks.

#include "divisor.h"

#define UNROLLED _Pragma("unroll")

// How a row of the result draws on the source.
#define STRAIGHT 1
#define STEPPED 2
#define REVERSED 3
#define REPEATED 4
#define INTERLEAVED 5
#define SHUFFLED 6
#define ANY 7

// Index i lies at i * step + (i + skip) / block * jump.
typedef struct {
    Divisor extent;
    index_t step;
    Divisor block;
    index_t skip, jump;
} Axis;

typedef struct {
    index_t offset;
    Axis axes[AXES]; // innermost first
} Mapping;

// The byte offset of the n-th element in C order.
static inline index_t locate(const Mapping *mapping, index_t n)
{
    index_t at = mapping->offset;
#pragma unroll
    for (uint k = 0; k < AXES; ++k) {
        const Axis *axis = &mapping->axes[k];
        const index_t outer = k + 1 < AXES ? divide(n, axis->extent) : 0;
        const index_t i = n - outer * axis->extent.value;
        at += i * axis->step;
        if (BLOCKED >> k & 1)
            at += divide(i + axis->skip, axis->block) * axis->jump;
        n = outer;
    }
    return at;
}
