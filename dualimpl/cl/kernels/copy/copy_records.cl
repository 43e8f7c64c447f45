// Copies a result whose rows are made of short records, all laid out alike in the source. A record is the
// repeats of an upsampled pixel, a pixel from each batch of a block, or a whole short row.
//
// A work-item finds a record once, and then loads all of it at known distances. Neighbouring work-items take
// neighbouring records, so their loads fall close together. The records are put in order in a tile of local
// memory, which the group then writes out in aligned chunks.
//
// TYPE, GRAIN        the type of one load, and its bytes: 1, 2 or 4.
// UNITS, UNIT        the units in a record, and the bytes in each.
// STEP, BLOCK, SKIP  unit u is at (u + SKIP) / BLOCK * STEP + (u + SKIP) % BLOCK * within.
// REPEATS            `within` is 0.
// GROUP, RUNS, RUN   the local size. Each work-item takes RUNS runs of RUN consecutive records.
// WORDWISE           a run is a whole number of words, and goes to the tile as such. Otherwise RUN is 1.
// CROPPED            the first and last record of each row lose some units.
// BY_BATCH           rows come from several batches in turn. Work-items take them one batch after another,
//                    which keeps their loads together when rows are short.

#include "mapping.h"
#include "prefetch.h"

#define UNIT_LOADS (UNIT / GRAIN)
#define RECORD_LOADS (UNITS * UNIT_LOADS)
#define RECORD_BYTES (UNITS * UNIT)
#define RUN_WORDS (RUN * RECORD_BYTES / 4)

#define TILE_BYTES (GROUP * RUNS * RUN * RECORD_BYTES)
#define WRITERS GROUP
#include "tile.h"

typedef struct {
    index_t rows, tile_records;
    index_t record_step, within;        // bytes of the source: between a row's records, and within a block
    index_t row_units, skipped;         // units that a row keeps, and that it loses at its start
    index_t batches, batch_rows;        // that the rows come from in turn, and a tile's rows from each
    Divisor row_records, batch_records; // in a row, and in a tile from one batch
} Shape;

// Where a record lies in the result.
typedef struct {
    index_t row, column;
} Place;

static inline Place place_of(const Shape *shape, index_t record)
{
    const index_t row = divide(record, shape->row_records);
    const Place place = {row, record - row * shape->row_records.value};
    return place;
}

// The record that a slot stands for, in the tile that starts at record `first`. Slots that are left over
// stand for the records after the tile's last. Those go to local memory too, since a branch would cost more.
static inline Place place_of_slot(const Shape *shape, index_t first, uint slot)
{
#ifdef BY_BATCH
    const index_t batch = divide(slot, shape->batch_records);
    Place place = place_of(shape, slot - batch * shape->batch_records.value);
    const index_t left_over = batch * shape->batch_rows + place.row;
    place.row = batch < shape->batches ? place.row * shape->batches + batch : left_over;
    place.row += place_of(shape, first).row;
    return place;
#else
    return place_of(shape, first + slot);
#endif
}

// The byte of the result at which the part of a record that is kept begins.
static inline index_t start_of(const Shape *shape, index_t record)
{
#ifdef CROPPED
    const Place place = place_of(shape, record);
    return (place.row * shape->row_units + sub_sat(place.column * UNITS, shape->skipped)) * UNIT;
#else
    return record * RECORD_BYTES;
#endif
}

static inline void load_record(uint *loaded, __global const uchar *record, offset_t within)
{
    UNROLLED for (int u = 0; u < UNITS; ++u) {
        __global const uchar *unit = record + (u + SKIP) / BLOCK * (STEP);
#ifndef REPEATS
        unit += (long)within * ((u + SKIP) % BLOCK);
#endif
        UNROLLED for (int n = 0; n < UNIT_LOADS; ++n)
            loaded[u * UNIT_LOADS + n] = ((__global const TYPE *)unit)[n];
    }
}

// The tile starts at byte `origin` of the result. With WORDWISE, this stores the whole run that starts here.
static inline void store_record(__local uint4 *tile, index_t origin, const Shape *shape, Place place,
                                const uint *loaded)
{
    const index_t column = place.column * UNITS - shape->skipped; // Before the row's start, it wraps around.
    const int at = (place.row * shape->row_units + column) * UNIT - origin;
#ifdef WORDWISE
    uint words[RUN_WORDS] = {0};
    UNROLLED for (uint n = 0; n < RUN * RECORD_LOADS; ++n)
        words[n * GRAIN / 4] |= loaded[n] << n * GRAIN % 4 * 8;
    __local uchar *to = (__local uchar *)tile + at;
#if RUN_WORDS % 4 == 0
    UNROLLED for (uint w = 0; w < RUN_WORDS; w += 4)
        ((__local uint4 *)to)[w / 4] = (uint4)(words[w], words[w + 1], words[w + 2], words[w + 3]);
#else
    UNROLLED for (uint w = 0; w < RUN_WORDS; ++w)
        ((__local uint *)to)[w] = words[w];
#endif
#else
    UNROLLED for (int n = 0; n < RECORD_LOADS; ++n) {
#ifdef CROPPED
        if (column + n / UNIT_LOADS >= shape->row_units)
            continue;
#endif
        *(__local TYPE *)((__local uchar *)tile + (at + n * GRAIN)) = loaded[n];
    }
#endif
}

__kernel void copy_records(__global const uchar *restrict src, Mapping rows, Shape shape, Prefetch prefetch,
                           __global uchar *restrict dst, index_t dst_offset)
{
    __local uint4 tile[TILE_CHUNKS];
    const uint item = get_local_id(0);
    const index_t first = (index_t)get_group_id(0) * shape.tile_records;
    const index_t end = min(first + shape.tile_records, shape.rows * shape.row_records.value);
    const index_t start = start_of(&shape, first);
    prefetch_ahead(src, prefetch, get_group_id(0), 1, 0);

    // All loads start before any is waited for. Past the last row, that row is loaded again.
    Place places[RUNS * RUN];
    uint loaded[RUNS * RUN * RECORD_LOADS];
    UNROLLED for (uint n = 0; n < RUNS * RUN; ++n) {
        places[n] = place_of_slot(&shape, first, (n / RUN * GROUP + item) * RUN + n % RUN);
        const index_t row_at = locate(&rows, min(places[n].row, shape.rows - 1));
        load_record(loaded + n * RECORD_LOADS, src + (row_at + places[n].column * shape.record_step),
                    shape.within);
    }
    UNROLLED for (uint n = 0; n < RUNS * RUN; n += RUN)
        store_record(tile, start - start % LINE, &shape, places[n], loaded + n * RECORD_LOADS);
    barrier(CLK_LOCAL_MEM_FENCE);
    store_tile(tile, dst + dst_offset, start, start_of(&shape, end), item);
}
