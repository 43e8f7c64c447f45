"""A computed value: the steps that made it, and how its inputs differ from the reference's."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance.explain import dependence, influence, ranking, repairs
from dualimpl.conformance.explain.conclusions import Conclusions

X = np.random.default_rng(0).normal(size=(4, 12)).astype(np.float32)
TAPS, BIAS = np.float32([[1, 2], [3, 5]]), np.float32([0.5])
FILTER = """kernel void k(global float *x, global float *taps, global float *bias, global float *y) {
    int at = get_global_id(0);
    float sum = *bias;
    for (int i = 0; i < 2; i++) for (int j = 0; j < 2; j++) {
        float pixel = x[i * 12 + at + j];
        sum += pixel * taps[i * 2 + j];
    }
    y[at] = sum;
}"""
SUM = """kernel void k(global const float *x, global float *y) {
    local float part[12];
    int lane = get_local_id(0);
    part[lane] = x[get_global_id(0)];
    for (int live = 6; live > 0; live /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < live) part[lane] += part[lane + live];
    }
    if (!lane) y[get_group_id(0)] = part[0];
}"""


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    for module in (dependence, influence):
        monkeypatch.setattr(module, "_SECONDS", 600)


@pytest.fixture(autouse=True)
def no_mutants(monkeypatch):
    """A mutant that mends the kernel would replace most of these remarks."""
    for module in (repairs, ranking):
        monkeypatch.setattr(module, "_MOST_RUNS", 0)


def filtered(right, wrong):
    def reference(x, taps, bias):
        return bias + sum(x[i, j : j + 8] * taps[i, j] for i in range(2) for j in range(2))

    assert right in FILTER
    y = di.Out(np.empty(8, np.float32), reference, atol=1e-5)
    return di.Kernel(FILTER.replace(right, wrong), "k").check(8, None, X, TAPS, BIAS, y, device=False)


def summed(expect):
    return di.Kernel(SUM, "k").check(
        48, 12, X, di.Out(np.empty(4, np.float32), expect, atol=1e-5), device=False
    )


def test_inputs_that_a_reduction_drops_are_named_with_a_function_or_without():
    report = summed(lambda x: x.sum(1))
    assert "the reference uses x[0, 2::3], which never reached y[0]" in str(report)
    last = report.mismatches[-1]
    assert last.sources == [("x", (3, n)) for n in range(12) if n % 3 != 2]
    assert (last.missing, last.extra) == ([("x", (3, n)) for n in (2, 5, 8, 11)], [])
    assert report.as_json()["differences"][0]["first"]["missing"][0] == ["x", [0, 2]]

    report = summed(X.sum(1))
    assert "its work-group read x[0, 2::3], which never reached an output" in str(report)
    assert "that got as far as <source>:7" in str(report)
    assert report.mismatches[0].missing == []


@pytest.mark.parametrize(
    ("right", "wrong", "remark", "line"),
    [
        ("at + j", "at + 2 * j", "the kernel used x[0:2, 2], which the reference does not", 5),
        ("i * 2 + j", "j * 2 + i", "the kernel uses taps[0, 1] where the reference uses taps[1, 0]", 6),
    ],
)
def test_a_remark_points_at_the_faulty_line(right, wrong, remark, line):
    report = filtered(right, wrong)
    assert remark in str(report)
    *_, last = Conclusions(report.mismatches[0].flow)
    assert [position.line for _, position in last.places] == [line]
    assert f'class="line error" id="line-0-{line}"' in report.html()


def test_a_fault_that_touches_every_input_blames_none_of_them():
    report = filtered("= sum;", "= 2 * sum;")
    assert list(Conclusions(report.mismatches[0].flow)) == []
    assert "made from x[0:2, 0:2], taps[:, :], bias[0]" in str(report)


def test_an_input_that_moves_the_results_apart_is_named_but_its_line_is_not():
    """The fault could as well be in what multiplies it."""
    (conclusion,) = Conclusions(filtered("= *bias", "= -*bias").mismatches[0].flow)
    assert "a change of bias[0] moves the kernel's result and the reference's apart" in conclusion.text
    assert not conclusion.places


def test_a_missing_clamp_blames_no_input():
    source = """kernel void k(global float *x, global float *w, global float *y) {
        float sum = 0;
        for (int i = 0; i < 4; i++) sum += x[i] * w[i];
        *y = fmax(sum, 0);
    }"""
    x, w = np.float32([3, -1, 2, -3.5]), np.float32([2, -1, 1, 0.5])
    y = di.Out(BIAS.copy(), lambda x, w: np.clip(x @ w, 0, 6), atol=1e-5)
    report = di.Kernel(source, "k").check(1, None, x, w, y, device=False)
    assert list(Conclusions(report.mismatches[0].flow)) == []


def test_a_right_factor_is_not_blamed_for_a_wrong_one():
    source = """kernel void k(global float *x, global float *gain, global float *bias, global float *y) {
        float mean = 0;
        for (int j = 0; j < 96; j++) mean += x[j] / 90;
        float scaled = (x[0] - mean) * *gain;
        *y = scaled + *bias;
    }"""
    y = di.Out(BIAS.copy(), lambda x, gain, bias: (x[0] - x.mean()) * gain + bias, atol=1e-5)
    report = di.Kernel(source, "k").check(1, None, np.arange(96, dtype="f4"), BIAS * 3, BIAS, y, device=False)
    assert "gain" not in "".join(one.text for one in Conclusions(report.mismatches[0].flow))


@pytest.mark.parametrize(
    ("second_loop", "remark"),
    [
        ("for (int i = 0; i < 8; i++) b += x[i] * x[i];", "x[0:8], but not x[8:12], reached it"),
        ("for (int i = 0; i < 12; i++) b += 2 * x[i] * x[i];", None),
    ],
)
def test_a_second_pass_that_stops_early_is_named(second_loop, remark):
    source = f"""kernel void k(global float *x, global float *y) {{
        float a = 0, b = 0;
        for (int i = 0; i < 12; i++) a += x[i];
        {second_loop}
        *y = a + b;
    }}"""
    y = di.Out(BIAS.copy(), lambda x: x.sum() + x @ x, atol=1e-5)
    report = di.Kernel(source, "k").check(1, None, X[0], y, device=False)
    places = [place for one in Conclusions(report.mismatches[0].flow) for place in one.places]
    assert [(words[: len(remark)], at.line) for words, at in places] == ([(remark, 4)] if remark else [])


def test_a_wrong_order_is_found_among_many_inputs_with_repeated_weights():
    source = """kernel void k(global int *w, global float *x, global float *y) {
        float sum = 0;
        for (int i = 0; i < 48; i++) {
            float value = x[i ^ 1];
            sum += w[i] * value;
        }
        *y = sum;
    }"""
    w = np.int32([*range(1, 9), *[20, 30] * 20])
    y = di.Out(BIAS.copy(), lambda w, x: w @ x, atol=1e-3)
    report = di.Kernel(source, "k").check(1, None, w, X.ravel(), y, device=False)
    assert (("x", (0,)), ("x", (1,))) in report.mismatches[0].flow.influence.swaps


@pytest.mark.parametrize(
    ("step", "kinds"), [("top = fmax(top, x[i])", ["unbeaten_start"]), ("top += fmax(x[i], 0)", [])]
)
def test_a_maximum_that_starts_at_zero_is_suspicious_and_a_clamp_is_not(step, kinds):
    source = f"""kernel void k(global float *x, global float *y) {{
        float top = 0;
        for (int i = 0; i < 12; i++) {step};
        *y = top;
    }}"""
    report = di.Kernel(source, "k").check(1, None, X[0] - 9, di.Out(BIAS.copy(), 1), device=False)
    assert [one.kind for one in report.mismatches[0].flow.slice.suspicions] == kinds


def test_only_the_wrong_lane_of_a_vector_maximum_need_stay_at_zero():
    source = """kernel void k(global const int2 *x, global int2 *y) {
        int2 top = 0;
        for (int i = 0; i < 2; i++) top = max(top, x[i]);
        *y = top;
    }"""
    x = np.int32([[3, -5], [4, -2]])
    report = di.Kernel(source, "k").check(1, None, x, di.Out(x[0] * 0, x.max(0)), device=False)
    assert [one.kind for one in report.mismatches[0].flow.slice.suspicions] == ["unbeaten_start"]


@pytest.mark.parametrize(
    ("right", "wrong", "remark", "lines"),
    [
        ("scales[i / 100]", "scales[i % 4]", "may mix up scales[:]: it is right when they are all equal", []),
        (
            "rsqrt(*spread + 1)",
            "1 / (sqrt(*spread) + 1)",
            "a factor is wrong, and spread[0] goes into it",
            [7],
        ),
    ],
)
def test_a_long_sum_names_its_mixed_up_scales_or_its_wrong_factor(right, wrong, remark, lines):
    source = """kernel void k(global float *x, global float *scales, global float *spread, global float *y) {
        float sum = 0;
        for (int i = 0; i < 400; i++) {
            float scale = scales[i / 100];
            sum += x[i] * scale;
        }
        float norm = rsqrt(*spread + 1);
        *y = sum * norm;
    }""".replace(right, wrong)
    x, scales = np.linspace(0, 1, 400, dtype="f4"), np.float32([1, 2, 3, 5])
    y = di.Out(BIAS.copy(), lambda x, scales, spread: x @ scales.repeat(100) / np.sqrt(spread + 1), rtol=1e-4)
    report = di.Kernel(source, "k").check(1, None, x, scales, BIAS, y, device=False)
    (conclusion,) = Conclusions(report.mismatches[0].flow)
    assert remark in conclusion.text
    assert [position.line for _, position in conclusion.places] == lines


def test_elements_that_two_groups_both_add_are_named():
    source = """kernel void k(global int *x, global int *y) {
        for (int i = get_global_id(0); i < 40; i += get_local_size(0))
            atomic_add(y, x[i]);
    }"""
    y = di.InOut(np.zeros(1, np.int32), lambda x: x.sum())
    report = di.Kernel(source, "k").check(16, 8, np.arange(40, dtype=np.int32), y, device=False)
    assert "it read x[8:40] more often than x[0] at <source>:3" in str(report)


def test_an_operator_has_a_reference_to_perturb():
    job = di.check(di.conv1x1, np.ones((1, 3, 2, 2), "f4"), np.ones((2, 3), "f4"), device=False).job
    output = job.operand("output")
    found = dependence.compare_inputs(job, output, (0, 1, 0, 1), {}, {})
    x, weights = output.reference.inputs
    assert found.missing == [*((x, (0, c, 0, 1)) for c in range(3)), *((weights, (1, c)) for c in range(3))]


@pytest.mark.parametrize(
    ("x", "expect", "ignore", "lines"),
    [
        ([1, -1], None, (), [2]),
        ([1, -1], [2, 2], (), [2]),
        ([1, -1], None, ["non_finite"], []),
        ([1, -1], [2, np.nan], (), []),
        ([1, np.nan], None, (), []),
    ],
)
def test_a_nan_that_the_kernel_made_is_a_warning_unless_it_is_expected(x, expect, ignore, lines):
    source = """kernel void k(global const float *x, global float *y) {
        float root = sqrt(x[get_global_id(0)]);
        y[get_global_id(0)] = root + 1;
    }"""
    y = di.Out(np.empty(2, np.float32), expect)
    report = di.Kernel(source, "k").check(2, None, np.float32(x), y, ignore=ignore, device=False)
    assert [(one.kind, one.line) for one in report.findings] == [("non_finite", line) for line in lines]


def test_arrays_without_axes_are_explained_too():
    kernel = di.Kernel(
        "kernel void k(global float *x, global float *z, global float *y) { *y = *x - *z; }", "k"
    )
    x, z, y = (np.array(value, np.float32) for value in (3, 4, 0))
    report = kernel.check(1, None, x, z, di.Out(y, lambda x, z: x + z), device=False)
    assert "a change of z moves the kernel's result and the reference's apart" in str(report)


def test_elements_that_fall_in_other_bins_are_not_called_left_out():
    source = """kernel void k(global int *x, global int *bins) {
        atomic_add(bins + x[get_global_id(0)], 2);
    }"""
    bins = di.InOut(np.zeros(4, np.int32), lambda x: np.bincount(x.clip(0, 3), minlength=4))
    report = di.Kernel(source, "k").check(32, 32, np.arange(32, dtype=np.int32) % 4, bins, device=False)
    assert not report.ok
    assert report.mismatches[0].missing == []


PADDED = """kernel void k(global const float *x, global const float *w, global float *y) {
    int i = get_global_id(0);
    y[i] = (i ? x[i - 1] : 0) * w[0] + x[i] * w[1] * (i >= FIRST ? 2 : 1);
}"""


def padded(first_wrong, factor=1):
    y = di.Out(np.empty(12, np.float32), lambda x, w: (np.r_[0, x[:-1] * w[0]] + x * w[1]) * factor)
    return di.Kernel(PADDED, "k", f"-DFIRST={first_wrong}").check(12, None, X[0], TAPS[1], y, device=False)


def test_a_weight_that_meets_zero_padding_is_not_called_extra():
    first = padded(0).mismatches[0]
    assert ("w", (0,)) in first.sources
    assert (first.index, first.extra) == ((0,), [])


def test_elements_that_are_only_rounded_come_last():
    indices = [one.index for one in padded(10, factor=1 + 1e-6).mismatches]
    assert indices[:3] == [(10,), (11,), (0,)]
