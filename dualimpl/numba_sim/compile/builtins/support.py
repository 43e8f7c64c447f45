"""The functions that LLVM calls by name where a processor lacks an instruction. Python has none of them."""

from collections.abc import Iterator

_HALF = """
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


def _function(name: str, parameters: str, result: str, *lines: str) -> str:
    # The optimiser would narrow the operation again, and so make the function call itself.
    return "\n  ".join([f"define {result} @__{name}({parameters}) noinline optnone {{", *lines]) + "\n}\n"


def _long_long() -> Iterator[str]:
    """`long long` has 128 bits in OpenCL C. LLVM calls out for that size, but writes out any larger one."""
    for sign, widen, division, to_float, from_float in (
        ("s", "sext", "", "", ""),
        ("u", "zext", "u", "un", "uns"),
    ):
        a, b = (f"%wide.{name} = {widen} i128 %{name} to i256" for name in "ab")
        narrow = "%result = trunc i256 %wide to i128", "ret i128 %result"
        for name, operation in ("div", "div"), ("mod", "rem"):
            divide = f"%wide = {sign}{operation} i256 %wide.a, %wide.b"
            yield _function(f"{division}{name}ti3", "i128 %a, i128 %b", "i128", a, b, divide, *narrow)
        for code, real in ("sf", "float"), ("df", "double"):
            convert = f"%result = {sign}itofp i256 %wide.a to {real}"
            yield _function(f"float{to_float}ti{code}", "i128 %a", real, a, convert, f"ret {real} %result")
            convert = f"%wide = fpto{sign}i {real} %a to i256"
            yield _function(f"fix{from_float}{code}ti", f"{real} %a", "i128", convert, *narrow)


SUPPORT_IR = "\n".join([_HALF, *_long_long()])
