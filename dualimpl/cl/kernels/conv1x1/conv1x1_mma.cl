// 1x1 convolution on NVIDIA's tensor cores, in float16 or float32. product.h has the common ground.
//
// A *tile* is PIXELS x FILTERS outputs. It is summed in *steps* of DEPTH channels, by a *pipeline*: a set of work-items
// that copies each step's inputs into local memory STAGES - 1 steps before it multiplies them. Each warp takes
// WARP_PIXELS of the pixels, with all the filters. The sums pass through local memory too, to leave in wide stores.
//
// PERSISTENT     0: a work-group makes one tile. 1: there is a work-group for each compute unit, which makes many tiles
//                and copies the first steps of one while it finishes the one before.
// STATIONARY     1: a persistent work-group keeps to its filters, and loads all their weights once.
// PIPELINES      how many of them share stationary weights. One can store while another multiplies.
// WEIGHT_STAGES  how many steps of weights local memory holds
// WEIGHT_PARTS   2: float32 weights are split in local memory, as wgmma needs. 1: in registers, which saves room.
// X_BYTES        the narrowest aligned load of x that this build has
// LINE_CHUNKS    if not 0, x need not be aligned, and a line of its tile takes this many 16-byte chunks

#include "product.h"

#include "tensor_cores/ptx.h"
#include "tensor_cores/stages.h"
#include "tensor_cores/biases.h"

#include "mma/layout.h"
#include "mma/copies.h"
#include "mma/weights.h"
#if !LINE_CHUNKS
#include "mma/x_aligned.h"
#elif defined(NCHW)
#include "mma/x_unaligned_nchw.h"
#else
#include "mma/x_unaligned_nhwc.h"
#endif
#include "tensor_cores/fragments.h"
#include "mma/store.h"

// Where a step's inputs lie in local memory.
typedef struct {
    int x, weights;
} Stage;

INLINE Stage next_stage(Stage stage) {
    stage.x = stage.x == (STAGES - 1) * X_STAGE_BYTES ? 0 : stage.x + X_STAGE_BYTES;
    stage.weights = stage.weights == (WEIGHT_STAGES - 1) * WEIGHT_STAGE_BYTES ? 0 : stage.weights + WEIGHT_STAGE_BYTES;
    return stage;
}

// The step that a pipeline copies next. When there is none, `channel` is past the end.
typedef struct {
    PixelSource pixels;
    Stage stage;
    int tile, filter, channel;
} Reader;

// The tiles go to the first pipelines of all work-groups, then to the second, and so on.
INLINE int first_tile(void) { return (int)get_group_id(0) + (int)own_pipeline() * (int)get_num_groups(0); }
INLINE int tile_stride(void) { return PIPELINES * (int)get_num_groups(0); }
INLINE int first_filter(Shape shape, int tile) { return corner_of(shape, tile, PIXELS, FILTERS).filter; }

INLINE void aim_reader(Reader *reader, __global const element *x, Shape shape, int tile) {
    reader->tile = tile;
    reader->channel = shape.channels;
    if (PERSISTENT && tile >= shape.tiles) return;
    Corner corner = corner_of(shape, tile, PIXELS, FILTERS);
    aim_at_pixels(&reader->pixels, x, shape, corner.pixel);
    reader->filter = corner.filter;
    reader->channel = 0;
}

INLINE void read_step(Reader *reader, Memory memory, __global const element *x, __global const element *weights,
                      Shape shape) {
    if (reader->channel < shape.channels) {
        read_pixels(&reader->pixels, memory.x + reader->stage.x, shape, reader->channel);
        if (!STATIONARY)
            read_weights(memory.weights + reader->stage.weights, weights, shape, reader->filter, reader->channel);
        reader->channel += DEPTH;
        if (PERSISTENT && reader->channel >= shape.channels) aim_reader(reader, x, shape, reader->tile + tile_stride());
    }
    commit_copies();
    reader->stage = next_stage(reader->stage);
}

// Completes this work-item's part of the oldest step that is on its way.
INLINE void await_step(__local uchar *weights, Shape shape) {
    await_copies();
    split_weights(weights, shape);
}

// With few channels a work-group spends most of its life waiting for x, so it prefetches for one that starts later.
INLINE void prefetch_later_tile(__global const element *x, Shape shape, int first_pixel) {
    const uint groups_ahead = 512, most_channels = 256 / ELEMENT_BYTES, bytes_each = 64;
    const uint across = PIXELS * ELEMENT_BYTES / bytes_each, id = pipeline_member();
    int pixel = first_pixel + divide(groups_ahead, shape.filter_tiles) * PIXELS + id % across * (PIXELS / across);
    if (shape.channels > most_channels || pixel >= shape.pixels) return;
    x += shape.x_start + pixel_offset(shape, pixel);
    ROLLED for (int channel = id / across; channel < shape.channels; channel += PIPELINE_SIZE / across)
        prefetch_to_l2(x + channel * shape.x_channel);
}

__kernel __attribute__((reqd_work_group_size(PIPELINES * PIPELINE_SIZE, 1, 1))) void conv1x1_mma(CONV1X1_PARAMETERS) {
    __local uint4 declared[LOCAL_BYTES / 16] TILE_ALIGNMENT;
    Memory memory = own_memory((__local uchar *)declared);
    allow_wgmma();
    int tile = first_tile();
    uint2 biases = fetch_biases(bias, shape, first_filter(shape, tile), pipeline_member());

    Reader reader;
    reader.stage = (Stage){0, 0};
    aim_reader(&reader, x, shape, tile);
    ROLLED for (int stage = 0; stage < STAGES - 1; stage++) {
        read_step(&reader, memory, x, weights, shape);
        if (STATIONARY && !stage)
            read_all_weights(memory.weights, weights, shape, first_filter(shape, tile));
    }
    if (STATIONARY) {
        await_copies();
        publish_local_memory();
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (COLUMNS_ARE_PIXELS && !PERSISTENT && !LINE_CHUNKS && shape.x_bytes >= 8 && !reader.filter)
        prefetch_later_tile(x, shape, corner_of(shape, tile, PIXELS, FILTERS).pixel);

    Stage stage = {0, 0};
    // Where a barrier joins all pipelines, each goes on for as long as the first has tiles.
    int lead = HAS_PIPELINE_BARRIER ? 0 : tile - (int)get_group_id(0);
    ROLLED for (; !PERSISTENT || tile - lead < shape.tiles; tile += tile_stride()) {
        Corner corner = corner_of(shape, tile, PIXELS, FILTERS);
        bool has_tile = HAS_PIPELINE_BARRIER || tile < shape.tiles;
        Sums sums[BLOCKS], partial;
        EACH_SUM(i, j) sums[i][j] = 0;
        if (STATIONARY) stage.weights = 0;
        await_step(memory.weights + stage.weights, shape);
        share_biases(memory.biases, biases, pipeline_member());
        int channel = 0;
        ROLLED do {
            if (!STATIONARY) publish_local_memory();
            pipeline_barrier();
            read_step(&reader, memory, x, weights, shape);
            Inputs inputs = {memory.x + stage.x, memory.weights + stage.weights, corner.pixel, FILTERS};
            if (has_tile) start_step(sums, partial, inputs, shape);
            stage = next_stage(stage);
            channel += DEPTH;
            if (channel < shape.channels) await_step(memory.weights + stage.weights, shape);
            end_step(sums, partial);
            // Products run on into the next step, unless its copies would overwrite their weights.
            if (!STATIONARY && WEIGHT_STAGES == STAGES) end_tile(sums, FILTERS);
        } while (channel < shape.channels);
        if (PERSISTENT && !STATIONARY)
            biases = fetch_biases(bias, shape, first_filter(shape, tile + tile_stride()), pipeline_member());
        end_tile(sums, FILTERS);

        EACH_SUM(i, j)
            sums[i][j] = fma(sums[i][j], (float4)(1 / (SCALE * SCALE)), memory.biases[4 * j + own_lane() % 4].xyxy);
        store_tile(x, weights, bias, out, shape, sums, memory.band, corner);
        if (!PERSISTENT) break;
    }
}
