// Moves x and the output through tensor maps, which need all their rows to be aligned to 16 bytes.
//
// A box is 64 pixels of one image. In NHWC the whole batch counts as one image.

#define PIXELS_STAY_LOCAL

INLINE TensorMap planes_at(__global const element *first, Shape shape, int channels, int box_channels, long2 strides) {
    int3 extents = (int3)(shape.plane.value, channels, shape.images);
    return (TensorMap){first, extents, (int3)(64, box_channels, 1), strides, true};
}

INLINE TensorMap open_x(__global const element *x, Shape shape, __global uchar *description, __local uchar *draft) {
    x += shape.x_start;
    TensorMap map = COLUMNS_ARE_PIXELS
                        ? planes_at(x, shape, shape.channels, DEPTH, (long2)(shape.x_channel, shape.x_image))
                        : matrix_at(x, shape, shape.pixels, 64, shape.x_column);
    describe(&map, description, draft);
    return map;
}

// In NHWC a band is stored in boxes whose lines have `shape.band_pitch` filters: 64, permuted, or else all of the
// tile's and some padding. Such a box must be cut off where the tile ends. So the map's first axis spans only a box,
// and its second moves the first along a pixel's filters, 8 at a time.
INLINE bool is_permuted(Shape shape) { return COLUMNS_ARE_PIXELS || shape.band_pitch == 64; }

INLINE TensorMap open_out(__global element *out, Shape shape, __global uchar *description, __local uchar *draft) {
    out += shape.out_start;
    int box_filters = min(min(shape.band_pitch, shape.tile_filters), shape.filters);
    int3 extents = (int3)(box_filters, shape.filters / 8, shape.pixels);
    TensorMap map = {out, extents, (int3)(shape.band_pitch, 1, 64), (long2)(8, shape.out_column), is_permuted(shape)};
    if (COLUMNS_ARE_PIXELS)
        map = planes_at(out, shape, shape.filters, shape.tile_filters, (long2)(shape.out_filter, shape.out_image));
    describe(&map, description, draft);
    return map;
}

INLINE int3 box_corner(Shape shape, int box, int channel) {
    if (!COLUMNS_ARE_PIXELS) return (int3)(channel, 64 * box, 0);
    int image = divide(box, shape.plane_boxes);
    return (int3)(64 * (box - image * (int)shape.plane_boxes.value), channel, image);
}

INLINE void load_boxes(__local uchar *stage, TensorMap x, Shape shape, int first_box, int channel, Signal loaded) {
    arrive_and_expect(loaded, GROUPS * X_BOX_BYTES);
    UNROLL for (int n = 0; n < GROUPS; n++)
        load_box(stage + n * X_BOX_BYTES, x, box_corner(shape, first_box + n, channel), loaded);
}

// This warp's 16 pixels in 16 channels of a permuted box.
INLINE Patch own_patch(int channel) {
    int pixel = own_warp() % 4 * 16;
    return COLUMNS_ARE_PIXELS ? (Patch){128, 0, channel, pixel * ELEMENT_BYTES, true}
                              : (Patch){128, pixel, 0, channel * ELEMENT_BYTES, false};
}

// Only the twin of wgmma needs this.
INLINE uint4 load_pixels(Inputs inputs, Shape shape, int block, int channel, uint lane) {
    return load_matrices(inputs.x, own_patch(channel), lane, COLUMNS_ARE_PIXELS);
}

// What `place` needs to know of a lane.
typedef uint Places;
INLINE Places own_places(Shape shape) { return own_lane(); }

// Lane 8 * m + r names row r of matrix m, among this warp's sums for 16 filters.
INLINE int band_offset(Shape shape, int filter, uint lane) {
    if (COLUMNS_ARE_PIXELS) return lane_offset(own_patch(filter), lane);
    int pixel = own_warp() % 4 * 16 + lane % 16;
    int within_64 = is_permuted(shape) ? lane_offset(own_patch(filter % 64), lane)
                                       : (pixel * shape.band_pitch + filter % 64 + lane / 16 * 8) * ELEMENT_BYTES;
    return within_64 + filter / 64 * (is_permuted(shape) ? 64 * 128 : 128);
}

INLINE void place(__local uchar *band, Shape shape, Places lane, int filter, const float2 pairs[4]) {
#ifdef DUALIMPL_WGMMA
    store_matrices(band, band_offset(shape, filter, lane), pairs, COLUMNS_ARE_PIXELS);
#else
    UNROLL for (int m = 0; m < 4; m++) UNROLL for (int n = 0; n < 2; n++) {
        int2 at = origin_of((Corner){lane / 4, lane % 4 * 2 + n});
        __local half *row = (__local half *)(band + band_offset(shape, filter, 8 * m + at.x));
        vstore_half_rte(n ? pairs[m].y : pairs[m].x, at.y, row);
    }
#endif
}

INLINE void store_band(__local uchar *band, TensorMap out, Shape shape, int box, int filter) {
    if (COLUMNS_ARE_PIXELS) {
        store_box(band, out, box_corner(shape, box, filter));
        return;
    }
    int end = min(filter + shape.tile_filters, shape.filters);
    ROLLED for (; filter < end; filter += shape.band_pitch, band += 64 * 128) {
        // A box that starts further along the first axis is cut off sooner.
        int cut = max(filter + out.extents.x - end, 0);
        store_box(band, out, (int3)(cut, (filter - cut) / 8, 64 * box));
    }
}
