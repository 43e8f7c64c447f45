"""Sub-group and work-group functions, integer dot products, address spaces, and groups of unequal size."""

import itertools

import numpy as np
import pytest

import dualimpl as di

LANE = np.arange(16)
X = LANE**2 % 23 + 1
HEAD = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define QCOM(x, n, width) qcom_sub_group_shuffle_xor(x, n, CLK_SUB_GROUP_SHUFFLE_WIDTH_##width##_QCOM, -1)
kernel __attribute__((intel_reqd_sub_group_size(16))) void k(global const uint *in, global double *out) {
    int lane = get_sub_group_local_id(), x = in[lane];
"""
SQUARE = X.reshape(4, 4)

# One sub-group of 16 lanes, and what each of them gets.
CASES = {
    "sub_group_reduce_add((char)100)": np.int8(64),
    "sub_group_reduce_min((half)x - (half)2.5f)": -1.5,
    "sub_group_scan_exclusive_min((float)x)": [np.inf, *np.ones(15)],
    "sub_group_scan_exclusive_max((long)x)": [-(2**63), *np.maximum.accumulate(X)[:-1]],
    "sub_group_scan_exclusive_min((ushort)x)": [65535, *np.ones(15)],
    "sub_group_scan_inclusive_add(x * 0.5)": X.cumsum() / 2,
    "sub_group_non_uniform_reduce_logical_xor(x > 17 ? 2 : 0)": (X > 17).sum() % 2,
    "sub_group_non_uniform_scan_exclusive_logical_and(8 - lane)": LANE <= 8,
    "sub_group_broadcast((float3)(1, 2, x), 5).z": X[5],
    "sub_group_broadcast((long16)x, 15).sf": X[15],
    "sub_group_rotate(x, -3)": np.roll(X, 3),
    "sub_group_clustered_rotate(x, 5, 4)": np.roll(SQUARE, -1, axis=1).ravel(),
    "sub_group_inverse_ballot((uint4)(6, 0, 0, 0))": (LANE == 1) | (LANE == 2),
    "sub_group_ballot_bit_extract((uint4)(0, 0, 4, 0), 64 + lane)": LANE == 2,
    "sub_group_ballot_bit_count((uint4)~0u)": 16,
    "sub_group_ballot_exclusive_scan((uint4)~0u)": LANE,
    "sub_group_ballot_find_lsb(sub_group_ballot(lane > 4))": 5,
    "get_sub_group_eq_mask().x": 1 << LANE,
    "get_sub_group_ge_mask().x + get_sub_group_ge_mask().y": 65536 - (1 << LANE),
    "get_sub_group_gt_mask().x": 65536 - (2 << LANE),
    "get_sub_group_le_mask().x": (2 << LANE) - 1,
    "get_sub_group_lt_mask().x": (1 << LANE) - 1,
    "intel_sub_group_shuffle((int4)(0, x, 0, 0), 15 - lane).y": X[::-1],
    "intel_sub_group_shuffle((half2)(0, x), 3).y": X[3],
    "intel_sub_group_shuffle_xor((float)x, 3)": X[LANE ^ 3],
    "intel_sub_group_shuffle_down(x, -x, 5)": [*X[5:], *-X[:5]],
    "intel_sub_group_shuffle_up(-x, x, 5)": [*-X[-5:], *X[:-5]],
    "intel_sub_group_reduce_max((uchar)x)": X.max(),
    "intel_sub_group_block_read(in + 1)": [*X[1:], -X[0] % 2**32],
    "intel_sub_group_block_read2(in).y": -X % 2**32,
    "intel_sub_group_block_read_us4((global const ushort *)in).y": np.uint32(X[8:]).view("u2"),
    "QCOM(x, 9, WAVE_SIZE)": X[LANE ^ 9],
    "lane < 6 ? QCOM(x, 2, W4) : 0": [*X[[2, 3, 0, 1]], -1, -1, *np.zeros(10)],
    "arm_matrix_multiply((float)x, (float)lane, 0.5f)": (SQUARE @ LANE.reshape(4, 4)).ravel() + 0.5,
    "arm_matrix_multiply((char4)(x, 0, 0, 1), (char4)(-x, 0, 0, 2), 1)": 9 - (SQUARE @ SQUARE).ravel(),
    "dot((char4)(-128, 1, 2, x), (uchar4)(255, 1, 2, 3))": 3 * X + 5 - 128 * 255,
    "dot((uchar4)255, (uchar4)255)": 4 * 255 * 255,
    "dot_acc_sat((char4)x, (char4)-1, INT_MIN + 20)": np.maximum(20 - 4 * X, 0) - 2**31,
    "dot_4x8packed_su_int(0xff000002, 0xff000000 + x)": 2 * X - 255,
    "dot_acc_sat_4x8packed_uu_uint(0x0101, x, -10)": np.minimum(X - 10, -1) + 2**32,
    "arm_dot((char4)-x, (char4)(1, 2, 3, 4))": -10 * X,
    "arm_dot_acc((ushort2)(60000, x), (ushort2)(60000, 1), 5u)": 60000**2 + X + 5,
    "arm_dot_acc_sat((char4)x, (char4)1, INT_MAX - 20)": np.minimum(4 * X - 20, 0) + 2**31 - 1,
}


def test_functions(each_tier):
    body = "\n".join(f"out[16 * {row} + lane] = {case};" for row, case in enumerate(CASES))
    out = np.zeros((len(CASES), 16))
    run = di.Kernel(f"{HEAD}{body} }}", "k").simulate((16,), (16,), np.array([X, -X]).astype("u4"), out)
    assert run.findings == []
    expected = {case: np.broadcast_to(value, 16).astype(float).tolist() for case, value in CASES.items()}
    assert dict(zip(CASES, out.tolist(), strict=True)) == expected


def test_block_writes():
    source = """kernel void k(global uint *out) {
        local uint tile[16];
        intel_sub_group_block_write2(tile, (uint2)(0, 100) + get_sub_group_local_id());
        sub_group_barrier(CLK_LOCAL_MEM_FENCE);
        intel_sub_group_block_write(out, intel_sub_group_block_read(tile + 4));
    }"""
    out = np.zeros(8, "u4")
    di.Kernel(source, "k", sub_group_size=8).simulate((8,), (8,), di.Out(out))
    assert out.tolist() == [4, 5, 6, 7, 100, 101, 102, 103]


IMAGE_BLOCKS = """kernel void k(read_only image2d_t src, write_only image2d_t dst, int x, int y) {
    uint2 rows = intel_sub_group_block_read2(src, (int2)(x, 2));
    intel_sub_group_block_write2(dst, (int2)(y, 1), rows);
}"""


def test_blocks_of_an_image_are_raw_bytes_and_stop_at_its_edges():
    src, dst = np.arange(48, dtype="u1").reshape(3, 4, 4), np.zeros((2, 5, 4), "u1")
    kernel = di.Kernel(IMAGE_BLOCKS, "k", sub_group_size=4)
    assert kernel.simulate((4,), (4,), di.Image(src, normalized=True), di.Image(dst), -4, 8).findings == []
    assert not dst[0].any()
    np.testing.assert_array_equal(dst[1, 2:], src[2, [0, 0, 1]])


@pytest.mark.parametrize(
    ("dtype", "channels", "x", "y", "kind"),
    [
        ("f4", 4, 0, 0, "invalid_image_access"),
        ("u1", 4, 0, 2, "invalid_image_access"),
        ("u1", 1, 4, 0, "out_of_bounds"),
    ],
)
def test_undefined_blocks_of_an_image(dtype, channels, x, y, kind):
    src, dst = np.zeros((4, 16, channels), dtype), np.zeros((4, 16, 4), "u1")
    with pytest.raises(di.KernelFault, match=kind):
        di.Kernel(IMAGE_BLOCKS, "k", sub_group_size=4).simulate(
            (4,), (4,), di.Image(src), di.Image(dst), x, y
        )


@pytest.mark.parametrize(
    ("attribute", "keywords", "size"),
    [
        ("", {}, 32),
        ("", {"sub_group_size": 4}, 4),
        ("", {"imitate": "mali"}, 16),
        ("intel_reqd_sub_group_size(8)", {"sub_group_size": 4}, 8),
        ('qcom_reqd_sub_group_size("half")', {}, 64),
        ('qcom_reqd_sub_group_size("full")', {"imitate": "adreno"}, 128),
    ],
)
def test_the_size_is_required_or_chosen(attribute, keywords, size):
    source = f"kernel __attribute__(({attribute})) void k(global int *p) {{ *p = get_max_sub_group_size(); }}"
    out = np.zeros(1, "i4")
    di.Kernel(source, "k", **keywords).simulate((1,), (1,), out)
    assert out[0] == size


UNEQUAL = """kernel void k(global int16 *out) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), own = get_global_linear_id();
    int sum = work_group_reduce_add(own), before = sub_group_scan_exclusive_add(1);
    out[own] = (int16)(
        get_local_size(0), get_local_size(1), get_enqueued_local_size(1), get_num_groups(0),
        get_sub_group_id(), get_sub_group_size(), get_num_sub_groups(), get_enqueued_num_sub_groups(),
        before, sum, work_group_scan_exclusive_max(own),
        work_group_broadcast(own, 0, 0, get_local_size(2) - 1),
        !!work_group_any(own == 9) + 2 * !!work_group_all(own), x, y, z);
}"""


def test_the_last_group_along_each_axis_may_be_smaller(each_tier):
    out, ids = np.zeros((3, 5, 7, 16), "i4"), np.arange(105).reshape(3, 5, 7)
    kernel = di.Kernel(UNEQUAL, "k", "-cl-std=CL2.0", sub_group_size=4)
    assert kernel.simulate((7, 5, 3), (3, 3, 2), di.Out(out), global_offset=(10, 20, 30)).findings == []
    for z, y, x in itertools.product((0, 2), (0, 3), (0, 3, 6)):
        group = ids[z : z + 2, y : y + 3, x : x + 3]
        for item, own in enumerate(group.ravel()):
            sizes = [group.shape[2], group.shape[1], 3, 3]
            sub_groups = [item // 4, min(4, group.size - item // 4 * 4), -(-group.size // 4), 5, item % 4]
            earlier = group.flat[item - 1] if item else -(2**31)
            together = [group.sum(), earlier, group[-1, 0, 0], (9 in group) + 2 * group.all()]
            global_id = [10 + own % 7, 20 + own // 7 % 5, 30 + own // 35]
            assert out.reshape(-1, 16)[own].tolist() == [*sizes, *sub_groups, *together, *global_id]


def test_a_smaller_group_names_its_work_items():
    source = (
        "kernel void k(global int *p) { barrier(0); int n = p[get_global_id(0) * get_global_id(1) / 12]; }"
    )
    kernel = di.Kernel(source, "k", "-cl-std=CL3.0")
    with pytest.raises(di.KernelFault) as fault:
        kernel.simulate((5, 4), (3, 2), np.zeros(1, "i4"))
    assert fault.value.findings[0].global_id == (4, 3)
    assert "out of bounds" in str(kernel.trace((5, 4), (3, 2), np.zeros(1, "i4"), global_id=(4, 3)))
    with pytest.raises(ValueError, match="does not divide"):
        di.Kernel(source, "k").simulate((5, 4), (3, 2), np.zeros(1, "i4"))


def test_address_space_queries(each_tier):
    source = """int spaces(int *p) {
        return 1000 * get_fence(p) + 100 * !!to_global(p) + 10 * !!to_local(p) + !!to_private(p);
    }
    kernel void k(global int *out) {
        local int shared; int own;
        int *any = out;
        out[0] = spaces(out), out[1] = spaces(&shared), out[2] = spaces(&own), out[3] = spaces(NULL) % 1000;
        to_global(any)[4] = 7;
    }"""
    out = np.zeros(5, "i4")
    assert di.Kernel(source, "k", "-cl-std=CL2.0").simulate((1,), None, out).findings == []
    assert out.tolist() == [2100, 1010, 2001, 0, 7]
