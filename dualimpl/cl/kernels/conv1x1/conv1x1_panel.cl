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

// Scattered columns are packed by shuffles where one takes a single instruction, and in the simulator to check them.
#if defined(__AVX512F__) || defined(__SPIR__)
#define PACKS_BY_SHUFFLES true
#else
#define PACKS_BY_SHUFFLES false
#endif
#if defined(__AVX512F__) && defined(__clang__)  // PoCL's own goes lane by lane.
#define SHUFFLE(v, lanes) __builtin_astype(__builtin_ia32_permvarsi512(as_int16(v), as_int16(lanes)), numbers)
#else
#define SHUFFLE shuffle
#endif

// Only a CPU has the stack for a large panel, and for the partial sums of many rows. PoCL's own `prefetch` is empty,
// and its `vstore16` makes three stores.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define DEPTH 512
#define ROWS MOST_ROWS
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
typedef elements __attribute__((aligned(sizeof(element)))) unaligned_elements;
#define STORE(value, pointer) *(__global unaligned_elements *)(pointer) = (value)
#define STORE_PAST_CACHES(value, pointer) __builtin_nontemporal_store(value, pointer)
#define FINISH_STORES() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#else
#define DEPTH 32
#define ROWS (4 * STRIP)
#define PREFETCH(pointer) (void)0
#define STORE(value, pointer) vstore16(value, 0, pointer)
#define STORE_PAST_CACHES(value, pointer) *(pointer) = (value)
#define FINISH_STORES() (void)0
#endif
#define CHANNELS_AHEAD 16
#define TILES_AHEAD 2  // With few filters, the next tile starts before memory has answered.
#define UPCOMING 8     // rows that a strip prefetches
#define SHUFFLED_CHANNELS 8
#define CACHE_LINE_BYTES 64
#define CACHED_BYTES (16 << 20)  // A larger output would not stay in the cache.

// Where a work-item's columns lie in an input or in the output, and which vectors of them are contiguous there.
typedef struct {
    int offsets[VECTORS][LANES];
    bool contiguous[VECTORS];
} Columns;

// A vector of scattered columns as lanes of a few *windows*, which are runs of LANES elements.
typedef struct {
    int16 window;  // for each column
    uint16 lane;   // in that window
    int starts[LANES], count;
} Windows;

// A work-item's columns.
typedef struct {
    numbers biases[VECTORS];
    Columns read, written;
    Windows windows[VECTORS];  // over `read`
    int first, vectors;
    bool has_windows;
    bool is_contiguous;   // in the output, in every vector
    bool skips_caches;    // Whole lines of a large output are written without being read first.
} Tile;

typedef numbers Panel[DEPTH][VECTORS];

INLINE bool is_run(const int *offsets) {
    int gaps = 0;
    for (int n = 0; n < LANES; n++) gaps |= offsets[n] - offsets[0] - n;
    return !gaps;
}

INLINE Windows cover(const int *offsets, int last_start) {
    Windows windows = {.count = 0};
    for (int n = 0, start = 0; n < LANES; n++) {
        if (!n || offsets[n] < start || offsets[n] >= start + LANES)
            windows.starts[windows.count++] = start = min(offsets[n], last_start);
        ((int *)&windows.window)[n] = windows.count - 1;
        ((uint *)&windows.lane)[n] = offsets[n] - start;
    }
    return windows;
}

// Says whether the tile needs windows and has room for them. They must lie between its columns, to stay in x.
INLINE bool find_windows(Tile *tile) {
    bool is_scattered = false;
    for (int j = 0; j < tile->vectors; j++) is_scattered |= !tile->read.contiguous[j];
    if (!is_scattered) return false;
    int lowest = INT_MAX, highest = INT_MIN;
    for (int j = 0; j < tile->vectors; j++)
        for (int n = 0; n < LANES; n++) {
            lowest = min(lowest, tile->read.offsets[j][n]);
            highest = max(highest, tile->read.offsets[j][n]);
        }
    int last_start = highest - (LANES - 1);
    for (int j = 0; j < tile->vectors; j++) tile->windows[j] = cover(tile->read.offsets[j], last_start);
    return last_start >= lowest;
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

// Packs SHUFFLED_CHANNELS channels of one vector of columns, with a load and a shuffle for each window.
INLINE void pack_windows(numbers (*panel)[VECTORS], int j, __global const element *from, long stride,
                         const Windows *windows) {
    numbers packed[SHUFFLED_CHANNELS] = {0};
    ROLLED for (int w = 0; w < windows->count; w++)
        UNROLL for (int n = 0; n < SHUFFLED_CHANNELS; n++) {
            __global const element *start = from + n * stride + windows->starts[w];
            PREFETCH(start + CHANNELS_AHEAD * stride + LANES - 1);
            packed[n] = select(packed[n], SHUFFLE(load_numbers(start), windows->lane), windows->window == w);
        }
    UNROLL for (int n = 0; n < SHUFFLED_CHANNELS; n++) panel[n][j] = packed[n];
}

INLINE void pack(Panel panel, __global const element *from, long stride, const Tile *tile, int depth) {
    int channel = 0;
    if (stride == 1)
        for (; channel + LANES <= depth; channel += LANES, from += LANES)
            for (int j = 0; j < tile->vectors; j++) pack_square(panel + channel, j, from, tile->read.offsets[j]);
    if (tile->has_windows)
        for (; channel + SHUFFLED_CHANNELS <= depth; channel += SHUFFLED_CHANNELS, from += SHUFFLED_CHANNELS * stride)
            for (int j = 0; j < tile->vectors; j++) pack_windows(panel + channel, j, from, stride, &tile->windows[j]);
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
        STORE(result, row + columns->offsets[j][0]);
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
    __global const element *upcoming;  // channel 0 of what to prefetch
    const int *upcoming_offsets;       // from there; UPCOMING of them take turns as the channels go by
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
    // In NHWC a strip's outputs lie close together, and the processor's own prefetching does better.
    if (COLUMNS_ARE_PIXELS && strip->is_last && !tile->skips_caches) EACH_SUM PREFETCH(OUTPUT(LANES - 1));
    // Unrolled, this overflows a GPU's registers, and NVIDIA's driver 580 then gets it wrong.
    ROLLED for (long channel = 0, at = 0; channel < strip->depth; channel++, at += strip->stride) {
        PREFETCH(strip->upcoming + strip->upcoming_offsets[channel % UPCOMING] + channel * strip->upcoming_stride);
        EACH_SUM sums[i][j] =
            accumulate(sums[i][j], to_number(strip->inputs[i][at]), panel[channel][first + j], strip->position, true);
    }
#define RESULT finish(sums[i][j], COLUMNS_ARE_PIXELS ? (numbers)strip->biases[i] : tile->biases[first + j])
    if (!strip->is_last) {
        EACH_SUM strip->partial[i][first + j] = sums[i][j];
    } else if (tile->skips_caches) {
        EACH_SUM STORE_PAST_CACHES(RESULT, (__global elements *)OUTPUT(0));
    } else if (tile->is_contiguous) {
        EACH_SUM STORE(RESULT, OUTPUT(0));
    } else {
        EACH_SUM store_vector(strip->outputs[i], RESULT, &tile->written, first + j);
    }
}

// Computes the rows from `top` to `bottom`, at most ROWS of them.
INLINE void convolve_rows(CONV1X1_PARAMETERS, const Tile *tile, int top, int bottom) {
    Operand rows = row_operand(x, weights, shape), columns = column_operand(x, weights, shape);
    Panel panel;
    numbers partial[ROWS][VECTORS];
    int row_offsets[ROWS + STRIP + UPCOMING], no_offsets[UPCOMING] = {0};
    for (int i = 0; i < bottom - top + STRIP + UPCOMING; i++) row_offsets[i] = row_offset(shape, min(top + i, bottom));
    for (int channel = 0; channel < shape.channels; channel += DEPTH) {
        Strip strip = {.stride = rows.channel_stride, .depth = min(DEPTH, shape.channels - channel),
                       .position = shape.position, .is_first = !channel, .is_last = channel + DEPTH >= shape.channels};
        __global const element *first_row = rows.first + channel * rows.channel_stride;
        pack(panel, columns.first + channel * columns.channel_stride, columns.channel_stride, tile, strip.depth);
        for (int row = top; row <= bottom; row += STRIP) {
            strip.partial = partial + (row - top);
            UNROLL for (int i = 0; i < STRIP; i++) {
                int at = min(row + i, bottom);
                strip.inputs[i] = first_row + row_offsets[row - top + i];
                strip.outputs[i] = out + shape.out_start + at * out_row_stride(shape);
                if (COLUMNS_ARE_PIXELS) strip.biases[i] = load_bias(bias, shape, at);
            }
            // In NCHW each of the first strips prefetches one lane of a later panel: both ends of every vector, and
            // then its thirds if it is scattered. Other strips prefetch rows.
            int done = (row - top) / STRIP, round = done / VECTORS;
            if (COLUMNS_ARE_PIXELS && round < (tile->has_windows ? 4 : 2)) {
                int lane = round < 2 ? round * (LANES - 1) : (round - 1) * (LANES / 3);
                int column = tile->first + (strip.is_last ? TILES_AHEAD * COLUMNS : 0) + done % VECTORS * LANES + lane;
                long next = (strip.is_last ? 0 : channel + DEPTH) * columns.channel_stride;
                strip.upcoming = columns.first + column_offset(shape, column) + next;
                strip.upcoming_offsets = no_offsets;
                strip.upcoming_stride = columns.channel_stride;
            } else {
                strip.upcoming = first_row;
                strip.upcoming_offsets = row_offsets + (row - top) + STRIP;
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
        for (int n = 0; n < LANES; n++) {
            int column = origin.y + min(clamp(width - LANES, 0, LANES * j) + n, width - 1);
            tile.read.offsets[j][n] = column_offset(shape, column);
            tile.written.offsets[j][n] = out_column_offset(shape, column);
            if (!COLUMNS_ARE_PIXELS) ((number *)&tile.biases[j])[n] = load_bias(bias, shape, column);
        }
        tile.read.contiguous[j] = is_run(tile.read.offsets[j]);
        tile.written.contiguous[j] = is_run(tile.written.offsets[j]);
    }
    tile.has_windows = PACKS_BY_SHUFFLES && COLUMNS_ARE_PIXELS && find_windows(&tile);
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
