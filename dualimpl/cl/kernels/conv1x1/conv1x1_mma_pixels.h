// Brings x to the tensor cores in loads of X_BYTES.

typedef Source PixelSource;

INLINE Share x_share(void) { return share_of(PIXELS, X_BYTES, COLUMNS_ARE_PIXELS); }

INLINE void aim_at_pixels(Source *source, __global const element *x, Shape shape, int pixel) {
    Share share = x_share();
    pixel += COLUMNS_ARE_PIXELS ? share.byte / ELEMENT_BYTES : share.line;
    source->first = x + shape.x_start + (COLUMNS_ARE_PIXELS ? pixel_offset(shape, pixel) : 0);
    source->channel_stride = shape.x_channel;
    source->remaining = shape.pixels - pixel;
    if (!COLUMNS_ARE_PIXELS && is_one_row(shape)) {
        EACH_PASS(share) source->offsets[pass] = offset_in_row(shape, pixel + pass * share.spacing);
    } else if (!COLUMNS_ARE_PIXELS) {
        EACH_PASS(share) source->offsets[pass] = pixel_offset(shape, pixel + pass * share.spacing);
    }
}

INLINE void read_pixel_lines(Source *source, Share share, __local uchar *tile, int channel, int channels) {
    // A work-item that fetches takes neighbouring channels, to land them as pieces of one pixel's line.
    int spacing = PIXEL_LINES ? share.spacing : 1;
    channel += PIXEL_LINES ? share.line : share.line * share.passes;
    int remaining = source->remaining > 0 ? channels - channel : 0;
    __global const element *from = source->first + channel * source->channel_stride;
    EACH_PASS(share) {
        if (!PIXEL_LINES) source->held[pass] = load_half(from, pass < remaining);
        else copy_async(tile + share_offset(share, pass), from, share.unit, pass * spacing < remaining, false);
        from += spacing * source->channel_stride;
    }
}

INLINE void read_pixels(Source *source, __local uchar *tile, Shape shape, int channel) {
    if (COLUMNS_ARE_PIXELS) read_pixel_lines(source, x_share(), tile, channel, shape.channels);
    else read_channel_lines(source, x_share(), tile, channel, shape.channels, false);
}

INLINE void land_pixels(const Source *source, __local uchar *tile) {
    Share share = x_share();
    if (!IS_ASYNC(X_BYTES)) EACH_PASS(share) {
        if (!COLUMNS_ARE_PIXELS) {
            land_pair(source, share, tile, pass);
        } else if (pass % 8 == 0) {
            int offset = tile_offset(DEPTH_BYTES, false, share.byte / 2, 0, (share.line * share.passes + pass) * 2);
#define PAIR(n) join_halves(source->held[pass + n], source->held[pass + n + 1])
            *(__local uint4 *)(tile + offset) = (uint4)(PAIR(0), PAIR(2), PAIR(4), PAIR(6));
        }
    }
}

// A lane's registers for a block of the warp's pixels, from `channel` on.
INLINE uint4 load_pixels(__local const uchar *tile, Shape shape, Warp warp, int block, int channel, uint lane) {
    if (!PIXEL_LINES) {
        Patch patch = {DEPTH_BYTES, warp.pixel, 16 * block, channel * ELEMENT_BYTES, false};
        return load_matrices(tile, patch, lane, false);
    }
    if (ELEMENT_BYTES == 2) {
        Patch patch = {PIXELS * 2, 0, channel, (warp.pixel + 16 * block) * 2, true};
        return load_matrices(tile, patch, lane, true);
    }
    // ldmatrix cannot transpose 32-bit values.
    int first = tile_offset(PIXELS * 4, true, lane % 4, 0, (warp.pixel + lane / 4) * 4);
#define WORD(down, along)                                                                                      \
    *(__local const uint *)(tile + (channel + down) * PIXELS * 4 + (first ^ (16 * block + along) * 4))
    return (uint4)(WORD(0, 0), WORD(0, 8), WORD(4, 0), WORD(4, 8));
}
