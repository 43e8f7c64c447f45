"""Images and samplers as arguments."""

import numpy as np
import pytest

import dualimpl as di

SOURCE = """
kernel void shift(read_only image2d_t src, sampler_t sampler, write_only image2d_t dst) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(dst, at, read_imagef(src, sampler, at - (int2)(1, 0)));
}
kernel void plain(global float *x) {}
"""
SHIFT = di.Kernel(SOURCE, "shift")
PIXELS = np.zeros((2, 3, 4), "f4")


@pytest.fixture(params=["simulate", "run"])
def execute(request):
    if request.param == "run":
        request.getfixturevalue("device")
    return getattr(SHIFT, request.param)


def test_an_image_is_written_in_place_and_its_rows_may_have_gaps(execute):
    src, whole = np.arange(24, dtype="u1").reshape(2, 3, 4), np.full((2, 5, 4), 9, "f4")
    execute((3, 2), None, di.Image(src, normalized=True), di.Sampler(), di.Out(di.Image(whole[:, 1:4])))
    expected = np.full((2, 5, 4), 9.0)
    expected[:, 1], expected[:, 2:4] = 0, src[:, :2] / 255
    np.testing.assert_allclose(whole, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("src", "reason"),
    [
        (PIXELS, r"needs a dualimpl\.Image"),
        (None, r"needs a dualimpl\.Image"),
        (di.Image(np.zeros((2, 3, 3), "f4")), "1, 2 or 4 channels"),
        (di.Image(np.zeros(4, "f4")), r"shape \(height, width, channels\)"),
        (di.Image(PIXELS[:0]), "not empty"),
        (di.Image(PIXELS.astype("f8")), "cannot hold float64"),
        (di.Image(PIXELS.astype("i4"), normalized=True), "cannot hold normalized int32"),
        (di.Image(PIXELS, order="BGRA"), "BGRA takes normalized int8"),
        (di.Image(PIXELS, order="RG"), "order RG with 4 channels"),
        (di.Image(PIXELS[:, ::2]), "side by side"),
        (di.Image(PIXELS[::-1]), "rows in order"),
        (di.Out(di.Image(PIXELS)), "it is read_only"),
    ],
)
def test_a_bad_image_is_refused_by_name(src, reason):
    with pytest.raises((TypeError, ValueError), match=f"'src'.*{reason}"):
        SHIFT.simulate((3, 2), None, src, di.Sampler(), di.Image(PIXELS.copy()))


def test_other_mistakes():
    with pytest.raises(TypeError, match=r"'sampler'.*needs a dualimpl\.Sampler"):
        SHIFT.simulate((3, 2), None, di.Image(PIXELS), 4, di.Image(PIXELS))
    with pytest.raises(TypeError, match=r"'x'.*it is no image"):
        di.Kernel(SOURCE, "plain").simulate(1, None, di.Image(PIXELS))
    with pytest.raises(ValueError, match="addressing must be one of"):
        di.Sampler(addressing="wrap")
    with pytest.raises(TypeError, match="normalized must be True or False, not 'linear'"):
        di.Sampler("linear")
    with pytest.raises(TypeError, match="normalized must be True or False, not 'BGRA'"):
        di.Image(PIXELS, "BGRA")
    with pytest.raises(TypeError, match=r"as in Out\(Image\(array\)\)"):
        SHIFT.simulate((3, 2), None, di.Image(PIXELS), di.Sampler(), di.Image(di.Out(PIXELS)))
