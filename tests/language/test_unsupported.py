"""What the simulator leaves out is named, and blocks only the kernels that use it."""

import numpy as np
import pytest

import dualimpl as di

GOOD = "kernel void good(global int *p) { *p = 7; }\n"
BLOCKED = {
    "pipes": """kernel void k(read_only pipe int q) { int x; reserve_id_t id = reserve_read_pipe(q, 1);
        if (is_valid_reserve_id(id)) read_pipe(q, id, 0, &x); }""",
    "device-side enqueue": """kernel void k(global int *p) { queue_t q = get_default_queue();
        *p = CLK_SUCCESS == enqueue_kernel(q, CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_1D(4), ^{ good(p); }); }""",
    "inline assembly": 'kernel void k(global int *p) { asm volatile("mov.f32 %0, 1;" : "=f"(*p)); }',
    r"builtin \(qcom_sub_group_sync": "kernel void k(global int *p) { qcom_sub_group_sync(QCOM_SYNC); }",
    r"builtin \(CLK_WIDE_INTEL": "kernel void k(global int *p) { *p = CLK_WIDE_INTEL; }",
    r"builtin \(amd_f0": "kernel void k(global int4 *p) {"
    + "".join(f"p[{n}] = amd_f{n}(*p, 1);" for n in range(25))
    + "}",
}


@pytest.mark.parametrize("standard", ["CL2.0", "CL3.0"])
@pytest.mark.parametrize("feature", BLOCKED)
def test_only_its_own_kernel_is_blocked(feature, standard):
    source, options, out = GOOD + BLOCKED[feature], f"-cl-std={standard}", np.zeros(4, "i4")
    di.Kernel(source, "good", options).simulate((1,), None, out)
    assert out[0] == 7
    with pytest.raises(di.BuildError, match=f"<source>:[23].*does not support .*{feature}"):
        di.Kernel(source, "k", options).simulate((1,), None, 0 if feature == "pipes" else out)


@pytest.mark.parametrize(
    ("family", "call", "builds"),
    [
        ("adreno", "qcom_get_physical_sub_group_id()", True),
        ("mali", "qcom_get_physical_sub_group_id()", False),
        ("nvidia", "sub_group_reduce_add(1)", False),
    ],
)
def test_what_an_imitated_device_lacks_fails_the_whole_build(family, call, builds):
    kernel = di.Kernel(f"{GOOD}kernel void k(global int *p) {{ *p = {call}; }}", "good", imitate=family)
    if builds:
        assert kernel.simulate((1,), None, np.zeros(1, "i4")).findings == []
    else:
        with pytest.raises(di.BuildError, match="undeclared identifier"):
            kernel.simulate((1,), None, np.zeros(1, "i4"))


def test_an_adreno_has_vectors_of_32_floats_and_broadcasts_vectors():
    source = """kernel void k(global float *p) {
        float32 v = (float32)(1);
        v.hi.lo += sub_group_broadcast((float8)2, 0);
        *p = v.sh + v.sv;
    }"""
    out = np.zeros(1, "f4")
    di.Kernel(source, "k", imitate="adreno").simulate((1,), None, out)
    assert out[0] == 4


@pytest.mark.parametrize("from_file", [False, True])
def test_names_like_those_of_the_upper_lanes_keep_their_meaning(tmp_path, from_file):
    source = """#define LANE(v, name) v.name
    #define PASTED(v, letter) v.s##letter
    #define LAST(v) v.sv
    typedef struct { float sm; } Pair;
    kernel void k(global float *p) {
        float32 v = (float32)(1); /* é */ v.sg = 2;
        float sv = 4; Pair sh = {8};
        v.sv = sv;
        *p = v.sg + LAST(v) + sh.sm + LANE(v, si) + PASTED(v, k) + PASTED(v, 1);
    }""".replace("\n", "\r\n")
    (path := tmp_path / "wide.cl").write_bytes(source.encode("utf-8-sig"))
    out = np.zeros(1, "f4")
    di.Kernel(path if from_file else source, "k", imitate="adreno").simulate((1,), None, out)
    assert out[0] == 17


def test_a_shorter_vector_has_no_upper_lanes():
    source = "kernel void k(global float *p) { float32 v = 1; float16 w = 1; *p = v.sg + w.sg; }"
    with pytest.raises(di.BuildError, match="exceeds type"):
        di.Kernel(source, "k", imitate="adreno").simulate((1,), None, np.zeros(1, "f4"))
