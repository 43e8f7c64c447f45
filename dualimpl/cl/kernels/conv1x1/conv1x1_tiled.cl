// 1x1 convolution for any GPU, in plain OpenCL C. product.h explains rows and columns.
//
// A work-group owns PIXELS x FILTERS outputs and walks the channels DEPTH at a time through local memory, while the
// next step's elements are on their way into registers. A work-item owns ITEM_ROWS x ITEM_COLUMNS outputs, in
// blocks of 4 x 4. SLICES sets of work-items share out each step's channels, and add their sums at the end.
// With one slice, channels are summed in ascending order, as fixed point demands.

#include "product.h"

#define LANES 4
#include "arithmetic.h"

// How many channels one unrolled stretch of code adds. Fixed point must be sure beforehand that none saturates.
#ifdef FIXED_POINT
#define RUN 8
#else
#define RUN 16
#endif
#define ITEMS_DOWN (ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (COLUMNS / ITEM_COLUMNS)
#define SLICE_SIZE (ITEMS_DOWN * ITEMS_ACROSS)
#define SLICE_DEPTH (DEPTH / SLICES)
#define GROUP_SIZE (SLICE_SIZE * SLICES)
#define ROW_PASSES ((ROWS * DEPTH / 4 + GROUP_SIZE - 1) / GROUP_SIZE)
#define COLUMN_PASSES ((COLUMNS * DEPTH / 4 + GROUP_SIZE - 1) / GROUP_SIZE)
#define QUADS (ITEM_COLUMNS / 4)
#define UNROLL _Pragma("unroll")
#define EACH_SUM(i, j) UNROLL for (int i = 0; i < ITEM_ROWS; i++) UNROLL for (int j = 0; j < QUADS; j++)

typedef numbers Sums[ITEM_ROWS][QUADS];

// One step of both inputs, a line for each channel. The spare quad spreads a column over the banks.
typedef struct {
    numbers rows[DEPTH][ROWS / 4 + 1], columns[DEPTH][COLUMNS / 4 + 1];
} Tiles;

// In each pass a work-item copies a *quad* of four elements of an input: neighbours if they can be loaded as one
// vector, and else every `spacing`-th, so that neighbouring work-items still read neighbouring elements.
typedef struct {
    int index, channel, spacing;  // `index` is its row or column in local memory
    bool is_vector, is_inside;
} Quad;

INLINE bool has_vectors(int bytes) { return bytes >= 4 * ELEMENT_BYTES; }

// The last pass over `count` rows or columns may have more work-items than quads.
INLINE bool is_in_step(int channel, int count) { return count * DEPTH / 4 % GROUP_SIZE == 0 || channel < DEPTH; }

// The four are channels of one of `count` rows or columns. Four work-items share 16 channels.
INLINE Quad quad_of_channels(Operand operand, int pass, uint count) {
    uint number = (uint)get_local_id(0) + pass * GROUP_SIZE;
    bool is_vector = has_vectors(operand.bytes);
    int channel = number / 4 / count * 16 + number % 4 * (is_vector ? 4 : 1);
    return (Quad){number / 4 % count, channel, is_vector ? 1 : 4, is_vector, is_in_step(channel, count)};
}

// The four are columns of one channel.
INLINE Quad quad_of_pixels(Operand operand, int pass) {
    uint id = get_local_id(0);
    int channel = id / (COLUMNS / 4) + pass * (GROUP_SIZE / (COLUMNS / 4));
    return (Quad){id % (COLUMNS / 4) * 4, channel, 0, has_vectors(operand.bytes), is_in_step(channel, COLUMNS)};
}

// Which of the tile's columns has this place in local memory, and in the sums. Where columns are read or written one
// by one, those of a quad lie far apart, so that neighbouring work-items take neighbouring ones.
INLINE int column_at(Shape shape, uint index) {
    if (has_vectors(COLUMNS_ARE_PIXELS ? shape.x_bytes : shape.out_bytes)) return index;
    return index / 4 + index % 4 * (COLUMNS / 4);
}

// Channels past the end stand for the last ones, and are not summed.
INLINE elements load_channels(Operand operand, Quad quad, int offset, int channel, int channels) {
    channel += quad.channel;
    if (quad.is_vector) return *(__global const elements *)(operand.first + offset + min(channel, channels - 4));
#define CHANNEL(n) (operand.first + offset)[min(channel + n * quad.spacing, channels - 1) * operand.channel_stride]
    return (elements)(CHANNEL(0), CHANNEL(1), CHANNEL(2), CHANNEL(3));
}

INLINE elements load_pixels(Operand operand, Quad quad, int4 offsets, int channel, int channels) {
    __global const element *line = operand.first + min(channel + quad.channel, channels - 1) * operand.channel_stride;
    if (quad.is_vector) return *(__global const elements *)(line + offsets.x);
    return (elements)(line[offsets.x], line[offsets.y], line[offsets.z], line[offsets.w]);
}

// Where a quad of pixels lies in x. A vector past the end stands for the last one.
INLINE int4 pixel_offsets(Shape shape, Quad quad, int first) {
    if (quad.is_vector) return pixel_offset(shape, min(first + quad.index, shape.pixels - 4));
#define PIXEL(n) pixel_offset(shape, first + column_at(shape, quad.index + n))
    return (int4)(PIXEL(0), PIXEL(1), PIXEL(2), PIXEL(3));
}

// `lines` are `pitch` numbers apart.
INLINE void place_quad(__local numbers *lines, int pitch, Quad quad, bool are_pixels, elements held) {
    if (!quad.is_inside) return;
    numbers four = (numbers)(to_number(held.x), to_number(held.y), to_number(held.z), to_number(held.w));
    __local number *first = (__local number *)lines + quad.channel * pitch + quad.index;
    int stride = quad.spacing * pitch;
    if (are_pixels) *(__local numbers *)first = four;
    else first[0] = four.x, first[stride] = four.y, first[2 * stride] = four.z, first[3 * stride] = four.w;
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

// Adds this work-item's slice of a step that has `remaining` channels, or DEPTH if that is less.
INLINE void add_step(Sums sums, __local const Tiles *tiles, int2 item, int slice, int remaining, int position) {
    int first = slice * SLICE_DEPTH, end = min(first + SLICE_DEPTH, remaining);
    ROLLED for (; first < end; first += RUN) {
        if (first + RUN <= end && !may_saturate(sums, position))
            UNROLL for (int n = 0; n < RUN; n++) add_channel(sums, tiles, item, first + n, position, false);
        else
            _Pragma("unroll 4") for (int channel = first; channel < min(first + RUN, end); channel++)
                add_channel(sums, tiles, item, channel, position, true);
    }
}

// Leaves the total in the first slice. The others hand their sums over in turn.
INLINE void add_slices(Sums sums, __local numbers *handed, int slice) {
    ROLLED for (int giver = 1; giver < SLICES; giver++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice == giver) EACH_SUM(i, j) handed[(i * QUADS + j) * SLICE_SIZE] = sums[i][j];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!slice) EACH_SUM(i, j) sums[i][j] += handed[(i * QUADS + j) * SLICE_SIZE];
    }
}

INLINE void store_sums(__global const element *bias, __global element *out, Shape shape, Sums sums, int2 origin,
                       int2 item) {
#define ROW(i) (origin.x + (item.x + i / 4 * ITEMS_DOWN) * 4 + i % 4)
#define COLUMN(j, n) (origin.y + column_at(shape, (item.y + j * ITEMS_ACROSS) * 4 + n))
    number biases[COLUMNS_ARE_PIXELS ? ITEM_ROWS : ITEM_COLUMNS];
    UNROLL for (int n = 0; n < (COLUMNS_ARE_PIXELS ? ITEM_ROWS : ITEM_COLUMNS); n++)
        biases[n] = load_bias(bias, shape, COLUMNS_ARE_PIXELS ? ROW(n) : COLUMN(n / 4, n % 4));
    bool is_vector = has_vectors(shape.out_bytes) && (!COLUMNS_ARE_PIXELS || has_vectors(shape.x_bytes));
    UNROLL for (int j = 0; j < QUADS; j++) {
        int offsets[4];
        UNROLL for (int n = 0; n < 4; n++)
            offsets[n] = COLUMN(j, n) < column_count(shape) ? out_column_offset(shape, COLUMN(j, n)) : -1;
        UNROLL for (int i = 0; i < ITEM_ROWS; i++) {
            if (ROW(i) >= row_count(shape) || offsets[0] < 0) continue;
#ifdef NCHW
            elements result = finish(sums[i][j], (numbers)biases[i]);
#else
#define BIAS(n) biases[4 * j + n]
            elements result = finish(sums[i][j], (numbers)(BIAS(0), BIAS(1), BIAS(2), BIAS(3)));
#endif
            __global element *to = out + shape.out_start + ROW(i) * out_row_stride(shape);
            if (is_vector) {
                *(__global elements *)(to + offsets[0]) = result;
            } else {
                to[offsets[0]] = result.x;
                if (offsets[1] >= 0) to[offsets[1]] = result.y;
                if (offsets[2] >= 0) to[offsets[2]] = result.z;
                if (offsets[3] >= 0) to[offsets[3]] = result.w;
            }
        }
    }
}

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void conv1x1_tiled(CONV1X1_PARAMETERS) {
    __local Tiles tiles;
    int2 origin = tile_origin(shape, ROWS, COLUMNS);
    uint id = (uint)get_local_id(0) % SLICE_SIZE, slice = SLICES > 1 ? (uint)get_local_id(0) / SLICE_SIZE : 0;
    int2 item = (int2)(id / ITEMS_ACROSS, id % ITEMS_ACROSS);
    Operand rows = row_operand(x, weights, shape), columns = column_operand(x, weights, shape);
#define ROW_QUAD(pass) quad_of_channels(rows, pass, ROWS)
#define COLUMN_QUAD(pass) \
    (COLUMNS_ARE_PIXELS ? quad_of_pixels(columns, pass) : quad_of_channels(columns, pass, COLUMNS))
#define EACH_ROW_PASS UNROLL for (int pass = 0; pass < ROW_PASSES; pass++)
#define EACH_COLUMN_PASS UNROLL for (int pass = 0; pass < COLUMN_PASSES; pass++)

    int row_offsets[ROW_PASSES];
    EACH_ROW_PASS row_offsets[pass] = row_offset(shape, origin.x + ROW_QUAD(pass).index);
#ifdef NCHW
    int4 offsets = pixel_offsets(shape, COLUMN_QUAD(0), origin.y);
#define LOAD_COLUMNS(pass) load_pixels(columns, COLUMN_QUAD(pass), offsets, channel, shape.channels)
#else
    int offsets[COLUMN_PASSES];
    EACH_COLUMN_PASS offsets[pass] = filter_offset(shape, origin.y + column_at(shape, COLUMN_QUAD(pass).index));
#define LOAD_COLUMNS(pass) load_channels(columns, COLUMN_QUAD(pass), offsets[pass], channel, shape.channels)
#endif

    Sums sums;
    EACH_SUM(i, j) sums[i][j] = 0;
    for (int channel = 0;; channel += DEPTH) {
        elements held_rows[ROW_PASSES], held_columns[COLUMN_PASSES];
        if (channel < shape.channels) {
            EACH_ROW_PASS
                held_rows[pass] = load_channels(rows, ROW_QUAD(pass), row_offsets[pass], channel, shape.channels);
            EACH_COLUMN_PASS held_columns[pass] = LOAD_COLUMNS(pass);
        }
        if (channel) add_step(sums, &tiles, item, slice, shape.channels + DEPTH - channel, shape.position);
        if (channel >= shape.channels) break;
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_ROW_PASS place_quad(tiles.rows[0], ROWS + 4, ROW_QUAD(pass), false, held_rows[pass]);
        EACH_COLUMN_PASS
            place_quad(tiles.columns[0], COLUMNS + 4, COLUMN_QUAD(pass), COLUMNS_ARE_PIXELS, held_columns[pass]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    add_slices(sums, (__local numbers *)&tiles + id, slice);
    if (!slice) store_sums(bias, out, shape, sums, origin, item);
}
