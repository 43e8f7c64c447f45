// What the tuned convolution kernels share. A 1x1 convolution is a matrix product:
//
//     out[pixel, filter] = bias[filter] + sum over channels of x[pixel, channel] * weights[filter, channel]
//
// Pixels are numbered through all rows and images. Each kernel works on tiles of the output whose *columns* are
// neighbours in memory: pixels with -DNCHW, filters otherwise. Its *rows* are the other of the two.
// The element type is one of -DF32, -DF16, -DQS8 and -DQS16.

#include "../copy/divisor.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wconstant-logical-operand"  // build options appear in plain conditions
#endif

#define INLINE static inline __attribute__((always_inline))
#define ROLLED _Pragma("nounroll")

#if defined(F32)
#define ELEMENT float
#elif defined(F16)
#define ELEMENT ushort  // half is only a storage format without cl_khr_fp16
#elif defined(QS8)
#define ELEMENT char
#define SUM_MAX SHRT_MAX
#elif defined(QS16)
#define ELEMENT short
#define SUM_MAX INT_MAX
#endif
typedef ELEMENT element;
#define ELEMENT_BYTES ((int)sizeof(element))

#ifdef SUM_MAX
#define FIXED_POINT
typedef int number;
#else
typedef float number;
#endif

#ifdef NCHW
#define COLUMNS_ARE_PIXELS true
#else
#define COLUMNS_ARE_PIXELS false
#endif
#ifdef PIXELS
#define ROWS (COLUMNS_ARE_PIXELS ? FILTERS : PIXELS)
#define COLUMNS (COLUMNS_ARE_PIXELS ? PIXELS : FILTERS)
#endif

// Starts and strides count elements. The planner splits a launch whose pixel or filter offsets need 64 bits.
typedef struct {
    long x_start, weights_start, bias_start, out_start;
    long x_channel, weights_channel, out_filter;
    int x_image, x_row, x_column, weights_filter, bias_filter, out_image, out_column;
    int pixels, channels, filters, tiles;
    Divisor width, height;  // x's pixels in a row and rows in an image. Evenly spaced rows are described as one.
    Divisor plane;          // the output's pixels in an image
    Divisor filter_tiles;
    Divisor row_chunks;                       // for mma/x_unaligned_nchw.h
    int x_bytes, weights_bytes, out_bytes;    // the widest aligned access to each, up to 16 bytes
    Divisor plane_boxes;                      // for conv1x1_tma, as is the next line
    int images, tile_filters, band_pitch, band_bytes, x_stages, weight_stages, is_stationary;
    int position;                             // of the fixed point
    int item_rows;                            // for conv1x1_panel
} Shape;

#define CONV1X1_PARAMETERS                                                                                     \
    __global const element *restrict x, __global const element *restrict weights,                              \
        __global const element *restrict bias, __global element *restrict out, const Shape shape

// Rows of x, like pixels, are numbered through all images.
INLINE int x_row_offset(Shape shape, int row) {
    int image = divide(row, shape.height);
    return image * shape.x_image + (row - image * (int)shape.height.value) * shape.x_row;
}

// Pixels and filters past the end stand for the last one: tiles are always full, and the excess is not stored.
INLINE int pixel_offset(Shape shape, int pixel) {
    pixel = min(pixel, shape.pixels - 1);
    int row = divide(pixel, shape.width);
    return x_row_offset(shape, row) + (pixel - row * (int)shape.width.value) * shape.x_column;
}

// Offsets within one long row take no division.
INLINE bool is_one_row(Shape shape) { return shape.width.value == shape.pixels; }
INLINE int offset_in_row(Shape shape, int pixel) { return min(pixel, shape.pixels - 1) * shape.x_column; }

INLINE int filter_offset(Shape shape, int filter) { return min(filter, shape.filters - 1) * shape.weights_filter; }

INLINE int row_count(Shape shape) { return COLUMNS_ARE_PIXELS ? shape.filters : shape.pixels; }
INLINE int column_count(Shape shape) { return COLUMNS_ARE_PIXELS ? shape.pixels : shape.filters; }

INLINE int row_offset(Shape shape, int row) {
    if (COLUMNS_ARE_PIXELS) return filter_offset(shape, row);
    return is_one_row(shape) ? offset_in_row(shape, row) : pixel_offset(shape, row);
}

INLINE int column_offset(Shape shape, int column) {
    return COLUMNS_ARE_PIXELS ? pixel_offset(shape, column) : filter_offset(shape, column);
}

// The input that the rows, or the columns, come from.
typedef struct {
    __global const element *first;
    long channel_stride;
    int bytes;  // of the widest aligned load
} Operand;

INLINE Operand row_operand(__global const element *x, __global const element *weights, Shape shape) {
    return COLUMNS_ARE_PIXELS ? (Operand){weights + shape.weights_start, shape.weights_channel, shape.weights_bytes}
                              : (Operand){x + shape.x_start, shape.x_channel, shape.x_bytes};
}

INLINE Operand column_operand(__global const element *x, __global const element *weights, Shape shape) {
    return COLUMNS_ARE_PIXELS ? (Operand){x + shape.x_start, shape.x_channel, shape.x_bytes}
                              : (Operand){weights + shape.weights_start, shape.weights_channel, shape.weights_bytes};
}

INLINE long out_row_stride(Shape shape) { return COLUMNS_ARE_PIXELS ? shape.out_filter : shape.out_column; }

INLINE int out_column_offset(Shape shape, int column) {
    if (!COLUMNS_ARE_PIXELS) return column;
    int image = divide(column, shape.plane);
    return image * shape.out_image + (column - image * (int)shape.plane.value);
}

// A tile's first pixel and filter.
typedef struct {
    int pixel, filter;
} Corner;

// Neighbouring tiles share pixels, so x is read from the cache.
INLINE Corner corner_of(Shape shape, int tile, int pixels, int filters) {
    int pixel_tile = divide(tile, shape.filter_tiles);
    return (Corner){pixel_tile * pixels, (tile - pixel_tile * (int)shape.filter_tiles.value) * filters};
}

// Its first (row, column).
INLINE int2 origin_of(Corner corner) {
    return COLUMNS_ARE_PIXELS ? (int2)(corner.filter, corner.pixel) : (int2)(corner.pixel, corner.filter);
}

// That of this work-group's own tile.
INLINE int2 tile_origin(Shape shape, int rows, int columns) {
    int tile = get_group_id(0);
    return origin_of(corner_of(shape, tile, COLUMNS_ARE_PIXELS ? columns : rows, COLUMNS_ARE_PIXELS ? rows : columns));
}

INLINE number to_number(element value) {
#ifdef F16
    ushort2 bits = value;  // a vector may alias any type
    return vload_half(0, (const half *)&bits);
#else
    return value;
#endif
}

INLINE __global const element *bias_of(__global const element *bias, Shape shape, int filter) {
    return bias + shape.bias_start + min(filter, shape.filters - 1) * shape.bias_filter;
}

INLINE number load_bias(__global const element *bias, Shape shape, int filter) {
    return bias ? to_number(*bias_of(bias, shape, filter)) : 0;
}
