// 1x1 convolution on tensor cores, in float16 or float32: a work-group is one crew, and makes one tile of the output.
// conv1x1_mma.h has the terms.

#define CREWS 1
#include "conv1x1_mma.h"

// A stage holds the weights, then the pixels.
#define STAGE_BYTES (WEIGHT_TILES_BYTES + PIXEL_TILE_BYTES)
#define BIASES_OFFSET LARGER(BAND_BYTES, (SLICES - 1) * PIXELS * FILTERS * 4)

typedef struct {
    PixelSource x;
    Source weights;
} Copier;

// Starts to read the inputs that are, or are not, copied asynchronously.
INLINE void read_step(Copier *copier, __local uchar *stage, Shape shape, int channel, bool async) {
    if (IS_ASYNC(X_BYTES) == async) read_pixels(&copier->x, stage + WEIGHT_TILES_BYTES, shape, channel);
    if (IS_ASYNC(WEIGHTS_BYTES) != async) return;
    // Every work-group reads the same weights. Where their lines straddle the L2 cache's, it needs the L1's help.
    Share share = weights_share(WEIGHTS_BYTES);
    if (WEIGHTS_BYTES == 16 && shape.weights_filter % (64 / ELEMENT_BYTES) == 0)
        read_channel_lines(&copier->weights, share, stage, channel, shape.channels, false);
    else read_channel_lines(&copier->weights, share, stage, channel, shape.channels, true);
}

INLINE void copy_step(Copier *copier, __local uchar *stage, Shape shape, int channel) {
    if (channel < shape.channels) read_step(copier, stage, shape, channel, true);
    commit_copies();
}

INLINE void fetch_step(Copier *copier, Shape shape, int channel) { read_step(copier, 0, shape, channel, false); }

// Completes this work-item's part of a stage.
INLINE void land_step(const Copier *copier, __local uchar *stage) {
    await_copies();
    land_weights(&copier->weights, weights_share(WEIGHTS_BYTES), stage);
    land_pixels(&copier->x, stage + WEIGHT_TILES_BYTES);
}

// With few channels a work-group spends most of its life waiting for x, so it prefetches for one that starts later.
INLINE void prefetch_later_tile(__global const element *x, Shape shape, int first_pixel) {
    const uint later_groups = 512, across = PIXELS * ELEMENT_BYTES / 64, id = crew_member();
    int pixel = first_pixel + divide(later_groups, shape.filter_tiles) * PIXELS + id % across * (PIXELS / across);
    if (shape.channels > 256 / ELEMENT_BYTES || pixel >= shape.pixels) return;
    x += shape.x_start + pixel_offset(shape, pixel);
    ROLLED for (int channel = id / across; channel < shape.channels; channel += CREW_SIZE / across)
        prefetch_to_l2(x + channel * shape.x_channel);
}

// Leaves the finished outputs in the first slice's sums: all slices added, unscaled, and with the bias.
INLINE void finish_sums(Sums sums[BLOCKS], float own_bias, __local uchar *memory, Warp warp) {
    uint id = crew_member();
    __local float2 *biases = (__local float2 *)(memory + BIASES_OFFSET);
    __local float4 *handed = (__local float4 *)memory + id % SLICE_SIZE;
#define HANDED(slice) handed[(((slice - 1) * BLOCKS + i) * FILTERS / 8 + j) * SLICE_SIZE]
    crew_barrier();
    if (id < FILTERS) ((__local float *)biases)[id] = own_bias;
    if (warp.slice) EACH_SUM(i, j) HANDED(warp.slice) = sums[i][j];
    crew_barrier();
    if (!warp.slice) {
        UNROLL for (int slice = 1; slice < SLICES; slice++) EACH_SUM(i, j) sums[i][j] += HANDED(slice);
        EACH_SUM(i, j) sums[i][j] = fma(sums[i][j], (float4)(1 / (SCALE * SCALE)), biases[4 * j + id % 4].xyxy);
    }
    if (SLICES > 1) crew_barrier();
}

__kernel __attribute__((reqd_work_group_size(CREW_SIZE, 1, 1))) void conv1x1_mma(CONV1X1_PARAMETERS) {
    __local uint4 memory[LARGER(STAGES * STAGE_BYTES, BIASES_OFFSET + FILTERS * 4) / 16] TILE_ALIGNMENT;
    __local uchar *stages = (__local uchar *)memory;
    allow_wgmma();
    Corner corner = own_corner(shape, PIXELS, FILTERS);
    Warp warp = own_warp(corner);

    Copier copier;
    aim_at_pixels(&copier.x, x, shape, corner.pixel);
    aim_at_filters(&copier.weights, weights_share(WEIGHTS_BYTES), weights, shape, corner.filter);
    UNROLL for (int stage = 0; stage < STAGES - 1; stage++)
        copy_step(&copier, stages + stage * STAGE_BYTES, shape, stage * DEPTH);
    fetch_step(&copier, shape, 0);
    if (COLUMNS_ARE_PIXELS && X_BYTES >= 8 && !X_LOOSE && !corner.filter) prefetch_later_tile(x, shape, corner.pixel);
    float own_bias = crew_member() < FILTERS ? load_bias(bias, shape, corner.filter + crew_member()) : 0;

    Sums sums[BLOCKS];
    EACH_SUM(i, j) sums[i][j] = 0;
    int channel = 0, reading = 0, filling = (STAGES - 1) * STAGE_BYTES;
    land_step(&copier, stages);
    publish_weights();
    ROLLED do {
        crew_barrier();
        bool last = channel + DEPTH >= shape.channels;
        if (!last) fetch_step(&copier, shape, channel + DEPTH);
        copy_step(&copier, stages + filling, shape, channel + (STAGES - 1) * DEPTH);
        Sums part;
        start_products(sums, part, stages + reading, stages + reading + WEIGHT_TILES_BYTES, shape, warp);
        filling = reading;
        reading = next_stage(reading, STAGE_BYTES);
        if (!last) land_step(&copier, stages + reading);
        add_products(sums, part, BLOCKS - 1);
        if (!last) publish_weights();
    } while ((channel += DEPTH) < shape.channels);
    finish_sums(sums, own_bias, stages, warp);
    store_tile(x, weights, bias, out, shape, sums, (__local element *)stages, warp, corner);
}
