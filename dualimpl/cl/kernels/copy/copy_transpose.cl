// Transposes matrices through local memory, with whole aligned chunks in the result for any shape.
//
// The source is contiguous along its columns, and the result along its rows. A group loads a tile a
// vector at a time, and puts the elements into local memory in the result's order and alignment. It
// then stores each chunk that starts in the tile. Such a chunk may end in the next tile, or at the top of
// the next column, so the tile takes in a few rows more: the overhang.
//
// UNIT, TYPE  the bytes in an element, and a type of that size.
// GRAIN       divides the address of every vector.
// LOADS       the most vectors that a work-item loads.

#include "mapping.h"
#include "prefetch.h"
#include "window.h"

#define LANES (CHUNK / UNIT)
#define WORDS WINDOW_WORDS(CHUNK, GRAIN)

typedef struct {
    index_t columns, rows, overhang;
    index_t pitch,
        vector_pitch; // in the tile: elements from one column, and one vector's columns, to the next
} Shape;

// Where a column starts in the tile, less the misalignment of the tile's corner.
static inline uint column_place(Shape shape, uint column)
{
    return column / LANES * shape.vector_pitch + column % LANES * shape.pitch;
}

// What load_window gives, with zeros for the bytes outside the bounds.
static inline void load_edge(uint *window, __global const uchar *src, Bounds bounds, index_t at)
{
#pragma unroll
    for (uint w = 0; w < WORDS; ++w) {
        uint word = 0;
#pragma unroll 1
        for (uint b = 0; b < 4; ++b) {
            const index_t byte = (at & -(index_t)LOAD) + 4 * w + b;
            if (byte >= bounds.first && byte < bounds.end)
                word |= (uint)src[byte] << 8 * b;
        }
        window[w] = word;
    }
}

__kernel void copy_transpose(__global const uchar *restrict src, Bounds bounds, Mapping matrices,
                             Mapping rows, Shape shape, Divisor tiles_down, Divisor tiles_across,
                             Divisor vectors, Divisor chunks, Prefetch prefetch, __local uint4 *tile_chunks,
                             __global uchar *restrict dst, index_t dst_offset)
{
    // The last group goes first: its slow path would otherwise hold up the end of the launch.
    const index_t group = (get_group_id(0) ? get_group_id(0) : get_num_groups(0)) - 1;
    const uint item = get_local_id(0), items = get_local_size(0);
    const index_t strip = divide(group, tiles_down), matrix = divide(strip, tiles_across);
    const index_t top = (group - strip * tiles_down.value) * chunks.value * LANES;
    const index_t left = (strip - matrix * tiles_across.value) * vectors.value * LANES;
    const uint height = min(chunks.value * LANES, shape.rows - top);
    const uint width = min(vectors.value * LANES, shape.columns - left);
    const index_t corner = (matrix * shape.columns + left) * shape.rows + top; // in the result
    const index_t corner_at = locate(&matrices, matrix) + left * UNIT;
    __local TYPE *tile = (__local TYPE *)tile_chunks;

    prefetch_ahead(src, prefetch, group, 1, 0);
    uint windows[LOADS][WORDS], misalignment[LOADS], place[LOADS];
#pragma unroll
    for (uint n = 0; n < LOADS; ++n) {
        const uint row = divide(n * items + item, vectors), vector = n * items + item - row * vectors.value;
        place[n] = UINT_MAX;
        if (row < height + shape.overhang && vector * LANES < width) {
            const bool wraps = top + row >= shape.rows;
            const index_t row_at = locate(&rows, wraps ? top + row - shape.rows : top + row);
            const index_t at = corner_at + row_at + vector * CHUNK + (wraps ? UNIT : 0);
            if (can_load(bounds, at, WORDS))
                load_window(windows[n], WORDS, src + (at & -(index_t)LOAD));
            else
                load_edge(windows[n], src, bounds, at);
            misalignment[n] = at % LOAD;
            place[n] = corner % LANES + vector * shape.vector_pitch + row;
        }
    }
#pragma unroll
    for (uint n = 0; n < LOADS; ++n) {
        if (place[n] != UINT_MAX) {
            drop_bytes(windows[n], WORDS, misalignment[n], GRAIN, LOAD);
#pragma unroll
            for (uint lane = 0; lane < LANES; ++lane)
                tile[place[n] + lane * (uint)shape.pitch] = ELEMENT_OF(windows[n], lane);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    __global TYPE *result = (__global TYPE *)(dst + dst_offset);
    const index_t matrix_end = (matrix + 1) * shape.columns * shape.rows;
    for (uint n = item; n < width * (uint)chunks.value; n += items) {
        const uint column = divide(n, chunks), chunk = n - column * chunks.value;
        const index_t column_start = corner + column * shape.rows;
        const uint row = -column_start % LANES + chunk * LANES;
        const uint from = corner % LANES + column_place(shape, column) + row;
        const index_t to = column_start + row;
        if (row < height && to + LANES <= matrix_end)
            store_chunk((__global uint4 *)(result + to), tile_chunks[from / LANES]);
    }
    // Two matrices may share a chunk. Each stores its own part, an element at a time.
    for (uint n = item; n < LANES; n += items) {
        if (top == 0 && left == 0 && n < -corner % LANES)
            result[corner + n] = tile[corner % LANES + n];
        const uint column = width - 1;
        const index_t last_chunk = matrix_end - matrix_end % LANES,
                      row = last_chunk - (corner + column * shape.rows);
        if (left + width == shape.columns && row < height && last_chunk + n < matrix_end)
            result[last_chunk + n] = tile[corner % LANES + column_place(shape, column) + row + n];
    }
}
