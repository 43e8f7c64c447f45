import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.compile.build import Build

C_NAMES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"},
    **{"i8": "long", "u8": "ulong", "f2": "half", "f4": "float", "f8": "double"},
}


def _c_name(dtype, lanes=1):
    return C_NAMES[np.dtype(dtype).str[1:]] + (str(lanes) if lanes > 1 else "")


def _evaluate(expressions, *columns, lanes=1, on_device=False, options=()):
    """The values of `expressions` (text -> dtype) in one kernel, for each row of `columns`.

    They can use a, b, c, ... for the columns, T for a's type, and `w` (a T) and `n` (ints) to store into.
    """
    rows = len(columns[0])
    padded = -(-rows // lanes) * lanes
    load = f"vload{lanes}(i, {{}})" if lanes > 1 else "{}[i]"
    store = f"vstore{lanes}({{}}, i, {{}});" if lanes > 1 else "{1}[i] = {0};"
    named = list(zip("abcdef", columns, strict=False))
    lines = [f"{_c_name(x.dtype, lanes)} {name} = {load.format(name + '_in')};" for name, x in named]
    lines += [f"typedef {_c_name(columns[0].dtype, lanes)} T; T w; {_c_name('i4', lanes)} n;"]
    lines += [
        store.format(f"({text})", f"((global {_c_name(dtype)} *)(out + {place * padded}))")
        for place, (text, dtype) in enumerate(expressions.items())
    ]
    parameters = "".join(f"global const {_c_name(x.dtype)} *{name}_in, " for name, x in named)
    source = "\n".join(
        [
            "#ifdef cl_khr_fp16\n#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#endif",
            f"kernel void evaluate({parameters}global ulong *out) {{",
            *("size_t i = get_global_id(0);", *lines, "}"),
        ]
    )
    out = np.zeros((len(expressions), padded), np.uint64)
    kernel = di.Kernel(source, "evaluate", options)
    launch = kernel.run if on_device else kernel.simulate
    launch((padded // lanes,), (1,), *(np.resize(x, padded) for x in columns), out)
    return {text: row.view(dtype)[:rows] for row, (text, dtype) in zip(out, expressions.items(), strict=True)}


def _edge_values(dtype):
    """The values of a type at which arithmetic tends to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.1, 0.25, 0.5, 0.75, 1, 1 + info.eps, 1.5]
        sizes += [2, 2.5, 3, np.pi, 10.3, 127, 1000.5, 1 / info.eps + 1, info.max, np.inf]
        return np.array([*sizes, *(-size for size in sizes), np.nan], dtype)
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    bits = dtype.itemsize * 8
    values = [0, 1, 2, 3, -1, -2, bits, bits + 1, most // 3, most // 2, most // 2 + 1, most - 1, most]
    return np.array(sorted({v for v in [*values, least, least + 1] if v >= least}), dtype)


@pytest.fixture
def evaluate():
    return _evaluate


@pytest.fixture
def edge_values():
    return _edge_values


@pytest.fixture
def c_name():
    return _c_name


@pytest.fixture(params=["unoptimised", "optimised"])
def each_tier(request, monkeypatch):
    """Runs a test on both kinds of machine code. Left alone, only a long launch gets the optimised one."""
    monkeypatch.setattr(Build, "seconds_to_optimise", -1 if request.param == "optimised" else 1000)
