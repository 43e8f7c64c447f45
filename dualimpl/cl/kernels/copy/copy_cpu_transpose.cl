// Transposes matrices on a CPU. A work-item takes a tile, and turns it a square at a time in vector
// registers. The source is contiguous along its columns. A square at an edge steps back to lie within the
// matrix.
//
// TYPE   the element.
// LANES  the side of a square: 4, 8 or 16, and no more than either side of the matrix.

#include "helpers.h"
#include "mapping.h"

typedef VEC_DATA_TYPE(TYPE, LANES) Line;

// PoCL takes vloadn and vstoren apart into elements, but moves this whole.
typedef struct __attribute__((packed)) {
    Line line;
} Unaligned;

#if LANES == 16
#define ZIP(a, b) ((Line)(a, b)).s08192a3b4c5d6e7f
#elif LANES == 8
#define ZIP(a, b) ((Line)(a, b)).s04152637
#else
#define ZIP(a, b) ((Line)(a, b)).s0213
#endif

// Each round interleaves the upper lines with the lower. After log2(LANES) of them the square is turned.
static inline void turn_square(__global const uchar *src, long row_stride, __global TYPE *dst, long rows)
{
    Line lines[LANES], zipped[LANES];
#pragma unroll
    for (int i = 0; i < LANES; ++i)
        lines[i] = ((__global const Unaligned *)(src + i * row_stride))->line;
#pragma unroll
    for (int round = 1; round < LANES; round *= 2) {
#pragma unroll
        for (int i = 0; i < LANES / 2; ++i) {
            zipped[2 * i] = ZIP(lines[i].lo, lines[i + LANES / 2].lo);
            zipped[2 * i + 1] = ZIP(lines[i].hi, lines[i + LANES / 2].hi);
        }
#pragma unroll
        for (int i = 0; i < LANES; ++i)
            lines[i] = zipped[i];
    }
#pragma unroll
    for (int i = 0; i < LANES; ++i)
        ((__global Unaligned *)(dst + i * rows))->line = lines[i];
}

__kernel void copy_cpu_transpose(__global const uchar *restrict src, Mapping matrices, long columns,
                                 long rows, long row_stride, long width, long height,
                                 __global uchar *restrict dst, long dst_offset)
{
    const long top = get_global_id(0) * height, left = get_global_id(1) * width, matrix = get_global_id(2);
    __global TYPE *result = (__global TYPE *)(dst + dst_offset) + matrix * columns * rows;
    src += locate(&matrices, matrix);
    for (long c = left; c < min(left + width, columns); c += LANES) {
        for (long r = top; r < min(top + height, rows); r += LANES) {
            const long column = min(c, columns - LANES), row = min(r, rows - LANES);
            turn_square(src + row * row_stride + column * (long)sizeof(TYPE), row_stride,
                        result + column * rows + row, rows);
        }
    }
}
