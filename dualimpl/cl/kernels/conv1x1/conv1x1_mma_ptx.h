// How the tensor cores' kernels move data in PTX, each function beside a plain OpenCL C twin with the same result.
//
// A warp's 32 lanes exchange registers inside ldmatrix and mma. The twins need no lockstep for that: a work-item
// works out for itself what the 8 lanes that it would hear from hold, from the very addresses those lanes use.

#ifdef DUALIMPL_PTX
#define UNROLL _Pragma("unroll")  // register arrays need constant indices
#define HELD_LANES 1
#define CREWS_IN_STEP false
#define SHARED(pointer) ((uint)(size_t)(pointer))
#define TILE_ALIGNMENT __attribute__((aligned(1024)))  // wgmma permutes by the bits of the address
#else
#define UNROLL ROLLED
#define HELD_LANES 8
#define CREWS_IN_STEP true  // OpenCL C has no barrier for part of a work-group
#define TILE_ALIGNMENT
#endif

// 16 pixels, or 16 filters, by 32 bytes of channels: four registers in each lane.
typedef struct {
    uint4 lanes[HELD_LANES];
} Fragment;

INLINE int own_lane(void) { return (uint)get_local_id(0) % 32; }

INLINE void crew_barrier(void) {
#if defined(DUALIMPL_PTX) && CREWS > 1
    asm volatile("bar.sync %0, %1;" ::"r"(own_crew() + 1), "n"(CREW_SIZE) : "memory");
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// The lane whose registers are Fragment.lanes[n].
INLINE int held_lane(int n, bool of_filters) {
    return HELD_LANES == 1 ? own_lane() : n + 8 * (of_filters ? own_lane() % 4 : own_lane() / 8);
}

// `from + offset`, which the compiler would otherwise rearrange into twice the instructions.
INLINE __global const element *advanced(__global const element *from, int offset) {
#ifdef DUALIMPL_PTX
    ulong address;
    asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(offset), "n"(ELEMENT_BYTES), "l"(from));
    return (__global const element *)address;
#else
    return from + offset;
#endif
}

// `at + stride` in a loop, where the compiler would otherwise keep a pointer for each pass.
INLINE __global element *moved(__global element *at, long stride) {
#ifdef DUALIMPL_PTX
    ulong address;
    asm("add.s64 %0, %1, %2;" : "=l"(address) : "l"(at), "l"(stride * ELEMENT_BYTES));
    return (__global element *)address;
#else
    return at + stride;
#endif
}

// The same value, but what follows from it is not worked out early and kept in registers.
INLINE uint afresh(uint value) {
#ifdef DUALIMPL_PTX
    asm volatile("" : "+r"(value));
#endif
    return value;
}

// A half's bits, or zero if not `inside`, without a branch.
INLINE uint load_half(__global const element *from, bool inside) {
#ifdef DUALIMPL_PTX
    uint bits;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; mov.b32 %0, 0; @p ld.global.nc.L2::128B.u16 %0, [%1]; }"
                 : "=r"(bits) : "l"(from), "r"((uint)inside));
    return bits;
#else
    return inside ? *(__global const ushort *)from : 0;
#endif
}

// Two halves in one register. Left to the compiler, this would move up to the loads and wait for them there.
INLINE uint join_halves(uint first, uint second) {
#ifdef DUALIMPL_PTX
    asm volatile("prmt.b32 %0, %0, %1, 0x5410;" : "+r"(first) : "r"(second));
    return first;
#else
    return first | second << 16;
#endif
}

// Asks the L2 cache for the memory around an element.
INLINE void prefetch_to_l2(__global const element *at) {
#ifdef DUALIMPL_PTX
    asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
#endif
}

// Starts to copy 4, 8 or 16 bytes, or to write zeros if not `inside`. What is `reused` stays in the L1 cache.
INLINE void copy_async(__local uchar *to, __global const element *from, int bytes, bool inside, bool reused) {
#ifdef DUALIMPL_PTX
#define COPY(cache, size)                                                                                      \
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0;"                                                       \
                 "  cp.async." cache ".shared.global.L2::128B [%0], [%1], " #size ", p; }"                     \
                 :: "r"(SHARED(to)), "l"(from), "r"((uint)inside) : "memory")
    if (bytes == 16 && !reused) COPY("cg", 16);
    else if (bytes == 16) COPY("ca", 16);
    else if (bytes == 8) COPY("ca", 8);
    else COPY("ca", 4);
#else
#define COPY(type) *(__local type *)to = inside ? *(__global const type *)from : (type)0
    if (bytes == 16) COPY(uint4);
    else if (bytes == 8) COPY(uint2);
    else COPY(uint);
#endif
#undef COPY
}

// Starts to copy up to 8 halves from an aligned address, and to fill the rest of 16 bytes with zeros.
INLINE void copy_halves_async(__local uchar *to, __global const element *from, int count) {
#ifdef DUALIMPL_PTX
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(SHARED(to)), "l"(from), "r"(2 * count)
                 : "memory");
#else
    ROLLED for (int n = 0; n < 8; n++) ((__local ushort *)to)[n] = load_half(from + n, n < count);
#endif
}

// Closes a group of copies.
INLINE void commit_copies(void) {
#ifdef DUALIMPL_PTX
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but this work-item's latest STAGES - 2 groups.
INLINE void await_copies(void) {
#ifdef DUALIMPL_PTX
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
#endif
}

// A lane's share of a patch: of each matrix, word lane % 4 of row lane / 4.
INLINE uint4 load_matrices(__local const uchar *tile, Patch patch, int lane, bool transposed) {
    uint words[4];
#ifdef DUALIMPL_PTX
#define LOAD(how)                                                                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"                     \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                              \
                 : "r"(SHARED(tile + lane_offset(patch, lane))) : "memory")
    if (transposed) LOAD(".trans");
    else LOAD("");
#undef LOAD
#else
#define ROW(type, r) ((__local const type *)(tile + lane_offset(patch, 8 * m + (r))))
    int row = lane / 4, word = lane % 4;
    UNROLL for (int m = 0; m < 4; m++)
        words[m] = transposed ? join_halves(ROW(ushort, 2 * word)[row], ROW(ushort, 2 * word + 1)[row])
                              : ROW(uint, row)[word];
#undef ROW
#endif
    return (uint4)(words[0], words[1], words[2], words[3]);
}

// Rounds 16 pixels by 16 filters of sums to half, and stores them in rows `pitch` apart: a row for each pixel or,
// if `transposed`, for each filter.
INLINE void store_halves(__local ushort *to, int pitch, float8 sums, bool transposed) {
    uint lane = own_lane();
#ifdef DUALIMPL_WGMMA  // stmatrix came with it
    uint4 words;
#define PACK(word, pair) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x))
    PACK(words.x, sums.s01); PACK(words.y, sums.s23); PACK(words.z, sums.s45); PACK(words.w, sums.s67);
    to += transposed ? (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 8 : lane % 16 * pitch + lane / 16 * 8;
#define STORE(how)                                                                                             \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" how ".shared.b16 [%0], {%1, %2, %3, %4};"                     \
                 :: "r"(SHARED(to)), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory")
    if (transposed) STORE(".trans");
    else STORE("");
#else
    float each[8] = {sums.s0, sums.s1, sums.s2, sums.s3, sums.s4, sums.s5, sums.s6, sums.s7};
    UNROLL for (int n = 0; n < 8; n++) {
        int pixel = lane / 4 + n / 2 % 2 * 8, filter = lane % 4 * 2 + n % 2 + n / 4 * 8;
        vstore_half_rte(each[n], transposed ? filter * pitch + pixel : pixel * pitch + filter, (__local half *)to);
    }
#endif
}
