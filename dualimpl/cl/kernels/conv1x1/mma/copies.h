// How a pipeline's work-items copy from global into local memory, in the background.

#ifdef DUALIMPL_PTX
#define HAS_PIPELINE_BARRIER true
#else
#define HAS_PIPELINE_BARRIER (PIPELINES == 1)
#endif

INLINE void pipeline_barrier(void) {
    if (PIPELINES > 1) partial_barrier(own_pipeline(), PIPELINE_SIZE);
    else barrier(CLK_LOCAL_MEM_FENCE);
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
