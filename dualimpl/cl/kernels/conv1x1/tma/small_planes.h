// Moves x and the output in NCHW when a plane has at most 64 pixels, and need not be aligned.
//
// A box is a whole image. Eight dense planes take a multiple of 16 bytes, so its step is an aligned run of memory, and
// so is its band. They lie in local memory as they do in global memory, and lanes pick their elements out one by one.

#define HELD_FRAGMENTS 1  // The sums leave registers for no more.

// Runs need no description, so these maps have only a first element.
INLINE TensorMap open_x(__global const element *x, Shape shape, __global uchar *description, __local uchar *draft) {
    return (TensorMap){x + shape.x_start};
}

INLINE TensorMap open_out(__global element *out, Shape shape, __global uchar *description, __local uchar *draft) {
    return (TensorMap){out + shape.out_start};
}

INLINE int plane_bytes(Shape shape) { return shape.plane.value * ELEMENT_BYTES; }

// Channels past the end are set to zero. A box past the end repeats the last image.
INLINE void load_boxes(__local uchar *stage, TensorMap x, Shape shape, int first_box, int channel, Signal loaded) {
    int bytes = min(DEPTH, shape.channels - channel) * plane_bytes(shape);
    if (channel + DEPTH > shape.channels) {
        ROLLED for (int at = bytes + 16 * own_lane(); at < DEPTH * plane_bytes(shape); at += 16 * 32)
            UNROLL for (int n = 0; n < GROUPS; n++) *(__local uint4 *)(stage + n * X_BOX_BYTES + at) = 0;
        publish_local_memory();
        warp_barrier();
    }
    arrive_and_expect(loaded, GROUPS * bytes);
    UNROLL for (int n = 0; n < GROUPS; n++) {
        int image = min(first_box + n, shape.images - 1);
        load_run(stage + n * X_BOX_BYTES, x.first + image * shape.x_image + channel * shape.x_channel, bytes, loaded);
    }
}

// A lane's first or `second` pixel. With an odd plane, this choice puts a warp's accesses in different banks.
INLINE int own_pixel(uint lane, bool second) { return lane / 4 * 8 + own_warp() % 4 * 2 + second; }

// Where that pixel lies in the lane's first channel, or -1 if the plane has no such pixel.
INLINE int own_offset(Shape shape, uint lane, bool second) {
    int pixel = own_pixel(lane, second);
    return pixel < shape.plane.value ? pixel * ELEMENT_BYTES + lane % 4 * 2 * plane_bytes(shape) : -1;
}

// Missing pixels are zeros, which take the least power to multiply.
INLINE uint4 load_pixels(Inputs inputs, Shape shape, int block, int channel, uint lane) {
    uint words[4];
    UNROLL for (int m = 0; m < 4; m++) {
        int offset = own_offset(shape, lane, m % 2);
        __local const uchar *even = inputs.x + (channel + m / 2 * 8) * plane_bytes(shape) + max(offset, 0);
        __local const uchar *odd = even + plane_bytes(shape);
        words[m] = join_halves_if(offset >= 0, *(__local const ushort *)even, *(__local const ushort *)odd);
    }
    return (uint4)(words[0], words[1], words[2], words[3]);
}

// The offsets of a lane's two pixels in a band, and of a filter.
typedef int3 Places;

INLINE Places own_places(Shape shape) {
    int first = own_offset(shape, own_lane(), false), second = own_offset(shape, own_lane(), true);
    return (int3)(opaque(first), opaque(second), opaque(plane_bytes(shape)));
}

// Writes this warp's sums for 16 filters.
INLINE void place(__local uchar *band, Shape shape, Places places, int filter, const float2 pairs[4]) {
    UNROLL for (int m = 0; m < 4; m++) {
        __local uchar *even = band + places.x + m % 2 * ELEMENT_BYTES + (filter + m / 2 * 8) * places.z;
        ushort2 halves = as_ushort2(round_pair(pairs[m]));
        if ((m % 2 ? places.y : places.x) >= 0)
            *(__local ushort *)even = halves.x, *(__local ushort *)(even + places.z) = halves.y;
    }
}

INLINE void store_band(__local uchar *band, TensorMap out, Shape shape, int image, int filter) {
    int bytes = min(shape.tile_filters, shape.filters - filter) * plane_bytes(shape);
    if (image < shape.images)
        store_run(band, (__global element *)out.first + image * shape.out_image + filter * shape.out_filter, bytes);
}
