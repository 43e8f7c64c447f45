// Sub-groups and the vendors' functions. Clang itself declares those of Khronos, and Arm's dot products.
#pragma clang system_header

#if __OPENCL_C_VERSION__ == 200
#define __opencl_c_work_group_collective_functions 1
#endif
#if defined(cl_khr_subgroups) || defined(cl_intel_subgroups) || defined(__opencl_c_subgroups)
#define __opencl_subgroup_builtins 1
#endif
#ifdef cl_khr_integer_dot_product
#define __opencl_c_integer_dot_product_input_4x8bit 1
#define __opencl_c_integer_dot_product_input_4x8bit_packed 1
#endif

#define __BUILTIN __attribute__((overloadable, convergent))
#define __FOR_EACH_WIDTH(DECLARE, T) DECLARE(T) DECLARE(T##2) DECLARE(T##3) DECLARE(T##4) DECLARE(T##8) DECLARE(T##16)
#define __FOR_EACH_SCALAR(DECLARE)                                                                    \
    DECLARE(char) DECLARE(uchar) DECLARE(short) DECLARE(ushort) DECLARE(int) DECLARE(uint) DECLARE(long) \
    DECLARE(ulong) DECLARE(float) __FOR_HALF(DECLARE) __FOR_DOUBLE(DECLARE)
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define __FOR_HALF(DECLARE) DECLARE(half)
#else
#define __FOR_HALF(DECLARE)
#endif
#if defined(cl_khr_fp64) && __OPENCL_C_VERSION__ >= 120
#define __FOR_DOUBLE(DECLARE) DECLARE(double)
#else
#define __FOR_DOUBLE(DECLARE)
#endif

#ifdef cl_intel_subgroups
#define __SHUFFLES(T)                                  \
    T __BUILTIN intel_sub_group_shuffle(T, uint);      \
    T __BUILTIN intel_sub_group_shuffle_xor(T, uint);  \
    T __BUILTIN intel_sub_group_shuffle_up(T, T, uint); \
    T __BUILTIN intel_sub_group_shuffle_down(T, T, uint);
#define __BROADCAST(T) T __BUILTIN intel_sub_group_broadcast(T, uint);
#define __COMBINING(T, operation)                                   \
    T __BUILTIN intel_sub_group_reduce_##operation(T);              \
    T __BUILTIN intel_sub_group_scan_inclusive_##operation(T);      \
    T __BUILTIN intel_sub_group_scan_exclusive_##operation(T);
#define __NARROW_TYPE(T)                                            \
    __FOR_EACH_WIDTH(__SHUFFLES, T) __FOR_EACH_WIDTH(__BROADCAST, T) \
    __COMBINING(T, add) __COMBINING(T, min) __COMBINING(T, max)

#ifdef cl_intel_subgroup_local_block_io
#define __LOCAL_BLOCK(S, T, suffix)                                    \
    T __BUILTIN intel_sub_group_block_read##suffix(const __local S *); \
    void __BUILTIN intel_sub_group_block_write##suffix(__local S *, T);
#else
#define __LOCAL_BLOCK(S, T, suffix)
#endif
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_read_write_images)
#define __READ_WRITE_BLOCK(T, suffix)                                             \
    T __BUILTIN intel_sub_group_block_read##suffix(__read_write image2d_t, int2); \
    void __BUILTIN intel_sub_group_block_write##suffix(__read_write image2d_t, int2, T);
#else
#define __READ_WRITE_BLOCK(T, suffix)
#endif
#define __BLOCK(S, T, suffix)                                                            \
    T __BUILTIN intel_sub_group_block_read##suffix(const __global S *);                  \
    T __BUILTIN intel_sub_group_block_read##suffix(__read_only image2d_t, int2);         \
    void __BUILTIN intel_sub_group_block_write##suffix(__global S *, T);                 \
    void __BUILTIN intel_sub_group_block_write##suffix(__write_only image2d_t, int2, T); \
    __LOCAL_BLOCK(S, T, suffix) __READ_WRITE_BLOCK(T, suffix)
#define __BLOCKS(S, suffix) \
    __BLOCK(S, S, suffix) __BLOCK(S, S##2, suffix##2) __BLOCK(S, S##4, suffix##4) __BLOCK(S, S##8, suffix##8)

// The extension lists no vectors of half, but CLBlast shuffles them on any GPU that has it.
#define __VECTOR_SHUFFLES(T) __FOR_EACH_WIDTH(__SHUFFLES, T)
__VECTOR_SHUFFLES(int) __VECTOR_SHUFFLES(uint) __VECTOR_SHUFFLES(float) __FOR_HALF(__VECTOR_SHUFFLES)
__SHUFFLES(long) __SHUFFLES(ulong) __FOR_DOUBLE(__SHUFFLES)
__BLOCKS(uint, ) __BLOCKS(uint, _ui)
#ifdef cl_intel_subgroups_char
__NARROW_TYPE(char) __NARROW_TYPE(uchar) __BLOCKS(uchar, _uc) __BLOCK(uchar, uchar16, _uc16)
#endif
#ifdef cl_intel_subgroups_short
__NARROW_TYPE(short) __NARROW_TYPE(ushort) __BLOCKS(ushort, _us) __BLOCK(ushort, ushort16, _us16)
#endif
#ifdef cl_intel_subgroups_long
__BLOCKS(ulong, _ul)
#endif
#endif

// An Adreno's wave has 128 work-items. `__builtin_strcmp` gives a constant.
#ifdef cl_qcom_reqd_sub_group_size
#define qcom_reqd_sub_group_size(size) intel_reqd_sub_group_size(__builtin_strcmp(size, "half") ? 128 : 64)
#endif

typedef float __float32 __attribute__((ext_vector_type(32)));  // wide_vectors.py names it

#ifdef cl_qcom_subgroup_shuffle
typedef uint qcom_sub_group_shuffle_width_modes_t;
#define CLK_SUB_GROUP_SHUFFLE_WIDTH_W4_QCOM 4
#define CLK_SUB_GROUP_SHUFFLE_WIDTH_W8_QCOM 8
#define CLK_SUB_GROUP_SHUFFLE_WIDTH_WAVE_SIZE_QCOM 128
#define __SHUFFLE_XOR(T) T __BUILTIN qcom_sub_group_shuffle_xor(T, uint, uint, T);
__FOR_EACH_SCALAR(__SHUFFLE_XOR)
#endif

// Qualcomm's compiler broadcasts vectors without the extension for that. These hide clang's declarations.
#if defined(cl_qcom_reqd_sub_group_size) && !defined(cl_khr_subgroup_extended_types)
#define __ANY_BROADCAST(T) T __BUILTIN sub_group_broadcast(T, uint);
#define __ANY_BROADCASTS(T) __FOR_EACH_WIDTH(__ANY_BROADCAST, T)
__FOR_EACH_SCALAR(__ANY_BROADCASTS)
#endif

#ifdef cl_arm_matrix_multiply
float __BUILTIN arm_matrix_multiply(float, float, float);
int __BUILTIN arm_matrix_multiply(char4, char4, int);
uint __BUILTIN arm_matrix_multiply(uchar4, uchar4, uint);
#ifdef cl_khr_fp16
float __BUILTIN arm_matrix_multiply(half, half, float);
#endif
#endif

#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : disable
#endif
