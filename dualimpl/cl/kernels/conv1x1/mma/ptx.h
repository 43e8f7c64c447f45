// How the tensor cores' kernel moves data. Each function is written in PTX, and again in plain OpenCL C for the
// simulator and for other devices.
//
// A warp's 32 lanes exchange registers inside ldmatrix and mma. The plain versions need no lockstep for that: a
// work-item works out what the 8 lanes that it would hear from hold, from the very addresses those lanes use.

#ifdef DUALIMPL_PTX
#define UNROLL _Pragma("unroll")  // register arrays need constant indices
#define HELD_LANES 1
#define HAS_PIPELINE_BARRIER true
#define SHARED(pointer) ((uint)(size_t)(pointer))  // Offsets are added after this, where they are cheaper.
#define TILE_ALIGNMENT __attribute__((aligned(1024)))  // wgmma permutes by the bits of the address
#else
#define UNROLL ROLLED
#define HELD_LANES 8
#define HAS_PIPELINE_BARRIER (PIPELINES == 1)  // OpenCL C has no barrier for part of a work-group
#define TILE_ALIGNMENT
#endif

INLINE void pipeline_barrier(void) {
#if defined(DUALIMPL_PTX) && PIPELINES > 1
    asm volatile("bar.sync %0, %1;" ::"r"(own_pipeline() + 1), "n"(PIPELINE_SIZE) : "memory");
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// `from + offset`, which the compiler would otherwise rearrange into twice the instructions.
INLINE __global const element *indexed(__global const element *from, int offset) {
#ifdef DUALIMPL_PTX
    ulong address;
    asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(offset), "n"(ELEMENT_BYTES), "l"(from));
    return (__global const element *)address;
#else
    return from + offset;
#endif
}

// `at + stride` in a loop, where the compiler would otherwise keep a pointer for each pass.
INLINE __global element *advanced(__global const element *at, long stride) {
#ifdef DUALIMPL_PTX
    ulong address;
    asm("add.s64 %0, %1, %2;" : "=l"(address) : "l"(at), "l"(stride * ELEMENT_BYTES));
    return (__global element *)address;
#else
    return (__global element *)at + stride;
#endif
}

// The same value, but what follows from it is not worked out early and kept in registers.
INLINE uint opaque(uint value) {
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

// Starts to copy 4, 8 or 16 bytes, or to write zeros if not `inside`. Narrow copies always pass the L1 cache.
INLINE void copy_async(__local uchar *stage, int offset, __global const element *from, int bytes, bool inside,
                       bool through_l1) {
#ifdef DUALIMPL_PTX
#define COPY(cache, size)                                                                                      \
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0;"                                                       \
                 "  cp.async." cache ".shared.global.L2::128B [%0], [%1], " #size ", p; }"                     \
                 :: "r"(SHARED(stage) + offset), "l"(from), "r"((uint)inside) : "memory")
    if (bytes == 16 && !through_l1) COPY("cg", 16);
    else if (bytes == 16) COPY("ca", 16);
    else if (bytes == 8) COPY("ca", 8);
    else COPY("ca", 4);
#else
#define COPY(type) *(__local type *)(stage + offset) = inside ? *(__global const type *)from : (type)0
    if (bytes == 16) COPY(uint4);
    else if (bytes == 8) COPY(uint2);
    else COPY(uint);
#endif
#undef COPY
}

// Starts to copy up to 8 halves from an aligned address, and to fill the rest of 16 bytes with zeros.
INLINE void copy_halves_async(__local uchar *stage, int offset, __global const element *from, int count,
                              bool through_l1) {
#ifdef DUALIMPL_PTX
#define COPY(cache)                                                                                            \
    asm volatile("cp.async." cache ".shared.global.L2::128B [%0], [%1], 16, %2;"                               \
                 :: "r"(SHARED(stage) + offset), "l"(from), "r"(2 * count) : "memory")
    if (through_l1) COPY("ca");
    else COPY("cg");
#else
    ROLLED for (int n = 0; n < 8; n++) ((__local ushort *)(stage + offset))[n] = load_half(from + n, n < count);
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
INLINE uint4 load_matrices(__local const uchar *stage, Patch patch, int lane, bool transposed) {
    uint words[4];
#ifdef DUALIMPL_PTX
#define LOAD(how)                                                                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"                     \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                              \
                 : "r"(SHARED(stage) + lane_offset(patch, lane)) : "memory")
    if (transposed) LOAD(".trans");
    else LOAD("");
#undef LOAD
#else
#define ROW(type, r) ((__local const type *)(stage + lane_offset(patch, 8 * m + (r))))
    int row = lane / 4, word = lane % 4;
    UNROLL for (int m = 0; m < 4; m++)
        words[m] = transposed ? join_halves(ROW(ushort, 2 * word)[row], ROW(ushort, 2 * word + 1)[row])
                              : ROW(uint, row)[word];
#undef ROW
#endif
    return (uint4)(words[0], words[1], words[2], words[3]);
}

#ifdef DUALIMPL_PTX
// Rounds a lane's two sums of an 8 x 8 matrix to half. If `transposed`, the lane gets two of the transposed matrix.
INLINE uint round_matrix(float2 pair, bool transposed) {
    uint word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
    if (transposed) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
    return word;
}
#endif

#ifdef DUALIMPL_WGMMA
// Rounds four matrices to half and stores them. Lane 8 * m + r gives the offset of row r of matrix m.
INLINE void store_matrices(__local uchar *band, int offset, const float2 pairs[4], bool transposed) {
    uint words[4];
    UNROLL for (int m = 0; m < 4; m++) words[m] = round_matrix(pairs[m], false);
#define STORE(how)                                                                                             \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" how ".shared.b16 [%0], {%1, %2, %3, %4};"                     \
                 :: "r"(SHARED(band) + offset), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory")
    if (transposed) STORE(".trans");
    else STORE("");
}
#endif
