// Splits pixels of a few channels into a plane for each channel, as from RGB to three grey images.
//
// A work-item loads every channel of its pixels, so the source is read once. It puts each channel in that
// plane's own tile of local memory, and the group then writes the tiles out in aligned chunks.
//
// TYPE, UNIT      an element, and its bytes.
// CHANNELS, STEP  a pixel's elements, and the bytes from one to the next in the source.
// LOAD            if given, pixels are aligned to this many bytes, and are loaded that many at a time.
// GROUP, PIXELS   the local size, and each work-item's pixels.
// WHOLE_IMAGES    a group takes several small images. Their planes follow one another, and share one tile.

#include "mapping.h"
#include "prefetch.h"

#ifdef WHOLE_IMAGES
#define TILES 1
#define WRITERS GROUP
#else
#define TILES CHANNELS
#define WRITERS (GROUP < 32 ? GROUP : 32)
#endif
#define TILE_BYTES (CHANNELS / TILES * GROUP * PIXELS * UNIT)
#include "tile.h"

typedef struct {
    index_t pixels, group_pixels;       // of all images, and of one work-group
    Divisor image_pixels, image_groups; // of one image, and the work-groups that share them
} Shape;

#ifdef LOAD
#include "window.h"

static inline void load_pixel(TYPE *channels, __global const uchar *from)
{
    uint words[CHANNELS * UNIT / 4];
    load_window(words, CHANNELS * UNIT / 4, from);
    UNROLLED for (int c = 0; c < CHANNELS; ++c)
        channels[c] = ELEMENT_OF(words, c);
}
#else
static inline void load_pixel(TYPE *channels, __global const uchar *from)
{
    UNROLLED for (int c = 0; c < CHANNELS; ++c)
        channels[c] = *(__global const TYPE *)(from + c * (STEP));
}
#endif

__kernel void copy_planes(__global const uchar *restrict src, Mapping images, Mapping pixels, Shape shape,
                          Prefetch prefetch, __global uchar *restrict dst, index_t dst_offset)
{
    __local uint4 tiles[TILES][TILE_CHUNKS];
    const uint item = get_local_id(0);
    const index_t group = get_group_id(0), plane = shape.image_pixels.value;
#ifdef WHOLE_IMAGES
    const index_t image = divide(group * shape.group_pixels, shape.image_pixels), first = 0;
    const uint count = min(shape.group_pixels, shape.pixels - image * plane);
#else
    const index_t image = divide(group, shape.image_groups);
    const index_t first = (group - image * shape.image_groups.value) * shape.group_pixels;
    const uint count = min(shape.group_pixels, plane - first);
#endif
    const index_t start = (image * CHANNELS * plane + first) * UNIT;
    prefetch_ahead(src, prefetch, group, 1, 0);

    // All loads start before any is waited for. Past the last pixel, that pixel is loaded again.
    TYPE loaded[PIXELS][CHANNELS];
    uint images_on[PIXELS]; // from the group's first image
    UNROLLED for (uint n = 0; n < PIXELS; ++n) {
        const uint slot = min(n * GROUP + item, count - 1);
        images_on[n] = TILES == 1 ? divide(slot, shape.image_pixels) : 0;
        const index_t pixel = first + slot - images_on[n] * plane;
        load_pixel(loaded[n], src + (locate(&images, image + images_on[n]) + locate(&pixels, pixel)));
    }
#ifdef WHOLE_IMAGES
    UNROLLED for (uint n = 0; n < PIXELS; ++n) {
        const uint slot = n * GROUP + item;
        const uint at = start % LINE / UNIT + slot + images_on[n] * (CHANNELS - 1) * plane;
        if (slot < count)
            UNROLLED for (uint c = 0; c < CHANNELS; ++c)
                ((__local TYPE *)tiles[0])[at + c * (uint)plane] = loaded[n][c];
    }
#else
    UNROLLED for (uint c = 0; c < CHANNELS; ++c) {
        __local TYPE *to = (__local TYPE *)tiles[c] + (start + c * plane * UNIT) % LINE / UNIT + item;
        UNROLLED for (uint n = 0; n < PIXELS; ++n)
            to[n * GROUP] = loaded[n][c];
    }
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (uint t = item / WRITERS; t < TILES; t += GROUP / WRITERS) {
        const index_t own = start + t * plane * UNIT;
        store_tile(tiles[t], dst + dst_offset, own, own + CHANNELS / TILES * count * UNIT, item % WRITERS);
    }
}
