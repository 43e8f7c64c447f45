"""The math, common, relational and geometric builtins, against NumPy in its widest float."""

import math
from fractions import Fraction

import numpy as np
import pytest

WIDE = np.longdouble
PI = 4 * np.arctan(WIDE(1))
SHAPES = [("f2", 1), ("f4", 1), ("f8", 1), ("f2", 4), ("f4", 3), ("f8", 2)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def by_element(function, otherwise):
    def apply(*columns):
        results = otherwise(*columns).astype(WIDE)
        for place, row in enumerate(zip(*columns, strict=True)):
            try:
                results[place] = function(*map(float, row))
            except (ValueError, OverflowError, ZeroDivisionError):
                continue
        return results

    return apply


def undefined(*columns):
    return np.full(len(columns[0]), np.nan)


def sinpi(a):
    turn = np.fmod(abs(a), 2)
    half_turn = np.fmod(turn, 1)
    return np.copysign(1, a) * np.where(turn > 1, -1, 1) * np.sin(PI * np.minimum(half_turn, 1 - half_turn))


def cospi(a):
    turn = np.fmod(abs(a), 2)
    return np.sin(PI * (0.5 - np.minimum(turn, 2 - turn)))


def tgamma_poles(a):
    return np.where((a < 0) & (a == np.floor(a)), np.nan, np.copysign(np.inf, a))


def rootn(a, n):
    root = abs(a) ** (1 / n.astype(WIDE))
    return np.where(n % 2, np.copysign(root, a), np.where((a < 0) | (n == 0), np.nan, root))


def magnitude_pick(a, b, first, tie):
    return np.where(first(abs(a), abs(b)), a, np.where(first(abs(b), abs(a)), b, tie(a, b)))


# Each call with the error in ulps that the specification allows. At 0, the sign of a zero counts too.
MATH = {
    "acos(a)": (4, np.arccos),
    "acosh(a)": (4, np.arccosh),
    "acospi(a)": (5, lambda a: np.arccos(a) / PI),
    "asin(a)": (4, np.arcsin),
    "asinh(a)": (4, np.arcsinh),
    "asinpi(a)": (5, lambda a: np.arcsin(a) / PI),
    "atan(a)": (5, np.arctan),
    "atan2(a, b)": (6, np.arctan2),
    "atan2pi(a, b)": (6, lambda a, b: np.arctan2(a, b) / PI),
    "atanh(a)": (5, np.arctanh),
    "atanpi(a)": (5, lambda a: np.arctan(a) / PI),
    "cbrt(a)": (2, np.cbrt),
    "ceil(a)": (0, np.ceil),
    "copysign(a, b)": (0, np.copysign),
    "cos(a)": (4, np.cos),
    "cosh(a)": (4, np.cosh),
    "cospi(a)": (4, cospi),
    "degrees(a)": (2, lambda a: a * 180 / PI),
    "erf(a)": (16, by_element(math.erf, undefined)),
    "erfc(a)": (16, by_element(math.erfc, undefined)),
    "exp(a)": (3, np.exp),
    "exp2(a)": (3, np.exp2),
    "exp10(a)": (3, lambda a: 10**a),
    "expm1(a)": (3, np.expm1),
    "fabs(a)": (0, np.abs),
    "fdim(a, b)": (1, lambda a, b: np.where(a <= b, 0, a - b)),
    "floor(a)": (0, np.floor),
    "fmax(a, b)": (0.5, np.fmax),
    "fmin(a, b)": (0.5, np.fmin),
    "fmod(a, b)": (0, np.fmod),
    "fract(a, &w), w": (0, np.floor),
    "frexp(a, &n)": (0, lambda a: np.frexp(a)[0]),
    "hypot(a, b)": (4, np.hypot),
    "ldexp(a, c)": (0, np.ldexp),
    # The specification sets no bound, and Python's is inexact near the zeros.
    "lgamma(a) + (T)1": (1024, lambda a: by_element(math.lgamma, lambda a: np.full(len(a), np.inf))(a) + 1),
    "log(a)": (3, np.log),
    "log10(a)": (3, np.log10),
    "log1p(a)": (2, np.log1p),
    "log2(a)": (3, np.log2),
    "logb(a)": (0.5, lambda a: np.where(np.isfinite(a) & (a != 0), np.frexp(a)[1] - 1, np.log2(abs(a)))),
    "maxmag(a, b)": (0.5, lambda a, b: magnitude_pick(a, b, np.greater, np.fmax)),
    "minmag(a, b)": (0.5, lambda a, b: magnitude_pick(a, b, np.less, np.fmin)),
    "modf(a, &w)": (0, lambda a: np.modf(a)[0]),
    "modf(a, &w), w": (0, np.trunc),
    "pow(a, b)": (16, np.power),
    "pown(a, c)": (16, np.power),
    "powr(a, b)": (16, lambda a, b: np.where(np.isnan(b * np.log(a)), np.nan, abs(a) ** b)),
    "radians(a)": (2, lambda a: a * (PI / 180)),
    "remainder(a, b)": (0, by_element(math.remainder, undefined)),
    "remquo(a, b, &n)": (0, by_element(math.remainder, undefined)),
    "rint(a)": (0, np.rint),
    "rootn(a, c)": (16, rootn),
    "round(a)": (0, lambda a: np.copysign(np.trunc(abs(a)) + (np.modf(abs(a))[0] >= 0.5), a)),
    "rsqrt(a)": (2, lambda a: 1 / np.sqrt(a)),
    "sign(a)": (0, lambda a: np.where(np.isnan(a), 0, np.copysign(a != 0, a))),
    "sin(a)": (4, np.sin),
    "sincos(a, &w)": (4, np.sin),
    "sincos(a, &w), w": (4, np.cos),
    "sinh(a)": (4, np.sinh),
    "sinpi(a)": (4, sinpi),
    "sqrt(a)": (1, np.sqrt),
    "step(a, b)": (0, lambda a, b: np.where(b < a, 0, 1)),
    "tan(a)": (5, np.tan),
    "tanh(a)": (5, np.tanh),
    "tanpi(a)": (6, lambda a: sinpi(a) / cospi(a)),
    "tgamma(a)": (16, by_element(math.gamma, tgamma_poles)),
    "trunc(a)": (0, np.trunc),
}

RELATIONS = {
    "isequal(a, b)": np.equal,
    "isnotequal(a, b)": np.not_equal,
    "isgreater(a, b)": np.greater,
    "isgreaterequal(a, b)": np.greater_equal,
    "isless(a, b)": np.less,
    "islessequal(a, b)": np.less_equal,
    "islessgreater(a, b)": lambda a, b: (a < b) | (a > b),
    "isordered(a, b)": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "isunordered(a, b)": lambda a, b: np.isnan(a) | np.isnan(b),
    "isfinite(a)": lambda a, b: np.isfinite(a),
    "isinf(a)": lambda a, b: np.isinf(a),
    "isnan(a)": lambda a, b: np.isnan(a),
    "isnormal(a)": lambda a, b: np.isfinite(a) & (abs(a) >= np.finfo(a.dtype).tiny),
    "signbit(a)": lambda a, b: np.signbit(a),
}


def assert_within(actual, exact, ulps, text):
    nearest = np.asarray(exact).astype(actual.dtype)
    same = (actual == nearest) & ((np.signbit(actual) == np.signbit(nearest)) | (ulps > 0))
    ulp = np.spacing(np.minimum(abs(nearest), np.finfo(actual.dtype).max / 2)).astype(WIDE)
    close = (abs(actual.astype(WIDE) - exact) <= ulps * ulp) & (ulps > 0)
    wrong = np.flatnonzero(~(same | close | (np.isnan(actual) & np.isnan(nearest))))
    assert not wrong.size, f"{text} in row {wrong[0]} is {actual[wrong[0]]!r}, not {nearest[wrong[0]]!r}"


@pytest.fixture
def pairs(edge_values):
    def make(code):
        random = np.random.default_rng(0)
        edges = np.meshgrid(edge_values(code), edge_values(code))
        usual = random.standard_normal((2, 300)) * 4.0 ** random.integers(-2, 3, (2, 300))
        return [np.append(edge, more.astype(code)) for edge, more in zip(edges, usual, strict=True)]

    return make


@pytest.mark.parametrize(("code", "lanes"), SHAPES)
def test_math_is_within_the_specified_error(evaluate, pairs, code, lanes):
    a, b = pairs(code)
    c = np.resize(np.array([0, 1, 2, 3, -1, -2, -3, 7, 40, -150, 2**31 - 1, -(2**31)], np.int32), len(a))
    results = evaluate(dict.fromkeys(MATH, code), a, b, c, lanes=lanes)
    for text, (ulps, definition) in MATH.items():
        if text.startswith("rootn") and code == "f8" and np.finfo(WIDE).bits == 64:
            continue  # the definition needs a wider float than this platform has
        second = [b.astype(WIDE)] if ", b" in text else [c] if ", c" in text else []
        assert_within(results[text], definition(a.astype(WIDE), *second), ulps, text)


@pytest.mark.parametrize(("code", "lanes"), SHAPES)
def test_builtins_that_take_a_float_apart(evaluate, pairs, code, lanes):
    a, b = pairs(code)
    ordinary = np.isfinite(a) & (a != 0)
    pole = np.isnan(a) | ((a <= 0) & (a == np.floor(a)))
    quotient = by_element(
        lambda x, y: abs(round(Fraction(x) / Fraction(y))) % 128, lambda x, y: np.zeros_like(x)
    )(a, b)
    below_one = np.nextafter(np.ones_like(a), np.zeros_like(a))
    exact = {
        "frexp(a, &n), n": np.where(ordinary, np.frexp(a)[1], 0),
        "ilogb(a)": np.where(ordinary, np.frexp(a)[1] - 1, np.where(a == 0, -(2**31), 2**31 - 1)),
        "lgamma_r(a, &n), n": np.where(pole, 0, np.where((a < 0) & (np.floor(a) % 2 == 1), -1, 1)),
        "remquo(a, b, &n), n": np.where((a < 0) == (b < 0), quotient, -quotient),
    }
    floats = {
        "fract(a, &w)": np.where(np.isinf(a) | (a == 0), np.copysign(0, a), np.minimum(a % 1, below_one)),
        "nextafter(a, b)": np.where(a == b, b, np.nextafter(a, b)),
    }
    results = evaluate(dict.fromkeys(exact, "i4") | dict.fromkeys(floats, code), a, b, lanes=lanes)
    for text, expected in exact.items():
        np.testing.assert_array_equal(results[text], expected, text)
    for text, expected in floats.items():
        assert_within(results[text], expected, 0, text)


@pytest.mark.parametrize(("code", "lanes"), SHAPES)
def test_relations_give_one_for_a_scalar_and_all_bits_for_a_lane(evaluate, pairs, code, lanes):
    a, b = pairs(code)
    results = evaluate(dict.fromkeys(RELATIONS, f"i{code[1]}" if lanes > 1 else "i4"), a, b, lanes=lanes)
    for text, definition in RELATIONS.items():
        np.testing.assert_array_equal(results[text], definition(a, b) * (-1 if lanes > 1 else 1), text)


@pytest.mark.parametrize(("code", "lanes"), [("f2", 8), ("f4", 1), ("f4", 16), ("f8", 3)])
def test_common_functions(evaluate, c_name, code, lanes):
    a, b, c = np.random.default_rng(1).integers(-16, 17, (3, 96)).astype(code) / 4
    scalar = f"({c_name(code)})"
    t = np.clip((a + 1) / 2, 0, 1)
    expected = {
        "mad(a, b, c)": a * b + c,
        "min(a, b)": np.minimum(a, b),
        f"max(a, {scalar}1)": np.maximum(a, 1),
        f"clamp(a, {scalar}-1, {scalar}2)": a.clip(-1, 2),
        "mix(a, b, c)": a + (b - a) * c,
        f"mix(a, b, {scalar}0.25f)": 0.75 * a + 0.25 * b,
        f"step({scalar}1, a)": a >= 1,
        f"smoothstep({scalar}-1, {scalar}1, a)": t * t * (3 - 2 * t),
        "ldexp(a, 3)": a * 8,
        "select(a, b, isless(c, (T)0))": np.where(c < 0, b, a),
        "bitselect(a, b, (T)-0.0f)": np.copysign(a, b),
    }
    results = evaluate(dict.fromkeys(expected, code), a, b, c, lanes=lanes)
    for text, values in expected.items():
        np.testing.assert_array_equal(results[text], values, text)


@pytest.mark.parametrize("code", ["f2", "f4", "f8"])
def test_fma_rounds_once(evaluate, code):
    eps = np.finfo(code).eps
    a, b, c = np.array([[1 + 4 * eps], [1 - 4 * eps], [-1]], code)
    assert evaluate({"fma(a, b, c)": code}, a, b, c)["fma(a, b, c)"] == -16 * WIDE(eps) ** 2


@pytest.mark.parametrize("prefix", ["native_", "half_"])
def test_quick_forms_are_as_exact_as_the_full_ones(evaluate, prefix):
    a, b = np.random.default_rng(2).uniform(0.1, 4, (2, 64)).astype("f4")
    names = ["cos", "exp", "exp2", "exp10", "log", "log2", "log10", "rsqrt", "sin", "sqrt", "tan"]
    twins = {f"{prefix}{call}": call for call in [*(f"{name}(a)" for name in names), "powr(a, b)"]}
    twins |= {f"{prefix}divide(a, b)": "a / b", f"{prefix}recip(a)": "1 / a"}
    results = evaluate(dict.fromkeys([*twins, *twins.values(), "nan(as_uint2(a))"], "f4"), a, b, lanes=2)
    for quick, full in twins.items():
        np.testing.assert_array_equal(results[quick], results[full], quick)
    assert np.isnan(results["nan(as_uint2(a))"]).all()


@pytest.mark.parametrize(("code", "lanes"), [("f2", 2), ("f4", 1), ("f4", 3), ("f4", 4), ("f8", 3)])
def test_geometry(evaluate, code, lanes):
    a, b = np.random.default_rng(3).integers(1, 9, (2, 20, lanes)) * np.array([1, -1, 1, 1])[:lanes]
    norm = np.linalg.norm(a, axis=1, keepdims=True)
    expected = {
        "(T)dot(a, b)": (a * b).sum(axis=1, keepdims=True),
        "(T)length(a)": norm,
        "(T)distance(a, b)": np.linalg.norm(a - b, axis=1, keepdims=True),
        "normalize(a)": a / norm,
    }
    if code == "f4":
        expected |= {"(T)fast_length(a)": norm, "fast_normalize(a)": a / norm}
    if lanes >= 3:
        expected["cross(a, b)"] = np.pad(np.cross(a[:, :3], b[:, :3]), [(0, 0), (0, lanes - 3)])
    columns = (x.astype(code).ravel() for x in (a, b))
    results = evaluate(dict.fromkeys(expected, code), *columns, lanes=lanes)
    for text, values in expected.items():
        assert_within(results[text], np.broadcast_to(values, a.shape).ravel(), 2, text)


@pytest.mark.parametrize("code", ["f4", "f8"])
def test_geometry_survives_extremes(evaluate, code):
    huge, tiny = 2.0 ** (np.finfo(code).maxexp - 4), float(np.finfo(code).smallest_subnormal)
    a = np.array([3 * huge, 4 * huge, 3 * tiny, 4 * tiny, 0, 0, -np.inf, 1, np.nan, 1], code)
    results = evaluate({"(T)length(a)": code, "normalize(a)": code}, a, lanes=2)
    assert_within(
        results["(T)length(a)"][::2], np.array([5 * huge, 5 * tiny, 0, np.inf, np.nan]), 0, "length"
    )
    unit = np.array([0.6, 0.8, 0.6, 0.8, 0, 0, -1, 0, np.nan, np.nan])
    assert_within(results["normalize(a)"], unit, 1, "normalize")
