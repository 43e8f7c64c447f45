"""Small cases with known answers, on every back end."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl import ops

VARIANTS = pytest.mark.parametrize("variant", ["tuned", "classic"])


def counting(*shape, dtype=np.int32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def test_batch_to_space_nhwc(each_backend):
    wide = di.batch_to_space(counting(2, 1, 1, 1), (1, 2), layout="NHWC", backend=each_backend)
    assert wide.tolist() == [[[[0], [1]]]]
    x = counting(4, 2, 2, 1)
    cropped = di.batch_to_space(x, 2, ((0, 1), (0, 1)), layout="NHWC", backend=each_backend)
    assert cropped.shape == (1, 3, 3, 1)
    assert cropped[0, :, :, 0].tolist() == [[0, 4, 1], [8, 12, 9], [2, 6, 3]]


@VARIANTS
@pytest.mark.parametrize(("block", "rows"), [((2, 3), [[0, 1, 2], [3, 4, 5]]), ((2, 1), [[0], [1]])])
def test_batch_to_space_with_a_block_that_is_not_square(block, rows, variant, each_backend):
    x = counting(block[0] * block[1], 1, 1, 1)
    assert di.batch_to_space(x, block, backend=each_backend, variant=variant).tolist() == [[rows]]


@VARIANTS
def test_narrow_upsample(variant, each_backend):
    result = di.upsample(counting(1, 1, 2, 2), backend=each_backend, variant=variant)
    assert result.tolist() == [[[[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3], [2, 2, 3, 3]]]]


@VARIANTS
@pytest.mark.parametrize(
    ("x", "arguments", "masks", "expected"),
    [
        ([1, 2, 3], ([5], [6]), {}, []),
        ([1, 2, 3], ([5], [0], [-1]), {}, [3, 2]),
        ([1, 2, 3, 4, 5, 6], ([1], [-1]), {}, [2, 3, 4, 5]),
        ([1, 2], ([2], [2]), {}, []),
        ([1, 2], ([-3], [0], [-1]), {"end_mask": 1}, []),
        ([1, 2], ([1], [2], [1 << 70]), {}, [2]),
        ([1, 2], ([1], [0]), {"begin_mask": 1, "shrink_axis_mask": 1}, 2),
        ([[1, 2], [3, 4]], ([0, 0], [2, 1], [2, 1]), {"shrink_axis_mask": 2}, [1]),
        ([[1, 2], [3, 4]], ([0, 0, 1], [0, 0, 2]), {"new_axis_mask": 1, "ellipsis_mask": 2}, [[[2], [4]]]),
        ([[1, 2], [3, 4]], ([1, 1], [2, 1]), {"begin_mask": -1}, [[1], [3]]),
        ([[1, 2], [3, 4]], ([1, 1], [0, 0]), {"end_mask": -2, "shrink_axis_mask": 1}, [4]),
        (7, ([0], [0]), {"new_axis_mask": 1}, [7]),
    ],
)
def test_strided_slice(x, arguments, masks, expected, variant, each_backend):
    result = di.strided_slice(np.int32(x), *arguments, **masks, backend=each_backend, variant=variant)
    assert isinstance(result, np.ndarray)
    assert result.tolist() == expected


@VARIANTS
@pytest.mark.parametrize(("axis", "shape"), [(3, (24, 1)), (0, (1, 24)), (-1, (6, 4))])
def test_flatten(axis, shape, variant, each_backend):
    x = counting(2, 3, 4)
    result = di.flatten(x, axis, backend=each_backend, variant=variant)
    assert result.tolist() == counting(*shape).tolist()
    assert not np.shares_memory(result, x)


@VARIANTS
def test_strided_convolution(variant, each_backend):
    x, weights = counting(1, 1, 1, 8, dtype=np.float32), np.float32([[[[2]]]])
    result = di.conv1x1(x, weights, stride=2, backend=each_backend, variant=variant)
    assert result.tolist() == [[[[0, 4, 8, 12]]]]


@VARIANTS
def test_fixed_point_rounds_ties_upwards_and_saturates_in_channel_order(variant, each_backend):
    def convolve(x, weights):
        arrays = np.int8(x).reshape(1, len(weights), 1, -1), np.int8([weights])
        return (
            di.conv1x1(*arrays, fixed_point_position=1, backend=each_backend, variant=variant)
            .ravel()
            .tolist()
        )

    assert convolve([1, -1, 3, -3], [1]) == [1, 0, 2, -1]
    assert convolve([127] * 10, [127] * 5 + [-127] * 5) == [-128]
    assert convolve([127] * 10, [127, -127] * 5) == [5]


def test_bifrost_counts_channels_past_16_bits(each_backend):
    x, weights = np.ones((1, 65537, 4, 4), np.float32), np.ones((1, 65537), np.float32)
    assert (di.conv1x1(x, weights, backend=each_backend, variant="classic", target="bifrost") == 65537).all()


def test_convolution_of_no_channels_is_its_bias(each_backend):
    x, weights = np.zeros((1, 0, 1, 2), np.float32), np.zeros((2, 0), np.float32)
    out = np.ones((1, 2, 1, 2), np.float32)
    assert not di.conv1x1(x, weights, backend=each_backend, out=out).any()
    assert di.conv1x1(x, weights, np.float32([3, 5]), backend=each_backend).tolist() == [[[[3, 3]], [[5, 5]]]]


@pytest.mark.parametrize(
    "dtype", ["?", "f2", ">f4", "c8", "M8[s]", "S4", np.dtype("u1,u2", align=True)], ids=str
)
def test_every_bit_of_any_type_is_kept(dtype, each_backend):
    size = np.dtype(dtype).itemsize
    bits = np.array([0x7F80_0001_7F80_7C01, 0x8000_0000_8000_8000, 0xFFFF_FFFF_FFFF_FF02], np.uint64).astype(
        f"u{size}"
    )
    result = di.strided_slice(bits.view(dtype), [2], [-4], [-1], backend=each_backend)
    assert result.dtype == dtype
    assert result.view(bits.dtype).tolist() == bits[::-1].tolist()


def unaligned(x):
    copy = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


VIEWS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": unaligned,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "sparse": lambda x: np.repeat(x[..., None], 9000, -1)[..., 0],
}


@pytest.mark.parametrize("kind", VIEWS)
def test_awkward_inputs(kind, each_backend):
    x, weights = VIEWS[kind](counting(2, 3, 2, 5, dtype="f4")), VIEWS[kind](counting(4, 3, dtype="f4"))
    assert np.array_equal(di.upsample(x, backend=each_backend), x.repeat(2, 2).repeat(2, 3))
    assert np.array_equal(
        di.conv1x1(x, weights, backend=each_backend), np.einsum("nchw,kc->nkhw", x, weights)
    )


def test_out_may_be_strided_or_overlap_the_input(each_backend):
    x = counting(3, 40)
    expected = x[::-1].tolist()
    wide = np.full((3, 80), -1, np.int32)
    for out in (wide[:, ::2], np.empty_like(x), unaligned(x), x):
        assert di.strided_slice(x, [2], [-4], [-1], backend=each_backend, out=out) is out
        assert out.tolist() == expected
    assert (wide[:, 1::2] == -1).all()


def test_empty_results(each_backend):
    assert di.upsample(counting(2, 0, 3, 3), backend=each_backend).shape == (2, 0, 6, 6)
    assert di.batch_to_space(counting(4, 1, 1, 1), 2, ((1, 1), (0, 0)), backend=each_backend).shape == (
        1,
        1,
        0,
        2,
    )
    assert di.conv1x1(np.ones((1, 2, 3, 0), "f2"), np.ones((4, 2), "f2"), backend=each_backend).shape == (
        1,
        4,
        3,
        0,
    )


class Foreign:
    """An array of some other library, which speaks DLPack alone."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


def test_another_library_s_arrays_are_read_and_written_in_place(each_backend):
    x, weights, out = counting(1, 2, 1, 3, dtype="f4"), np.float32([[1, 10]]), np.zeros((1, 1, 1, 3), "f4")
    given = Foreign(out)
    assert di.conv1x1(Foreign(x[..., ::-1]), Foreign(weights), backend=each_backend, out=given) is given
    assert out.ravel().tolist() == [52, 41, 30]
    assert np.shares_memory(ops.prepare(di.flatten, Foreign(x)).arrays[0], x)


def test_pytorch_tensors(each_backend):
    torch = pytest.importorskip("torch")
    x, out = torch.arange(6.0, requires_grad=True).reshape(2, 3), torch.zeros(1, 6)
    assert di.flatten(x.T, 0, backend=each_backend, out=out) is out
    assert out.tolist() == [[0, 3, 1, 4, 2, 5]]


def test_a_cuda_array_is_refused():
    with pytest.raises(TypeError, match="x is in the memory of a CUDA device"):
        di.flatten(Foreign(counting(2, 2), device=(2, 0)))
