"""convert_T and the half forms of vload and vstore, against exact arithmetic."""

import ctypes
import math
from fractions import Fraction

import llvmlite.binding as llvm
import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.compile.builtins import SUPPORT_IR

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
MODES = ["", "_rte", "_rtz", "_rtp", "_rtn"]
ROUNDERS = {"_rte": round, "_rtz": math.trunc, "_rtp": math.ceil, "_rtn": math.floor}

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in cast")


def to_integer(value, code, mode):
    least, most = int(np.iinfo(code).min), int(np.iinfo(code).max)
    whole = 0 if math.isnan(value) else value if math.isinf(value) else ROUNDERS[mode or "_rtz"](value)
    return min(max(whole, least), most)


def to_float(value, code, mode):
    if not math.isfinite(value) or value == 0:
        return value
    info = np.finfo(code)
    exponent = abs(value).bit_length() if isinstance(value, int) else math.frexp(value)[1]
    ulp = Fraction(2) ** (max(exponent - 1, info.minexp) - info.nmant)
    result = ROUNDERS[mode or "_rte"](Fraction(value) / ulp) * ulp
    if abs(result) > float(info.max):
        stays_finite = mode in ("_rtz", "_rtn" if value > 0 else "_rtp")
        result = float(info.max) if stays_finite else math.inf
    return math.copysign(result, value)


def awkward_values(code, edge_values):
    """Edge values, and those around the ends of each type's range and precision."""
    ends = [
        (1 << bits) + nudge for bits in (7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64) for nudge in (-1, 0, 1, 3)
    ]
    ends += [65519, 65520, (1 << 60) + (1 << 36) + 1]
    if code[0] == "f":
        ends += [127.5, 255.5, 2.0**-25, 3 * 2.0**-25, 1e-40, 1 + 2.0**-11, 1 + 2.0**-11 + 2.0**-40]
        return np.append(edge_values(code), np.array([*ends, *(-end for end in ends)], float).astype(code))
    fitting = [v for end in ends for v in (end, -end) if np.iinfo(code).min <= v <= np.iinfo(code).max]
    return np.append(edge_values(code), np.array(fitting, code))


def assert_same(actual, expected, text):
    expected = np.array(expected, actual.dtype)
    np.testing.assert_array_equal(actual, expected, text)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), text


@pytest.mark.parametrize(
    ("source", "lanes"),
    [*((code, 1) for code in TYPES), ("u1", 16), ("i4", 3), ("u8", 2), ("f4", 4), ("f8", 2)],
)
def test_conversions_round_and_saturate(evaluate, edge_values, c_name, source, lanes):
    a = awkward_values(source, edge_values)
    expected = {}
    for target in TYPES:
        name = f"convert_{c_name(target, lanes)}"
        for mode in MODES if "f" in source + target else ["", "_rtp"]:
            if target[0] == "f":
                expected[f"{name}{mode}(a)"] = target, [to_float(x, target, mode) for x in a.tolist()]
                continue
            saturated = [to_integer(x, target, mode) for x in a.tolist()]
            expected[f"{name}_sat{mode}(a)"] = target, saturated
            expected[f"{name}{mode}(a)"] = target, saturated if source[0] == "f" else a.astype(target)
    results = evaluate({text: target for text, (target, _) in expected.items()}, a, lanes=lanes)
    for text, (_, values) in expected.items():
        assert_same(results[text], values, text)


@pytest.mark.parametrize(("source", "lanes"), [("f4", ""), ("f4", 3), ("f8", ""), ("f8", 4)])
def test_vstore_half_rounds_once(edge_values, c_name, source, lanes):
    a = np.resize(awkward_values(source, edge_values), 156)
    value = f"vload{lanes}(i, a)" if lanes else "a[i]"
    stores = (
        f"vstore_half{lanes}{mode}({value}, i, out + {row * len(a)});" for row, mode in enumerate(MODES)
    )
    text = f"""kernel void k(global {c_name(source)} *a, global half *out) {{
        size_t i = get_global_id(0); {" ".join(stores)} }}"""
    out = np.zeros((len(MODES), len(a)), "f2")
    di.Kernel(text, "k").simulate((len(a) // (lanes or 1),), None, a, di.Out(out))
    for row, mode in zip(out, MODES, strict=True):
        assert_same(row, [to_float(x, "f2", mode) for x in a.tolist()], mode)


def test_vload_half_widens_every_half():
    text = """kernel void k(global half *a, global float8 *out) {
        out[get_global_id(0)] = vload_half8(get_global_id(0), a); }"""
    a, out = np.arange(1 << 16).astype("u2").view("f2"), np.zeros(1 << 16, "f4")
    di.Kernel(text, "k").simulate((len(a) // 8,), None, a, out)
    assert_same(out, a.astype("f4"), "vload_half8")


def test_the_software_conversions_for_processors_without_half():
    wrappers = """
    define float @widen(i16 %bits) {
      %x = bitcast i16 %bits to half
      %wide = call float @__extendhfsf2(half %x)
      ret float %wide
    }
    define i16 @narrow(float %wide) {
      %x = call half @__truncsfhf2(float %wide)
      %bits = bitcast half %x to i16
      ret i16 %bits
    }"""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    with llvm.create_mcjit_compiler(llvm.parse_assembly(SUPPORT_IR + wrappers), machine) as engine:
        widen = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_uint16)(engine.get_function_address("widen"))
        narrow = ctypes.CFUNCTYPE(ctypes.c_uint16, ctypes.c_float)(engine.get_function_address("narrow"))
        halves = np.arange(1 << 16).astype("u2").view("f2").astype("f4")
        assert_same(np.array([widen(bits) for bits in range(1 << 16)], "f4"), halves, "widen")
        finite = np.unique(halves[np.isfinite(halves)])
        ties = (finite[1:] + finite[:-1]) / 2
        floats = np.hstack([ties, np.nextafter(ties, 0), [65520, 1e30, -np.inf, np.nan]]).astype("f4")
        assert_same(np.array([narrow(x) for x in floats.tolist()], "u2").view("f2"), floats, "narrow")
