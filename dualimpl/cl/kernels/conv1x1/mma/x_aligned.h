// Brings x to the tensor cores in aligned copies of X_BYTES or, where an NCHW shape allows, of 16 bytes.
// Pixels and channels past the end read as zero.

#define X_PASSES PASSES(PIXELS, X_BYTES)

// A work-item's part of a tile's pixels: where it starts in x, and how many pixels there are from there on.
typedef struct {
    __global const element *first;
    int remaining;
    int offsets[COLUMNS_ARE_PIXELS ? 1 : X_PASSES];  // of its lines, in NHWC
} PixelSource;

INLINE Share x_share(int bytes) { return share_of(PIXELS, bytes, COLUMNS_ARE_PIXELS, pipeline_member()); }
INLINE bool has_wide_copies(Shape shape) { return X_BYTES == 16 || (COLUMNS_ARE_PIXELS && shape.x_bytes == 16); }

// Loops over `offsets` are unrolled on every device: PoCL 3 mixes up work-items' copies of a struct in memory.
INLINE void aim_share(PixelSource *source, Share share, __global const element *x, Shape shape, int pixel) {
    pixel += COLUMNS_ARE_PIXELS ? share.byte / ELEMENT_BYTES : share.line;
    source->first = x + shape.x_start + (COLUMNS_ARE_PIXELS ? pixel_offset(shape, pixel) : 0);
    source->remaining = shape.pixels - pixel;
#ifndef NCHW
    if (is_one_row(shape)) {
        _Pragma("unroll") EACH_PASS(share, X_PASSES)
            source->offsets[pass] = offset_in_row(shape, pixel + pass * share.spacing);
    } else {
        _Pragma("unroll") EACH_PASS(share, X_PASSES)
            source->offsets[pass] = pixel_offset(shape, pixel + pass * share.spacing);
    }
#endif
}

INLINE void aim_at_pixels(PixelSource *source, __global const element *x, Shape shape, int pixel) {
    if (has_wide_copies(shape)) aim_share(source, x_share(16), x, shape, pixel);
    else aim_share(source, x_share(X_BYTES), x, shape, pixel);
}

INLINE void read_share(const PixelSource *source, Share share, __local uchar *stage, Shape shape, int channel) {
#ifdef NCHW
    channel += share.line;
    int remaining = source->remaining > 0 ? shape.channels - channel : 0;
    __global const element *from = source->first + channel * shape.x_channel;
    UNROLL EACH_PASS(share, X_PASSES) {
        if (takes_part(share, pass))
            copy_async(stage, share_offset(share, pass), from, share.bytes, pass * share.spacing < remaining, false);
        from = advanced(from, share.spacing * shape.x_channel);
    }
#else
    channel += share.byte / ELEMENT_BYTES;
    int remaining = channel < shape.channels ? source->remaining : 0;
    __global const element *first = source->first + channel * (share.bytes > ELEMENT_BYTES ? 1 : shape.x_channel);
    _Pragma("unroll") EACH_PASS(share, X_PASSES)
        copy_async(stage, share_offset(share, pass), indexed(first, source->offsets[pass]), share.bytes,
                   pass * share.spacing < remaining, false);
#endif
}

INLINE void read_pixels(const PixelSource *source, __local uchar *stage, Shape shape, int channel) {
    if (has_wide_copies(shape)) read_share(source, x_share(16), stage, shape, channel);
    else read_share(source, x_share(X_BYTES), stage, shape, channel);
}

// A lane's registers for one of its warp's blocks, from `channel` of the step on.
INLINE uint4 load_pixels(Inputs inputs, Shape shape, int block, int channel, uint lane) {
    if (!COLUMNS_ARE_PIXELS) {
        Patch patch = {DEPTH_BYTES, block_pixel(0), 16 * block, channel * ELEMENT_BYTES, false};
        return load_matrices(inputs.x, patch, lane, false);
    }
    if (ELEMENT_BYTES == 2) {
        Patch patch = {PIXELS * 2, 0, channel, block_pixel(block) * 2, true};
        return load_matrices(inputs.x, patch, lane, true);
    }
    // ldmatrix cannot transpose 32-bit values.
    int first = stage_offset(PIXELS * 4, true, lane % 4, 0, (block_pixel(0) + lane / 4) * 4);
#define WORD(down, along)                                                                                      \
    *(__local const uint *)(inputs.x + (channel + down) * PIXELS * 4 + (first ^ (16 * block + along) * 4))
    return (uint4)(WORD(0, 0), WORD(0, 8), WORD(4, 0), WORD(4, 8));
}
