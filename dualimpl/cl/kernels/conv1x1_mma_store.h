// How conv1x1_mma.cl writes its sums: BAND rows at a time into local memory, and from there along the rows.

#define PITCH (COLUMNS + 8)  // the rows that a warp writes at once fall in different banks
#define BAND (ROWS * COLUMNS * ELEMENT_BYTES > 32768 ? ROWS / 2 : ROWS)
#define BAND_BYTES (BAND * PITCH * ELEMENT_BYTES)

INLINE void place_pair(__local element *at, float2 pair) {
#ifdef F16
    *(__local uint *)at = pack_halves(pair);
#else
    *(__local float2 *)at = pair * (1 / SUM_SCALE);
#endif
}

// Returns whether every float32 stored was finite.
INLINE bool store_band(__global element *out, Shape shape, __local const element *band, int2 origin, uint width) {
    uint across = COLUMNS / width, spacing = GROUP_SIZE / across;
    int row = (uint)get_local_id(0) / across, column = (uint)get_local_id(0) % across * width;
    if (origin.y + column >= column_count(shape)) return true;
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
    _Pragma("nounroll") for (int row = (uint)get_local_id(0) / across; row < rows; row += GROUP_SIZE / across)
    _Pragma("nounroll") for (int column = first_column; column < first_column + width; column++) {
        if (isfinite((float)band[row * PITCH + column])) continue;
        int2 at = origin + (int2)(row, column);
        int pixel = COLUMNS_ARE_PIXELS ? at.y : at.x, filter = COLUMNS_ARE_PIXELS ? at.x : at.y;
        __global const element *a = x + shape.x_start + pixel_offset(shape, pixel);
        __global const element *b = weights + shape.weights_start + filter_offset(shape, filter);
        float sum = 0;
        _Pragma("nounroll") for (int channel = 0; channel < shape.channels; channel++, a += shape.x_channel, b += shape.weights_channel)
            sum = fma(to_number(*a), to_number(*b), sum);
        out[shape.out_start + at.x * out_row_stride(shape) + out_column_offset(shape, at.y)] =
            sum + load_bias(bias, shape, filter);
    }
}

INLINE void store_tile(CONV1X1_PARAMETERS, Sums sums, __local element *band, Warp warp, int2 origin) {
    UNROLL for (int first = 0; first < ROWS; first += BAND, origin.x += BAND) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!warp.slice && (BAND == ROWS || warp.row / BAND == first / BAND)) {
            __local element *own = band + (warp.row - first + own_lane() / 4) * PITCH + warp.column + own_lane() % 4 * 2;
            EACH_SUM(i, j) {
                place_pair(own + 16 * i * PITCH + 8 * j, sums[i][j].lo);
                place_pair(own + (16 * i + 8) * PITCH + 8 * j, sums[i][j].hi);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        bool finite = shape.store_width == 8 && ELEMENT_BYTES == 2 ? store_band(out, shape, band, origin, 8)
                      : shape.store_width == 4                     ? store_band(out, shape, band, origin, 4)
                      : shape.store_width == 2                     ? store_band(out, shape, band, origin, 2)
                                                                   : store_band(out, shape, band, origin, 1);
        if (!finite) mend_band(x, weights, bias, out, shape, band, origin);
    }
}
