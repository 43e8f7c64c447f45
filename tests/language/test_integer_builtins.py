"""The integer and relational builtins, against Python's unbounded integers."""

import itertools

import numpy as np
import pytest

SHAPES = list(zip(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], [16, 3, 8, 2, 4, 16, 3, 2], strict=True))


def definitions(dtype):
    least, most, bits = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), dtype.itemsize * 8
    unsigned = f"u{dtype.itemsize}"

    def saturated(x):
        return min(max(x, least), most)

    def raw(x):
        return x % (1 << bits)

    table = {
        "abs(a)": (unsigned, lambda a, b, c: abs(a)),
        "abs_diff(a, b)": (unsigned, lambda a, b, c: abs(a - b)),
        "add_sat(a, b)": (dtype, lambda a, b, c: saturated(a + b)),
        "sub_sat(a, b)": (dtype, lambda a, b, c: saturated(a - b)),
        "hadd(a, b)": (dtype, lambda a, b, c: (a + b) >> 1),
        "rhadd(a, b)": (dtype, lambda a, b, c: (a + b + 1) >> 1),
        "clamp(a, min(b, c), max(b, c))": (dtype, lambda a, b, c: sorted([a, b, c])[1]),
        "clz(a)": (dtype, lambda a, b, c: bits - raw(a).bit_length()),
        "ctz(a)": (dtype, lambda a, b, c: (a & -a).bit_length() - 1 if a else bits),
        "popcount(a)": (dtype, lambda a, b, c: raw(a).bit_count()),
        "mul_hi(a, b)": (dtype, lambda a, b, c: a * b >> bits),
        "mad_hi(a, b, c)": (dtype, lambda a, b, c: (a * b >> bits) + c),
        "mad_sat(a, b, c)": (dtype, lambda a, b, c: saturated(a * b + c)),
        "rotate(a, b)": (dtype, lambda a, b, c: raw(a) << b % bits | raw(a) >> (bits - b % bits)),
        "bitselect(a, b, c)": (dtype, lambda a, b, c: a & ~c | b & c),
    }
    if bits < 64:
        wide = f"{dtype.kind}{2 * dtype.itemsize}"
        table["upsample(a, abs(b))"] = (wide, lambda a, b, c: a << bits | abs(b))
    if bits == 32:
        table["mul24(a >> 8, b >> 8)"] = (dtype, lambda a, b, c: (a >> 8) * (b >> 8))
        table["mad24(a >> 8, b >> 8, c)"] = (dtype, lambda a, b, c: (a >> 8) * (b >> 8) + c)
    return table


@pytest.mark.parametrize(("code", "lanes"), [*SHAPES, *((code, 1) for code, _ in SHAPES)])
def test_integer_builtins(evaluate, edge_values, code, lanes):
    dtype = np.dtype(code)
    rows = list(itertools.product(edge_values(dtype).tolist(), repeat=3))
    table = definitions(dtype)
    top_bit = 1 << (8 * dtype.itemsize - 1)
    table["select(a, b, c)"] = (dtype, lambda a, b, c: b if (c & top_bit if lanes > 1 else c) else a)
    results = evaluate(
        {text: kind for text, (kind, _) in table.items()},
        *np.array(rows, dtype).T,
        lanes=lanes,
        options="-cl-std=CL2.0",
    )
    for text, (kind, definition) in table.items():
        expected = np.array([definition(*row) % (1 << 64) for row in rows], np.uint64).astype(kind)
        np.testing.assert_array_equal(results[text], expected, text)


def test_a_scalar_beside_a_vector_stands_for_every_lane(evaluate):
    a = np.arange(-4, 4, dtype=np.int32)
    results = evaluate(dict.fromkeys(["min(a, 1)", "max(a, -1)", "clamp(a, -2, 2)"], "i4"), a, lanes=4)
    np.testing.assert_array_equal(list(results.values()), [a.clip(None, 1), a.clip(-1), a.clip(-2, 2)])


@pytest.mark.parametrize(("code", "lanes"), [("i1", 1), ("i2", 3), ("i8", 4)])
def test_any_and_all_read_the_top_bits(evaluate, code, lanes):
    a = np.array(list(itertools.product([-2, 0, 1], repeat=lanes)), code)
    results = evaluate({"(T)any(a)": code, "(T)all(a)": code}, a.ravel(), lanes=lanes)
    np.testing.assert_array_equal(results["(T)any(a)"][::lanes], (a < 0).any(axis=1))
    np.testing.assert_array_equal(results["(T)all(a)"][::lanes], (a < 0).all(axis=1))


@pytest.mark.parametrize(("code", "lanes"), [("u1", 16), ("f4", 4), ("i8", 8)])
def test_shuffles_use_only_the_low_bits_of_the_mask(evaluate, code, lanes):
    a, b = np.arange(8 * lanes).astype(code).reshape(2, 4, lanes)
    mask = np.random.default_rng(0).integers(0, 256, a.shape).astype(f"u{code[1]}")
    expected = {
        "shuffle(a, c)": np.take_along_axis(a, mask % lanes, 1),
        "shuffle(a.lo, c)": np.take_along_axis(a, mask % (lanes // 2), 1),
        "shuffle2(a, b, c)": np.take_along_axis(np.hstack([a, b]), mask % (2 * lanes), 1),
    }
    results = evaluate(dict.fromkeys(expected, code), a.ravel(), b.ravel(), mask.ravel(), lanes=lanes)
    for text, values in expected.items():
        np.testing.assert_array_equal(results[text], values.ravel(), text)
