// Small tools of the tensor cores' kernels. Here and in the other headers, a function that is written in PTX has a
// *twin* in plain OpenCL C, for the simulator and for other devices.

#ifdef DUALIMPL_PTX
#define UNROLL _Pragma("unroll")  // register arrays need constant indices
#define HELD_LANES 1
#define SHARED(pointer) ((uint)(size_t)(pointer))  // Offsets are added after this, where they are cheaper.
#define TILE_ALIGNMENT __attribute__((aligned(1024)))  // wgmma permutes by the bits of the address
#else
#define UNROLL ROLLED
#define HELD_LANES 8
#define TILE_ALIGNMENT
#endif

INLINE int own_lane(void) { return (uint)get_local_id(0) % 32; }

// A barrier for `size` work-items, which all give its `number`. The twin waits for the whole work-group.
INLINE void partial_barrier(uint number, uint size) {
#ifdef DUALIMPL_PTX
    asm volatile("bar.sync %0, %1;" ::"r"(number + 1), "r"(size) : "memory");
#else
    barrier(CLK_LOCAL_MEM_FENCE);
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

// The same, or else zero, in one instruction. The halves' registers have zeros above them.
INLINE uint join_halves_if(bool wanted, uint first, uint second) {
#ifdef DUALIMPL_PTX
    asm volatile("prmt.b32 %0, %0, %1, %2;" : "+r"(first) : "r"(second), "r"(wanted ? 0x5410 : 0x2222));
    return first;
#else
    return wanted ? join_halves(first, second) : 0;
#endif
}

// Orders this work-item's writes to local memory before what wgmma or the copy engine does there.
INLINE void publish_local_memory(void) {
#ifdef DUALIMPL_WGMMA
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// Two floats as halves in one register, and back.
INLINE uint round_pair(float2 pair) {
#ifdef DUALIMPL_PTX
    uint word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
    return word;
#else
    ushort2 halves;
    vstore_half2_rte(pair, 0, (half *)&halves);
    return as_uint(halves);
#endif
}

INLINE float2 widen_pair(uint word) {
#ifdef DUALIMPL_PTX
    float first, second;
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(first), "=f"(second) : "r"(word));
    return (float2)(first, second);
#else
    ushort2 halves = as_ushort2(word);
    return vload_half2(0, (const half *)&halves);
#endif
}
