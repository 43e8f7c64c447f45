"""Kernel.check: who disagrees with whom, and the story of each wrong element."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies

import dualimpl as di
from dualimpl.conformance import Bench
from dualimpl.profiles import SIMULATOR

BLOCKS = di.Kernel(Path(__file__).parents[3] / "examples" / "blocks.cl", "blocks")
X = np.arange(10, 18, dtype=np.int32)


def kernel(body, element="int"):
    head = f"__kernel void k(__global {element} *src, __global {element} *dst) {{"
    return di.Kernel(f"{head}\n  int i = get_global_id(0);\n  {body}\n}}", "k")


def check(body, expect=X, device=False, **options):
    return kernel(body).check(8, None, X, di.Out(np.zeros_like(X), expect), device=device, **options)


def test_a_misplaced_element_is_traced_to_its_line():
    x = np.arange(6, dtype=np.int32).reshape(6, 1, 1, 1)
    out = di.Out(np.zeros((1, 1, 2, 3), np.int32), x.reshape(1, 1, 2, 3))
    report = BLOCKS.check((3, 2, 1), None, x, out, 1, 1, 2, 3, device=False)
    assert not report.ok
    assert not report.findings
    assert [mismatch.index for mismatch in report.mismatches] == [(0, 0, 1, n) for n in range(3)]
    first = report.mismatches[0]
    assert (first.backend, first.argument, first.expected, first.actual) == ("sim", "output", 3, 2)
    assert (first.global_id, first.line, first.reads) == ((0, 1, 0), 13, [("input", (2, 0, 0, 0))])
    assert first.expected_at == ("input", (3, 0, 0, 0))
    for text in ("3 of 6 elements differ", "the value 3 is at input[3, 0, 0, 0]", "blocks.cl:10: source = 2"):
        assert text in str(report)
    assert json.loads(json.dumps(report.as_json()))["mismatches"][0]["reads"] == [["input", [2, 0, 0, 0]]]
    with pytest.raises(AssertionError, match="source = 2"):
        report.assert_ok()


def test_a_variable_that_matches_by_chance_is_no_suspect():
    source = """__kernel void k(__global const int *src, __global int *dst, int rows) {
        const int row = get_global_id(0), column = get_global_id(1), from = row * rows + column;
        dst[column * rows + row] = src[from];
    }"""
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    report = di.Kernel(source, "k").check((2, 3), None, x, di.Out(x.T.copy(), x.T), 2, device=False)
    assert [(one.step.name, one.wanted) for one in report.mismatches[0].suspects] == [("from", 3)]


def test_a_wrong_store_address_is_blamed_on_the_store():
    body = "int from = i, to = i * 3 % 8; dst[to] = src[from];"
    (suspect,) = check(body).mismatches[0].suspects
    assert suspect.remark == "to = 1, where 3 would put this value where it belongs"


def test_an_unwritten_element_says_where_its_value_went():
    assert "work-item (0) read that, but wrote dst[1]" in str(check("dst[i | 1] = src[i];"))


def test_a_sum_that_equals_an_input_by_chance_has_no_place():
    first = check("dst[i] = src[i] + 1;", X + 2).mismatches[0]
    assert (first.source, first.expected_at) == (None, None)


@pytest.mark.parametrize(
    "body",
    [
        "dst[i] = src[0] + src[1] + src[2] + src[3];",
        "int sum = 0; for (int k = 0; k < 4; k++) sum += src[k]; dst[i] = sum & 1;",
        "dst[i] = src[i + 2] * 5;",
    ],
)
def test_a_computed_value_that_equals_one_that_was_read_is_not_called_moved(body):
    x = np.int32([8, 3, 0, -3])
    report = kernel(body).check(1, None, x, di.Out(x[:1].copy(), 3), device=False)
    (mismatch,) = report.mismatches
    assert mismatch.actual in x
    assert (mismatch.source, mismatch.expected_at, mismatch.suspects) == (None, None, [])


def test_a_computed_byte_is_not_found_by_chance_in_a_large_input():
    x = np.arange(1 << 18).astype(np.uint8) & 1
    report = kernel("dst[i] = src[i] ^ 1;", "uchar").check(
        64, None, x, di.Out(x[:64].copy(), x[:64]), device=False
    )
    assert [mismatch for mismatch in report.mismatches if mismatch.source or mismatch.expected_at] == []


def test_an_unwritten_element_of_a_computed_output_has_no_place():
    (mismatch,) = check("if (i) dst[i] = src[i] + 1;", X + 1).mismatches
    assert (mismatch.written, mismatch.expected_at) == (False, None)


def test_a_computed_value_lists_the_reads_and_guesses_no_source():
    report = check("dst[i] = src[i] * 100 + src[i / 2] + src[0];", X * 101)
    mismatch = report.mismatches[6]
    assert mismatch.reads == [("src", (6,)), ("src", (3,)), ("src", (0,))]
    assert (mismatch.source, mismatch.expected_at, mismatch.suspects) == (None, None, [])
    assert "made from src[0::3]" in str(mismatch)


def test_a_long_list_of_reads_says_that_it_is_cut():
    x = np.ones(5000, np.int32)
    summing = kernel("int sum = 0; for (int k = 1; k < 5000; k++) sum += src[k]; dst[0] = sum;")
    report = summing.check(1, None, x, di.Out(x[:1].copy(), 5000), device=False)
    (mismatch,) = report.mismatches
    assert "it read, last of all, src[904:5000]" in mismatch.text(with_flow=False)
    assert mismatch.sources == [("src", (n,)) for n in range(1, 5000)]


def test_a_value_that_passed_through_local_memory_is_found():
    body = "__local int t[8]; t[i] = src[i]; barrier(CLK_LOCAL_MEM_FENCE); dst[i] = t[i ^ 1];"
    first = check(body).mismatches[0]
    assert (first.source.element, first.expected_at) == (("src", (1,)), ("src", (0,)))


def test_an_unwritten_element_is_wrong_even_if_the_array_held_the_answer():
    dst = X.copy()
    report = kernel("if (i != 5) dst[i] = src[i];").check(
        8, None, X, di.Out(dst, X), ignore="unwritten_output", device=False
    )
    assert "dst[5] was never written, expected 15" in str(report)
    assert report.mismatches[0].global_id is None


def test_one_wrong_element_is_found_among_millions():
    x = np.arange(5_000_000, dtype=np.int32)
    report = kernel("dst[i] = src[i - (i == 4999998)];").check(
        x.size, None, x, di.Out(x.copy(), x), device=False
    )
    (mismatch,) = report.mismatches
    assert (mismatch.global_id, mismatch.reads) == ((4999998,), [("src", (4999997,))])


def test_the_arrays_are_left_alone_and_an_inout_starts_with_its_contents():
    y = X.copy()
    report = kernel("dst[i] += src[i];").check(8, None, X, di.InOut(y, 2 * X))
    assert report.ok
    assert np.array_equal(y, X)
    assert np.array_equal(report.outputs["sim"]["dst"], 2 * X)


@pytest.mark.parametrize(
    ("actual", "expect", "tolerance", "ok"),
    [
        (-0.0, 0.0, {}, False),
        (-0.0, 0.0, {"atol": 0}, True),
        (0.1, 0.1, {}, True),
        (1.001, 1, {"rtol": 1e-2}, True),
        (1.001, 1, {"rtol": 1e-4}, False),
        (np.nan, np.nan, {"rtol": 0}, True),
        (np.nan, 1, {"atol": 1e30}, False),
        (1, np.inf, {"rtol": 1}, False),
    ],
)
def test_comparison(actual, expect, tolerance, ok):
    x = np.full(2, actual, np.float32)
    out = di.Out(np.zeros_like(x), expect, **tolerance)
    assert kernel("dst[i] = src[i];", "float").check(2, None, x, out, device=False).ok is ok


@pytest.mark.parametrize(
    ("expect", "reason"), [(X[:4], "has shape"), (X + 0.5, "never equal"), ("a", "numbers")]
)
def test_an_expectation_that_cannot_be_met_is_an_error(expect, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        check("dst[i] = src[i];", expect)


def test_both_executors_against_the_reference_means_logic(device):
    report = check("dst[i] = src[7 - i];", device=True)
    assert {mismatch.backend for mismatch in report.mismatches} == {"sim", "cl"}
    assert "kernel's logic" in report.verdict
    assert device.name in str(report)


@dataclass
class FakeDevice:
    """Copies src to dst, but for one element."""

    name = "fake"
    profile = SIMULATOR
    work_group_size = 4
    launches: tuple = ()

    def run(self, launches, memory, seconds):
        self.launches = launches
        memory[1][:] = memory[0]
        memory[1][12] ^= 1
        return ""


@pytest.fixture
def fake(monkeypatch):
    device = FakeDevice()
    monkeypatch.setattr(Bench, "find", lambda wanted: Bench(device, process=device))
    return device


@pytest.mark.parametrize("expect", [X, None])
def test_the_device_alone_means_the_driver(fake, expect):
    report = check("dst[i] = src[i];", expect, device=True)
    assert [(m.backend, m.index, m.global_id) for m in report.mismatches] == [("cl", (3,), (3,))]
    assert "driver" in report.verdict
    assert fake.launches[0].args == report.job.launches[0].args
    assert fake.launches[0].local_size == (4,)


@pytest.mark.parametrize("body", ["dst[i] = src[i + 1];", "dst[i] = src[i] / (i - 3);"])
@pytest.mark.parametrize("ignore", [(), ("out_of_bounds", "division_by_zero")])
def test_a_harmful_launch_is_not_sent_to_the_device(fake, body, ignore):
    report = check(body, device=True, ignore=ignore)
    assert not fake.launches
    assert "cl" not in report.backends
    assert "could crash or hang" in report.skipped["cl"]


def test_a_missing_device_is_said_or_refused(monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "99")
    report = check("dst[i] = src[i];", device=None)
    assert report.ok
    assert "cl was skipped: PYOPENCL_CTX=99 names no device" in str(report)
    with pytest.raises(di.DeviceError):
        check("dst[i] = src[i];", device=True)


def test_fuzz_finds_the_smallest_case():
    copy = kernel("dst[i] = src[min(i, 20)];")

    def case(n, first):
        x = np.arange(first, first + n, dtype=np.int32)
        return copy.check(n, None, x, di.Out(np.empty_like(x), x), device=False)

    search = di.fuzz(case, n=range(1, 200), first=strategies.integers(0, 99))
    assert search.snippet == "case(n=22, first=0)"
    assert [mismatch.index for mismatch in search.report.mismatches] == [(21,)]
    assert di.fuzz(case, n=range(1, 22), first=[0]).ok


def test_an_operator_report_names_what_ran(device):
    report = di.check(di.batch_to_space, np.arange(12.0).reshape(6, 1, 2, 1), (2, 3), target="gpu")
    assert (report.ok, report.backends, report.target) == (True, ["reference", "sim", "cl"], "gpu")
    assert "local size" in str(report)


def test_a_report_says_where_ptx_did_not_run():
    x, weights = np.ones((1, 16, 2, 2), np.float16), np.ones((8, 16), np.float16)
    assert "twin on sim" in str(di.check(di.conv1x1, x, weights, target="nvidia", device=False))
    assert "twin" not in str(di.check(di.conv1x1, x, weights, target="cpu", device=False))
