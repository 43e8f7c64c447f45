// 1x1 convolution for any GPU, in plain OpenCL C. conv1x1.h explains rows and columns.
//
// A work-group owns PIXELS x FILTERS outputs and walks the channels DEPTH at a time through local memory, while the
// next step's elements are on their way into registers. A work-item owns ITEM_ROWS x ITEM_COLUMNS outputs, in
// blocks of 4 x 4. Channels are summed in ascending order, as fixed point demands.

#include "conv1x1.h"

#define LANES 4
#include "conv1x1_arithmetic.h"

#define DEPTH 16
#define RUN 8  // channels added by one unrolled stretch of code
#define ITEMS_DOWN (ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (COLUMNS / ITEM_COLUMNS)
#define GROUP_SIZE (ITEMS_DOWN * ITEMS_ACROSS)
#define ROW_PASSES (ROWS * DEPTH / GROUP_SIZE)
#define COLUMN_PASSES (COLUMNS * DEPTH / GROUP_SIZE)
#define QUADS (ITEM_COLUMNS / 4)
#define UNROLL _Pragma("unroll")
#define EACH_SUM(i, j) UNROLL for (int i = 0; i < ITEM_ROWS; i++) UNROLL for (int j = 0; j < QUADS; j++)

typedef numbers Sums[ITEM_ROWS][QUADS];

// One step of both inputs, a line for each channel. The spare quad spreads a column over the banks.
typedef struct {
    numbers rows[DEPTH][ROWS / 4 + 1], columns[DEPTH][COLUMNS / 4 + 1];
} Tiles;

// The (line, channel) that a work-item copies in one pass. Neighbouring work-items read neighbouring elements.
INLINE int2 copied(int pass, bool along_lines, uint lines) {
    uint id = get_local_id(0);
    return along_lines ? (int2)(id % lines, id / lines + pass * (GROUP_SIZE / lines))
                       : (int2)(id / DEPTH + pass * (GROUP_SIZE / DEPTH), id % DEPTH);
}

INLINE void add_channel(Sums sums, __local const Tiles *tiles, int2 item, int channel, int position, bool clamps) {
    numbers columns[QUADS];
    UNROLL for (int j = 0; j < QUADS; j++) columns[j] = tiles->columns[channel][item.y + j * ITEMS_ACROSS];
    UNROLL for (int i = 0; i < ITEM_ROWS; i += 4) {
        numbers quad = tiles->rows[channel][item.x + i / 4 * ITEMS_DOWN];
        number rows[4] = {quad.x, quad.y, quad.z, quad.w};
        UNROLL for (int n = 0; n < 4; n++) UNROLL for (int j = 0; j < QUADS; j++)
            sums[i + n][j] = accumulate(sums[i + n][j], rows[n], columns[j], position, clamps);
    }
}

// Clamping costs more than the product, and is needless while every sum is far from its limits.
INLINE bool may_saturate(Sums sums, int position) {
#ifdef FIXED_POINT
    int4 least = 0, most = 0;
    EACH_SUM(i, j) least = min(least, sums[i][j]), most = max(most, sums[i][j]);
    long room = SUM_MAX - (long)RUN * largest_term(position);
    return max(max(most.x, most.y), max(most.z, most.w)) > room ||
           min(min(least.x, least.y), min(least.z, least.w)) < -room;
#else
    return false;
#endif
}

INLINE void add_step(Sums sums, __local const Tiles *tiles, int2 item, int depth, int position) {
    ROLLED for (int first = 0; first < depth; first += RUN) {
        if (first + RUN <= depth && !may_saturate(sums, position))
            UNROLL for (int n = 0; n < RUN; n++) add_channel(sums, tiles, item, first + n, position, false);
        else
            ROLLED for (int channel = first; channel < min(first + RUN, depth); channel++)
                add_channel(sums, tiles, item, channel, position, true);
    }
}

INLINE void store_sums(__global const element *bias, __global element *out, Shape shape, Sums sums, int2 first) {
    UNROLL for (int j = 0; j < QUADS; j++) {
        int column = first.y + j * ITEMS_ACROSS * 4, remaining = column_count(shape) - column;
        int offsets[4];
        number biases[4];
        UNROLL for (int n = 0; n < 4; n++) {
            offsets[n] = out_column_offset(shape, min(column + n, column_count(shape) - 1));
            biases[n] = load_bias(bias, shape, column + n);
        }
        UNROLL for (int i = 0; i < ITEM_ROWS; i++) {
            int row = first.x + i / 4 * ITEMS_DOWN * 4 + i % 4;
            if (row >= row_count(shape) || remaining <= 0) continue;
            numbers added = COLUMNS_ARE_PIXELS ? (numbers)load_bias(bias, shape, row)
                                               : (numbers)(biases[0], biases[1], biases[2], biases[3]);
            elements result = finish(sums[i][j], added);
            __global element *to = out + shape.out_start + row * out_row_stride(shape);
            if (shape.store_width >= 4) {
                *(__global elements *)(to + offsets[0]) = result;
            } else {
                to[offsets[0]] = result.x;
                if (remaining > 1) to[offsets[1]] = result.y;
                if (remaining > 2) to[offsets[2]] = result.z;
                if (remaining > 3) to[offsets[3]] = result.w;
            }
        }
    }
}

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void conv1x1_tiled(CONV1X1_PARAMETERS) {
    __local Tiles tiles;
    int2 origin = tile_origin(shape, ROWS, COLUMNS);
    int2 item = (int2)((uint)get_local_id(0) / ITEMS_ACROSS, (uint)get_local_id(0) % ITEMS_ACROSS);
    Operand rows = row_operand(x, weights, shape), columns = column_operand(x, weights, shape);

    int row_offsets[ROW_PASSES], column_offsets[COLUMN_PASSES];
    UNROLL for (int pass = 0; pass < ROW_PASSES; pass++)
        row_offsets[pass] = row_offset(shape, origin.x + copied(pass, false, ROWS).x);
    UNROLL for (int pass = 0; pass < COLUMN_PASSES; pass++)
        column_offsets[pass] = column_offset(shape, origin.y + copied(pass, COLUMNS_ARE_PIXELS, COLUMNS).x);

    Sums sums;
    EACH_SUM(i, j) sums[i][j] = 0;
    for (int channel = 0;; channel += DEPTH) {
        // Channels past the end stand for the last one, and are not summed.
        element held_rows[ROW_PASSES], held_columns[COLUMN_PASSES];
#define READ(operand, at, offset)                                                                              \
    (operand.first + min(channel + at.y, shape.channels - 1) * operand.channel_stride)[offset]
        if (channel < shape.channels) {
            UNROLL for (int pass = 0; pass < ROW_PASSES; pass++)
                held_rows[pass] = READ(rows, copied(pass, false, ROWS), row_offsets[pass]);
            UNROLL for (int pass = 0; pass < COLUMN_PASSES; pass++)
                held_columns[pass] = READ(columns, copied(pass, COLUMNS_ARE_PIXELS, COLUMNS), column_offsets[pass]);
        }
        if (channel) add_step(sums, &tiles, item, min(DEPTH, shape.channels + DEPTH - channel), shape.position);
        if (channel >= shape.channels) break;
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int pass = 0; pass < ROW_PASSES; pass++) {
            int2 at = copied(pass, false, ROWS);
            ((__local number *)tiles.rows[at.y])[at.x] = to_number(held_rows[pass]);
        }
        UNROLL for (int pass = 0; pass < COLUMN_PASSES; pass++) {
            int2 at = copied(pass, COLUMNS_ARE_PIXELS, COLUMNS);
            ((__local number *)tiles.columns[at.y])[at.x] = to_number(held_columns[pass]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    store_sums(bias, out, shape, sums, origin + 4 * item);
}
