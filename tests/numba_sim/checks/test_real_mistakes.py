"""Mistakes that shipped in real projects, and what a report says about them."""

import numpy as np
import pytest

import dualimpl as di


def test_a_loop_that_strides_by_the_rounded_up_global_size(kernel, findings):
    source = """kernel void k(global float *x, int n) {
        if (get_global_id(0) >= n / 2 && !ROUNDED) return;
        for (int w = 0; w < 2; w++) x[w * (ROUNDED ? get_global_size(0) : n / 2) + get_global_id(0)] *= 2;
    }"""
    arguments = (64,), (64,), np.ones(96, np.float32), 96
    [finding] = findings(kernel(source, "-DROUNDED=1"), *arguments)
    assert (finding.kind, finding.index, finding.count) == ("out_of_bounds", (96,), 64)
    last = kernel(source, "-DROUNDED=1").trace(*arguments, global_id=(63,)).steps
    assert [step.index for step in last if step.remark == "out of bounds"] == [(127,), (127,)]
    assert findings(kernel(source, "-DROUNDED=0"), *arguments) == []


def test_two_by_two_pixels_launched_once_per_pixel(kernel, findings):
    blocks = kernel("""kernel void k(global int *out) {
        int x = 2 * get_global_id(0), y = 2 * get_global_id(1);
        for (int i = 0; i < 4; i++) out[(y + i / 2) * 4 + x + i % 2] = y * 4 + x;
    }""")
    found = findings(blocks, (4, 4), None, di.Out(np.zeros((4, 4), np.int32)))
    outside = next(finding for finding in found if finding.kind == "out_of_bounds")
    assert (outside.global_id, outside.index) == ((2, 1), (4, 0))
    assert "data_race" in [finding.kind for finding in found]
    assert findings(blocks, (2, 2), None, di.Out(np.zeros((4, 4), np.int32))) == []


@pytest.mark.parametrize(("size", "guarded", "kinds"), [(8, 0, []), (9, 0, ["out_of_bounds"]), (9, 1, [])])
def test_a_partial_tile(kernel, findings, size, guarded, kinds):
    source = """kernel void k(global const int *in, global int *sum, int n) {
        local int tile[8];
        int total = 0, lane = get_local_id(0);
        for (int start = 0; start < n; start += 8) {
            tile[lane] = !GUARDED || start + lane < n ? in[start + lane] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int i = 0; i < 8; i++) total += tile[i];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (!lane) *sum = total;
    }"""
    total = np.zeros(1, np.int32)
    found = findings(kernel(source, f"-DGUARDED={guarded}"), (8,), (8,), np.ones(size, np.int32), total, size)
    assert [finding.kind for finding in found] == kinds
    assert total == size


ROWS = """kernel void k(global uchar *out, INDEX columns) {
    INDEX row = get_global_id(0);
    size_t start = row * columns;
    out[start] = 1;
}"""


@pytest.mark.parametrize(
    ("index", "kinds"),
    [("int", ["integer_overflow"]), ("uint", ["integer_overflow"]), ("ulong", [])],
)
def test_a_product_widened_too_late_shows_in_the_corners(kernel, findings, index, kinds):
    rows, columns = 4456448 + 64, 1024
    untouched = np.zeros((rows, columns), np.uint8)
    found = findings(
        kernel(ROWS, f"-DINDEX={index}"), (rows,), (64,), di.Out(untouched), columns, groups="corners"
    )
    assert [finding.kind for finding in found] == kinds
    assert all("4456448 * 1024" in finding.message for finding in found)
    assert untouched[-1, 0] == (index == "ulong")


def test_unsigned_wrap_around_is_shown_only_beside_the_fault_it_explains(kernel, findings):
    source = """kernel void k(global const int *in, global int *out) {
        uint id = get_global_id(0), hash = (id + 5) * 2654435761u;
        uint left = id - 1;
        out[id] = hash + in[GUARDED ? min(left, id) : left];
    }"""
    arguments = (4,), None, np.zeros(4, np.int32), np.zeros(4, np.int32)
    assert findings(kernel(source, "-DGUARDED=1"), *arguments) == []
    fault, wrap = findings(kernel(source, "-DGUARDED=0"), *arguments)
    assert (fault.kind, wrap.kind, wrap.line, wrap.severity) == (
        "out_of_bounds",
        "integer_overflow",
        3,
        "warning",
    )
    assert "0 - 1" in wrap.message


def test_a_fault_in_a_header_shows_the_kernels_line_too(kernel, findings, tmp_path):
    (tmp_path / "fetch é.h").write_text(
        "int fetch(global const int *p, int i) {\n  return p[i];\n}\n", "utf-8"
    )
    path = tmp_path / "main.cl"
    path.write_text(
        '#include "fetch é.h"\nkernel void k(global int *p) {\n  p[0] = fetch(p, 1);\n}\n', "utf-8"
    )
    [finding] = findings(kernel(path), (1,), None, np.zeros(1, np.int32))
    assert (finding.file, finding.line) == (str(tmp_path / "fetch é.h"), 2)
    assert "called from main.cl:3: p[0] = fetch(p, 1);" in str(finding)


def test_a_million_identical_faults_are_one_finding(kernel, findings):
    source = "kernel void k(global const int *in, global int *out) { out[get_global_id(0)] = in[1]; }"
    [finding] = findings(kernel(source), (10**6,), None, np.zeros(1, np.int32), np.zeros(10**6, np.int32))
    assert (finding.count, finding.global_id) == (10**6, (0,))


FILL_ROWS = """#include "helpers.h"
kernel void k(TENSOR3D_DECLARATION(dst)) {
    Tensor3D dst = CONVERT_TO_TENSOR3D_STRUCT(dst);
    vstore4((int4)1, 0, (global int *)dst.ptr);
}"""


def test_a_tensors_data_padding_and_gaps_are_told_apart(kernel, findings):
    def fill(array, padding):
        return findings(kernel(FILL_ROWS), (1, 2, 1), None, di.Out(di.Tensor(array, step=4, padding=padding)))

    assert fill(np.zeros((1, 2, 3), np.int32), ((0, 0), (0, 0), (0, 1))) == []
    whole = np.zeros((1, 2, 8), np.int32)
    stray, outside, _ = fill(whole[:, :, :3], 0)
    assert (stray.kind, stray.index, stray.global_id) == ("stray_write", (0, 0, 0), (0, 0, 0))
    assert (outside.kind, outside.index) == ("out_of_bounds", (0, 1, 0))
    assert not whole[:, :, 3:].any()


def test_padding_in_a_struct_need_not_be_written(kernel):
    source = """typedef struct { char tag; float3 position; } Point;
    kernel void k(global Point *by_field, global Point *whole) {
        Point points[2];
        int id = get_global_id(0);
        points[id].tag = by_field[id].tag = 1;
        points[id].position.xy = by_field[id].position.xy = 2;
        points[id].position.z = by_field[id].position.z = 3;
        whole[id] = points[id];
    }"""
    point = kernel(source).signature.parameters[0].dtype
    outputs = [np.zeros(2, point) for _ in range(2)]
    assert kernel(source).simulate((2,), None, *map(di.Out, outputs)).findings == []
    assert outputs[1]["position"][:, :3].tolist() == [[2, 2, 3]] * 2


@pytest.mark.parametrize("before", ["\t\t", "/* é */ ", "p[0] = 0; " * 100])
def test_the_caret_is_under_the_fault(kernel, findings, before):
    source = f"kernel void k(global int *p) {{\n{before}p[0] = 1 / p[0]; {'p[0] = 0; ' * 100}\n}}"
    [finding] = findings(kernel(source), (1,), None, np.zeros(1, np.int32))
    code, caret = finding.position.excerpt()
    assert code[len(caret) - 1 :].startswith("/ p[0]")
    assert len(code) <= 200


HALO = """kernel void k(global int *out) {
    local int row[10];
    int lane = get_local_id(0);
    row[lane] = lane;
    barrier(CLK_LOCAL_MEM_FENCE);
    int here = row[lane + 1], next = row[lane + 2], result = EXPRESSION;
    out[lane] = lane USED ? result : 0;
}"""


@pytest.mark.parametrize("expression", ["next < here", "next > here", "next == here", "next * 4 - here * 4"])
def test_a_halo_that_was_never_loaded_is_a_fault_only_if_it_is_used(kernel, findings, expression):
    def kinds(used):
        source = HALO.replace("EXPRESSION", expression).replace("USED", used)
        return {finding.kind for finding in findings(kernel(source), (8,), (8,), np.zeros(8, np.int32))}

    assert "uninitialized_read" in kinds("== 7")
    assert kinds("< 6") == set()


def test_a_row_overrun_is_reported_at_its_first_work_item(kernel, findings):
    source = "kernel void k(global int *p) { local int tile[2][4]; tile[get_local_id(0)][*p] = 1; }"
    [finding] = findings(kernel(source), (2,), (2,), np.full(1, 4, np.int32))
    assert (finding.global_id, finding.count) == ((0,), 2)


def test_an_undefined_value_shows_as_zero_in_the_results(kernel, findings):
    source = "kernel void k(global int *out) { int sum; if (*out < 0) sum = 1; *out += sum + 2; }"
    [finding] = findings(kernel(source), (1,), None, out := np.full(1, 40, np.int32))
    assert (finding.kind, out[0]) == ("uninitialized_read", 42)
