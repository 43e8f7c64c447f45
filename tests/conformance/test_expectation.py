"""`di.Out(array, expect=function)`"""

import pickle

import numpy as np
import pytest

import dualimpl as di

AXPY = di.Kernel(
    """kernel void axpy(global const float *x_ptr, global float *y, float a, int2 shift) {
        int i = get_global_id(0); y[i] += a * x_ptr[i] + shift.y; }""",
    "axpy",
)


def check(expect):
    x, y = np.float32([1, 2]), np.float32([10, 20])
    report = AXPY.check(2, None, x, di.InOut(y, expect), 2, (0, 5), device=False)
    assert (x.tolist(), y.tolist()) == ([1, 2], [10, 20])
    return report


def in_place(y, /, x_ptr, *, a, unrelated=5):
    x_ptr *= a
    y += x_ptr + unrelated
    return y


@pytest.mark.parametrize("function", [lambda shift, a, x, y: y + a * x + shift[1], in_place])
def test_the_function_gets_the_arguments_that_it_names(function):
    report = check(function)
    assert report.ok
    assert report.outputs["reference"]["y"].tolist() == [17, 29]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, w: x, "takes 'w', but the kernel's parameters are x, y, a, shift"),
        (lambda x: None, "must return the values"),
        (lambda x: x[:1], r"has shape \(2,\)"),
    ],
)
def test_a_function_that_does_not_fit_is_an_error(function, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        check(function)


def test_a_report_can_be_sent_from_a_worker():
    report = check(lambda x: x)
    assert str(report) == str(pickle.loads(pickle.dumps(report)))


@pytest.mark.parametrize(
    ("atol", "error", "message"), [(-1, ValueError, "negative"), (np.ones(4), TypeError, "single numbers")]
)
def test_a_bad_tolerance_is_named(atol, error, message):
    kernel = di.Kernel("kernel void k(global float *y) { y[get_global_id(0)] = 1; }", "k")
    with pytest.raises(error, match=f"'y': .*{message}"):
        kernel.check(4, None, di.Out(np.empty(4, "f4"), expect=1, atol=atol), device=False)


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_is_reported_without_a_warning():
    kernel = di.Kernel("kernel void k(global float *y) { y[get_global_id(0)] = as_float(0x7f800001); }", "k")
    report = kernel.check(4, None, di.Out(np.empty(4, "f4"), expect=np.ones(4), rtol=1e-3), device=False)
    assert "y[0] is nan, expected 1" in str(report)
