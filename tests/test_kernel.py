"""Kernel.simulate, run and trace, from real source."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dualimpl as di
from dualimpl.binding import bind

SOURCE = """
#include "helpers.h"
typedef struct { uchar tag; float2 shift; } Options;

__kernel void scale(__global const float *x, __global float *y, float factor) {
    const size_t i = get_global_id(0);
    y[i] = x[i] * factor;
}
__kernel void mixed(__global float *out, Options options, int3 n, __global int *absent, __local float *t) {
    t[0] = options.shift.y;
    vstore4((float4)(options.tag, t[0], n.z, absent == 0), 0, out);
}
__kernel void copy(TENSOR3D_DECLARATION(src), TENSOR3D_DECLARATION(dst)) {
    Tensor3D src = CONVERT_TO_TENSOR3D_STRUCT(src), dst = CONVERT_TO_TENSOR3D_STRUCT(dst);
    vstore4(vload4(0, (__global int *)src.ptr), 0, (__global int *)dst.ptr);
}
__kernel void shout(int n) { printf("n is %d\\n", n); }
"""
SCALE, MIXED, COPY, SHOUT = (di.Kernel(SOURCE, name) for name in ("scale", "mixed", "copy", "shout"))


@pytest.fixture(params=["simulate", "run"])
def execute(request):
    if request.param == "run":
        request.getfixturevalue("device")
    return getattr(di.Kernel, request.param)


def test_arrays_are_written_in_place(execute):
    x, y = np.arange(6, dtype="f4"), np.zeros(6, "f4")
    execute(SCALE, (4,), (2,), x, y, 3, global_offset=(1,))
    assert y.tolist() == [0, 3, 6, 9, 12, 0]


def test_one_array_as_two_arguments(execute):
    x = np.arange(4, dtype="f4")
    execute(SCALE, 4, None, x, di.Out(x), 2)
    assert x.tolist() == [0, 2, 4, 6]


def test_an_unaligned_array(execute):
    x = np.zeros(17, np.uint8)[1:].view("f4")
    x[:] = 1
    execute(SCALE, 4, None, x, x, 2)
    assert x.tolist() == [2] * 4


def test_structs_vectors_null_and_local(execute):
    out = np.zeros(4, "f4")
    execute(MIXED, 1, 1, out, {"tag": 7, "shift": (1, 2)}, (3, 4, 5), None, di.Local(4))
    assert out.tolist() == [7, 2, 5, 1]


def test_padded_and_strided_tensors(execute):
    x, whole = np.arange(6, dtype="i4").reshape(2, 3), np.zeros((4, 3), "i4")
    padding = [(0, 0), (0, 1)]
    execute(COPY, (1, 2), None, di.Tensor(x, 4, padding), di.Out(di.Tensor(whole[::2], 4, padding)))
    assert whole.tolist() == [[0, 1, 2], [0, 0, 0], [3, 4, 5], [0, 0, 0]]


def test_a_refused_launch_leaves_the_arrays_alone(execute):
    y = np.ones(4, "f4")
    with pytest.raises(ValueError, match="'factor'"):
        execute(SCALE, 4, None, y, di.Out(y), 1e99)
    assert y.tolist() == [1] * 4


def test_a_fault_is_raised_unless_it_is_ignored():
    launch = 3, None, np.ones(4, "f4"), di.Out(np.ones(4, "f4")), 1
    with pytest.raises(di.KernelFault) as caught:
        SCALE.simulate(*launch)
    assert [(finding.kind, finding.index) for finding in caught.value.findings] == [
        ("unwritten_output", (3,))
    ]
    assert SCALE.simulate(*launch, ignore="unwritten_output").ok
    with pytest.raises(ValueError, match="not a kind of finding"):
        SCALE.simulate(*launch, ignore=["unwritten"])


def test_a_write_to_a_read_only_array_is_a_fault():
    y = np.frombuffer(bytes(4), "f4")
    with pytest.raises(di.KernelFault, match="read_only_write"):
        SCALE.simulate(1, None, np.ones(1, "f4"), y, 1)
    assert y[0] == 0


def test_what_the_kernel_prints_reaches_stdout(capsys):
    SHOUT.simulate(1, None, 42)
    assert capsys.readouterr().out == "n is 42\n"


def test_several_threads_at_once(execute):
    def scaled(factor):
        y = np.zeros(512, "f4")
        execute(SCALE, 512, None, np.ones(512, "f4"), di.Out(y), factor)
        return set(y.tolist())

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(scaled, range(64))) == [{factor} for factor in range(64)]


def test_trace():
    x, y = np.arange(4, dtype="f4"), np.zeros(4, "f4")
    steps = SCALE.trace(4, None, x, y, 3, global_id=2).steps
    assert [(step.action, step.name, step.value) for step in steps[-2:]] == [
        ("load", "x", 2),
        ("store", "y", 6),
    ]
    assert not y.any()
    with pytest.raises(ValueError, match="not among"):
        SCALE.trace(4, None, x, y, 3, global_id=4)


def test_an_edited_file_is_noticed(execute, tmp_path):
    path, y = tmp_path / "my kérnel.cl", np.zeros(1, "i4")
    kernel = di.Kernel(path, "k")
    for value in (1, 2):
        path.write_bytes(
            b"\xef\xbb\xbf// caf\xe9\r\n__kernel void k(__global int *y) { *y = %d; }\r\n" % value
        )
        execute(kernel, 1, None, y)
        assert y[0] == value


def test_a_type_is_the_one_that_the_device_builds(device):
    source = """#ifdef cl_khr_fp16
    __kernel void k(__global half *y) {}
    #else
    __kernel void k(__global float *y) {}
    #endif"""
    wrong = np.zeros(1, "f4" if "cl_khr_fp16" in device.extensions else "f2")
    for method in (di.Kernel.run, di.Kernel.check):
        with pytest.raises(TypeError, match="convert it"):
            method(di.Kernel(source, "k"), 1, None, wrong)


@pytest.fixture
def upload(device):
    from pyopencl.array import to_device

    return lambda array, queue=device.queue: to_device(queue, array)


def test_device_arrays_stay_on_the_device(upload):
    x, y = upload(np.arange(2048, dtype="f4")), upload(np.zeros(2, "f4"))
    SCALE.run(2, None, x[1024:], di.Out(y), 2)
    assert y.events
    assert y.get().tolist() == [2048, 2050]

    whole, rows = upload(np.arange(15, dtype="i4").reshape(3, 5)), upload(np.zeros((2, 4), "i4"))
    COPY.run((1, 2), None, di.Tensor(whole[1:, 1:], 4), di.Tensor(rows, 4))
    assert rows.get().tolist() == [[6, 7, 8, 9], [11, 12, 13, 14]]


def test_a_written_buffer_is_never_passed_with_its_own_sub_buffer(upload):
    x = upload(np.arange(2048, dtype="f4"))
    parts = bind("scale", SCALE.signature, [x[:1024], x[1024:], 1], on_device=True).memory
    assert [(part.associated_memobject, part.offset, part.size) for part in parts] == [
        (x.base_data, 0, 4096),
        (x.base_data, 4096, 4096),
    ]
    SCALE.run(1024, None, x[:1024], x[1024:], 2)
    assert x.get()[1024:].tolist() == list(range(0, 2048, 2))
    with pytest.raises(ValueError, match="'x' and 'y' overlap"):
        SCALE.run(1024, None, x, x[1024:], 2)


def test_another_queue_is_flushed_before_its_event_is_waited_for(upload, monkeypatch):
    import pyopencl as cl

    x, flushed = upload(np.ones(4, "f4")), []
    other, gate = cl.CommandQueue(x.context), cl.UserEvent(x.context)
    x.add_event(cl.enqueue_marker(other, [gate]))
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda queue: flushed.append(queue))
    try:
        SCALE.run(4, None, x, x, 2)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert other in flushed
    assert x.get().tolist() == [2] * 4


def test_check_and_trace_take_device_arrays(upload):
    x, y = upload(np.arange(8, dtype="f4")), upload(np.zeros(4, "f4"))
    assert SCALE.check(4, None, x[4:], di.Out(y, upload(np.float32([8, 10, 12, 14]))), 2).ok
    assert SCALE.trace(4, None, x[4:], y, 2, global_id=1).steps[-1].value == 10
    overlapping = SCALE.check(4, None, x[:4], x[1:5], 2, device=False)
    assert [finding.kind for finding in overlapping.findings] == ["data_race"]
    assert not y.get().any()


def test_device_arrays_that_cannot_be_used(upload, device):
    import pyopencl as cl

    host = np.ones(4, "f4")
    context = cl.Context([device.handle])
    x, foreign = upload(host), upload(host, cl.CommandQueue(context))
    for y, reason in [
        (host, "on the host"),
        (foreign, "another context"),
        (x[1:], "4 bytes into"),
        (x[3:1], ""),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"'y'.*{reason}"):
            SCALE.run(1, None, x, y, 1)
    with pytest.raises(TypeError, match=r"call \.get\(\)"):
        SCALE.simulate(1, None, x, x, 1)


def test_a_view_whose_outer_axes_the_kernel_cannot_reach_is_refused():
    source = np.arange(48, dtype="i4").reshape(2, 2, 3, 4)
    target = di.Tensor(np.zeros((2, 1, 3, 4), "i4"), step=4)
    with pytest.raises(ValueError, match="outer axes"):
        COPY.simulate((1, 3, 2), None, di.Tensor(source[:, :1], step=4), target)
    COPY.simulate((1, 3, 2), None, di.Tensor(source[:1], step=4), target)
    assert (target.array.ravel() == np.arange(24)).all()


def test_a_store_between_elements_is_not_blamed_on_one():
    kernel = di.Kernel(
        SOURCE.replace("vstore4(vload4(0, (__global int *)src.ptr), 0, ", "vstore2((int2)0, 0, 1 + "), "copy"
    )
    views = [di.Tensor(np.zeros(8, "i4")[::4]) for _ in range(2)]
    with pytest.raises(di.KernelFault, match=r"the gap after dst\[0\]"):
        kernel.simulate((1,), None, *views)


def test_a_run_that_writes_a_read_only_array_says_so(device):
    x, y = np.ones(4, "f4"), np.zeros(4, "f4")
    y.flags.writeable = False
    with pytest.raises(di.DeviceError, match="read-only"):
        SCALE.run((4,), None, x, y, 3)


def test_both_executors_take_the_same_language_version(execute):
    kernel = di.Kernel("kernel void k(global int *out) { *out = __OPENCL_C_VERSION__; }", "k")
    execute(kernel, (1,), None, out := np.zeros(1, "i4"))
    assert out == 120


def test_run_takes_what_only_the_driver_can_build(device):
    source = """#ifdef __VECTORS_OF
    #error only the simulator's prelude defines that
    #endif
    typedef float real;
    kernel void k(global float2 *out, int n, real x) { *out = (float2)(n, x); }"""
    kernel, out = di.Kernel(source, "k"), np.zeros(2, "f4")
    with pytest.raises(di.BuildError, match="only the simulator"):
        kernel.simulate(1, None, out, 3, 4)
    kernel.run(1, None, out, 3, np.float32(4))
    assert out.tolist() == [3, 4]
    with pytest.raises(TypeError, match="convert it to float32"):
        kernel.run(1, None, out.view("i4"), 3, np.float32(4))
    with pytest.raises(di.BuildError, match=r"(?s)<source>:1:1.*building for"):
        di.Kernel("mistake", "k").run(1, None)


@pytest.mark.parametrize(
    ("excess", "ok"), [(2, True), (0, True), (3, False), (50, False), (-(1 << 61), False)]
)
def test_long_integers_are_compared_without_rounding(excess, ok):
    kernel = di.Kernel("kernel void k(global long *out) { *out = (1L << 60) + 1; }", "k")
    out = di.Out(np.zeros(1, "i8"), [(1 << 60) + excess], atol=1)
    assert kernel.check((1,), None, out, device=False).ok == ok


@pytest.mark.parametrize(
    ("expected", "ok"), [([np.nan, 0], True), ([-np.nan, 0], True), ([np.nan, -0.0], False)]
)
def test_any_nan_is_as_good_as_another_but_zeros_have_signs(expected, ok):
    x, y = np.array([np.inf, 1], "f4"), np.zeros(2, "f4")
    assert SCALE.check((2,), None, x, di.Out(y, expected), 0, device=False).ok == ok


def test_a_harmful_launch_stays_off_the_device_though_its_finding_is_switched_off(device):
    kernel = di.Kernel(
        "kernel void k(global int *a) { a[1L << 40] = 1; } // dualimpl: ignore out_of_bounds", "k"
    )
    report = kernel.check((1,), None, np.zeros(1, "i4"))
    assert (report.findings, list(report.backends)) == ([], ["sim"])
    assert "out_of_bounds" in report.skipped["cl"]


def test_a_store_that_was_skipped_is_not_said_to_have_written():
    x = np.arange(3, dtype="i4")
    report = COPY.check((1,), None, di.Tensor(x), di.Out(di.Tensor(np.zeros_like(x)), x), device=False)
    assert (report.mismatches[0].written, report.mismatches[0].global_id) == (False, (0,))
    assert "runs out of the buffer, so it was skipped" in str(report)
