// 1x1 convolution for CPUs. conv1x1.h explains rows and columns.
//
// A work-item owns `shape.item_rows` rows of COLUMNS outputs. It packs DEPTH channels of its columns into a panel
// that stays in the cache, then runs down the rows STRIP at a time, with the strip's sums in vector registers.
// Channels are summed in ascending order, as fixed point demands.

#include "conv1x1.h"

#define LANES 16
#include "conv1x1_arithmetic.h"

#define VECTORS (COLUMNS / LANES)
#define STRIP 6
#define DEPTH 256
#define UNROLL _Pragma("unroll")

// The vectors that fit the registers beside STRIP rows of sums.
#ifdef __AVX512F__
#define STRIP_VECTORS 4
#else
#define STRIP_VECTORS 1
#endif

// Where the columns lie in an input or in the output, and which vectors of them are contiguous there.
typedef struct {
    int offsets[COLUMNS];
    bool contiguous[VECTORS];
} Columns;

INLINE void find_contiguous(Columns *columns, int count) {
    for (int j = 0; j < VECTORS; j++) {
        const int *offsets = columns->offsets + LANES * j;
        columns->contiguous[j] = LANES * (j + 1) <= count;
        for (int n = 1; n < LANES; n++) columns->contiguous[j] &= offsets[n] - 1 == offsets[n - 1];
    }
}

INLINE numbers load_numbers(__global const element *from) {
#ifdef F16
    return vload_half16(0, (__global const half *)from);
#elif defined(FIXED_POINT)
    return convert_int16(vload16(0, from));
#else
    return vload16(0, from);
#endif
}

INLINE void pack(numbers panel[DEPTH][VECTORS], __global const element *from, long stride, const Columns *columns,
                 int vectors, int depth) {
    for (int channel = 0; channel < depth; channel++, from += stride)
        for (int j = 0; j < vectors; j++) {
            const int *offsets = columns->offsets + LANES * j;
            if (columns->contiguous[j]) panel[channel][j] = load_numbers(from + offsets[0]);
            else UNROLL for (int n = 0; n < LANES; n++) ((number *)&panel[channel][j])[n] = to_number(from[offsets[n]]);
        }
}

// Adds `depth` channels to the vectors from `first` to `first + count` of a strip. `count` is a constant.
INLINE void add_panel(numbers strip[STRIP][VECTORS], numbers panel[DEPTH][VECTORS], __global const element *rows[STRIP],
                      long stride, int depth, bool fresh, int position, int first, int count) {
    numbers sums[STRIP][STRIP_VECTORS];
#define EACH_SUM UNROLL for (int i = 0; i < STRIP; i++) UNROLL for (int j = 0; j < STRIP_VECTORS; j++) if (j < count)
    EACH_SUM sums[i][j] = fresh ? 0 : strip[i][first + j];
    for (long channel = 0, at = 0; channel < depth; channel++, at += stride)
        EACH_SUM sums[i][j] = accumulate(sums[i][j], to_number(rows[i][at]), panel[channel][first + j], position, true);
    EACH_SUM strip[i][first + j] = sums[i][j];
}

INLINE void store_row(__global element *to, const numbers *sums, const numbers *column_biases, number row_bias,
                      const Columns *columns, int count) {
    for (int j = 0; LANES * j < count; j++) {
        elements result = finish(sums[j], COLUMNS_ARE_PIXELS ? (numbers)row_bias : column_biases[j]);
        const int *offsets = columns->offsets + LANES * j;
        if (columns->contiguous[j]) {
            vstore16(result, 0, to + offsets[0]);
        } else {
            element lanes[LANES];
            vstore16(result, 0, lanes);
            for (int n = 0; n < min(LANES, count - LANES * j); n++) to[offsets[n]] = lanes[n];
        }
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void conv1x1_panel(CONV1X1_PARAMETERS) {
    int2 origin = tile_origin(shape, shape.item_rows, COLUMNS);
    int height = min(shape.item_rows, row_count(shape) - origin.x), count = min(COLUMNS, column_count(shape) - origin.y);
    int vectors = (count + LANES - 1) / LANES;
    Operand rows = row_operand(x, weights, shape), columns = column_operand(x, weights, shape);

    Columns read, written;
    numbers biases[VECTORS];
    for (int n = 0; n < COLUMNS; n++) {
        read.offsets[n] = column_offset(shape, origin.y + n);
        written.offsets[n] = out_column_offset(shape, origin.y + min(n, count - 1));
        if (!COLUMNS_ARE_PIXELS) ((number *)biases)[n] = load_bias(bias, shape, origin.y + n);
    }
    find_contiguous(&read, count);
    find_contiguous(&written, count);

    numbers panel[DEPTH][VECTORS], sums[ROWS][VECTORS];
    for (int channel = 0; channel < shape.channels; channel += DEPTH) {
        int depth = min(DEPTH, shape.channels - channel);
        pack(panel, columns.first + channel * columns.channel_stride, columns.channel_stride, &read, vectors, depth);
        for (int row = 0; row < height; row += STRIP) {
            __global const element *strip_rows[STRIP];
            UNROLL for (int i = 0; i < STRIP; i++)
                strip_rows[i] = rows.first + channel * rows.channel_stride + row_offset(shape, origin.x + row + i);
            numbers(*strip)[VECTORS] = sums + (shape.channels > DEPTH ? row : 0);
            for (int first = 0; first < vectors; first += STRIP_VECTORS)
                UNROLL for (int n = 1; n <= STRIP_VECTORS; n++) if (n == min(STRIP_VECTORS, vectors - first))
                    add_panel(strip, panel, strip_rows, rows.channel_stride, depth, !channel, shape.position, first, n);
            if (channel + depth < shape.channels) continue;
            for (int i = 0, at = origin.x + row; i < min(STRIP, height - row); i++, at++)
                store_row(out + shape.out_start + at * out_row_stride(shape), strip[i], biases,
                          COLUMNS_ARE_PIXELS ? load_bias(bias, shape, at) : 0, &written, count);
        }
    }
}
