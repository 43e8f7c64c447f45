// Everything that conv1x1_mma.cl says in PTX, each beside a plain OpenCL C twin that gives the same result.
//
// A warp's 32 lanes exchange registers inside ldmatrix and mma. The twins need no lockstep for that: a work-item
// works out for itself what the 8 lanes that it would hear from hold, from the very addresses those lanes use.

#ifdef DUALIMPL_PTX
#define UNROLL _Pragma("unroll")  // register arrays need constant indices; the twins are better left rolled
#define HELD_LANES 1
#define SHARED(pointer) "r"((uint)(size_t)(pointer))
#else
#define UNROLL _Pragma("nounroll")
#define HELD_LANES 8
#endif

// 16 rows, or 16 columns, by 32 bytes of channels: four registers in each lane.
typedef struct {
    uint4 lanes[HELD_LANES];
} Fragment;

INLINE int own_lane(void) { return (uint)get_local_id(0) % 32; }

// The lane whose registers are Fragment.lanes[n].
INLINE int held_lane(int n, bool of_columns) {
    return HELD_LANES == 1 ? own_lane() : n + 8 * (of_columns ? own_lane() % 4 : own_lane() / 8);
}

// `from + offset` in one instruction, which the compiler would otherwise rearrange into four.
INLINE __global const element *advanced(__global const element *from, int offset) {
#ifdef DUALIMPL_PTX
    ulong address;
    asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(offset), "n"(ELEMENT_BYTES), "l"(from));
    return (__global const element *)address;
#else
    return from + offset;
#endif
}

// Starts to copy 4, 8 or 16 bytes, or to write zeros if not `inside`.
INLINE void copy_async(__local uchar *to, __global const element *from, int bytes, bool inside) {
#ifdef DUALIMPL_PTX
#ifdef NOHINT
#define L2HINT ""
#else
#define L2HINT ".L2::128B"
#endif
#define COPY(cache, size)                                                                                      \
    asm volatile("cp.async." cache ".shared.global" L2HINT " [%0], [%1], " #size ", %2;" ::SHARED(to), "l"(from), \
                 "r"(inside ? size : 0) : "memory")
    if (bytes == 16) COPY("cg", 16);
    if (bytes == 8) COPY("ca", 8);
    if (bytes == 4) COPY("ca", 4);
#else
#define COPY(type) *(__local type *)to = inside ? *(__global const type *)from : (type)0
    if (bytes == 16) COPY(uint4);
    if (bytes == 8) COPY(uint2);
    if (bytes == 4) COPY(uint);
#endif
#undef COPY
}

// Closes a group of copies.
INLINE void commit_copies(void) {
#ifdef DUALIMPL_PTX
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the latest STAGES - 2 groups.
INLINE void await_copies(void) {
#ifdef DUALIMPL_PTX
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
#endif
}

// Four 8x8 matrices of 16-bit values. Lane 8 * m + r says where row r of matrix m lies: at `lane_offset`.
INLINE uint4 load_matrices(__local const uchar *tile, Block block, int lane, bool transposed) {
    uint words[4];
#ifdef DUALIMPL_PTX
#define LOAD(how)                                                                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"                     \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                              \
                 : SHARED(tile + lane_offset(block, lane)) : "memory")
    if (transposed) LOAD(".trans");
    else LOAD("");
#undef LOAD
#else
#define ROW(r) ((__local const ushort8 *)(tile + lane_offset(block, 8 * m + (r))))
    UNROLL for (int m = 0; m < 4; m++) {
        if (transposed)
            words[m] = upsample(((__local const ushort *)ROW(lane % 4 * 2 + 1))[lane / 4],
                                ((__local const ushort *)ROW(lane % 4 * 2))[lane / 4]);
        else words[m] = ((__local const uint *)ROW(lane / 4))[lane % 4];
    }
#undef ROW
#endif
    return (uint4)(words[0], words[1], words[2], words[3]);
}

#ifndef DUALIMPL_PTX
// One register of a row times one of a column: two halves, or one float cut to TF32's 10 bits of fraction.
INLINE float register_product(uint a, uint b) {
#ifdef F16
    uint2 bits = (uint2)(a, b);
    float4 halves = vload_half4(0, (const half *)&bits);
    return halves.x * halves.z + halves.y * halves.w;
#else
    return as_float(a & ~0x1FFFu) * as_float(b & ~0x1FFFu);
#endif
}
#endif

// `sums` plus the product of 16 rows with the first or `second` 8 columns.
// A lane gets rows lane / 4 (x, y) and lane / 4 + 8 (z, w) of columns lane % 4 * 2 (x, z) and the next (y, w).
INLINE float4 multiply_add(const Fragment *rows, const Fragment *columns, bool second, float4 sums) {
#ifdef DUALIMPL_PTX
#ifdef F16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
    uint4 a = rows->lanes[0];
    uint2 b = second ? columns->lanes[0].hi : columns->lanes[0].lo;
    float s0 = sums.x, s1 = sums.y, s2 = sums.z, s3 = sums.w;
    asm volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(s0), "+f"(s1), "+f"(s2), "+f"(s3)
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(s0, s1, s2, s3);
#else
    UNROLL for (int n = 0; n < 4; n++) {
        uint4 a = rows->lanes[(own_lane() & 4) + n];
        uint2 b = second ? columns->lanes[n].hi : columns->lanes[n].lo;
        uint2 c = second ? columns->lanes[4 + n].hi : columns->lanes[4 + n].lo;
#define PRODUCT(row, column) (register_product(row.x, column.x) + register_product(row.y, column.y))
        sums += (float4)(PRODUCT(a.xz, b), PRODUCT(a.xz, c), PRODUCT(a.yw, b), PRODUCT(a.yw, c));
#undef PRODUCT
    }
    return sums;
#endif
}

// Two floats as halves, rounded to nearest.
INLINE uint pack_halves(float2 pair) {
#ifdef DUALIMPL_PTX
    uint packed;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(pair.y), "f"(pair.x));
    return packed;
#else
    ushort2 packed;
    vstore_half2_rte(pair, 0, (half *)&packed);
    return as_uint(packed);
#endif
}
