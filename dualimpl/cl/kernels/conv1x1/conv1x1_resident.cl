// 1x1 convolution on tensor cores, in float16, with the weights resident in local memory. conv1x1_mma.h has the terms.
//
// A work-group loads all the weights of its FILTERS filters once: STEPS steps at most. Its crews then go their own
// ways, each through many tiles of pixels, so that one stores while another multiplies. A crew's copies run on from one
// tile into the next.

#define SLICES 1
#define WEIGHTS_BYTES 2  // at the least; loaded once, they are not worth a build for each alignment
#include "conv1x1_mma.h"

#define CREW_BYTES (STAGES * PIXEL_TILE_BYTES + BAND_BYTES)

// The step that a crew reads next, and the pixels from one of its tiles to the next.
typedef struct {
    PixelSource source;
    int pixel, channel, advance;
} Feed;

INLINE void read_next(Feed *feed, __local uchar *stage, __global const element *x, Shape shape) {
    if (feed->pixel < shape.pixels) {
        if (!feed->channel) aim_at_pixels(&feed->source, x, shape, feed->pixel);
        read_pixels(&feed->source, stage, shape, feed->channel);
        feed->channel += DEPTH;
        if (feed->channel >= shape.channels) feed->channel = 0, feed->pixel += feed->advance;
    }
    commit_copies();
}

// The crews take the steps in turn.
INLINE void load_weights(__local uchar *tiles, __global const element *weights, Shape shape, int filter, int width) {
    Share share = weights_share(width);
    Source source;
    aim_at_filters(&source, share, weights, shape, filter);
    ROLLED for (int step = own_crew(); step * DEPTH < shape.channels; step += CREWS) {
        read_channel_lines(&source, share, tiles + step * WEIGHT_TILE_BYTES, step * DEPTH, shape.channels, false);
        land_weights(&source, share, tiles + step * WEIGHT_TILE_BYTES);
    }
}

__kernel __attribute__((reqd_work_group_size(CREWS * CREW_SIZE, 1, 1))) void conv1x1_resident(CONV1X1_PARAMETERS) {
    __local uint4 memory[(STEPS * WEIGHT_TILE_BYTES + CREWS * CREW_BYTES + FILTERS * 4) / 16] TILE_ALIGNMENT;
    __local uchar *weight_tiles = (__local uchar *)memory;
    __local uchar *stages = weight_tiles + STEPS * WEIGHT_TILE_BYTES + own_crew() * CREW_BYTES;
    __local element *band = (__local element *)(stages + STAGES * PIXEL_TILE_BYTES);
    __local float *biases = (__local float *)(weight_tiles + STEPS * WEIGHT_TILE_BYTES + CREWS * CREW_BYTES);
    allow_wgmma();
    // The first crews of all groups take the first tiles, so that the last few are spread over the device.
    int crew_pixels = divide(get_num_groups(0), shape.filter_tiles) * PIXELS, lead = own_crew() * crew_pixels;
    Corner corner = own_corner(shape, PIXELS, FILTERS);
    corner.pixel += lead;

    Feed feed;
    feed.pixel = corner.pixel, feed.channel = 0, feed.advance = CREWS * crew_pixels;
    // The weights queue behind only the first step of x, and nothing waits for the bias until the end.
    uint id = get_local_id(0);
    element own_bias = id < FILTERS ? bias_element(bias, shape, corner.filter + id) : 0;
    read_next(&feed, stages, x, shape);
    if (shape.weights_width == 8) load_weights(weight_tiles, weights, shape, corner.filter, 16);
    else if (shape.weights_width > 1) load_weights(weight_tiles, weights, shape, corner.filter, 4);
    else load_weights(weight_tiles, weights, shape, corner.filter, 2);
    commit_copies();
    land_pixels(&feed.source, stages);
    ROLLED for (int stage = 1; stage < STAGES - IS_ASYNC(X_BYTES); stage++)
        read_next(&feed, stages + stage * PIXEL_TILE_BYTES, x, shape);
    if (id < FILTERS) biases[id] = to_number(afresh(own_bias));
    await_copies();
    publish_weights();
    barrier(CLK_LOCAL_MEM_FENCE);

    int reading = 0, filling = (STAGES - 1) * PIXEL_TILE_BYTES;
    ROLLED for (; corner.pixel - (CREWS_IN_STEP ? lead : 0) < shape.pixels; corner.pixel += feed.advance) {
        Warp warp = own_warp(corner);
        Sums sums[BLOCKS];
        EACH_SUM(i, j) sums[i][j] = ((__local const float2 *)biases)[4 * j + id % 4].xyxy;
        int step = 0;
        ROLLED do {
            await_copies();
            crew_barrier();
            if (IS_ASYNC(X_BYTES)) read_next(&feed, stages + filling, x, shape);
            start_products(sums, 0, weight_tiles + step * WEIGHT_TILE_BYTES, stages + reading, shape, warp);
            land_pixels(&feed.source, stages + filling);
            if (!IS_ASYNC(X_BYTES)) read_next(&feed, 0, x, shape);
            filling = reading;
            reading = next_stage(reading, PIXEL_TILE_BYTES);
            add_products(sums, 0, 0);
        } while (++step * DEPTH < shape.channels);
        store_tile(x, weights, bias, out, shape, sums, band, warp, corner);
    }
}
