"""What simulated kernels need from the host's C library."""

import ctypes
import sys
from collections.abc import Iterator, Mapping
from functools import cache

_UNARY = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1
    lgamma log log10 log1p log2 logb sin sinh tan tanh tgamma"""

LIBM: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(_UNARY.split(), ("double",)),
    **dict.fromkeys(("atan2", "fmod", "hypot", "pow", "remainder"), ("double", "double")),
    "ldexp": ("double", "int"),
}
"""The parameters of the C functions that the builtins call. Each returns a double."""

QUICKER_IN_FLOAT = ("cos", "exp", "exp2", "log", "log2", "pow", "sin")
"""Those whose float forms are worth calling too: they are common, and accurate in every C library."""

# Under a prefix they cannot clash with a kernel's own functions, and LLVM does not trade them for others.
LIBM_PREFIX = "__sim_libm_"

# A processor that lacks the instruction makes LLVM call these.
_FOR_INTRINSICS = ("ceil", "floor", "fma", "fmax", "fmin", "fmod", "rint", "round", "sqrt", "trunc")
_FOR_RUNTIME = ("cos", "exp", "log", "sin", "tanh")  # numba calls them by their own names


def declarations() -> Iterator[str]:
    """The C library's functions in OpenCL C."""
    for name, kinds in LIBM.items():
        yield f"double {LIBM_PREFIX}{name}({', '.join(kinds)}) __attribute__((const));"
        if name in QUICKER_IN_FLOAT:
            yield f"float {LIBM_PREFIX}{name}f({', '.join(['float'] * len(kinds))}) __attribute__((const));"


@cache
def host_functions() -> Mapping[str, int]:
    """The address of every host function that a kernel's machine code may call, by name."""
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    plain = ["memcpy", "memmove", "memset", *_FOR_INTRINSICS, *(f"{name}f" for name in _FOR_INTRINSICS)]
    called = [*LIBM, *(f"{name}f" for name in QUICKER_IN_FLOAT)]
    names = {name: name for name in (*plain, *_FOR_RUNTIME)} | {LIBM_PREFIX + name: name for name in called}
    return {alias: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for alias, name in names.items()}
