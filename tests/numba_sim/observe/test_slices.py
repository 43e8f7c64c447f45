from dataclasses import replace

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.observe import slices
from dualimpl.numba_sim.observe.slices.non_finite import non_finite_findings

HEAD = "kernel void k(global const {0} *x, global {0} *y) {{ int i = get_global_id(0);\n"


def bound(body, x, items=1, group=None, before=""):
    name = {"f": "float", "i": "int"}[x.dtype.kind]
    kernel = di.Kernel(before + HEAD.format(name) + body + "}", "k", "-cl-std=CL2.0")
    launch, binding = kernel._bind((items,), group, None, (x, np.zeros(max(items, 4), x.dtype)))
    return launch, binding.memory


def sliced(body, x, items=1, group=None, element=0, **keywords):
    launch, memory = bound(body, x, items, group, **keywords)
    return slices.slice_of([launch], memory, launch.args[1], 4 * element)


def numbers(all_elements):
    return [index for one in all_elements if one.name == "x" for _, (index,) in one.pairs()]


TREE = """local int part[16]; int l = get_local_id(0);
    part[l] = x[i];
    for (int live = get_local_size(0) / 2; live; live /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < live) part[l] += part[l + live];
    }
    if (!l) y[get_group_id(0)] = part[0];"""


@pytest.mark.parametrize(
    ("body", "items", "group"),
    [
        ("int4 v = vload4(1, x); v.y = x[0]; y[0] = (v.wzyx * 3).x + (v + v).y;", 1, None),
        ("int8 v = vload8(0, x); y[0] = shuffle(v, (uint2)(i + 5, 2)).x + v[i + 1];", 1, None),
        ("int2 v = select(vload2(0, x), vload2(1, x), (int2)(i - 1, 0)); y[0] = v.x + v.y;", 1, None),
        ("long2 v = as_long2(vload4(0, x)); y[0] = as_int4(v.yx).y;", 1, None),
        ("int a[9]; for (int n = 0; n < 9; n++) a[n] = x[n]; a[3] = 1; y[0] = a[i + 3] + a[i + 4];", 1, None),
        ("typedef struct { int a[40]; } S; S s = *(global S *)x, t = s; y[0] = t.a[37];", 1, None),
        ("y[0] = x[1]; y[1] = x[2]; y[0] = y[1] + x[3];", 1, None),
        ("atomic_add(y + i % 2, x[i]);", 24, (4,)),
        (TREE, 24, (12,)),
    ],
    ids=["lanes", "shuffle", "select", "bits", "array", "struct", "overwritten", "atomics", "tree"],
)
def test_the_sources_are_the_elements_that_change_the_result(body, items, group):
    def result(x):
        launch, memory = bound(body, x, items, group)
        di.numba_sim.simulate(launch, memory)
        return memory[1].view(np.int32)[0]

    x = np.arange(40, dtype=np.int32)
    changing = [n for n in range(40) if result(x + (x == n).astype(np.int32)) != result(x)]
    found = sliced(body, x, items, group)
    assert changing
    assert numbers(found.sources) == changing
    assert found.complete


@pytest.mark.parametrize(
    ("expression", "bytes_"),
    [
        ("(uchar)(x[0] >> 8)", [1]),
        ("x[0] >> 12 & 0xFF", [1, 2]),
        ("(char)(x[0] >> 8 * (i + 2))", [2]),
        ("(short)(x[0] >> 24)", [3]),
        ("(uint)(((ulong)x[1] << 32 | x[0]) >> (i + 24))", [3, 4, 5, 6]),
        ("(vload2(0, x) >> 16 + i & 0xFF).y", [6]),
    ],
)
def test_bytes_that_are_packed_into_a_word_stay_apart(expression, bytes_):
    source = "kernel void k(global void *bytes, global uint *y) { global uint *x = bytes; int i = 0;"
    source += f"*y = {expression}; }}"
    arguments = np.arange(8, dtype=np.uint8), np.zeros(1, np.uint32)
    launch, binding = di.Kernel(source, "k")._bind((1,), None, None, arguments)
    found = slices.slice_of([launch], binding.memory, launch.args[1], 0)
    assert (found.sources[0].offsets.tolist(), found.suspicions) == (bytes_, [])


def test_a_reduction_over_a_sub_group_is_made_from_all_of_its_lanes():
    found = sliced(
        "y[i] = sub_group_reduce_max(sub_group_broadcast(x[i], 2) + x[i + 4]);",
        np.arange(8, dtype=np.int32),
        4,
    )
    assert numbers(found.sources) == [2, 4, 5, 6, 7]


def test_addresses_and_conditions_only_steer():
    found = sliced("if (x[1] > 0) y[0] = x[x[5]];", np.int32([0, 1, 2, 3, 4, 3]))
    assert (numbers(found.sources), numbers(found.steering), found.dropped) == ([3], [1, 5], [])


def test_conditions_after_the_store_are_not_shown():
    body = "for (int n = 0; n < 4; n++) if (x[n] > 0) y[n] = x[4 + n];"
    found = sliced(body, np.ones(8, np.int32), element=1)
    assert (numbers(found.steering), numbers(found.steered_before)) == ([0, 1, 2, 3], [0, 1])
    assert str(found).endswith("before it was stored, addresses or conditions also used x[0:2]")


def test_a_dot_product_folds_into_a_few_lines_and_leaves_other_work_out():
    body = """float sum = 0, other = 0;
        for (int n = 0; n < 64; n++) {
            sum += twice(x[n]) * x[64 + n];
            other += x[128];
        }
        y[0] = sum;
        y[1] = other;"""
    found = sliced(body, np.ones(129, np.float32), before="float twice(float v) { return 2 * v; } ")
    assert [(step.position.line, step.count) for step in found.steps] == [(2, 1), (1, 64), (4, 64), (7, 1)]
    assert found.steps[2].details == [
        "read x[0:128] = 1.0 each time",
        "sum = 2.0, 4.0, 6.0, ..., 128.0",
    ]
    assert str(found).endswith("y[0] = 128.0\nmade from x[0:128]")


def test_a_value_that_reaches_no_output_is_dropped_where_it_was_last_stored():
    (dropped,) = sliced(TREE, np.arange(24, dtype=np.int32), 24, (12,), element=1).dropped
    assert str(dropped) == "x[14::3]"
    assert {dropped.positions[site].line for site in dropped.site} == {6}


def test_in_a_group_that_does_too_much_only_the_work_items_that_matter_are_recorded(monkeypatch):
    body = """local int tile[64], sums[64]; int sum = 0;
        tile[i] = x[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int n = 0; n < 100; n++) sum += tile[i + n % 3 & 63];
        sums[i] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        y[i] = sums[i ^ 8];"""
    x = np.arange(64, dtype=np.int32)
    whole = sliced(body, x, 64, (64,))
    monkeypatch.setattr(slices, "_QUICK_TAPE", 1 << 10)
    monkeypatch.setattr(slices, "_LONGEST_TAPE", 1 << 16)
    focused = sliced(body, x, 64, (64,))
    assert (numbers(focused.sources), focused.complete, focused.steps) == ([8, 9, 10], True, whole.steps)
    monkeypatch.setattr(slices, "_MOST_ROUNDS", 1)
    cut = sliced(body, x, 64, (64,))
    assert (cut.complete, cut.steps[-1]) == (False, whole.steps[-1])


def test_an_argument_is_shown_in_its_own_type():
    found = sliced("*(global uint2 *)y = *(global uint2 *)x;", np.float32([1.5, 2.5]), element=1)
    assert found.steps[0].details == ["read x[1] = 2.5", "y[1] = 2.5"]


def test_a_slice_goes_on_through_an_earlier_launch():
    first, (x, partial) = bound(TREE, np.arange(16, dtype=np.int32), 16, (4,))
    second, (_, total) = bound("y[0] = x[1] + x[3];", np.zeros(16, np.int32))
    second = replace(second, args=(replace(second.args[0], buffer=1), replace(second.args[1], buffer=2)))
    found = slices.slice_of([first, second], [x, partial, total], second.args[1], 0, names={2: "total"})
    assert numbers(found.sources) == [4, 5, 6, 7, 12, 13, 14, 15]
    assert found.steps[-1].details == ["read y[1], y[3] = 22, 54", "total[0] = 76"]
    assert not partial.any()


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("short s = x[0]; y[0] = s;", 40000, "narrowing: 40000 does not fit short, and becomes -25536"),
        ("ushort s = x[0]; y[0] = s;", 40000, None),
        ("y[0] = convert_uchar(x[0]);", -1, "narrowing: -1 does not fit uchar, and becomes 255"),
        ("y[0] = convert_uchar_sat(x[0]);", -1, None),
        ("y[0] = x[0] * x[0];", 65536, "overflow: 65536 * 65536 overflows int, and gives 0"),
        ("y[0] = (x[0] - 5u) / 2;", 3, "overflow: 3 - 5 overflows uint, and gives 4294967294"),
        ("y[0] = 1 << x[0];", -8, "masked_shift: 1 << -8 shifts by 24, since the count is taken modulo 32"),
        ("y[0] = 1 << (x[0] & 31);", -8, None),
        ("y[0] = rotate(5, x[0]);", -8, None),
        ("y[0] = 2 * rsqrt(x[0]);", -4.0, "non_finite: rsqrt(-4.0) gives nan"),
        ("y[0] = 1 / (1 + exp(x[0]));", 100.0, "absorbed: exp(100.0) gives inf"),
        ("y[0] = 2 * x[0];", np.nan, "non_finite_input: x[0] is nan already"),
        ("y[0] = x[0] * INFINITY;", 0.0, "nan: 0.0 * inf gives nan"),
        ("y[0] = x[0] - INFINITY;", 0.0, None),
    ],
)
def test_suspicious_steps_are_marked(body, x, expected):
    found = sliced(body, np.array([x], np.int32 if isinstance(x, int) else np.float32))
    assert [f"{one.kind}: {one.text}" for one in found.suspicions] == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("x", "lines"), [([np.nan, 1, 0, 1], [2]), ([np.nan, 1, np.inf, 1], []), ([1] * 4, [])]
)
def test_only_a_non_finite_value_that_the_kernel_made_is_a_finding(x, lines):
    launch, before = bound("float r = 1 / x[i];\ny[i] = r + x[i];", np.float32(x), 4, (1,))
    after = [buffer.copy() for buffer in before]
    di.numba_sim.simulate(launch, after)
    findings = non_finite_findings([launch], before, after, {"y": launch.args[1]})
    assert [finding.line for finding in findings] == lines
    assert all("in work-item (2), 1.0 / 0.0 gives inf" in finding.message for finding in findings)


def test_a_filtered_read_of_an_image_names_its_coordinate_and_its_pixels():
    source = """constant sampler_t smooth = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
    kernel void k(read_only image2d_t x, global float *y) {
        *y = read_imagef(x, smooth, (float2)(2, 1)).y;
    }"""
    image = di.Image(np.ones((3, 4, 4), np.float32))
    launch, binding = di.Kernel(source, "k")._bind((1,), None, None, (image, np.zeros(1, np.float32)))
    found = slices.slice_of([launch], binding.memory, launch.args[1], 0)
    assert list(map(str, found.sources)) == ["x[0:2, 1:3, 1]"]
    assert "sampled at (2.0, 1.0)" in found.steps[0].details


def test_a_hash_may_wrap_around():
    x = np.int32([12345])
    assert not sliced("y[0] = (x[0] * 2654435761u) >> 4;", x).suspicions
    assert sliced("y[0] = (x[0] * 4000000u) >> 4;", x).suspicions
