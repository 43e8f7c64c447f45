// 1x1 convolution for CPUs. product.h explains rows and columns.
//
// A work-item owns `shape.item_rows` rows of COLUMNS outputs. It packs DEPTH channels of its columns into a panel
// that stays in the cache, then runs down the rows STRIP at a time, with the strip's sums in vector registers.
// Channels are summed in ascending order, as fixed point demands.

#include "product.h"

#define LANES 16
#include "arithmetic.h"

#define VECTORS (COLUMNS / LANES)
#define UNROLL _Pragma("unroll")

// The vectors that fit the registers beside STRIP rows of sums.
#ifdef __AVX512F__
#define STRIP_VECTORS 4
#else
#define STRIP_VECTORS 1
#endif

// Only a CPU has the stack for a large panel, and for the partial sums of many rows. PoCL's own `prefetch` is empty.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define DEPTH 512
#define ROWS MOST_ROWS
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
#define STORE_PAST_CACHES(value, pointer) __builtin_nontemporal_store(value, pointer)
#define FINISH_STORES() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#else
#define DEPTH 32
#define ROWS (4 * STRIP)
#define PREFETCH(pointer) (void)0
#define STORE_PAST_CACHES(value, pointer) *(pointer) = (value)
#define FINISH_STORES() (void)0
#endif
#define CHANNELS_AHEAD 16
#define CACHE_LINE_BYTES 64
#define CACHED_BYTES (16 << 20)  // A larger output would not stay in the cache.

// Where a work-item's columns lie in an input or in the output, and which vectors of them are contiguous there.
typedef struct {
    int offsets[VECTORS][LANES];
    bool contiguous[VECTORS];
} Columns;

// A work-item's columns.
typedef struct {
    numbers biases[VECTORS];
    Columns read, written;
    int first, vectors;
    bool is_contiguous;   // in the output, in every vector
    bool skips_caches;    // Whole lines of a large output are written without being read first.
} Tile;

typedef numbers Panel[DEPTH][VECTORS];

INLINE void set_lane(Columns *columns, int j, int n, int offset) {
    columns->offsets[j][n] = offset;
    columns->contiguous[j] &= offset - n == columns->offsets[j][0];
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

// Packs LANES channels of one vector of columns, each of which has its channels side by side.
INLINE void pack_square(numbers (*panel)[VECTORS], int j, __global const element *from, const int *offsets) {
    numbers square[LANES], turned[LANES];
    UNROLL for (int n = 0; n < LANES; n++) square[n] = load_numbers(from + offsets[n]);
    UNROLL for (int round = 0; round < 4; round++) {
        UNROLL for (int n = 0; n < LANES / 2; n++) {
            turned[n] = (numbers)(square[2 * n].even, square[2 * n + 1].even);
            turned[n + LANES / 2] = (numbers)(square[2 * n].odd, square[2 * n + 1].odd);
        }
        UNROLL for (int n = 0; n < LANES; n++) square[n] = turned[n];
    }
    UNROLL for (int n = 0; n < LANES; n++) panel[n][j] = square[n];
}

INLINE void pack(Panel panel, __global const element *from, long stride, const Tile *tile, int depth) {
    int channel = 0;
    if (stride == 1)
        for (; channel + LANES <= depth; channel += LANES, from += LANES)
            for (int j = 0; j < tile->vectors; j++) pack_square(panel + channel, j, from, tile->read.offsets[j]);
    for (; channel < depth; channel++, from += stride)
        for (int j = 0; j < tile->vectors; j++) {
            const int *offsets = tile->read.offsets[j];
            if (COLUMNS_ARE_PIXELS) {
                __global const element *ahead = from + CHANNELS_AHEAD * stride;
                PREFETCH(ahead + offsets[0]), PREFETCH(ahead + offsets[LANES - 1]);
                if (!tile->read.contiguous[j])
                    PREFETCH(ahead + offsets[LANES / 3]), PREFETCH(ahead + offsets[2 * LANES / 3]);
            }
            if (tile->read.contiguous[j]) panel[channel][j] = load_numbers(from + offsets[0]);
            else UNROLL for (int n = 0; n < LANES; n++) ((number *)&panel[channel][j])[n] = to_number(from[offsets[n]]);
        }
}

INLINE void store_vector(__global element *row, elements result, const Columns *columns, int j) {
    if (columns->contiguous[j]) {
        vstore16(result, 0, row + columns->offsets[j][0]);
    } else {
        element lanes[LANES];
        vstore16(result, 0, lanes);
        ROLLED for (int n = 0; n < LANES; n++) row[columns->offsets[j][n]] = lanes[n];
    }
}

// STRIP rows, during one panel. Rows past the end repeat the last one, in the output too.
typedef struct {
    __global const element *inputs[STRIP];
    __global element *outputs[STRIP];
    number biases[STRIP];
    numbers (*partial)[VECTORS];
    __global const element *upcoming[8];  // channel 0 of what to prefetch, in turn, as the channels go by
    long stride, upcoming_stride;
    int depth, position;
    bool is_first, is_last;
} Strip;

// Adds the panel to `count` vectors of a strip, from `first` on. `count` is a constant.
INLINE void add_panel(const Strip *strip, Panel panel, const Tile *tile, int first, int count) {
    numbers sums[STRIP][STRIP_VECTORS];
#define EACH_SUM UNROLL for (int i = 0; i < STRIP; i++) UNROLL for (int j = 0; j < STRIP_VECTORS; j++) if (j < count)
    EACH_SUM sums[i][j] = 0;
    if (!strip->is_first) EACH_SUM sums[i][j] = strip->partial[i][first + j];
#define OUTPUT(lane) (strip->outputs[i] + tile->written.offsets[first + j][lane])
    if (strip->is_last && !tile->skips_caches) EACH_SUM PREFETCH(OUTPUT(LANES - 1));
    // Unrolled, this overflows a GPU's registers, and NVIDIA's driver 580 then gets it wrong.
    ROLLED for (long channel = 0, at = 0; channel < strip->depth; channel++, at += strip->stride) {
        PREFETCH(strip->upcoming[channel % 8] + channel * strip->upcoming_stride);
        EACH_SUM sums[i][j] =
            accumulate(sums[i][j], to_number(strip->inputs[i][at]), panel[channel][first + j], strip->position, true);
    }
#define RESULT finish(sums[i][j], COLUMNS_ARE_PIXELS ? (numbers)strip->biases[i] : tile->biases[first + j])
    if (!strip->is_last) {
        EACH_SUM strip->partial[i][first + j] = sums[i][j];
    } else if (tile->skips_caches) {
        EACH_SUM STORE_PAST_CACHES(RESULT, (__global elements *)OUTPUT(0));
    } else if (tile->is_contiguous) {
        EACH_SUM vstore16(RESULT, 0, OUTPUT(0));
    } else {
        EACH_SUM store_vector(strip->outputs[i], RESULT, &tile->written, first + j);
    }
}

// Computes the rows from `top` to `bottom`, at most ROWS of them.
INLINE void convolve_rows(CONV1X1_PARAMETERS, const Tile *tile, int top, int bottom) {
    Operand rows = row_operand(x, weights, shape), columns = column_operand(x, weights, shape);
    Panel panel;
    numbers partial[ROWS][VECTORS];
    for (int channel = 0; channel < shape.channels; channel += DEPTH) {
        Strip strip = {.stride = rows.channel_stride, .depth = min(DEPTH, shape.channels - channel),
                       .position = shape.position, .is_first = !channel, .is_last = channel + DEPTH >= shape.channels};
        __global const element *first_row = rows.first + channel * rows.channel_stride;
        pack(panel, columns.first + channel * columns.channel_stride, columns.channel_stride, tile, strip.depth);
        for (int row = top; row <= bottom; row += STRIP) {
            strip.partial = partial + (row - top);
            UNROLL for (int i = 0; i < STRIP; i++) {
                int at = min(row + i, bottom);
                strip.inputs[i] = first_row + row_offset(shape, at);
                strip.outputs[i] = out + shape.out_start + at * out_row_stride(shape);
                if (COLUMNS_ARE_PIXELS) strip.biases[i] = load_bias(bias, shape, at);
            }
            // In NCHW the first strips prefetch the next panel, from both ends of each vector. Others prefetch rows.
            int done = (row - top) / STRIP;
            if (COLUMNS_ARE_PIXELS && done < 2 * VECTORS) {
                int column = tile->first + (strip.is_last ? COLUMNS : 0) + done % VECTORS * LANES;
                if (done >= VECTORS) column += LANES - 1;
                __global const element *next = columns.first + column_offset(shape, column);
                next += (strip.is_last ? 0 : channel + DEPTH) * columns.channel_stride;
                UNROLL for (int i = 0; i < 8; i++) strip.upcoming[i] = next;
                strip.upcoming_stride = columns.channel_stride;
            } else {
                UNROLL for (int i = 0; i < 8; i++)
                    strip.upcoming[i] = first_row + row_offset(shape, row + STRIP + i % STRIP);
                strip.upcoming_stride = rows.channel_stride;
            }
            for (int first = 0; first < tile->vectors; first += STRIP_VECTORS)
                UNROLL for (int n = 1; n <= STRIP_VECTORS; n++)
                    if (n == min(STRIP_VECTORS, tile->vectors - first)) add_panel(&strip, panel, tile, first, n);
        }
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void conv1x1_panel(CONV1X1_PARAMETERS) {
    int2 origin = tile_origin(shape, shape.item_rows, COLUMNS);
    int width = min(COLUMNS, column_count(shape) - origin.y), end = min(origin.x + shape.item_rows, row_count(shape));

    // The last vector steps back to stay whole. If the tile is narrower than that, lanes repeat its last column.
    Tile tile;
    tile.first = origin.y;
    tile.vectors = (width + LANES - 1) / LANES;
    for (int j = 0; j < tile.vectors; j++) {
        tile.read.contiguous[j] = tile.written.contiguous[j] = true;
        for (int n = 0; n < LANES; n++) {
            int column = origin.y + min(clamp(width - LANES, 0, LANES * j) + n, width - 1);
            set_lane(&tile.read, j, n, column_offset(shape, column));
            set_lane(&tile.written, j, n, out_column_offset(shape, column));
            if (!COLUMNS_ARE_PIXELS) ((number *)&tile.biases[j])[n] = load_bias(bias, shape, column);
        }
    }
    tile.is_contiguous = true;
    tile.skips_caches = sizeof(elements) == CACHE_LINE_BYTES && out_row_stride(shape) % LANES == 0 &&
                        (long)shape.pixels * shape.filters > CACHED_BYTES / ELEMENT_BYTES;
    for (int j = 0; j < tile.vectors; j++) {
        size_t address = (size_t)(out + shape.out_start + tile.written.offsets[j][0]);
        tile.is_contiguous &= tile.written.contiguous[j];
        tile.skips_caches &= tile.written.contiguous[j] && address % CACHE_LINE_BYTES == 0;
    }
    for (int top = origin.x; top < end; top += ROWS)
        convolve_rows(x, weights, bias, out, shape, &tile, top, min(top + ROWS, end) - 1);
    if (tile.skips_caches) FINISH_STORES();
}
