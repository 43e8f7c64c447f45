"""What all wrong elements have in common."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance.explain.patterns import common_error

X = np.random.default_rng(0).normal(size=600).astype(np.float32)
N = np.arange(1, 601, dtype=np.int32)


@pytest.mark.parametrize(
    ("actual", "expected", "text"),
    [
        (X / 3, X, "0.33333 times its expected value"),
        (X * -1e6, X, "-1e+06 times its expected value"),
        (X + 0.25, X, "its expected value plus 0.25"),
        (N - (1 << 20), N, "its expected value minus 1048576"),
        (2 * N, N, "2 times its expected value"),
        (2 * N + (N == 7), N, ""),
        (X[:2] / 3, X[:2], ""),
        (X * 0 + 6, X * 0 + 2, ""),
        (X * 0, X, ""),
        (X * 0 + 1e-38, X, ""),
        (X * 1.000001, X, ""),
        (X * 0, X + 500_000, ""),
        (X * np.nan, X, ""),
        (X / 1000 + 2000, X / 1000 + 1000, ""),
    ],
)
def test_a_ratio_or_an_offset_is_named_only_if_it_is_clear(actual, expected, text):
    assert common_error(actual, expected) == text


@pytest.mark.parametrize("has_exception", [False, True])
def test_a_claim_holds_for_every_wrong_element(has_exception):
    source = """kernel void k(global const float *x, global const uchar *mask, global float *y) {
        y[get_global_id(0)] = x[get_global_id(0)] * 2; }"""
    mask = (N % 2).astype(np.uint8)
    expected = X * np.where(mask, 2, 8)
    expected[2] += has_exception
    y = di.Out(np.empty_like(X), expected, rtol=1e-5)
    text = str(di.Kernel(source, "k").check(600, None, X, mask, y, device=False))
    assert ("each wrong element is 0.25 times its expected value" in text) != has_exception
    assert ("elements are wrong only where mask is 0 at the same index" in text) != has_exception
