// 1x1 convolution in float16 on Hopper, whose copy engine does all loads and stores. product.h has the common ground.
//
// There is a work-group for each compute unit. It makes many *tiles* of PIXELS x `shape.tile_filters` outputs, and sums
// each in *steps* of DEPTH channels. Its warps have different roles, and wait only for what they need:
//
//   - One warp loads x, and another the weights. Each fills a *ring* of stages, as far ahead as that has room.
//   - Each *warp group*, of four warps, multiplies a *box* of up to 64 pixels by the tile's filters, and gives the
//     stages back. It writes its sums to its *band* of local memory, and starts the next tile while that is stored.
//
// If `shape.is_stationary`, a work-group keeps to its filters and their ring holds every step, so they are loaded once.
//
// FEWEST_FILTERS, FILTERS  the range of a tile's filters, in multiples of 16
// SMALL_PLANES             which of two headers moves x and the output

#include "product.h"

#define DEPTH 64
#define WARP_PIXELS 16
#define GROUPS (PIXELS / 64)
#define X_BOX_BYTES (64 * DEPTH_BYTES)
#define MOST_STAGES 16

#include "tensor_cores/ptx.h"
#include "tensor_cores/stages.h"
#include "tensor_cores/biases.h"

#include "tma/engine.h"
#include "tma/rings.h"
#if SMALL_PLANES
#include "tma/small_planes.h"
#else
#include "tma/aligned_rows.h"
#endif
#include "tensor_cores/fragments.h"

// The warp groups come first.
enum { X_WARP = 4 * GROUPS, WEIGHTS_WARP, WARPS };

// The planner shares out `room`: to x's ring, to the weights', and to the bands.
typedef struct {
    uchar room[ROOM_BYTES];
    uint biases[GROUPS][FILTERS / 2];
    ulong signals[2][MOST_STAGES][2];
} Memory;
typedef char the_planner_counts_the_same_bytes[sizeof(Memory) == LOCAL_BYTES ? 1 : -1];

// What a warp does, and what it keeps from tile to tile.
typedef struct {
    bool loads_x, loads_weights, multiplies;
    Ring x, weights;
    TensorMap map;  // of the array that it loads or stores
    __local uchar *band;
    __local uint *biases;
} Warp;

// `role` is one of the loading warps, or any of the others.
INLINE Warp start_warp(CONV1X1_PARAMETERS, __global uchar *descriptions, __local Memory *memory, int role) {
    Warp warp = {role == X_WARP, role == WEIGHTS_WARP, role < X_WARP};
    int group = warp.multiplies ? own_group() : 0;
    warp.x = (Ring){memory->room, memory->signals[0][0], GROUPS * X_BOX_BYTES, shape.x_stages};
    warp.weights = (Ring){end_of(warp.x), memory->signals[1][0], shape.tile_filters * DEPTH_BYTES, shape.weight_stages};
    warp.band = end_of(warp.weights) + group * shape.band_bytes;
    warp.biases = memory->biases[group];

    // A description is drafted where the same warp's copies will later come and go.
    descriptions += get_group_id(0) * (GROUPS + 2) * MAP_BYTES;
    if (warp.loads_x) {
        warp.map = open_x(x, shape, descriptions + GROUPS * MAP_BYTES, warp.x.stages);
    } else if (warp.loads_weights) {
        weights += shape.weights_start;
        warp.map = matrix_at(weights, shape, shape.filters, shape.tile_filters, shape.weights_filter);
        describe(&warp.map, descriptions + (GROUPS + 1) * MAP_BYTES, warp.weights.stages);
    } else {
        make_signals(warp.x, 4 * GROUPS);
        make_signals(warp.weights, 4 * GROUPS);
        publish_local_memory();
    }
    // The twins have no signals to wait for, and PoCL 3 would mix up `warp` at this barrier.
    if (HAS_COPY_ENGINE) partial_barrier(GROUPS, 32 * WARPS);
    if (warp.multiplies && own_warp() % 4 == 0)
        warp.map = open_out(out, shape, descriptions + group * MAP_BYTES, warp.band);
    return warp;
}

INLINE void load_step(Warp warp, Shape shape, Corner corner, int channel) {
    if (warp.loads_x) {
        await_signal(empty(warp.x), !warp.x.parity);
        load_boxes(stage_of(warp.x), warp.map, shape, corner.pixel, channel, full(warp.x));
    } else if (warp.loads_weights) {
        await_signal(empty(warp.weights), !warp.weights.parity);
        arrive_and_expect(full(warp.weights), warp.weights.stage_bytes);
        load_box(stage_of(warp.weights), warp.map, (int3)(channel, corner.filter, 0), full(warp.weights));
    }
}

INLINE void multiply_step(Sums sums[1], Warp warp, Shape shape, int channel, int filters) {
    await_signal(full(warp.weights), warp.weights.parity && !shape.is_stationary);
    await_signal(full(warp.x), warp.x.parity);
    Inputs inputs = {stage_of(warp.x) + own_group() * X_BOX_BYTES, stage_of(warp.weights), 0, filters};
    start_step(sums, 0, inputs, shape);
    // The step before has ended by now.
    if (channel) release_previous(warp.x), release_previous(warp.weights);
}

INLINE void store_sums(Sums sums, uint2 biases, Warp warp, Shape shape, Corner corner, int filters) {
    uint member = get_local_id(0) % 128;
    bool stores = warp.multiplies && own_warp() % 4 == 0;
    if (warp.multiplies && member < FILTERS / 2) warp.biases[member] = join_halves(biases.x, biases.y);
    if (stores) await_stores();  // The tile before may still be in the band.
    partial_barrier(own_group(), 128);
    Places places = own_places(shape);
    UNROLL for (int filter = 0; filter < FILTERS; filter += 16) if (warp.multiplies && filter < filters) {
        float2 pairs[4];
        UNROLL for (int n = 0; n < 2; n++) {
            int j = filter / 8 + n;
            float4 sum = sums[j] + widen_pair(warp.biases[4 * j + member % 4]).xyxy;
            pairs[2 * n] = sum.lo, pairs[2 * n + 1] = sum.hi;
        }
        place(warp.band, shape, places, filter, pairs);
    }
    publish_local_memory();
    partial_barrier(own_group(), 128);
    if (stores) store_band(warp.band, warp.map, shape, corner.pixel + own_group(), corner.filter);
}

// On the card each role has a copy of this loop to itself. The twins share one, so that barriers can join them.
INLINE void make_tiles(Warp warp, __global const element *bias, Shape shape, int filters) {
    ROLLED for (int tile = get_group_id(0); tile < shape.tiles; tile += get_num_groups(0)) {
        Corner corner = corner_of(shape, tile, GROUPS, filters);  // Its pixel counts boxes.
        uint2 biases = warp.multiplies ? fetch_biases(bias, shape, corner.filter, get_local_id(0) % 128) : 0;
        Sums sums[1];
        EACH_SUM(i, j) sums[i][j] = 0;
        int channel = 0;
        ROLLED do {
            load_step(warp, shape, corner, channel);
            if (!HAS_COPY_ENGINE) barrier(CLK_LOCAL_MEM_FENCE);
            if (warp.multiplies) multiply_step(sums, warp, shape, channel, filters);
            warp.x = next(warp.x), warp.weights = next(warp.weights);
        } while ((channel += DEPTH) < shape.channels);
        if (warp.multiplies) {
            end_tile(sums, filters);
            release_previous(warp.x), release_previous(warp.weights);
        }
        if (warp.multiplies || !HAS_COPY_ENGINE) store_sums(sums[0], biases, warp, shape, corner, filters);
        warp.loads_weights &= !shape.is_stationary;
    }
    if (warp.multiplies) await_stores();
}

__kernel __attribute__((reqd_work_group_size(32 * WARPS, 1, 1))) void conv1x1_tma(CONV1X1_PARAMETERS,
                                                                                  __global uchar *descriptions) {
    __local Memory declared TILE_ALIGNMENT;
    allow_wgmma();
#define START(role) start_warp(x, weights, bias, out, shape, descriptions, &declared, role)
#if HAS_COPY_ENGINE
    if (own_warp() == X_WARP) make_tiles(START(X_WARP), bias, shape, shape.tile_filters);
    else if (own_warp() == WEIGHTS_WARP) make_tiles(START(WEIGHTS_WARP), bias, shape, shape.tile_filters);
    else {
        // The number of filters is part of the instruction, so each number has its own loop.
        Warp warp = START(0);
#define MAKE_TILES(n) case n: if (FEWEST_FILTERS <= n && n <= FILTERS) make_tiles(warp, bias, shape, n); break;
        switch (shape.tile_filters) { EACH_WIDTH(MAKE_TILES) }
    }
#else
    make_tiles(START(own_warp()), bias, shape, shape.tile_filters);
#endif
}
