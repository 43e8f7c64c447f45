"""A device's images may be as inexact as OpenCL allows, and no more."""

import numpy as np
import pytest

import dualimpl as di

# Only the simulator's prelude defines this macro, so the device alone adds the error.
SOURCE = """#ifdef __VECTORS_OF
#undef ERROR
#define ERROR 0
#endif
kernel void k(read_only image2d_t src, write_only image2d_t dst) {
    const sampler_t sampler = CLK_ADDRESS_CLAMP_TO_EDGE | FILTER;
    int2 at = (int2)(get_global_id(0), 0);
    write_imagef(dst, at, read_imagef(src, sampler, convert_float2(at) + 0.5f) + ERROR);
}"""


@pytest.mark.parametrize(
    ("dtype", "filter_", "error", "ok"),
    [
        ("f4", "LINEAR", 0.003, True),
        ("f4", "LINEAR", 0.05, False),
        ("f4", "NEAREST", 0.003, False),
        ("u1", "NEAREST", 0.003, True),
        ("u1", "NEAREST", 0.008, False),
    ],
)
def test_the_device_beside_the_simulator(device, dtype, filter_, error, ok):
    kernel = di.Kernel(SOURCE, "k", f"-DFILTER=CLK_FILTER_{filter_} -DERROR={error}f")
    src = np.linspace(0.1, 0.9, 16, dtype="f4").reshape(1, 4, 4)
    dst = di.Out(di.Image(np.zeros(src.shape, dtype), normalized=True))
    report = kernel.check(4, None, di.Image(src), dst, device=True)
    assert report.ok == ok, report
    assert "dst" in report.html()
