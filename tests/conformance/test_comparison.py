"""What is compared with what, by which rule, and what the report concludes."""

import re
from dataclasses import replace

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance import Bench
from dualimpl.conformance.compare import Allowance, Tolerance, differing
from dualimpl.conformance.threeway import check_job

LARGEST = np.finfo(np.float32).max
HIT = np.dtype([("distance", "f4"), ("id", "i4")])
TWO = di.Kernel("kernel void k(global int *out, global int *out_ptr) { *out = -99; *out_ptr = 2; }", "k")
COPY = di.Kernel(
    "kernel void k(global float *x, global float *y, float a, int shift) {"
    "  int i = get_global_id(0); y[i] = a == 1 ? x[i + shift] : x[i] * a; }",
    "k",
)


def out(expect=None):
    return di.Out(np.zeros(1, np.int32), expect)


def scaled(x, factor, expect, shift=0, **tolerance):
    y = di.Out(np.zeros(len(expect), np.float32), expect, **tolerance)
    return COPY.check(len(expect), None, np.float32(x), y, factor, shift, device=False)


def test_outputs_with_one_short_name_are_both_compared():
    report = TWO.check(1, None, out(2), out(2), device=False)
    assert [(mismatch.argument, mismatch.actual) for mismatch in report.mismatches] == [("out", -99)]
    assert list(report.outputs["sim"]) == ["out", "out_ptr"]


def test_the_headline_says_what_was_compared_with_what(device):
    def headline(*outs, device):
        return TWO.check(1, None, *outs, device=device).headline()

    assert headline(out(-99), out(2), device=True) == "ok (reference, sim and cl agree)"
    assert headline(out(), out(), device=True) == "ok (sim and cl agree, with no expected value)"
    assert headline(out(), out(2), device=False) == (
        "ok (out: not compared, with no expected value; out_ptr: reference and sim agree)"
    )
    assert re.fullmatch("in out, 1 of 1 .*; in out_ptr, 1 of 1 .*", headline(out(0), out(0), device=False))


@pytest.mark.parametrize(
    ("simulated", "on_device", "wrong"),
    [
        ([LARGEST, 1, 2, 3], [LARGEST, 5001, 2, 3], [1]),
        ([LARGEST] * 9 + [1], [LARGEST] * 9 + [1.01], [9]),
        ([1e9, 0, 0], [1e9, 0, 1], [2]),
        ([1e6, 2e6, 3e6, 0.1], [1e6 + 0.25, 2e6, 3e6, 0.3], []),  # the last is a sum whose terms cancel
        ([np.nan, np.inf, 1], [-np.nan, np.inf, np.nan], [2]),
    ],
)
def test_an_outlier_does_not_widen_the_allowance(simulated, on_device, wrong):
    mask = differing(np.float32(on_device), np.float32(simulated), Allowance.ROUNDING)
    assert np.flatnonzero(mask).tolist() == wrong


@pytest.mark.parametrize("rule", [Allowance.ROUNDING, Tolerance(1e-5, 10)])
def test_the_integers_in_a_struct_are_exact(rule):
    expected = np.array([(1e6, 1), (1e6, 2)], HIT)
    actual = np.array([(1e6 + 0.125, 1), (1e6, 3)], HIT)
    assert differing(actual, expected, rule).tolist() == [False, True]


def test_a_reference_of_another_type_fails_though_the_bits_agree():
    job = TWO.check(1, None, out(-99), out(2), device=False).job
    other = replace(job.operands[1], expected=np.int32([2]).view(np.float32), tolerance=None)
    report = check_job(replace(job, operands=[other]), Bench.find(False))
    assert not report.ok
    assert "the reference gives float32 of shape (1,), but the kernel's out_ptr is int32" in str(report)


@pytest.mark.parametrize("offset", [0, 1e-7])
def test_rounding_is_called_so_with_a_tolerance_that_passes(offset):
    x = np.arange(100)
    report = scaled(x, 1 / 9, x / 9 + offset)
    advice = re.fullmatch("The differences look like rounding: (.*) would pass.", report.verdict)[1]
    assert ("atol" in advice) == bool(offset)
    assert scaled(x, 1 / 9, x / 9 + offset, **eval(f"dict({advice})")).ok


def test_a_report_on_floats_gives_the_rule_and_the_largest_errors():
    report = scaled([1, 2], 2, [2, 4 + 3 * 2.0**-21], rtol=1e-3)
    assert report.ok
    assert (
        "y on sim against reference, within rtol=0.001: "
        "largest error 1.4e-06 absolute, 3.6e-07 relative, 3 ulp" in str(report)
    )
    assert "1 differ by a NaN or an infinity" in str(scaled([1, np.nan], 2, [2, 4]))


def test_an_expected_zero_has_no_relative_error():
    assert "largest error 6 absolute, 0.5 relative, 4.2e+06 ulp" in str(scaled([3, 1], 2, [0, 4]))
    assert "largest error 6 absolute, where 0 is expected" in str(scaled([3, 1], 2, [0, 2]))


@pytest.mark.parametrize(
    ("report", "verdict"),
    [
        (lambda: scaled([1, 2], 2, [2, 4.1]), "fault is in the kernel"),
        (lambda: scaled([1, 2], 2, [2, 4.001]), "rounding in a long sum, or a small fault"),
        (lambda: scaled([0], -2, [0]), "signs of zeros"),
        (lambda: scaled(np.arange(4) + 1e7, 1, np.arange(3) + 1e7, shift=1), "fault is in the kernel"),
    ],
)
def test_other_differences_are_not_called_rounding(report, verdict):
    assert verdict in report().verdict
