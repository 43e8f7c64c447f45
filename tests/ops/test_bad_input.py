"""Every back end rejects the same input with the same words, before it writes anything."""

import numpy as np
import pytest

import dualimpl as di

X = np.ones((4, 3, 2, 2), np.float32)
W = np.ones((5, 3), np.float32)
QX, QW = X.astype(np.int8), W.astype(np.int8)
CLASSIC = {"variant": "classic"}
READ_ONLY = np.frombuffer(bytes(X.nbytes), X.dtype).reshape(4, 12)
REPEATING = np.lib.stride_tricks.as_strided(np.zeros(12, X.dtype), (4, 12), (0, 4))

BAD = [
    (di.upsample, (X, 0), {}, ValueError, "scale must be at least 1"),
    (di.upsample, (X, 2.0), {}, TypeError, "scale must be an integer"),
    (di.upsample, (X, (2, 2, 2)), {}, ValueError, "or a pair"),
    (di.upsample, (X, 1 << 40), {}, ValueError, "too large for any machine"),
    (di.upsample, (X[0],), {}, ValueError, "4 dimensions"),
    (di.upsample, (X,), {"layout": "nchw"}, ValueError, "layout must be one of"),
    (di.upsample, (X,), {"variant": "fast"}, ValueError, "variant must be one of"),
    (di.upsample, (X,), {"target": "amd"}, ValueError, "target must be one of"),
    (di.upsample, (X.tolist(),), {}, TypeError, "not list"),
    (di.upsample, (np.ma.masked_equal(X, 1),), {}, TypeError, "not MaskedArray"),
    (di.upsample, (X.astype(object),), {}, TypeError, "plain bytes"),
    (di.upsample, (X.astype(np.complex128),), {}, TypeError, "1, 2, 4 or 8"),
    (di.upsample, (X, 3), CLASSIC, ValueError, "cannot express the scale"),
    (di.flatten, (X, 5), {}, ValueError, "axis must be from -4 to 4"),
    (di.flatten, (np.ones((1,) * 9),), {}, ValueError, "the most is 8"),
    (di.flatten, (np.ones((1,) * 6),), CLASSIC, ValueError, "cannot express rank 6"),
    (di.flatten, (np.broadcast_to(X[0, 0, 0, 0], (1 << 15, 1 << 14)),), CLASSIC, ValueError, "2 GiB"),
    (di.flatten, (X,), {"out": np.zeros((12, 4), X.dtype)}, ValueError, r"shape \(4, 12\)"),
    (di.flatten, (X,), {"out": np.zeros((4, 12))}, TypeError, "type float32"),
    (di.flatten, (X,), {"out": READ_ONLY}, ValueError, "read-only"),
    (di.flatten, (X,), {"out": REPEATING}, ValueError, "overlap one another"),
    (di.strided_slice, (X, [0, 0], [1, 1], [1, 0]), {}, ValueError, r"strides\[1\] is zero"),
    (di.strided_slice, (X, [0, 0], [1]), {}, ValueError, "one length"),
    (di.strided_slice, (X, [0] * 5, [1] * 5), {}, ValueError, "indexes 5 axes"),
    (di.strided_slice, (X, [0.5], [1]), {}, TypeError, "begin must be a sequence of integers"),
    (di.strided_slice, (X, [4], [5]), {"shrink_axis_mask": 1}, ValueError, "outside the shrunk axis"),
    (di.strided_slice, (X, [0, 0], [1, 1]), {"ellipsis_mask": 3}, ValueError, "may mark one"),
    (di.strided_slice, (X, [1], [0], [-1]), {"shrink_axis_mask": 1}, ValueError, "needs a positive one"),
    (di.batch_to_space, (X, (1, 3)), {}, ValueError, "batch of 4 is not a multiple"),
    (di.batch_to_space, (X, 2, ((3, 2), (0, 0))), {}, ValueError, "more than the 4 pixels along H"),
    (di.batch_to_space, (X, 2, ((0, -1), (0, 0))), {}, ValueError, "must not be negative"),
    (di.batch_to_space, (X, 2, (1, 1)), {}, ValueError, "crops must be"),
    (di.batch_to_space, (X, 2, ((0, 1), (0, 0))), CLASSIC, ValueError, "cannot express crops"),
    (di.conv1x1, (X, W), {"stride": (1, 0)}, ValueError, "stride must be at least 1"),
    (di.conv1x1, (X, W.T), {}, ValueError, "x has 3 channels.*weights has 5"),
    (di.conv1x1, (X, X), {}, ValueError, r"\(K, C\) or \(K, C, 1, 1\)"),
    (di.conv1x1, (X, W, W[0]), {}, ValueError, r"bias must have the shape \(5,\)"),
    (di.conv1x1, (X, QW), {}, TypeError, "weights must have the type of x"),
    (di.conv1x1, (X.astype(float), W), {}, TypeError, "not float64"),
    (di.conv1x1, (X, W), {"fixed_point_position": 3}, ValueError, "is for int8 and int16"),
    (di.conv1x1, (QX, QW), {}, ValueError, "from 1 to 7 for int8, not None"),
    (di.conv1x1, (QX, QW), {"fixed_point_position": 0}, ValueError, "from 1 to 7"),
    (di.conv1x1, (QX, QW), {"fixed_point_position": 8}, ValueError, "from 1 to 7"),
]


@pytest.mark.parametrize(("operator", "args", "options", "error", "words"), BAD, ids=[bad[-1] for bad in BAD])
def test_bad_input(operator, args, options, error, words, each_backend):
    with pytest.raises(error, match=words):
        operator(*args, **options, backend=each_backend)


def test_out_is_untouched_by_a_refused_call(each_backend):
    out = np.full((4, 3, 6, 6), 7, X.dtype)
    with pytest.raises(ValueError, match="classic"):
        di.upsample(X, 3, variant="classic", backend=each_backend, out=out)
    assert (out == 7).all()


def test_unknown_backend():
    with pytest.raises(ValueError, match="backend must be one of 'cl', 'sim', 'reference'"):
        di.upsample(X, backend="cuda")


def test_result_too_large_for_the_device(device):
    with pytest.raises(di.DeviceError, match="too large"):
        di.upsample(X, 1 << 20)
