// How conv1x1_mma.cl writes its sums: BAND rows at a time into local memory, and from there along the rows.

// The rows that a warp writes at once fall in different banks.
#define PITCH (COLUMNS + (COLUMNS_ARE_PIXELS && ELEMENT_BYTES == 4 ? 4 : 8))
#define BAND (ROWS * PITCH * ELEMENT_BYTES > 48000 ? ROWS / 2 : ROWS)
#define BIASES_OFFSET LARGER(BAND * PITCH * ELEMENT_BYTES, (SLICES - 1) * PIXELS * FILTERS * 4)
#define STORE_BYTES (BIASES_OFFSET + FILTERS * 4)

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

// Returns whether every float32 stored was finite.
INLINE bool store_band(__global element *out, Shape shape, __local const element *band, int2 origin, uint width) {
    uint across = COLUMNS / width, spacing = GROUP_SIZE / across;
    int row = (uint)get_local_id(0) / across, column = (uint)get_local_id(0) % across * width;
    if (row >= spacing || origin.y + column >= column_count(shape)) return true;
    out += shape.out_start + out_column_offset(shape, origin.y + column) + (origin.x + row) * out_row_stride(shape);
    band += row * PITCH + column;
    int rows = min(BAND, row_count(shape) - origin.x) - row;
    float zero_if_finite = 0;
    for (int down = 0; down < BAND; down += spacing, band += spacing * PITCH, out += spacing * out_row_stride(shape)) {
        if (down >= rows) continue;
        float4 stored = 0;
        if (width * ELEMENT_BYTES == 16) *(__global float4 *)out = stored = *(__local const float4 *)band;
        else if (width * ELEMENT_BYTES == 8) *(__global float2 *)out = stored.lo = *(__local const float2 *)band;
        else if (width * ELEMENT_BYTES == 4) *(__global float *)out = stored.x = *(__local const float *)band;
        else *out = *band;
        zero_if_finite = fma(stored.x + stored.y + stored.z + stored.w, 0.0f, zero_if_finite);
    }
    return ELEMENT_BYTES == 2 || zero_if_finite == 0;
}

// Sums again, in plain float32 arithmetic, whatever this work-item has stored that is not finite.
INLINE void mend_band(CONV1X1_PARAMETERS, __local const element *band, int2 origin) {
    uint width = shape.store_width, across = COLUMNS / width;
    int first_column = (uint)get_local_id(0) % across * width, rows = min(BAND, row_count(shape) - origin.x);
    ROLLED for (int row = (uint)get_local_id(0) / across; row < rows; row += GROUP_SIZE / across)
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

// Leaves the finished outputs in the first slice's sums: all slices added, unscaled, and with the bias.
INLINE void finish_sums(Sums sums[BLOCKS], float own_bias, __local uchar *memory, Warp warp) {
    uint id = get_local_id(0);
    __local float2 *biases = (__local float2 *)(memory + BIASES_OFFSET);
    __local float4 *handed = (__local float4 *)memory + id % SLICE_SIZE;
#define HANDED(slice) handed[(((slice - 1) * BLOCKS + i) * FILTERS / 8 + j) * SLICE_SIZE]
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < FILTERS) ((__local float *)biases)[id] = own_bias;
    if (warp.slice) EACH_SUM(i, j) HANDED(warp.slice) = sums[i][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp.slice) return;
    UNROLL for (int slice = 1; slice < SLICES; slice++) EACH_SUM(i, j) sums[i][j] += HANDED(slice);
    EACH_SUM(i, j) sums[i][j] = fma(sums[i][j], (float4)(1 / (SCALE * SCALE)), biases[4 * j + id % 4].xyxy);
}

INLINE void store_tile(CONV1X1_PARAMETERS, Sums sums[BLOCKS], float own_bias, __local uchar *memory, Warp warp,
                       int2 origin) {
    __local element *band = (__local element *)memory;
    finish_sums(sums, own_bias, memory, warp);
    UNROLL for (int first = 0; first < ROWS; first += BAND, origin.x += BAND) {
        if (first || SLICES > 1) barrier(CLK_LOCAL_MEM_FENCE);
        if (!warp.slice) EACH_SUM(i, j) if (j % 2) {
            int pixel = warp.pixel + 16 * i, filter = 8 * (j - 1);
            int row = COLUMNS_ARE_PIXELS ? filter : pixel, column = COLUMNS_ARE_PIXELS ? pixel : filter;
            if (BAND == ROWS || row / BAND == first / BAND)
                place(band, row - first, column, (float8)(sums[i][j - 1], sums[i][j]));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        bool finite = shape.store_width == 8 && ELEMENT_BYTES == 2 ? store_band(out, shape, band, origin, 8)
                      : shape.store_width == 4                     ? store_band(out, shape, band, origin, 4)
                      : shape.store_width == 2                     ? store_band(out, shape, band, origin, 2)
                                                                   : store_band(out, shape, band, origin, 1);
        if (!finite) mend_band(x, weights, bias, out, shape, band, origin);
    }
}
