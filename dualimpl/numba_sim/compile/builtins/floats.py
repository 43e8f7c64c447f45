"""The math, common and geometric builtins.

What a processor does directly is written on whole vectors. The rest is computed lane by lane in double
precision and rounded once, so one formula serves half, float and double.
"""

import re

from dualimpl.numba_sim.compile.builtins.host import LIBM, QUICKER_IN_FLOAT
from dualimpl.numba_sim.compile.builtins.overloads import Overload
from dualimpl.numba_sim.compile.builtins.template import ARGUMENTS, lanes_of, width

_ON_VECTORS = {
    **{name: f"__builtin_elementwise_{name}(a)" for name in ("ceil", "floor", "rint", "sqrt", "trunc")},
    "clamp": "FMIN(FMAX(a, b), c)",
    "copysign": "COPYSIGN(a, b)",
    "cross": "R r = 0; r.xyz = a.yzx * b.zxy - a.zxy * b.yzx; return r;",
    "degrees": "a * (S)(180 / M_PI)",
    "divide": "a / b",
    "fabs": "ABS(a)",
    "fdim": "a <= b ? (T)0 : a - b",
    "fma": "__builtin_elementwise_fma(a, b, c)",
    "fmax": "FMAX(a, b)",
    "fmin": "FMIN(a, b)",
    "fract": """
        T whole = __builtin_elementwise_floor(a), below_one = AS((I)(AS((T)1, I) - (I)1), T);
        T part = a - whole > below_one ? below_one : a - whole;
        *b = whole;
        return a == (T)0 || ABS(a) == (T)INFINITY ? COPYSIGN((T)0, a) : part;""",
    "mad": "a * b + c",
    "max": "a < b ? b : a",
    "maxmag": "ABS(a) > ABS(b) ? a : ABS(b) > ABS(a) ? b : FMAX(a, b)",
    "min": "b < a ? b : a",
    "minmag": "ABS(a) < ABS(b) ? a : ABS(b) < ABS(a) ? b : FMIN(a, b)",
    "mix": "a + (b - a) * c",
    "modf": """
        T whole = __builtin_elementwise_trunc(a);
        *b = whole;
        return COPYSIGN(a == whole ? (T)0 : a - whole, a);""",
    "nextafter": """
        I away = AS(a, I) + (I)1, back = AS(a, I) - (I)1;
        T next = a == (T)0 ? COPYSIGN(AS((I)1, T), b) : (a < b) == (a > (T)0) ? AS(away, T) : AS(back, T);
        return a != a || b != b ? a + b : a == b ? b : next;""",
    "radians": "a * (S)(M_PI / 180)",
    "recip": "(T)1 / a",
    "round": "__builtin_elementwise_round(a)",
    "rsqrt": "(T)1 / __builtin_elementwise_sqrt(a)",
    "sign": "a != a ? (T)0 : a == (T)0 ? a : COPYSIGN((T)1, a)",
    "smoothstep": "T t = (c - a) / (b - a); t = FMIN(FMAX(t, (T)0), (T)1); return t * t * ((T)3 - (T)2 * t);",
    "step": "b < a ? (T)0 : (T)1",
}

# The result and, for a builtin with a pointer, what it stores there. helpers.h has the functions.
_ON_LANES: dict[str, tuple[str, ...]] = {
    **{name: (f"LIBM({name})({', '.join(ARGUMENTS[: len(kinds)])})",) for name, kinds in LIBM.items()},
    "acospi": ("LIBM(acos)(a) / M_PI",),
    "asinpi": ("LIBM(asin)(a) / M_PI",),
    "atan2pi": ("LIBM(atan2)(a, b) / M_PI",),
    "atanpi": ("LIBM(atan)(a) / M_PI",),
    "cbrt": ("cube_root(a)",),
    "cospi": ("cosine_pi(a)",),
    "exp10": ("LIBM(pow)(10, a)",),
    "frexp": ("LIBM(ldexp)(a, -binary_exponent(a))", "binary_exponent(a)"),
    "ilogb": ("a == 0 ? FP_ILOGB0 : __builtin_isfinite(a) ? binary_exponent(a) - 1 : INT_MAX",),
    "lgamma_r": ("LIBM(lgamma)(a)", "gamma_sign(a)"),
    "nan": ("NAN",),
    "pown": ("LIBM(pow)(a, b)",),
    "powr": ("positive_power(a, b)",),
    "remquo": ("LIBM(remainder)(a, b)", "low_quotient(a, b)"),
    "rootn": ("nth_root(a, b)",),
    "sincos": ("LIBM(sin)(a)", "LIBM(cos)(a)"),
    "sinpi": ("sine_pi(a)",),
    "tanpi": ("tangent_pi(a)",),
}


def body(overload: Overload) -> str | None:
    name = overload.name.removeprefix("native_").removeprefix("half_").removeprefix("fast_")
    if not overload.parameters or not (overload.parameters[0].is_float or name == "nan"):
        return None
    if name in _ON_LANES:
        formulas = _ON_LANES[name]
        if overload.parameters[0].bits < 64 and name in (*QUICKER_IN_FLOAT, "exp10", "sincos"):
            formulas = tuple(re.sub(r"LIBM\((\w+)", r"LIBM(\1f", formula) for formula in formulas)
        return _lane_by_lane(overload, *formulas)
    return _ON_VECTORS.get(name) or _geometric(name, width(overload))


def _lane_by_lane(overload: Overload, result: str, stored: str | None = None) -> str:
    count = width(overload)
    named = list(zip(ARGUMENTS, overload.parameters, strict=False))
    inputs = [
        (name, "double" if kind.is_float else kind.element) for name, kind in named if not kind.is_pointer
    ]
    pointer, pointer_type = named[-1]
    lines = ["R result = 0;", f"{pointer_type.value} stored = 0;"]
    lines += [f"__typeof__({name}) all_{name} = {name};" for name, _ in inputs]
    for lane in lanes_of("", count):
        lines += ["{", *(f"{kind} {name} = all_{name}{lane};" for name, kind in inputs)]
        lines += [f"result{lane} = {result};", f"stored{lane} = {stored};" if stored else "", "}"]
    return " ".join([*lines, f"*{pointer} = stored;" if stored else "", "return result;"])


def _geometric(name: str, count: int) -> str | None:
    def padded(variable: str) -> str:
        lanes = [*lanes_of(variable, count), *["0"] * (4 - count)]
        return f"(double4)({', '.join(f'(double){lane}' for lane in lanes)})"

    match name:
        case "dot":
            return " + ".join(f"a{lane} * b{lane}" for lane in lanes_of("", count))
        case "length":
            return f"vector_length({padded('a')})"
        case "distance":
            return f"vector_length({padded('a')} - {padded('b')})"
        case "normalize":
            return f"CONVERT(unit_vector({padded('a')}).{'xyzw'[:count]}, R)"
    return None
