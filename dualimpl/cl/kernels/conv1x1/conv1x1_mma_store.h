// How a crew writes its sums: BAND rows at a time into local memory, and from there along the rows.

// The rows that a warp writes at once fall in different banks.
#define PITCH (COLUMNS + (COLUMNS_ARE_PIXELS && ELEMENT_BYTES == 4 ? 4 : 8))
// ops/conv1x1_resident.py counts on this size.
#define BAND (ROWS * PITCH * ELEMENT_BYTES > (CREWS > 1 ? 20000 : 48000) ? ROWS / 2 : ROWS)
#define BATCH 8  // stores whose values are read together
#define BAND_BYTES (BAND * PITCH * ELEMENT_BYTES)

// Writes 16 pixels by 16 filters from (row, column) on.
INLINE void place(__local element *band, int row, int column, float8 sums) {
    __local element *to = band + row * PITCH + column;
#ifdef F16
    store_halves(to, PITCH, sums, COLUMNS_ARE_PIXELS);
#else
    int pixel = own_lane() / 4, filter = own_lane() % 4 * 2;
    float2 pairs[4] = {sums.s01, sums.s23, sums.s45, sums.s67};
    UNROLL for (int n = 0; n < 4; n++) {
        if (COLUMNS_ARE_PIXELS) {
            to[(filter + n / 2 * 8) * PITCH + pixel + n % 2 * 8] = pairs[n].x;
            to[(filter + n / 2 * 8 + 1) * PITCH + pixel + n % 2 * 8] = pairs[n].y;
        } else {
            *(__local float2 *)(to + (pixel + n % 2 * 8) * PITCH + filter + n / 2 * 8) = pairs[n];
        }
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

// Stores CREW_SIZE x `width` columns at most, from `first` on. Returns whether every float32 stored was finite.
INLINE bool store_columns(__global element *out, Shape shape, __local const element *band, int2 origin, uint width,
                          int first) {
    uint across = min((COLUMNS - first) / width, (uint)CREW_SIZE), spacing = CREW_SIZE / across;
    uint id = afresh(crew_member());
    int row = id / across, column = first + id % across * width;
    if (row >= spacing || origin.y + column >= column_count(shape)) return true;
    if (COLUMNS_ARE_PIXELS && X_LOOSE && column >= left_in_plane(shape, origin.y)) return true;
    out += shape.out_start + out_column_offset(shape, origin.y + column) + (origin.x + row) * out_row_stride(shape);
    band += row * PITCH + column;
    int rows = min(BAND, row_count(shape) - origin.x) - row;
    long pass_stride = spacing * out_row_stride(shape);
    float zero_if_finite = 0;
    ROLLED for (; rows > 0; rows -= BATCH * spacing, band += BATCH * spacing * PITCH) {
        float4 held[BATCH];
        UNROLL for (int n = 0; n < BATCH; n++)
            held[n] = n * (int)spacing < rows ? read_band(band + n * spacing * PITCH, width * ELEMENT_BYTES) : 0;
        UNROLL for (int n = 0; n < BATCH; n++, out = moved(out, pass_stride)) {
            if (n * (int)spacing < rows) write_out(out, held[n], width * ELEMENT_BYTES);
            zero_if_finite = fma(held[n].x + held[n].y + held[n].z + held[n].w, 0.0f, zero_if_finite);
        }
        if (BATCH * spacing >= BAND) break;
    }
    return ELEMENT_BYTES == 2 || zero_if_finite == 0;
}

INLINE bool store_band(__global element *out, Shape shape, __local const element *band, int2 origin, uint width) {
    bool finite = store_columns(out, shape, band, origin, width, 0);
    if (COLUMNS > CREW_SIZE * width) finite &= store_columns(out, shape, band, origin, width, CREW_SIZE * width);
    return finite;
}

// Sums again, in plain float32 arithmetic, whatever this work-item has stored that is not finite.
INLINE void mend_band(CONV1X1_PARAMETERS, __local const element *band, int2 origin) {
    uint width = shape.store_width, across = COLUMNS / width;
    int first_column = crew_member() % across * width, rows = min(BAND, row_count(shape) - origin.x);
    ROLLED for (int row = crew_member() / across; row < rows; row += CREW_SIZE / across)
        ROLLED for (int column = first_column; column < first_column + width; column++) {
            if (isfinite((float)band[row * PITCH + column])) continue;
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

// Stores the first slice's sums. The crew must have passed a barrier since it last used `band`.
INLINE void store_tile(CONV1X1_PARAMETERS, Sums sums[BLOCKS], __local element *band, Warp warp, Corner corner) {
    int2 origin = origin_of(corner);
    UNROLL for (int first = 0; first < ROWS; first += BAND, origin.x += BAND) {
        if (first) crew_barrier();
        if (!warp.slice) EACH_SUM(i, j) if (j % 2) {
            int pixel = warp.pixel + 16 * i, filter = 8 * (j - 1);
            int row = COLUMNS_ARE_PIXELS ? filter : pixel, column = COLUMNS_ARE_PIXELS ? pixel : filter;
            if (BAND == ROWS || row / BAND == first / BAND)
                place(band, row - first, column, (float8)(sums[i][j - 1], sums[i][j]));
        }
        crew_barrier();
        bool finite = shape.store_width == 8 && ELEMENT_BYTES == 2 ? store_band(out, shape, band, origin, 8)
                      : shape.store_width == 4                     ? store_band(out, shape, band, origin, 4)
                      : shape.store_width == 2                     ? store_band(out, shape, band, origin, 2)
                                                                   : store_band(out, shape, band, origin, 1);
        if (!finite) mend_band(x, weights, bias, out, shape, band, origin);
    }
}
