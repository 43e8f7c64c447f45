"""Faults beyond a change of one operand: omissions, ties, definitions elsewhere, and lines that are ranked.

In the sources, «right¦wrong» plants the fault.
"""

import re

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance.explain import dependence, influence, ranking, repairs
from dualimpl.conformance.explain.conclusions import Conclusions

X, Z = np.random.default_rng(0).normal(size=(2, 12, 8)).astype(np.float32)
LENGTHS = np.int32([3, 8, 1, 5, 7, 2] * 2)
ROWS = """%s
kernel void k(global const float *x, global const float *z, global const int *lengths, global float *y) {
    int row = get_global_id(0), n = 8;
    float a = 0, b = 0;
    %s
}"""


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    for module in (dependence, influence, ranking, repairs):
        monkeypatch.setattr(module, "_SECONDS", 600)


def planted(body, before="", expect=None):
    """The body starts on line 5. Without `expect`, the right kernel gives the expected values."""
    right, wrong = (
        di.Kernel(re.sub("«(.*?)¦(.*?)»", side, ROWS % (before, body)), "k") for side in (r"\1", r"\2")
    )
    y = np.empty(12, np.float32)
    right.simulate(12, None, X, Z, LENGTHS, y)
    out = di.Out(y.copy(), expect or y, rtol=1e-4, atol=1e-5)
    return wrong.check(12, None, X, Z, LENGTHS, out, device=False)


def ranked(report):
    return [one.position.line for one in report.mismatches[0].flow.ranked_lines]


@pytest.mark.parametrize(
    ("step", "remark"),
    [
        ("float m = fmax(b, v); a = a« * exp(b - m)¦» + exp(v - m); b = m;", "a changed to a * exp(b - m)"),
        ("a += cbrt(v« - b * b¦»); b = cos(v);", "v changed to v - b * b"),
        ("a += cbrt(v« * z[i]¦»);", "v changed to v * z[i]"),
        ("a += «i < lengths[row] ? v : 0¦v»;", "v changed to v * (lengths[row] > i)"),
        ("if (v > b) { «b = v;¦» a = i; }", "one more assignment, b = v,"),
    ],
    ids=["rescaling", "product", "read", "guard", "assignment"],
)
def test_what_the_source_lacks(step, remark):
    report = planted(f"""for (int i = 0; i < n; i++) {{ float v = x[row * n + i];
        {step} }}
        y[row] = a;""")
    assert f"with {remark} at <source>:6" in str(report)


def test_a_vector_that_is_never_read():
    report = planted("float4 v = sin(vload4(row, x)« + vload4(row, z)¦»); y[row] = dot(v, v.yzwx * v);")
    assert "+ vload4(row, z) at <source>:5" in str(report)


@pytest.mark.parametrize(
    ("merge", "remark"),
    [
        (
            "float u = x[2 * row], v = x[2 * row + 1]; b = fmax(u, v);"
            " a = z[row]« * exp(u - b)¦» + z[row + 12]« * exp(v - b)¦»;",
            "z[row] * exp(u - fmax(u, v)), and z[row + 12] changed to z[row + 12] * exp(v - fmax(u, v))",
        ),
        (
            "b = x[row * n + 7] / 3; b = fmax(b, 0);"
            " for (int i = 0; i < 4; i++) a += z[i + row]« * exp(x[i + row] - b)¦»;",
            "z[i + row] changed to z[i + row] * exp(x[i + row] - b)",
        ),
    ],
    ids=["a pair", "an array"],
)
def test_partial_sums_that_are_merged_without_rescaling(merge, remark):
    assert remark in str(planted(f"{merge} y[row] = a * exp(b);"))


def test_doing_without_the_maximum_is_no_repair_even_if_expect_is_an_array():
    report = planted("""b = -INFINITY;
        for (int i = 0; i < n; i++) { float v = x[row * n + i], m = fmax(b, v);
            a = a« * exp(b - m)¦» + exp(v - m);
            b = m; }
        y[row] = exp(x[row * n] - b) / a;""")
    assert [one.position.line for one in report.mismatches[0].flow.repairs] == [7]


ARGMAX = """kernel void k(global const int *x, global int *y) {
    local int top[8], at[8];
    int t = get_local_id(0);
    top[t] = x[get_global_id(0)]; at[t] = t;
    for (int s = 4; s; s /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t < s && top[t + s] > top[t]) {
            top[t] = top[t + s]; at[t] = %s; } }
    if (!t) y[get_group_id(0)] = at[0];
}"""


def argmax(x, place):
    y = di.Out(np.empty(len(x), np.int32), lambda x: x.argmax(1))
    return str(di.Kernel(ARGMAX % place, "k").check(x.size, 8, x.astype(np.int32), y, device=False))


def test_a_comparison_that_settles_ties_the_wrong_way():
    text = argmax(np.random.default_rng(0).integers(3, size=(24, 8)), "at[t + s]")
    assert "the two sides of top[t + s] > top[t] are sometimes equal at <source>:7" in text


def test_other_inputs_for_an_argmax_have_no_new_ties():
    text = argmax(np.random.default_rng(0).permutation(48).reshape(6, 8), "t + s")
    assert "with t + s changed to at[t + s] at <source>:8" in text


def test_an_infinity_is_no_tie():
    report = planted("""a = b = -INFINITY;
        for (int i = 0; i < n; i++) { float v = x[row * n + i];
            if (v > a) { «b = a;¦» a = v; } else if (v > b) b = v; }
        y[row] = a - b;""")
    assert "with one more assignment, b = a, at <source>:7" in str(report)


@pytest.mark.parametrize(
    ("before", "body", "remark"),
    [
        ("#define GAIN «0.37f¦0.73f»", "y[row] = sin(GAIN * x[row]);", "GAIN is defined at <source>:1"),
        (
            "#define START «-INFINITY¦FLT_MIN»",
            "a = START;\n a = fmax(a, x[row]); y[row] = a;",
            "START is defined at <source>:1",
        ),
        (
            "#define DIFF(p) (p.x «-¦+» p.y)",
            "y[row] = DIFF(vload2(row, x));",
            "DIFF is defined at <source>:1",
        ),
        (
            "",
            "«uchar¦char» byte = 37 * row + 100;\n a = byte & 15;\n y[row] = a + x[row] * (byte >> 4);",
            "byte is set at <source>:5",
        ),
        (
            "",
            "«int¦char» sum = 0;\n sum += 99 * lengths[row]; y[row] = sum;",
            "sum is declared at <source>:5",
        ),
        (
            "typedef «int¦char» wide;",
            "wide sum = 0;\n sum += 99 * lengths[row]; y[row] = sum;",
            "wide is defined at <source>:1",
        ),
        (
            "",
            "const float one = 1, gain = «0.37f¦0.73f»;\n y[row] = sin(gain * x[row]);",
            "gain is defined at <source>:5",
        ),
        (
            "constant float TAPS[3] = {1, «2¦5», 1};",
            "for (int i = 0; i < 3; i++) a += TAPS[i] * x[row + i];\n y[row] = a;",
            "TAPS is defined at <source>:1",
        ),
    ],
    ids=["number", "named number", "expression", "type", "narrow type", "typedef", "constant", "table"],
)
def test_the_definition_is_named_as_well_as_the_use(before, body, remark):
    assert remark in str(planted(body, before))


def test_a_macro_or_a_variable_beside_the_change_is_not_named():
    report = planted(
        "float v = cos(x[row]);\n a = sin(GAIN * v);\n y[row] = a + v * «3¦5»;", "#define GAIN 7"
    )
    assert "with 5 changed to 3" in str(report)
    assert "where a value is made" not in str(report)


def test_a_macro_s_parentheses_come_before_a_change_that_makes_up_for_them():
    report = planted("y[row] = sin(AT(row + 1, 2));", "#define AT(r, c) x[«(r)¦r» * 4 + (c)]")
    assert report.mismatches[0].flow.repairs[0].text == "with more parentheses in the macro AT"


def test_what_a_wrong_address_is_made_from():
    report = planted(
        """global const float *p = x + turned(row) * n;
        for (int i = 0; i < n; i++)
            a += p[i];
        y[row] = a;""",
        "int turned(int row) { return «(5 * row + 3) % 12¦(row * row * row + 5) % 11»; }",
        lambda x: x.sum(1)[(5 * np.arange(12) + 3) % 12],
    )
    *_, last = Conclusions(report.mismatches[0].flow)
    assert [(words, at.line) for words, at in last.places] == [
        ("p is set at", 5),
        ("turned is defined at", 1),
    ]


def test_an_address_that_is_only_an_id():
    body = "int i = «(5 * get_global_id(0) + 3) % 12¦get_global_id(0)»;\n y[row] = sin(z[i]);"
    report = planted(body, expect=lambda z: np.sin(z.flat[(5 * np.arange(12) + 3) % 12]))
    assert "i is set at <source>:5" in str(report)


def test_an_ordinary_start_for_a_minimum_gives_way():
    """A start of 0 would mend this, but only because each row has a negative element."""
    report = planted("""float low = INFINITY, high = -INFINITY;
        for (int i = 0; i < n; i++) { float v = x[row * n + i];
            if (v < low) low = v;
            «¦else» if (v > high) high = v; }
        y[row] = high - low;""")
    assert "INFINITY changed to" not in str(report)


def test_an_index_that_is_added_to_data_is_in_doubt():
    assert "may only avoid the fault: row is an index" in str(planted("y[row] = cbrt(x[row]« + row¦»);"))


HUBER = """for (int i = 0; i < n; i++) {
        float e = fabs(x[row * n + i] - z[row * n + i]);
        if (e <= 1.5f)
            a += 0.5f * e * e;
        else
            a += «1.5f * e - 1.125f¦e - 0.5f»;
    }
    y[row] = a / n;"""


def huber(x, z):
    return np.where(abs(x - z) <= 1.5, (x - z) ** 2 / 2, 1.5 * abs(x - z) - 1.125).mean(1)


@pytest.mark.parametrize("expect", [None, huber], ids=["array", "function"])
def test_lines_are_ranked_where_no_change_mends_the_kernel(expect):
    report = planted(HUBER, expect=expect)
    assert report.mismatches[0].flow.repairs == []
    assert ranked(report)[0] == 10
    assert "these lines are only guesses" in str(report)
    assert "correlation" not in str(report)


SCALED = """b = cbrt(x[row]);
    a = «lengths[row] > 2 ? 0.75f : 0.25f¦0.25f»;
    y[row] = a * sin(b);"""


def test_one_ratio_in_some_elements_ranks_the_factor_and_not_what_it_multiplies():
    report = planted(SCALED)
    assert "each wrong element is 0.33333 times its expected value" in str(report)
    assert set(ranked(report)[:2]) == {6, 7}


@pytest.mark.parametrize("expect", [None, lambda x: np.log(np.exp(x).sum(1))], ids=["array", "function"])
def test_a_change_that_lets_exp_overflow_is_not_offered(expect):
    body = """b = -INFINITY;
        for (int i = 0; i < n; i++) b = fmax(b, x[row * n + i]);
        for (int i = 0; i < n; i++) a += exp(x[row * n + i] - b);
        y[row] = log(a)« + b¦»;"""
    found = planted(body, expect=expect).mismatches[0].flow.repairs
    assert [one.text for one in found] == ["with log(a) changed to log(a) + b"]


@pytest.mark.parametrize(
    ("body", "remark"),
    [
        ("y[row] = sin(x[«(row + TS - 1)¦row» / TS]);", "row / TS changed to (row + TS - 1) / TS at"),
        ("y[row] = z[TS-1] «+¦-» sin(x[row]);", "z[TS - 1] - sin(x[row]) changed to z[TS - 1] + sin"),
        (
            "a = x[row]; y[row] = «sin¦cos»(a * HALF + TS);",
            "cos(a * HALF + TS) changed to sin(a * HALF + TS)",
        ),
        ("a = x[row]; y[row] = «sin¦cos»(clamp(a, -HALF, 2.f));", "cos(clamp(a, -HALF, 2)) changed"),
        (
            "float m = «-INFINITY¦FLT_MIN»; while (n--) m = fmax(m, x[row + n] - 1); y[row] = m;",
            "FLT_MIN changed to -INFINITY",
        ),
        ("a = x[row]; y[row] = «sin¦cos»(n - HALF * a);", "cos(n - HALF * a) changed to sin(n - HALF * a)"),
        ("a = x[row]; y[row] = «sin¦cos»(a * a - HALF);", "cos(a * a - HALF) changed"),
        ("a = x[row]; y[row] = «sin¦cos»(TS + a * HALF - (a + n));", "cos(TS + a * HALF - (a + n)) changed"),
        ("y[row] = «sin¦cos»(x[row * 9 & 0x1F]);", "cos(x[row * 9 & 0x1F]) changed"),
        ("a = x[row]; a *= «HALF¦-HALF»; y[row] = a;", "-HALF changed to"),
        ("a = x[row]; y[row] = LESS(a);", "a + 3 changed to a - 3, in the expansion of LESS, at"),
        (
            "y[row] = cross2(vload2(row, x), vload2(row, z));",
            "p.x * q.y + p.y * q.x changed to p.x * q.y - p.y",
        ),
        ("float4 v = vload4(row, x); y[row] = length(«fmin¦fmax»(v.zw, v.yx));", "fmax(v.zw, v.yx) changed"),
        (
            "a = sin(z[row]);\n y[row] = a + cbrt(x[row]« * z[row]¦»);",
            "x[row] changed to x[row] * z[row], taking the z[row] that line 8 read, at",
        ),
    ],
)
def test_a_change_is_spelled_as_its_line_is(body, remark):
    before = """#define TS 4
        #define HALF 0.5f
        #define LESS(v) sin((v) «-¦+» 3)
        float cross2(float2 p, float2 q) { return p.x * q.y «-¦+» p.y * q.x; }"""
    assert remark in str(planted(body, before))


@pytest.mark.parametrize(
    "body", ["int from = TURNED(row);\n y[row] = sin(z[from]);", "y[row] = sin(z[TURNED(row) + 0]);"]
)
def test_the_macro_behind_a_wrong_address(body):
    before = "#define TURNED(r) («(5 * (r) + 3) % 12¦((r) * (r) * (r) + 5) % 11»)"
    report = planted(body, before, lambda z: np.sin(z.flat[(5 * np.arange(12) + 3) % 12]))
    assert "a macro computes part of the address\n    TURNED is defined at <source>:1" in str(report)


@pytest.mark.parametrize(
    ("body", "first"),
    [
        ("int v = 50 * (row + 1);\n y[row] = convert_uchar«_sat¦»(v);", "300 does not fit uchar"),
        ("«int¦char» sum = 0;\n sum += 99 * lengths[row]; y[row] = sum;", "297 does not fit char"),
        ("a = x[row] * x[row] «+¦-» 9;\n y[row] = sqrt(a);", "sqrt(-8.98"),
        ("uchar wrapped = 99 * lengths[row];\n y[row] = wrapped + «sin¦cos»(x[row]);", "one small change"),
    ],
    ids=["saturation", "wrap", "NaN", "a wrap that is meant"],
)
def test_a_suspicious_step_comes_first_if_it_explains_the_error(body, first):
    conclusion, *_ = Conclusions(planted(body).mismatches[0].flow)
    assert conclusion.text.startswith(first)
    assert [at.line for _, at in conclusion.places] == [6]


def test_a_bound_is_offered_only_at_the_step_that_wraps():
    report = planted("int v = 50 * (row + 1);\n y[row] = convert_uchar«_sat¦»(v);")
    found = report.mismatches[0].flow.repairs
    assert [(one.text, one.position.line) for one in found] == [("with v changed to min(v, 255)", 6)]


def test_what_was_shown_comes_before_guesses():
    body = "for (int i = 0; i < n; i++)\n a += z[i] * x[row * n + «(0x73625140 >> 4 * i & 7)¦i»]; y[row] = a;"
    text = str(planted(body, expect=lambda x, z: x[:, [0, 4, 1, 5, 2, 6, 3, 7]] @ z[0]))
    assert text.index("where the reference uses") < text.index("only guesses")


def test_a_large_group_is_ranked_on_some_of_its_work_items(monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_WORK", 10_000)
    assert 10 in ranked(planted(HUBER, expect=huber))


def test_no_line_is_ranked_beside_a_change_or_a_finding():
    assert ranked(planted(HUBER.replace("e - 0.5f»", "1.5f * e + 1.125f»"))) == []
    assert ranked(planted(HUBER.replace("z[row * n + i]", "z[row * n + i« ¦ + (row == 11) * 99»]"))) == []


def test_no_line_is_ranked_for_rounding_or_for_noise():
    source = "kernel void k(global float *x, global float *y) { int i = get_global_id(0); y[i] = x[i] / 3; }"
    kernel = di.Kernel(source, "k")
    for expect in np.nextafter(X / 3, 9), X / 3 + Z:
        assert ranked(kernel.check(16, None, X[:2], di.Out(X[:2] * 0, expect[:2]), device=False)) == []
        assert ranked(kernel.check(X.size, None, X, di.Out(X * 0, expect), device=False)) == []
