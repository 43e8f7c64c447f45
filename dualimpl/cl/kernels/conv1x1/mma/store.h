// How a pipeline writes a tile's sums: a band at a time into local memory, and from there along the rows.

#define STORES_AT_ONCE 8  // whose values are read together

// Where `more` rows and columns on from a band's (row, column) lie. `more` is a constant.
INLINE int band_offset(int2 at, int2 more) {
    return (at.x * BAND_PITCH + at.y) * ELEMENT_BYTES + (more.x * BAND_PITCH + more.y) * ELEMENT_BYTES;
}

INLINE int2 row_and_column(int pixel, int filter) { return origin_of((Corner){pixel, filter}); }

// Writes the sums of one of the warp's blocks for 16 filters, as four 8 x 8 matrices.
INLINE void place(__local uchar *band, int block, int filter, float8 sums) {
    uint lane = own_lane();
    int2 first = row_and_column(block_pixel(block), 0);
    float2 pairs[4] = {sums.s01, sums.s23, sums.s45, sums.s67};
#if defined(F16) && defined(DUALIMPL_WGMMA)
    int2 named = first + row_and_column(lane / 8 % 2 * 8, lane / 16 * 8) + (int2)(lane % 8, 0);
    store_matrices(band, band_offset(named, row_and_column(0, filter)), pairs, COLUMNS_ARE_PIXELS);
#else
    UNROLL for (int m = 0; m < 4; m++) {
        int2 more = row_and_column(m % 2 * 8, filter + m / 2 * 8);
#if defined(F16) && defined(DUALIMPL_PTX)
        __local uchar *to = band + band_offset(first + (int2)(lane / 4, lane % 4 * 2), more);
        *(__local uint *)to = round_matrix(pairs[m], COLUMNS_ARE_PIXELS);
#else
#define AT(n) (band + band_offset(first + row_and_column(lane / 4, lane % 4 * 2 + n), more))
#ifdef F16
        vstore_half_rte(pairs[m].x, 0, (__local half *)AT(0));
        vstore_half_rte(pairs[m].y, 0, (__local half *)AT(1));
#else
        if (COLUMNS_ARE_PIXELS) *(__local float *)AT(0) = pairs[m].x, *(__local float *)AT(1) = pairs[m].y;
        else *(__local float2 *)AT(0) = pairs[m];
#endif
#endif
    }
#endif
}

INLINE float4 read_band(__local const element *at, int bytes) {
    if (bytes == 16) return *(__local const float4 *)at;
    if (bytes == 8) return (float4)(*(__local const float2 *)at, 0, 0);
    return (float4)(bytes == 4 ? *(__local const float *)at : as_float((uint)*(__local const ushort *)at), 0, 0, 0);
}

INLINE void write_out(__global element *at, float4 bits, int bytes) {
    if (bytes == 16) *(__global float4 *)at = bits;
    else if (bytes == 8) *(__global float2 *)at = bits.lo;
    else if (bytes == 4) *(__global float *)at = bits.x;
    else *(__global ushort *)at = as_uint(bits.x);
}

// A work-item's part of a band: `width` columns from `column` on, in every `spacing`-th row from `row` on.
typedef struct {
    int row, column, spacing;
} Stores;

// One pass over a band takes PIPELINE_SIZE x `width` of its columns at most, from `first` on.
INLINE Stores own_stores(uint width, int first) {
    uint across = min((BAND_COLUMNS - first) / width, (uint)PIPELINE_SIZE), id = opaque(pipeline_member());
    return (Stores){id / across, first + id % across * width, PIPELINE_SIZE / across};
}

// `origin` is the band's first (row, column). Returns whether every float32 stored was finite.
INLINE bool store_columns(__global element *out, Shape shape, __local const element *band, int2 origin, int width,
                          int first) {
    Stores own = own_stores(width, first);
    if (own.row >= own.spacing || origin.y + own.column >= column_count(shape)) return true;
    out += shape.out_start + out_column_offset(shape, origin.y + own.column);
    out += (origin.x + own.row) * out_row_stride(shape);
    band += own.row * BAND_PITCH + own.column;
    int rows = min(BAND_ROWS, row_count(shape) - origin.x) - own.row, bytes = width * ELEMENT_BYTES;
    long stride = own.spacing * out_row_stride(shape);
    float zero_if_finite = 0;
    ROLLED for (; rows > 0; rows -= STORES_AT_ONCE * own.spacing, band += STORES_AT_ONCE * own.spacing * BAND_PITCH) {
        float4 held[STORES_AT_ONCE];
        UNROLL for (int n = 0; n < STORES_AT_ONCE; n++)
            held[n] = n * own.spacing < rows ? read_band(band + n * own.spacing * BAND_PITCH, bytes) : 0;
        UNROLL for (int n = 0; n < STORES_AT_ONCE; n++, out = advanced(out, stride)) {
            if (n * own.spacing < rows) write_out(out, held[n], bytes);
            zero_if_finite = fma(held[n].x + held[n].y + held[n].z + held[n].w, 0.0f, zero_if_finite);
        }
        if (STORES_AT_ONCE * own.spacing >= BAND_ROWS) break;
    }
    return ELEMENT_BYTES == 2 || zero_if_finite == 0;
}

INLINE bool store_band(__global element *out, Shape shape, __local const element *band, int2 origin, int bytes) {
    int width = bytes / ELEMENT_BYTES, most = PIPELINE_SIZE * width;
    bool finite = store_columns(out, shape, band, origin, width, 0);
    if (BAND_COLUMNS > most) finite &= store_columns(out, shape, band, origin, width, most);
    return finite;
}

// Sums again, in plain float32 arithmetic, whatever this work-item has stored that is not finite.
// A band of float32 is never wider than one pass.
INLINE void resum_band(CONV1X1_PARAMETERS, __local const element *band, int2 origin) {
    int width = shape.out_bytes / ELEMENT_BYTES, rows = min(BAND_ROWS, row_count(shape) - origin.x);
    Stores own = own_stores(width, 0);
    ROLLED for (int row = own.row; row < rows; row += own.spacing)
        ROLLED for (int column = own.column; column < own.column + width; column++) {
            if (isfinite((float)band[row * BAND_PITCH + column])) continue;
            int2 at = origin + (int2)(row, column);
            int pixel = COLUMNS_ARE_PIXELS ? at.y : at.x, filter = COLUMNS_ARE_PIXELS ? at.x : at.y;
            __global const element *a = x + shape.x_start + pixel_offset(shape, pixel);
            __global const element *b = weights + shape.weights_start + filter_offset(shape, filter);
            float sum = 0;
            ROLLED for (int channel = 0; channel < shape.channels && !isnan(sum); channel++)
                sum = fma(to_number(a[channel * shape.x_channel]), to_number(b[channel * shape.weights_channel]), sum);
            out[shape.out_start + at.x * out_row_stride(shape) + out_column_offset(shape, at.y)] =
                sum + load_bias(bias, shape, filter);
        }
}

INLINE void store_tile(CONV1X1_PARAMETERS, Sums sums[BLOCKS], __local uchar *memory, Corner corner) {
    UNROLL for (int first = 0; first < FILTERS; first += BAND_FILTERS, corner.filter += BAND_FILTERS) {
        if (first || !PERSISTENT) pipeline_barrier();  // The band's memory may still be in use.
        EACH_BLOCK(i) UNROLL for (int filter = 0; filter < BAND_FILTERS; filter += 16)
            place(memory, i, filter, (float8)(sums[i][(first + filter) / 8], sums[i][(first + filter) / 8 + 1]));
        pipeline_barrier();
        __local const element *band = (__local const element *)memory;
        int2 origin = origin_of(corner);
#define STORE_BAND(bytes) store_band(out, shape, band, origin, bytes)
        bool finite = shape.out_bytes == 16                        ? STORE_BAND(16)
                      : shape.out_bytes == 8                       ? STORE_BAND(8)
                      : shape.out_bytes == 4 || ELEMENT_BYTES == 4 ? STORE_BAND(4)
                                                                   : STORE_BAND(ELEMENT_BYTES);
        if (!finite) resum_band(x, weights, bias, out, shape, band, origin);
    }
}
