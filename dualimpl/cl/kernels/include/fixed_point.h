// Fixed-point types and saturating arithmetic, under the names that Compute Library kernels use.
//
// qsN is a signed integer of N bits, and qsNxL a vector of L of them. The position of the binary point is
// an argument of each multiplication.

#ifndef DUALIMPL_FIXED_POINT_H
#define DUALIMPL_FIXED_POINT_H

#include "helpers.h"

// From here on VEC_DATA_TYPE(qs8, 8) is qs8x8.
#undef VEC_DATA_TYPE
#define VEC_DATA_TYPE(type, lanes) DUALIMPL_JOIN3(type, x, lanes)

#define DUALIMPL_VECTORS(name, type)                                                                   \
    typedef type name##x1;                                                                             \
    typedef type##2 name##x2;                                                                          \
    typedef type##4 name##x4;                                                                          \
    typedef type##8 name##x8;                                                                          \
    typedef type##16 name##x16;

typedef char qs8;
typedef short qs16;
typedef int qs32;
DUALIMPL_VECTORS(qs8, char)
DUALIMPL_VECTORS(qs16, short)
DUALIMPL_VECTORS(qs32, int)

// What CONVERT and CONVERT_SAT paste together.
#define convert_qs8x1 convert_char
#define convert_qs8x1_sat convert_char_sat
#define convert_qs8x2 convert_char2
#define convert_qs8x2_sat convert_char2_sat
#define convert_qs8x4 convert_char4
#define convert_qs8x4_sat convert_char4_sat
#define convert_qs8x8 convert_char8
#define convert_qs8x8_sat convert_char8_sat
#define convert_qs8x16 convert_char16
#define convert_qs8x16_sat convert_char16_sat
#define convert_qs16x1 convert_short
#define convert_qs16x1_sat convert_short_sat
#define convert_qs16x2 convert_short2
#define convert_qs16x2_sat convert_short2_sat
#define convert_qs16x4 convert_short4
#define convert_qs16x4_sat convert_short4_sat
#define convert_qs16x8 convert_short8
#define convert_qs16x8_sat convert_short8_sat
#define convert_qs16x16 convert_short16
#define convert_qs16x16_sat convert_short16_sat
#define convert_qs32x1 convert_int
#define convert_qs32x1_sat convert_int_sat
#define convert_qs32x2 convert_int2
#define convert_qs32x2_sat convert_int2_sat
#define convert_qs32x4 convert_int4
#define convert_qs32x4_sat convert_int4_sat
#define convert_qs32x8 convert_int8
#define convert_qs32x8_sat convert_int8_sat
#define convert_qs32x16 convert_int16
#define convert_qs32x16_sat convert_int16_sat

// Defines the saturating product of `type`, computed in `wide`. Ties round towards +infinity.
#define MULQ_SAT_IMPL(type, wide)                                                                      \
    static inline type mul_sat_##type(type a, type b, int position)                                    \
    {                                                                                                  \
        const wide rounded = mad_sat(CONVERT(a, wide), CONVERT(b, wide), (wide)(1 << (position - 1))); \
        return CONVERT_SAT(rounded >> (wide)position, type);                                           \
    }

// There is none for qs32: a kernel that needs it knows how wide its operands really are, and defines it.
MULQ_SAT_IMPL(qs8x1, qs16x1)
MULQ_SAT_IMPL(qs8x8, qs16x8)
MULQ_SAT_IMPL(qs8x16, qs16x16)
MULQ_SAT_IMPL(qs16x1, qs32x1)
MULQ_SAT_IMPL(qs16x8, qs32x8)
MULQ_SAT_IMPL(qs16x16, qs32x16)

#define DUALIMPL_MUL_SAT(type, lanes) mul_sat_##type##x##lanes
#define MUL_SAT_OP_EXPAND(a, b, type, lanes, position) DUALIMPL_MUL_SAT(type, lanes)((a), (b), (position))
#define ADD_SAT_OP_EXPAND(a, b, type, lanes) \
    add_sat((VEC_DATA_TYPE(type, lanes))(a), (VEC_DATA_TYPE(type, lanes))(b))

#endif
