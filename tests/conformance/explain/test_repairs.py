"""Faults that are located by trying small changes of the kernel."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance.explain import ranking, repairs, samples

X = np.random.default_rng(0).integers(1, 200, (4, 2, 3)).astype(np.int32)
WANTED = np.sqrt(((X & 15) ** 2).sum(2))
NORMS = """kernel void k(global const int *x, global float *y) {
    int item = get_global_id(0), sum = 0;
    for (int row = 0; row < 2; row++) {
        sum = 0;
        for (int i = 0; i < 3; i++) {
            int low = x[item * 6 + row * 3 + i] & 15;
            sum += low * low;
        }
        float norm = sqrt((float)sum);
        y[item * 2 + row] = norm;
    }
}"""
ROWS = np.random.default_rng(1).normal(size=(12, 4)).astype(np.float32)
LAYER = """float squash(float v, float gain) { return tanh(0.37f * v) * gain; }
kernel void k(global const float *x, global float *y, float bias, float gain) {
    int row = get_global_id(0), count = 1;
    float sum = 0, last = 0;
    for (int i = 0; i < 4; i++) {
        float value = x[row * 4 + i];
        if (value > 0) {
            sum += value - last;
            count++; }
        last = value; }
    sum += bias;
    float mean = fmin(sum / count, 0.8f);
    float4 all = vload4(row, x) * gain;
    float spread = (all.x + 0.5f) * all.y - 0.5f;
    y[row] = squash(mean, gain) + squash(spread, 3);
}"""
SHARED = """kernel void k(global const float *x, global float *y, float offset) {
    local float part[4];
    int lane = get_local_id(0);
    float value = x[get_global_id(0)];
    part[lane] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    float mean = (part[0] + part[1] + part[2] + part[3]) / 4;
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = exp(value - mean) + offset;
}"""


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    monkeypatch.setattr(repairs, "_SECONDS", 600)
    monkeypatch.setattr(ranking, "_MOST_RUNS", 0)


def checked(source, wanted=WANTED):
    y = di.Out(np.empty((4, 2), np.float32), wanted, rtol=1e-5)
    return di.Kernel(source, "k").check(4, 2, X, y, device=False)


def repairs_of(report):
    return [(one.text, one.position.line) for one in report.mismatches[0].flow.repairs]


def planted(source, replacements, size, local_size, *scalars):
    """The report on a faulty copy of a kernel, which is expected to give what the kernel does."""
    right = np.empty(size, np.float32)
    di.Kernel(source, "k").simulate(size, local_size, ROWS, right, *scalars)
    for old, new in replacements.items():
        assert old in source
        source = source.replace(old, new)
    y = di.Out(np.empty_like(right), right, rtol=1e-5, atol=1e-6)
    return di.Kernel(source, "k").check(size, local_size, ROWS, y, *scalars, device=False)


@pytest.mark.parametrize(
    ("right", "wrong", "remark"),
    [
        ("& 15", "& 7", "with 7 changed to 15 at <source>:6"),
        ("sqrt(", "(", "with sum changed to sqrt(sum) at <source>:9"),
        (
            "  sum = 0;",
            "",
            "sum = 0 moved to the top of the loop on line 3, from its place at <source>:2",
        ),
        ("low * low", "low * row", "with row changed to low at <source>:7"),
        ("item * 6", "get_local_id(0) * 6", "with get_local_id(0) changed to item at <source>:6"),
    ],
)
def test_the_change_that_mends_the_kernel_is_named(right, wrong, remark):
    source = NORMS.replace(right, wrong)
    assert remark in str(checked(source))


@pytest.mark.parametrize(
    ("replacements", "remark", "line"),
    [
        ({"tanh(": "sin("}, "sin(0.37 * v) changed to tanh(0.37 * v)", 1),
        ({"0.37f": "0.73f"}, "0.73 changed to 0.37", 1),
        ({" * gain; }": "; }"}, "tanh(0.37 * v) changed to tanh(0.37 * v) * gain", 1),
        ({"value - last": "value + last"}, "value + last changed to value - last", 8),
        ({"sum / count": "count / sum"}, "count / sum changed to sum / count", 12),
        (
            {"squash(mean, gain)": "squash(gain, mean)"},
            "gain changed to mean, and mean changed to gain",
            15,
        ),
        ({"value > 0": "value < 0"}, "value < 0 changed to value > 0", 7),
        ({"count++; }": "} count++;"}, "count assigned only if line 8 has just run, by the statement", 9),
        (
            {"last = value; }": "last = value;", "sum += bias;": "sum += bias; }"},
            "sum assigned only in the last iteration of the loop on line 5, by the statement",
            11,
        ),
        (
            {"last = value; }": "}", "+ i];": "+ i]; last = value;"},
            "last changed to last as it was before its last assignment",
            8,
        ),
        ({"fmin(sum / count, 0.8f)": "sum / count"}, "sum / count changed to min(sum / count, 0.8)", 12),
        (
            {"sum += bias;": "", "0.8f)": "0.8f) + bias"},
            "fmin(sum / count, 0.8) + bias changed to fmin((sum + bias) / count, 0.8)",
            12,
        ),
        ({"x) * gain": "x)"}, "vload4(row, x) changed to vload4(row, x) * gain", 13),
        ({"* all.y": "* all.z"}, "all.z changed to all.y", 14),
        (
            {"(all.x + 0.5f) * all.y - 0.5f": "all.x * all.y"},
            "all.x * all.y changed to (all.x + 0.5) * all.y - 0.5",
            14,
        ),
    ],
)
def test_each_kind_of_change(replacements, remark, line):
    report = planted(LAYER, replacements, 12, None, 1.3, 1.7)
    assert (f"with {remark}", line) in repairs_of(report)[:3]


def test_a_variable_is_at_hand_after_a_barrier_even_if_the_kernel_never_reads_it_there():
    report = planted(SHARED, {"value - mean": "value"}, 48, 4, 2.0)
    assert "with value changed to value - mean at <source>:9" in str(report)


def test_one_fault_in_several_places():
    source = """kernel void k(global const float *x, global float *y) {
        int row = get_global_id(0);
        float a = sqrt(fabs(x[4 * row]) + 0.25f);
        float b = cos(x[4 * row + 1] + 0.25f);
        y[row] = a * b;
    }"""
    report = planted(source, {"0.25f": "0.75f"}, 12, None)
    assert "with 0.75 changed to 0.25, and likewise in 1 more place, at <source>:3" in str(report)


@pytest.mark.parametrize("rows", [2, 1], ids=["mends only some", "mends one"])
def test_a_change_that_spoils_right_elements_is_not_named(rows):
    wanted = WANTED.copy()
    wanted[:rows, 0] *= 2
    report = checked(NORMS, wanted)
    assert not report.ok
    assert report.mismatches[0].flow.repairs == []


@pytest.mark.parametrize(("is_function", "found"), [(True, ["with x[i] changed to abs(x[i])"]), (False, [])])
def test_a_single_element_counts_only_if_other_inputs_confirm_it(is_function, found):
    source = """kernel void k(global const float *x, global float *y) {
        for (int i = 0; i < 48; i++) *y += x[i];
    }"""
    y = di.InOut(np.zeros(1, "f4"), (lambda x: abs(x).sum()) if is_function else abs(ROWS).sum(), rtol=1e-5)
    report = di.Kernel(source, "k").check(1, None, ROWS, y, device=False)
    assert [one.text for one in report.mismatches[0].flow.repairs] == found


def test_a_change_that_works_only_because_an_input_is_uniform_is_not_named():
    """Multiplying the short's sum afterwards would do, as long as all weights are 30."""
    source = """kernel void k(global const char *w, global const char *x, global int *y) {
        short sum = 0;
        for (int i = 0; i < 64; i++) sum += w[i] * x[64 * get_global_id(0) + i];
        y[get_global_id(0)] = sum;
    }"""
    w, x = np.full(64, 30, np.int8), np.random.default_rng(0).integers(50, 100, (12, 64), np.int8)
    y = di.Out(np.empty(12, np.int32), lambda w, x: x.astype(int) @ w)
    assert di.Kernel(source, "k").check(12, None, w, x, y, device=False).mismatches[0].flow.repairs == []


def test_a_kernel_with_a_sampler():
    source = """kernel void k(read_only image2d_t image, global float4 *y) {
        const sampler_t linear = CLK_FILTER_LINEAR | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_NORMALIZED_COORDS_FALSE;
        float2 at = (float2)(get_global_id(0), 0);
        y[get_global_id(0)] = read_imagef(image, linear, at);
    }"""
    y = di.Out(np.empty_like(ROWS), ROWS, atol=1e-5)
    report = di.Kernel(source, "k").check(12, None, di.Image(ROWS[None]), y, device=False)
    assert "with at changed to at + 0.5 at <source>:4" in str(report)


def test_a_change_may_mend_a_finding_too():
    report = checked(NORMS.replace("row * 3 + i", "row * 3 + i + 1"))
    assert [one.kind for one in report.findings] == ["out_of_bounds"]
    assert [one.position.line for one in report.mismatches[0].flow.repairs] == [6]


def test_a_missing_rounding_term():
    source = """kernel void k(global const int *x, global int *y) {
        int wide = x[get_global_id(0)] * 77;
        y[get_global_id(0)] = wide >> 10;
    }"""
    report = di.Kernel(source, "k").check(24, None, X, di.Out(X * 0, X * 77 + 512 >> 10), device=False)
    assert "with wide changed to wide + 512 at <source>:3" in str(report)


def test_a_shift_s_count_is_spelled_as_the_source_has_it():
    source = """kernel void k(global const int *x, global int *y, int count) {
        y[get_global_id(0)] = x[get_global_id(0)] >> count;
    }"""
    report = di.Kernel(source, "k").check(24, None, X, di.Out(X * 0, X >> 2), 3, device=False)
    changes = [text for text, _ in repairs_of(report)]
    assert "with count changed to count - 1" in changes
    assert "31" not in "".join(changes)


def test_arithmetic_in_half():
    source = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    kernel void k(global const half *x, global half *y) {
        y[get_global_id(0)] = x[get_global_id(0)] + 1.5h;
    }"""
    x = ROWS.astype(np.float16)
    report = di.Kernel(source, "k").check(48, None, x, di.Out(x * 0, x - 1.5), device=False)
    assert "+ 1.5 changed to x[get_global_id(0)] - 1.5 at <source>:3" in str(report)


def test_a_window_that_is_shifted_in_the_wrong_order():
    source = """kernel void k(global const float *x, global float *y) {
        float a = 0, b = 0, c = 0;
        for (int i = 0; i < 4; i++) {
            a = b; b = c; c = x[4 * get_global_id(0) + i];
        }
        y[get_global_id(0)] = a + 3 * b + 7 * c;
    }"""
    report = planted(source, {"a = b; b = c; c": "c", "+ i];": "+ i]; b = c; a = b;"}, 12, None)
    assert "with c and b read before being assigned at <source>:4" in str(report)


def test_a_partial_result_in_place_of_the_whole():
    report = planted(SHARED, {"(part[0] + part[1] + part[2] + part[3])": "value"}, 48, 4, 2.0)
    assert "with value changed to work_group_reduce_add(value) at <source>:7" in str(report)


def test_a_sum_that_is_not_reset_between_two_passes():
    source = """kernel void k(global const float *x, global float *y) {
        float sum = 0;
        for (int i = 0; i < 4; i++) sum += x[4 * get_global_id(0) + i];
        float root = cbrt(sum); sum = 0;
        for (int i = 0; i < 4; i++) sum += fabs(x[4 * get_global_id(0) + i]);
        y[get_global_id(0)] = sum * root;
    }"""
    report = planted(source, {"); sum = 0;": ");"}, 12, None)
    assert "with sum = 0 from line 2 repeated before the loop at <source>:5" in str(report)


def test_a_change_that_only_avoids_the_fault_is_not_named():
    """The lanes' maxima are never merged. If all took the same element for theirs, that would not matter."""
    source = """kernel void k(global const float *x, global float *y) {
        int row = get_group_id(0), lane = get_local_id(0);
        float top = fmax(x[4 * row + 2 * lane], x[4 * row + 2 * lane + 1]);
        float sum = exp(x[4 * row + 2 * lane] - top) + exp(x[4 * row + 2 * lane + 1] - top);
        sum = work_group_reduce_add(sum);
        if (!lane) y[row] = log(sum) + top;
    }"""
    y = di.Out(np.empty(12, np.float32), lambda x: np.logaddexp.reduce(x, 1), rtol=1e-5)
    report = di.Kernel(source, "k", "-cl-std=CL2.0").check(24, 2, ROWS * 4, y, device=False)
    assert not report.ok
    assert report.mismatches[0].flow.repairs == []


def test_two_statements_in_the_wrong_order():
    """The sum has no older value, so a mutant that reads one must not get it from an earlier run."""
    source = """kernel void k(global const float *x, global float *y) {
        int n = 4 * get_global_id(0);
        float sum = x[n];
        sum *= x[n + 1]; sum += x[n + 2];
        y[n / 4] = sum;
    }"""
    report = planted(source, {"*= x[n + 1]; sum += x[n + 2]": "+= x[n + 2]; sum *= x[n + 1]"}, 12, None)
    first = report.mismatches[0].flow.repairs[0]
    assert (first.position.line, "sum + x[n + 2] changed to sum" in first.text) == (4, True)


@pytest.mark.parametrize(
    ("body", "replacements", "remark"),
    [
        (
            "float4 v = vload4(i, x); y[i] = rsqrt(dot(v, v) / (n * 4) + 1);",
            {"(n * 4)": "n"},
            "n changed to n * 4",
        ),
        (
            "y[i] = 0; for (int j = 0; j < (i + n - 1) / n; j++) y[i] += x[i + j];",
            {"(i + n - 1) / n": "i / n"},
            "i / n changed to (i + n - 1) / n",
        ),
        (
            "int top = INT_MIN; for (int j = 0; j < 2; j++) top = max(top, (int)(x[4 * i + j] * 1e6f));"
            " y[i] = top;",
            {"INT_MIN": "0"},
            "0 changed to -2147483648",
        ),
        (
            "float mean = x[i + 1], d = x[i] - mean; mean += d / n; y[i] = d * (x[i] - mean);",
            {"d * (x[i] - mean)": "d * d"},
            "d changed to x[i] - mean",
        ),
        (
            "typedef struct { float a, b; } P; global const P *p = (global P *)x; y[i] = p[i].a * p->b;",
            {"* p->b": "+ p->b"},
            "p[i].a + p->b changed to p[i].a * p->b",
        ),
    ],
    ids=["vector width", "rounding up", "least integer", "stale variable", "members"],
)
def test_slips_with_counts_and_variables(body, replacements, remark):
    source = f"""kernel void k(global const float *x, global float *y, int n) {{
        int i = get_global_id(0); {body} }}"""
    assert repairs_of(planted(source, replacements, 12, None, 5)) == [(f"with {remark}", 2)]


WINDOW = """kernel void k(global const float *x, global float *y, int size) {
    int i = get_global_id(0), left = i * i % 7, right = 8 + i * 5 % 3;
    float sum = 0;
    for (int j = left; j < right; j++) sum += x[i + j];
    int count = (right - left) * (1 + i % 2);
    y[i] = sum / count;
}"""


def test_a_count_that_is_beyond_a_small_change():
    report = planted(WINDOW, {"(right - left) * (1 + i % 2)": "size"}, 24, None, 19)
    assert repairs_of(report) == [("y[0] needs count = 8, but gets 19", 5)]


def test_a_count_that_fits_only_some_elements_is_not_named():
    source = WINDOW.replace("sum / count", "sum / count + (i > 20) * cbrt(x[i])")
    changes = {"(right - left) * (1 + i % 2)": "size", " + (i > 20) * cbrt(x[i])": ""}
    assert repairs_of(planted(source, changes, 24, None, 19)) == []


def test_a_change_that_cuts_the_faulty_line_off_is_in_doubt():
    source = """kernel void k(global const float *x, global float *y) {
        local float tops[2], places[2];
        int lane = get_local_id(0), row = get_group_id(0);
        tops[lane] = -9;
        for (int i = lane; i < 4; i += 2)
            if (x[4 * row + i] > tops[lane]) { tops[lane] = x[4 * row + i]; places[lane] = i; }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!lane && tops[1] > tops[0])
            places[0] = 7;
        if (!lane) y[row] = places[0];
    }"""
    y = di.Out(np.empty(12, np.float32), lambda x: x.argmax(1))
    text = str(di.Kernel(source, "k").check(24, 2, ROWS, y, device=False))
    assert "may only avoid the fault\n    the kernel then never makes the assignment at <source>:9" in text


def test_a_change_that_has_each_work_item_do_all_the_work_is_in_doubt():
    source = """kernel void k(global const float *x, global float *y) {
        int lane = get_local_id(0), row = get_group_id(0);
        float top = -INFINITY, sum = 0;
        for (int i = lane; i < 64; i += 8) top = fmax(top, x[64 * row + i]);
        for (int i = lane; i < 64; i += 8) sum += exp(x[64 * row + i] - top);
        sum = work_group_reduce_add(sum);
        if (!lane) y[row] = log(sum) + top;
    }"""
    x = np.random.default_rng(0).normal(size=(12, 64)).astype(np.float32)
    x[:, :8] -= 3  # so that a lane which starts late still finds the maximum
    y = di.Out(np.empty(12, np.float32), lambda x: np.log(np.exp(x).sum(1)), rtol=1e-5)
    report = di.Kernel(source, "k", "-cl-std=CL2.0").check(96, 8, x, y, device=False)
    assert "may only avoid the fault: the kernel then does" in str(report)


def test_a_change_that_spoils_another_output_is_not_named():
    source = """kernel void k(global const float *x, global float *y, global float *z) {
        float v = x[get_global_id(0)] * 3;
        y[get_global_id(0)] = v;
        z[get_global_id(0)] = v;
    }"""
    y, z = di.Out(ROWS * 0, ROWS * 6), di.Out(ROWS * 0, ROWS * 3)
    report = di.Kernel(source, "k").check(48, None, ROWS, y, z, device=False)
    assert repairs_of(report) == [("with v changed to v * 2", 3)]


def test_a_reference_that_returns_no_numbers_for_other_inputs():
    source = "kernel void k(global const float *x, global float *y) { *y = *x * 3; }"
    y = di.Out(np.empty(1, np.float32), lambda x: x[0, :1] if np.array_equal(x, ROWS) else None)
    assert "y[0] is" in str(di.Kernel(source, "k").check(1, None, ROWS, y, device=False))


def test_a_long_kernel_gets_no_mutants(monkeypatch):
    monkeypatch.setattr(samples, "_MOST_INSTRUCTIONS", 10)
    assert repairs_of(checked(NORMS.replace("& 15", "& 7"))) == []


def test_a_reference_of_another_type_confirms_a_change_on_other_inputs():
    source = "kernel void k(global const float *x, global float *y) { *y = *x * 4; }"
    y = di.Out(np.empty(1, np.float32), lambda x: 2.0 * x[0, :1].astype(np.float64))
    assert repairs_of(di.Kernel(source, "k").check(1, None, ROWS, y, device=False)) == [
        ("with 4 changed to 2", 1)
    ]


def test_one_error_does_not_count_twice_if_the_inputs_cannot_change():
    source = "kernel void k(global const int *x, global int *y) { *y = *x + 2; }"
    y = di.Out(np.empty(1, np.int32), lambda x: x * x)
    assert repairs_of(di.Kernel(source, "k").check(1, None, np.int32([3]), y, device=False)) == []


def test_the_start_of_a_sum_is_not_blamed_for_a_term_that_is_missing():
    source = """kernel void k(global const float *x, global float *y) {
        int i = get_global_id(0), sum = 0;
        sum += (int)(x[i] * 99) + i * i * i % 7;
        y[i] = sum * 0.37f;
    }"""
    assert repairs_of(planted(source, {" + i * i * i % 7": ""}, 48, None)) == []


def test_a_count_in_a_loop_is_shown_as_it_was_for_the_element():
    source = """kernel void k(global const float *x, global float *y) {
        for (int i = 0; i < 12 && get_global_id(0) == 0; i++) {
            int count = 5 + i * i % 7;
            y[i] = x[i] / count;
        } }"""
    report = planted(source, {"5 + i * i % 7": "2 + i"}, 12, None)
    assert repairs_of(report) == [("y[0] needs count = 5, but gets 2", 3)]


def test_a_number_that_fits_only_these_inputs_gives_way_or_is_in_doubt():
    """Only the first row is above 0, so another literal can make up for its one variance."""
    source = """kernel void k(global const float *x, global const float *variance, global float *y) {
        int i = get_global_id(0);
        y[i] = fmax(x[i] / (sqrt(variance[i / 12]) + 0.01f), 0); }"""
    x, variance = np.abs(ROWS.T) * np.float32([[1], [-1], [-1], [-1]]), np.float32([0.1, 0.2, 0.4, 0.8])

    def report(scale):
        y = di.Out(np.empty((4, 12), np.float32), lambda x, variance: scale(variance) * x.clip(0), rtol=1e-4)
        return di.Kernel(source, "k").check(48, None, x.copy(), variance, y, device=False)

    ((text, _),) = repairs_of(report(lambda v: (v[:, None] + 0.01) ** -0.5))
    assert text.endswith("changed to sqrt(variance[i / 12] + 0.01)")
    assert "still wrong on other inputs" in str(report(lambda v: np.sinh(v[:, None] + 1)))


MACROS = """#define MEMBER(v, m) v.m
#define SQUARE(v) ((v) * (v))  // of any type
#define SPAN (b - a + \\
    x[i + 2])
#define TWICE(v) 2 * v
"""
WITH_MACROS = """kernel void k(global const float *x, global float *y) {
    int i = get_global_id(0);
    float a = x[i], b = MEMBER(vload2(i, x), y);
    y[i] = TWICE(b) * SQUARE(a - b) + SPAN * SPAN; }"""


@pytest.mark.parametrize(
    ("replacements", "name", "line"),
    [({"((v) * (v))": "v * v"}, "SQUARE", 2), ({"(b - a": "b - a", "2])": "2]"}, "SPAN", 3)],
)
def test_a_macro_that_lacks_parentheses(replacements, name, line):
    report = planted(MACROS + WITH_MACROS, replacements, 12, None)
    assert repairs_of(report) == [(f"with more parentheses in the macro {name}", line)]


def test_a_macro_in_a_header(tmp_path):
    header, path, right = tmp_path / "macros.h", tmp_path / "k.cl", np.empty(12, np.float32)
    di.Kernel(MACROS + WITH_MACROS, "k").simulate(12, None, ROWS, right)
    header.write_text(MACROS.replace("((v) * (v))", "v * v"))
    path.write_text('#include "macros.h"\n' + WITH_MACROS)
    report = di.Kernel(path, "k").check(12, None, ROWS, di.Out(right.copy(), right, rtol=1e-4), device=False)
    assert "in the macro SQUARE at macros.h:2\n      | #define SQUARE(v) v * v" in str(report)


def test_a_lane_goes_by_its_plain_name():
    source = """kernel void k(global const float *x, global float *y) {
        float2 v = vload2(get_global_id(0), x);
        float a = sin(v.x);
        y[get_global_id(0)] = a + cbrt(v.x) + v.y; }"""
    assert repairs_of(planted(source, {"cbrt(v.x)": "cbrt(v.y)"}, 12, None)) == [
        ("with v.y changed to v.x", 4)
    ]


def test_floats_without_a_tolerance_are_mended_to_within_rounding():
    source = "kernel void k(global float *x, global float *y) { int i = get_global_id(0); y[i] = %s; }"
    y = di.Out(np.empty_like(ROWS), lambda x: np.sin(x.astype(float)) / 3 + x)
    right, wrong = (
        di.Kernel(source % f"{name}(x[i]) / 3 + x[i]", "k").check(48, None, ROWS, y, device=False)
        for name in ("sin", "cos")
    )
    assert "tried right, to within rounding\n    with cos(x[i]) changed to sin(x[i])" in str(wrong)
    assert not right.ok
    assert "small change" not in str(right)
