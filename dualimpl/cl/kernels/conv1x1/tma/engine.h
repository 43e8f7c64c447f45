// Hopper's copy engine, the Tensor Memory Accelerator, and the barriers in local memory that it signals.
//
// A whole warp calls each copy. On the card one lane starts it, and it runs in the background. In the twins the lanes
// share the work and finish it at once, and an ordinary barrier does the waiting.

#ifdef DUALIMPL_WGMMA
#define HAS_COPY_ENGINE 1
#define BY_ONE_LANE(text) "{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff; @chosen " text "; }"
#else
#define HAS_COPY_ENGINE 0
#endif

// Taking it from one lane tells the compiler that all have the same.
INLINE int own_warp(void) {
    uint warp = get_local_id(0) / 32;
#ifdef DUALIMPL_WGMMA
    asm("shfl.sync.idx.b32 %0, %0, 0, 31, 0xffffffff;" : "+r"(warp));
#endif
    return warp;
}

INLINE int own_group(void) { return own_warp() / 4u; }

// Orders the accesses of a warp's lanes.
INLINE void warp_barrier(void) {
#ifdef DUALIMPL_WGMMA
    asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
#endif
}

// An array with three axes, innermost first, that is copied in *boxes*. What a box has outside the array reads as zero,
// and is not written. The sizes count halves.
typedef struct {
    __global const element *first;
    int3 extents, box;
    long2 strides;                // of the outer axes
    bool is_permuted;             // whether a box lies in local memory like a stage, with lines of 128 bytes
    __global uchar *description;  // MAP_BYTES, from which the engine reads all of the above
} TensorMap;

#define MAP_BYTES 128

// So many `rows` of channels, in boxes of one step.
INLINE TensorMap matrix_at(__global const element *first, Shape shape, int rows, int box_rows, long stride) {
    return (TensorMap){first, (int3)(shape.channels, rows, 1), (int3)(DEPTH, box_rows, 1), (long2)stride, true};
}

// Writes the description. OpenCL hides a buffer's address from the host, so only a kernel can do that.
INLINE void describe(TensorMap *described, __global uchar *description, __local uchar *draft) {
    described->description = description;
#ifdef DUALIMPL_WGMMA
#define SET(field, bits, operands, value)                                                                      \
    asm volatile("tensormap.replace.tile." #field ".shared::cta.b1024.b" #bits " [%0], " operands ";"          \
                 ::"r"(SHARED(draft)), value : "memory")
#define SET_AXIS(axis, extent, box)                 \
    SET(global_dim, 32, #axis ", %1", "r"(extent)); \
    SET(box_dim, 32, #axis ", %1", "r"(box));       \
    SET(element_stride, 32, #axis ", %1", "r"(1))
    TensorMap map = *described;
    ((__local uint *)draft)[own_lane()] = 0;
    warp_barrier();
    if (!own_lane()) {
        SET(global_address, 64, "%1", "l"(map.first));
        SET(rank, 32, "%1", "n"(2));      // which counts from 0
        SET(elemtype, 32, "%1", "n"(2));  // pairs of halves, since a box has at most 256 elements on an axis
        if (map.is_permuted) SET(swizzle_mode, 32, "%1", "n"(3));
        SET_AXIS(0, map.extents.x / 2, map.box.x / 2);
        SET_AXIS(1, map.extents.y, map.box.y);
        SET_AXIS(2, map.extents.z, map.box.z);
        SET(global_stride, 64, "0, %1", "l"(map.strides.x * ELEMENT_BYTES));
        SET(global_stride, 64, "1, %1", "l"(map.strides.y * ELEMENT_BYTES));
    }
    warp_barrier();
    asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
                 " [%0], [%1], 128;"
                 "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                 ::"l"(map.description), "r"(SHARED(draft)) : "memory");
#endif
}

// A barrier whose phase ends when so many have arrived, and the bytes that it expects have been copied.
typedef __local ulong *Signal;

INLINE void make_signal(Signal signal, uint arrivals) {
#ifdef DUALIMPL_WGMMA
    asm volatile(BY_ONE_LANE("mbarrier.init.shared::cta.b64 [%0], %1") ::"r"(SHARED(signal)), "r"(arrivals) : "memory");
#endif
}

// A warp arrives as one.
INLINE void arrive(Signal signal) {
#ifdef DUALIMPL_WGMMA
    asm volatile(BY_ONE_LANE("mbarrier.arrive.shared::cta.b64 _, [%0]") ::"r"(SHARED(signal)) : "memory");
#endif
}

INLINE void arrive_and_expect(Signal signal, uint bytes) {
#ifdef DUALIMPL_WGMMA
    asm volatile(BY_ONE_LANE("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1")
                 ::"r"(SHARED(signal)), "r"(bytes) : "memory");
#endif
}

// Waits until the latest phase of this parity has ended. A new signal counts as having ended an odd one.
INLINE void await_signal(Signal signal, uint parity) {
#ifdef DUALIMPL_WGMMA
    asm volatile("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
                 "  @!ended bra again; }" ::"r"(SHARED(signal)), "r"(parity) : "memory");
#endif
}

#ifndef DUALIMPL_WGMMA
#define EACH_CHUNK(chunk, bytes) ROLLED for (int chunk = own_lane(); chunk < (bytes) / 16; chunk += 32)

INLINE void copy_box(TensorMap map, int3 corner, __local uchar *box, bool loads) {
    EACH_CHUNK(chunk, map.box.x * map.box.y * map.box.z * ELEMENT_BYTES) {
        int line = chunk * 8 / map.box.x, along = chunk * 8 % map.box.x;
        int3 at = corner + (int3)(along, line % map.box.y, line / map.box.y);
        int offset = map.is_permuted ? stage_offset(128, false, line, 0, along * ELEMENT_BYTES) : 16 * chunk;
        __local uint4 *near = (__local uint4 *)(box + offset);
        if (all(at < map.extents)) {
            __global uint4 *far = (__global uint4 *)(map.first + at.x + at.y * map.strides.x + at.z * map.strides.y);
            if (loads) *near = *far;
            else *far = *near;
        } else if (loads) *near = 0;
    }
}
#endif

INLINE void load_box(__local uchar *to, TensorMap map, int3 corner, Signal loaded) {
#ifdef DUALIMPL_WGMMA
    asm volatile(BY_ONE_LANE("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                             " [%0], [%1, {%2, %3, %4}], [%5]")
                 ::"r"(SHARED(to)), "l"(map.description), "r"(corner.x / 2), "r"(corner.y), "r"(corner.z),
                 "r"(SHARED(loaded)) : "memory");
#else
    copy_box(map, corner, to, true);
#endif
}

INLINE void store_box(__local uchar *from, TensorMap map, int3 corner) {
#ifdef DUALIMPL_WGMMA
    asm volatile(BY_ONE_LANE("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0]")
                 ::"r"(SHARED(from)), "l"(map.description), "r"(corner.x / 2), "r"(corner.y), "r"(corner.z) : "memory");
#else
    copy_box(map, corner, from, false);
#endif
}

// Runs of memory need no map. Their addresses and sizes are multiples of 16 bytes.
INLINE void load_run(__local uchar *to, __global const element *from, int bytes, Signal loaded) {
#ifdef DUALIMPL_WGMMA
    asm volatile(BY_ONE_LANE("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3]")
                 ::"r"(SHARED(to)), "l"(from), "r"(bytes), "r"(SHARED(loaded)) : "memory");
#else
    EACH_CHUNK(chunk, bytes) ((__local uint4 *)to)[chunk] = ((__global const uint4 *)from)[chunk];
#endif
}

INLINE void store_run(__local const uchar *from, __global element *to, int bytes) {
#ifdef DUALIMPL_WGMMA
    asm volatile(BY_ONE_LANE("cp.async.bulk.global.shared::cta.bulk_group [%1], [%0], %2")
                 ::"r"(SHARED(from)), "l"(to), "r"(bytes) : "memory");
#else
    EACH_CHUNK(chunk, bytes) ((__global uint4 *)to)[chunk] = ((__local const uint4 *)from)[chunk];
#endif
}

// Waits until this warp's stores have read their local memory.
INLINE void await_stores(void) {
#ifdef DUALIMPL_WGMMA
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
#endif
}
