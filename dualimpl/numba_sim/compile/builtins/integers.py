"""The integer builtins. Signed arithmetic wraps in the library, so no input is undefined."""

from dualimpl.numba_sim.compile.builtins.overloads import Overload

_BODIES = {
    "abs": "CONVERT(a < (T)0 ? -a : a, R)",
    "abs_diff": "CONVERT(a > b ? a - b : b - a, R)",
    "add_sat": "__builtin_elementwise_add_sat(a, b)",
    "clamp": "MIN(MAX(a, b), c)",
    "clz": "__builtin_elementwise_clzg(a, (T)BITS)",
    "ctz": "__builtin_elementwise_ctzg(a, (T)BITS)",
    "hadd": "(a & b) + ((a ^ b) >> 1)",
    "mad24": "a * b + c",
    "max": "MAX(a, b)",
    "min": "MIN(a, b)",
    "mul24": "a * b",
    "popcount": "__builtin_elementwise_popcount(a)",
    "rhadd": "(a | b) - ((a ^ b) >> 1)",
    "rotate": "__builtin_elementwise_fshl(a, a, b)",
    "sub_sat": "__builtin_elementwise_sub_sat(a, b)",
    "upsample": "CONVERT(a, R) << BITS | CONVERT(b, R)",
}

# These see `product`, which is a * b in a type W of twice the size.
_WIDE_BODIES = {
    "mad_hi": "CONVERT(product >> BITS, T) + c",
    "mad_sat": "CONVERT(MIN(MAX(product + CONVERT(c, W), (W){least}UL), (W){greatest}UL), T)",
    "mul_hi": "CONVERT(product >> BITS, T)",
}


def body(overload: Overload) -> str | None:
    if not overload.parameters or overload.parameters[0].is_float:
        return None
    if overload.name not in _WIDE_BODIES:
        return _BODIES.get(overload.name)
    kind = overload.parameters[0]
    wide = f"{'signed' if kind.is_signed else 'unsigned'} _BitInt({2 * kind.bits})"
    shape = f"__attribute__((ext_vector_type({kind.lanes})))" if kind.lanes > 1 else ""
    least, greatest = (f"(WS)(S){bound}" for bound in kind.range)
    return (
        f"typedef {wide} WS; typedef WS W {shape}; W product = CONVERT(a, W) * CONVERT(b, W); "
        f"return {_WIDE_BODIES[overload.name].format(least=least, greatest=greatest)};"
    )
