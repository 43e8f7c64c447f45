"""What simulated kernels need from the host: its math library, and conversions that LLVM calls by name."""

import ctypes
import sys
from collections.abc import Mapping
from functools import cache

_UNARY = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1
    lgamma log log10 log1p log2 logb sin sinh tan tanh tgamma"""

LIBM: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(_UNARY.split(), ("double",)),
    **dict.fromkeys(("atan2", "fmod", "hypot", "pow", "remainder"), ("double", "double")),
    "ldexp": ("double", "int"),
}
"""The parameters of the C functions that the builtins call. Each returns a double."""

# Under a prefix they cannot clash with a kernel's own functions, and LLVM does not trade them for others.
LIBM_PREFIX = "__sim_libm_"

# A processor that lacks the instruction makes LLVM call these.
_FOR_INTRINSICS = ("ceil", "floor", "fma", "fmax", "fmin", "fmod", "rint", "round", "sqrt", "trunc")


@cache
def host_functions() -> Mapping[str, int]:
    """The address of every host function that a kernel's machine code may call, by name."""
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    plain = ["memcpy", "memmove", "memset", *_FOR_INTRINSICS, *(f"{name}f" for name in _FOR_INTRINSICS)]
    names = {name: name for name in plain} | {LIBM_PREFIX + name: name for name in LIBM}
    return {alias: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for alias, name in names.items()}


SUPPORT_IR = """
target triple = "spir64-unknown-unknown"

@llvm.used = appending global [3 x ptr]
  [ptr @__truncdfhf2, ptr @__truncsfhf2, ptr @__extendhfsf2], section "llvm.metadata"

define half @__truncdfhf2(double %x) noinline {
  %bits = bitcast double %x to i64
  %size = and i64 %bits, u0x7FFFFFFFFFFFFFFF
  ; A normal half: change the exponent's bias, and round to even at bit 42.
  %kept = lshr i64 %size, 42
  %odd = and i64 %kept, 1
  %rebiased = sub i64 %size, u0x3EFFFE0000000001
  %nudged = add i64 %rebiased, %odd
  %rounded = lshr i64 %nudged, 42
  %overflows = icmp ugt i64 %rounded, u0x7C00
  %normal = select i1 %overflows, i64 u0x7C00, i64 %rounded
  ; A subnormal one: beside 2^28, a double's last bit is worth 2^-24, as a half's is.
  %magnitude = bitcast i64 %size to double
  %aligned = fadd double %magnitude, 0x41B0000000000000
  %subnormal = bitcast double %aligned to i64
  %is_small = icmp ult i64 %size, u0x3F10000000000000
  %number = select i1 %is_small, i64 %subnormal, i64 %normal
  %payload = and i64 %kept, u0x3FF
  %nan = or i64 %payload, u0x7E00
  %is_nan = fcmp uno double %x, %x
  %unsigned = select i1 %is_nan, i64 %nan, i64 %number
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, u0x8000
  %signed = or i64 %unsigned, %sign
  %short = trunc i64 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}

define half @__truncsfhf2(float %x) noinline {
  %wide = fpext float %x to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}

define float @__extendhfsf2(half %x) noinline {
  %short = bitcast half %x to i16
  %bits = sext i16 %short to i32
  %size = and i32 %bits, u0x7FFF
  ; In a float's places the same bits are worth 2^112 times less.
  %moved = shl i32 %size, 13
  %small = bitcast i32 %moved to float
  %scaled = fmul float %small, 0x46F0000000000000
  %finite = bitcast float %scaled to i32
  %special = or i32 %moved, u0x7F800000
  %is_finite = icmp ult i32 %size, u0x7C00
  %unsigned = select i1 %is_finite, i32 %finite, i32 %special
  %sign = and i32 %bits, u0x80000000
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}
"""
"""A module for every kernel. Without the instructions for half, LLVM calls these, and Python has none."""
