"""Every check applies to images, and says which pixel."""

# ruff: noqa: E501 (a table of cases reads best with one on each line)

import numpy as np
import pytest

import dualimpl as di

HEAD = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
constant sampler_t none = CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
constant sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
constant sampler_t smooth = CLK_ADDRESS_NONE | CLK_FILTER_LINEAR;
constant sampler_t tiled = CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST;
float4 fetch(read_only image2d_t image, sampler_t sampler, int2 at) { return read_imagef(image, sampler, at); }
kernel void k(read_only image2d_t src, ACCESS image2d_t dst) {
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    const float2 middle = convert_float2(at) + 0.5f;
"""
LINE = HEAD.count("\n") + 1
PIXELS = np.arange(24, dtype="f4").reshape(2, 3, 4)


def kernel(body, access="write_only"):
    return di.Kernel(f"{HEAD}{body} }}", "k", f"-DACCESS={access} -cl-std=CL2.0")


def findings(body, src=PIXELS, dst=None, access="write_only"):
    dst = di.Out(di.Image(np.zeros_like(PIXELS))) if dst is None else dst
    try:
        return kernel(body, access).simulate((3, 2), (3, 2), di.Image(src), dst).findings
    except di.KernelFault as fault:
        return fault.findings


def copying(color):
    return f"write_imagef(dst, at, {color});"


@pytest.mark.parametrize(
    ("body", "kind", "index", "words"),
    [
        (copying("0") + "if (at.x == 2) write_imagef(dst, at + (int2)(1, 0), 0);", "out_of_bounds", (0, 3, 0), "writes pixel x=3, y=0 of dst, outside the image\ndst has width 3, height 2"),
        (copying("read_imagef(src, at - (int2)(0, 1))"), "out_of_bounds", (-1, 0, 0), "reads pixel x=0, y=-1 of src"),
        (copying("fetch(src, none, at + (int2)(1, 0))"), "out_of_bounds", (0, 3, 0), "only a sampler that clamps"),
        (copying("read_imagef(src, smooth, middle + 0.25f)"), "out_of_bounds", (0, 3, 0), "x=3, y=0"),
        ("if (at.x != 1) " + copying("0"), "unwritten_output", (0, 1, 0), "dst[0, 1, 0]"),
        ("write_imagef(dst, at.x + at.y ? at : (int2)(2, 1), at.x); if (at.x + at.y == 0) " + copying("0"), "data_race", (1, 2, 0), "pixel x=2, y=1"),
        (copying("convert_float4(read_imageui(src, at))"), "invalid_image_access", None, "holds FLOAT, so use read_imagef"),
        (copying("convert_float4(read_imageh(src, at))"), "invalid_image_access", None, "use read_imagef"),
        ("write_imagei(dst, at, 0);", "invalid_image_access", None, "use write_imagef"),
        (copying("read_imagef(src, smooth, at)"), "invalid_image_access", None, "integer coordinates"),
        (copying("read_imagef(src, tiled, middle)"), "invalid_image_access", None, "needs normalized"),
        (copying("read_imagef(src, edge, middle * INFINITY)"), "invalid_image_access", None, "NaN or infinite"),
    ],
)  # fmt: skip
def test_a_fault(body, kind, index, words):
    [finding] = [finding for finding in findings(body) if finding.severity == "error"]
    assert (finding.kind, finding.index, finding.position.stack()[-1].line) == (kind, index, LINE)
    assert words in finding.message


@pytest.mark.parametrize(
    "color",
    [
        "fetch(src, edge, at + 100) * 0 + fetch(src, none, at)",
        "read_imagef(src, smooth, middle)",
        "at.x < 3 ? read_imagef(src, at) : read_imagef(src, tiled, middle)",
    ],
)
def test_a_clean_twin(color):
    dst = np.zeros_like(PIXELS)
    assert findings(copying(color), dst=di.Out(di.Image(dst))) == []
    assert (dst == PIXELS).all()


def test_integers_cannot_be_filtered():
    [finding] = findings(copying("read_imagei(src, smooth, middle).x"), PIXELS.astype("i2"))
    assert "linear filter" in finding.message


def test_one_image_as_two_arguments():
    both = PIXELS.copy()
    [finding] = findings(copying("read_imagef(src, at)"), both, di.Image(both))
    assert (finding.kind, finding.argument) == ("invalid_image_access", "dst")
    assert "the same image as src" in finding.message
    assert findings(copying("at.x > 5 ? read_imagef(src, at) : 1"), both, di.Image(both)) == []


def test_a_read_write_image():
    [finding] = findings(copying("read_imagef(dst, at)"), access="read_write")
    assert finding.kind == "uninitialized_read"
    mirror = "float4 c = read_imagef(dst, (int2)(2 - at.x, at.y)); barrier(FLAGS);" + copying("c")
    for flags, kinds in [("CLK_IMAGE_MEM_FENCE", []), ("CLK_LOCAL_MEM_FENCE", ["data_race"])]:
        found = findings(
            mirror.replace("FLAGS", flags), dst=di.Image(dst := PIXELS.copy()), access="read_write"
        )
        assert [finding.kind for finding in found] == kinds
        assert (dst == PIXELS[:, ::-1]).all()


def test_an_image_made_from_a_buffer_that_the_kernel_writes():
    source = """kernel void k(read_only image1d_buffer_t image, global float4 *buffer, int shift) {
        buffer[get_global_id(0) + shift] = read_imagef(image, get_global_id(0)) * 2; }"""
    data = np.ones((4, 4), "f4")
    di.Kernel(source, "k").simulate(2, None, di.Image(data), data, 2)
    assert data[:, 0].tolist() == [1, 1, 2, 2]
    with pytest.raises(di.KernelFault, match="data_race"):
        di.Kernel(source, "k").simulate(2, None, di.Image(data), data, 1)


def test_queries_and_halves():
    source = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    kernel void k(image3d_t a, image2d_array_t b, write_only image1d_t c, global int *out) {
        vstore4(get_image_dim(a), 0, out);
        vstore4((int4)(get_image_width(c), get_image_height(b), get_image_depth(a), get_image_array_size(b)), 1, out);
        out[8] = get_image_channel_order(b) == CLK_RG && get_image_channel_data_type(b) == CLK_HALF_FLOAT;
        write_imageh(c, 5, read_imageh(b, (int4)(1, 0, 6, 0)));
    }"""
    a, b, c = np.zeros((2, 3, 4), "u1"), np.full((7, 1, 2, 2), 0.1, "f2"), np.zeros((6, 4), "f2")
    di.Kernel(source, "k").simulate(1, None, di.Image(a), di.Image(b), di.Image(c), out := np.zeros(9, "i4"))
    assert out.tolist() == [4, 3, 2, 0, 6, 1, 2, 7, 1]
    assert (c[5] == np.float16([0.1, 0.1, 0, 1])).all()


def test_a_trace_and_a_check():
    shifted = kernel(copying("fetch(src, edge, at + (int2)(1, 0))"))
    arguments = di.Image(PIXELS), di.Out(di.Image(np.zeros_like(PIXELS)), PIXELS)
    steps = shifted.trace((3, 2), None, *arguments, global_id=(0, 1)).steps
    assert [(step.action, step.name, step.index) for step in steps if step.action != "assign"] == [
        ("load", "src", (1, 1, 0)),
        ("store", "dst", (1, 0, 0)),
    ]
    mismatch = shifted.check((3, 2), None, *arguments, device=False).mismatches[0]
    assert (mismatch.index, mismatch.global_id) == ((0, 0, 0), (0, 0))


def test_a_sampler_that_is_chosen_at_run_time_is_refused():
    with pytest.raises(di.BuildError):
        findings(copying("read_imagef(src, at.x ? none : edge, at)"))


@pytest.mark.parametrize(
    ("between", "is_fault"),
    [
        ("", True),
        ("atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item);", False),
        ("atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item);", True),
        ("barrier(CLK_IMAGE_MEM_FENCE);", False),
        ("barrier(CLK_LOCAL_MEM_FENCE);", True),
        ("at.y = 1;", False),
    ],
)
def test_a_work_item_reads_its_own_write_only_after_an_image_fence(kernel, between, is_fault):
    source = f"""kernel void k(read_write image2d_t image, global float *out) {{
        int2 at = (int2)(get_global_id(0), 0);
        write_imagef(image, at, (float4)2);
        {between}
        out[at.x] = read_imagef(image, at).x;
    }}"""
    out = np.zeros(8, "f4")
    arguments = (8,), (2,), di.Image(np.full((2, 8, 4), 2, "f4")), out
    if is_fault:
        with pytest.raises(di.KernelFault, match=r"pixel x=0, y=0\) after writing it") as caught:
            kernel(source, "-cl-std=CL2.0").simulate(*arguments)
        assert [(one.kind, one.line, one.count) for one in caught.value.findings] == [
            ("invalid_image_access", 5, 8)
        ]
    else:
        assert not kernel(source, "-cl-std=CL2.0").simulate(*arguments).findings
    assert (out == 2).all()


@pytest.mark.parametrize("addressing", ["none", "clamp", "clamp_to_edge"])
def test_proved_code_keeps_to_the_pixels(kernel, findings, addressing):
    source = """kernel void k(read_only image2d_t image, sampler_t sampler, global float *xs, global float *out) {
        out[get_global_id(0)] = read_imagef(image, sampler, (float2)(xs[get_global_id(0)], 1)).x;
    }"""
    pixels = np.arange(1, 41, dtype="f4").reshape(2, 5, 4)[:, :3]
    xs, out = np.array([-1e20, -0.5, 0, 2.99, 3, 1e20], "f4"), np.zeros(6, "f4")
    sampler = di.Sampler(addressing=addressing)
    found = findings(kernel(source), (6,), (1,), di.Image(pixels), sampler, xs, out)
    assert [(one.kind, one.count) for one in found] == [("out_of_bounds", 4)] * (addressing == "none")
    assert out.tolist() == (
        [21, 21, 21, 29, 29, 29] if addressing == "clamp_to_edge" else [0, 0, 21, 29, 0, 0]
    )


@pytest.mark.parametrize("barrier", ["barrier", "sub_group_barrier"])
@pytest.mark.parametrize(
    ("flags", "lacking"),
    [
        ("CLK_IMAGE_MEM_FENCE | CLK_GLOBAL_MEM_FENCE", []),
        ("CLK_GLOBAL_MEM_FENCE", [("image", "CLK_IMAGE_MEM_FENCE")]),
        ("CLK_IMAGE_MEM_FENCE", [("buffer", "CLK_GLOBAL_MEM_FENCE")]),
    ],
)
def test_images_and_buffers_each_have_their_own_fence_flag(kernel, barrier, flags, lacking):
    source = f"""kernel void k(read_write image2d_t image, global float *buffer) {{
        int x = get_global_id(0);
        float sum = read_imagef(image, (int2)(x ^ 1, 0)).x + buffer[x ^ 1];
        {barrier}({flags});
        write_imagef(image, (int2)(x, 0), (float4)sum);
        buffer[x] = sum;
    }}"""
    mirror = kernel(source, "-cl-std=CL2.0", sub_group_size=4)
    try:
        found = mirror.simulate((64,), (8,), di.Image(np.ones((1, 64, 4), "f4")), np.ones(64, "f4")).findings
    except di.KernelFault as fault:
        found = fault.findings
    assert [(one.kind, one.argument) for one in found] == [("data_race", name) for name, _ in lacking]
    assert all(f"lacks {flag}" in one.message for one, (_, flag) in zip(found, lacking, strict=True))


def test_before_version_2_a_global_fence_orders_images_too(kernel):
    source = """kernel void k(write_only image1d_t image) {
        int x = get_global_id(0);
        write_imagef(image, x, (float4)1);
        barrier(CLK_GLOBAL_MEM_FENCE);
        write_imagef(image, x ^ 1, (float4)2);
    }"""
    assert not kernel(source).simulate((8,), (4,), di.Image(np.ones((8, 4), "f4"))).findings


def test_a_helper_that_samples_may_be_called_twice(kernel):
    source = """float tap(image1d_t image, sampler_t s, float x) { return read_imagef(image, s, x).x; }
    kernel void k(read_only image1d_t image, sampler_t s, global float *out) {
        *out = tap(image, s, 1.0f) + tap(image, s, 2.25f);
    }"""
    image, out = di.Image(np.array([1, 2, 4, 8], "f4")), np.zeros(1, "f4")
    kernel(source).simulate((1,), None, image, di.Sampler(filter="linear"), out)
    assert out[0] == 1.5 + 3.5
