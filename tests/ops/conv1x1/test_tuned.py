"""What is particular to the tuned convolution. The conformance matrix replays every one of its builds."""

from itertools import product

import numpy as np
import pytest

import dualimpl as di
from dualimpl import ops
from dualimpl.launch import Pointer
from dualimpl.numba_sim import signature
from dualimpl.ops.conv1x1 import product as conv1x1_product
from dualimpl.ops.conv1x1 import tuned as conv1x1_tuned
from dualimpl.ops.conv1x1.costs import all_rows
from dualimpl.ops.conv1x1.examples import examples
from dualimpl.ops.conv1x1.product import Product
from dualimpl.ops.conv1x1.tiles import MmaTile
from dualimpl.ops.plan import Planner
from dualimpl.tensor import View


def noise(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_agrees(*arrays, **options):
    report = di.check(di.conv1x1, *arrays, **options)
    assert report.ok, str(report)
    return report


def launches(shape, filters, dtype="float32", layout="NCHW", stride=1, **hardware):
    """The plan for dense arrays, which need not fit in memory."""
    extents = dict(zip(layout, shape, strict=True))
    result = tuple(
        (extents | {"C": filters, "H": extents["H"] // stride, "W": extents["W"] // stride}).values()
    )
    shapes = (shape, (filters, shape[layout.index("C")]), result)
    x, weights, out = (Pointer(n, View.dense(np.dtype(dtype), shape)) for n, shape in enumerate(shapes))
    planner = Planner(ops.Hardware(**hardware), first_scratch=3)
    position = 3 if "int" in dtype else None
    conv1x1_tuned.plan(
        planner, x, weights, None, out, stride=(stride, stride), layout=layout, position=position
    )
    return planner.launches


def test_every_build_is_chosen_for_its_example():
    assert {tile.family for tile in examples()} == set(conv1x1_tuned.families())
    for tile, one in examples().items():
        hardware = ops.Hardware(one.target, **one.hardware)
        assert conv1x1_tuned.choose(Product.dense(*one[:5]), hardware).family == tile.family


def test_shape_argument_matches_the_kernels_struct():
    (launch,) = launches((1, 3, 2, 2), 4)
    declared = signature(launch.program, launch.kernel).parameters[-1].dtype

    def fields(dtype):
        return [(name, dtype.fields[name][1], dtype[name].itemsize) for name in dtype.names]

    assert fields(declared) == fields(conv1x1_product.SHAPE)
    assert declared.itemsize == conv1x1_product.SHAPE.itemsize


@pytest.mark.parametrize(("target", "dtype"), [("nvidia", "float16"), ("gpu", "float32"), ("cpu", "float32")])
def test_reversed_stepped_and_misaligned_views(target, dtype):
    x = noise(3, 39, 9, 14, dtype=dtype)[::-1, 1::2, 1:, :0:-1]
    weights, bias = noise(21, 40, dtype=dtype)[:0:-1, 38:0:-2], noise(41, dtype=dtype)[:0:-2]
    assert_agrees(x, weights, bias, stride=(3, 2), target=target)


def test_arrays_stored_the_other_way_round_are_copied_first():
    x, weights = noise(2, 5, 6, 17).transpose(0, 3, 1, 2), noise(17, 9).T
    report = assert_agrees(x, weights, stride=2, target="gpu", device=False)
    assert len(report.job.launches) == 3


def test_strided_pixels_are_packed_first_only_for_many_filters():
    assert len(launches((256, 1024, 14, 14), 2048, "float16", stride=2, target="nvidia")) == 2
    assert len(launches((256, 256, 14, 14), 64, "float16", stride=2, target="nvidia")) == 1


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_halves_that_no_tile_can_read_are_packed_for_the_tensor_cores(layout):
    x = noise(2, 9, 9, 18, dtype="float16")[..., ::-2]
    report = assert_agrees(x, noise(8, 9, dtype="float16"), layout=layout, target="nvidia", device=False)
    assert [launch.kernel.partition("_")[0] for launch in report.job.launches] == ["copy", "conv1x1"]
    assert report.job.launches[-1].kernel == "conv1x1_mma"


def split_product(x, weights, bias=None):
    """Pixels by channels, through the tensor cores' float32 path."""
    image = x[None, None]
    (launch,) = launches(image.shape, len(weights), layout="NHWC", target="nvidia")
    assert launch.kernel == "conv1x1_mma"
    return di.conv1x1(image, weights, bias, layout="NHWC", target="nvidia", backend="sim")[0, 0]


@pytest.mark.parametrize(
    ("x_power", "weights_power"), [(0, 0), (-140, 90), (70, -135), (-60, -60), (60, 60), (125, -125)]
)
def test_split_product_is_as_accurate_as_float32_over_its_whole_range(x_power, weights_power):
    x, weights = np.ldexp(noise(20, 64), x_power), np.ldexp(noise(12, 64), weights_power)
    exact = x.astype(float) @ weights.T.astype(float)
    error = np.linalg.norm(split_product(x, weights) - exact) / np.linalg.norm(exact)
    assert error < 2 * np.finfo(np.float32).eps  # TF32 alone is a thousand times worse


def test_split_product_keeps_infinities_and_nans_apart():
    x, weights, bias = noise(20, 64), noise(12, 64), noise(12)
    x[1, 5], x[2, 7], x[3, 8:10], x[4, 0] = np.inf, np.nan, (np.inf, -np.inf), np.finfo(np.float32).max
    weights[:, 0], weights[2, 5], weights[3, 63], bias[4] = 0.5, 0, -np.inf, np.inf
    expected = di.conv1x1(x[None, None], weights, bias, layout="NHWC", backend="reference")[0, 0]
    np.testing.assert_allclose(split_product(x, weights, bias), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("target", "dtype"), [("gpu", "int8"), ("gpu", "int16"), ("cpu", "int8")])
def test_fixed_point_sums_saturate_after_every_channel(target, dtype):
    """Sums climb slowly through the unclamped path, stick at a limit, and come back down to near zero."""
    bits, climb = 8 * np.dtype(dtype).itemsize, 75
    term = 1 << 2 * bits - 7
    x = np.full((1, 2, 9, climb + 64), 1 << bits - 2, dtype)
    weights = np.tile(np.array([1] * climb + [-1] * 64) << bits - 2, (2, 1)).astype(dtype)
    weights[1] *= -1
    options = {"layout": "NHWC", "fixed_point_position": 3}
    assert climb * term > 1 << 2 * bits - 1 == 64 * term
    assert di.conv1x1(x, weights, backend="reference", **options)[0, 0, 0].tolist() == [-1, 0]
    assert_agrees(x, weights, target=target, **options)


@pytest.mark.parametrize(
    ("dtype", "plane", "stride"),
    [
        ("float32", (7, 7), 1),
        ("float32", (9, 21), 2),
        ("float32", (3, 100), 19),  # a window for each pixel
        ("float16", (9, 21), 3),
        ("int8", (9, 21), 2),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_cpu_kernel_shuffles_scattered_pixels_without_leaving_x(dtype, plane, stride, step):
    x, weights = ((9 * noise(*shape)).astype(dtype) for shape in ((3, 19, *plane), (7, 19)))
    position = 3 if "int" in dtype else None
    assert_agrees(
        x[::step, :, :, ::step], weights, stride=stride, fixed_point_position=position, target="cpu"
    )


def test_cpu_kernel_packs_pixels_that_span_less_than_a_vector():
    assert_agrees(noise(1, 16, 3, 3), noise(7, 16), stride=2, target="cpu")


def test_cpu_kernel_carries_sums_across_panels_and_blocks_of_rows(device):
    x, weights, bias = noise(1, 1, 1600, 530), noise(70, 530), noise(70)
    result = di.conv1x1(x, weights, bias, layout="NHWC", target="cpu")
    np.testing.assert_allclose(result, x.astype(float) @ weights.T + bias, atol=1e-3)


@pytest.mark.parametrize("shape", [(2, 3, 180, 180), (2, 3, 181, 180), (2, 180, 180, 3)])
def test_cpu_kernel_writes_large_outputs_past_the_caches(device, shape):
    x, weights, layout = noise(*shape), noise(80, 3), "NCHW" if shape[1] == 3 else "NHWC"
    expected = di.conv1x1(x, weights, layout=layout, backend="reference")
    assert np.abs(di.conv1x1(x, weights, layout=layout, target="cpu") - expected).max() < 1e-5


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_launches_are_split_where_offsets_would_overflow(layout, monkeypatch):
    monkeypatch.setattr(conv1x1_product, "INDEX_LIMIT", 20)
    x = noise(2, 5, 3, 9) if layout == "NCHW" else noise(2, 3, 9, 5)
    report = assert_agrees(x, noise(7, 5), noise(7), layout=layout, target="gpu", device=False)
    assert len(report.job.launches) >= 8


@pytest.mark.parametrize(
    ("shape", "layout"),
    [((4096, 64, 128, 128), "NCHW"), ((1, 2, 1 << 16, 1 << 16), "NCHW"), ((1, 1, 1 << 32, 3), "NHWC")],
)
def test_huge_tensors_take_few_launches(shape, layout):
    planned = launches(shape, 8, "float16", layout, target="nvidia")
    assert 2 <= len(planned) <= 16
    assert (
        sum(int(launch.args[-1]["pixels"]) for launch in planned)
        == np.prod(shape) // shape[layout.index("C")]
    )


@pytest.mark.parametrize("target", ["gpu", "nvidia"])
def test_small_devices_limits_are_kept(target):
    small = {"target": target, "work_group_size": 256, "local_bytes": 16 << 10, "compute_units": 4}
    for dtype, filters in product(conv1x1_tuned.TYPE_MACROS, (8, 512)):
        (launch,) = launches((8, 256, 28, 28), filters, dtype, **small)
        assert launch.kernel == "conv1x1_tiled"
        assert launch.local_size[0] <= 256


def builds(batches, channels, sides, filters):
    shapes = [((n, side, side, c), k) for n, c, side, k in product(batches, channels, sides, filters)]
    return {launches(*shape, "float16", "NHWC", target="nvidia")[0].program for shape in shapes}


def test_new_shapes_share_a_few_builds():
    assert len(builds((8, 13, 64), (24, 96, 512, 2048), (7, 19, 56), (16, 100, 1280))) <= 10
    assert len(builds((1, 2, 4), (24, 96, 128), (7, 13, 19), (16, 100, 192))) == 1


def pinned(layout, schedule, least_chunks):
    """Options that select a tile for unaligned halves."""
    row = next(
        number
        for number, (_, tile, _) in enumerate(all_rows())
        if isinstance(tile, MmaTile)
        and (tile.layout, tile.schedule) == (layout, schedule)
        and tile.line_chunks >= least_chunks
    )
    return {"layout": layout, "target": "nvidia", "hardware": {"compute_units": 2, "pinned_row": row}}


def assert_takes_pinned_tile(*arrays, **options):
    (launch,) = assert_agrees(*arrays, **options).job.launches
    assert all_rows()[options["hardware"]["pinned_row"]].tile.family.matches(launch)


def among_nans(shape, start, padding):
    """Noise in a larger array, whose other elements would spoil any sum."""
    stored = np.full((*shape[:-1], start + shape[-1] + padding), np.nan, "float16")
    view = stored[..., start : start + shape[-1]]
    view[...] = noise(*shape)
    return view


@pytest.mark.parametrize(("start", "padding"), [(0, 2), (3, 2), (7, 1)])
def test_unaligned_channels_keep_their_neighbours_out_of_the_sums(start, padding):
    x = among_nans((5, 9, 9, 67), start, padding)[::-1]
    weights, bias = noise(131, 67, dtype="float16"), noise(131, dtype="float16")
    assert_takes_pinned_tile(x, weights, bias, **pinned("NHWC", "stationary", 1))


@pytest.mark.parametrize(
    ("width", "stride", "start", "padding"), [(9, 1, 0, 2), (5, 1, 7, 1), (30, 2, 3, 2), (200, 3, 1, 0)]
)
def test_unaligned_rows_keep_their_neighbours_and_gaps_out_of_the_sums(width, stride, start, padding):
    x = among_nans((3, 35, 5, width), start, padding)[::-1]
    for gap in range(1, stride):
        x[..., gap::stride] = np.nan
    weights = noise(20, 35, dtype="float16")
    assert_takes_pinned_tile(x, weights, stride=stride, **pinned("NCHW", "single", 29))


@pytest.mark.parametrize("pixels", [64, 128])
def test_no_tile_needs_more_chunks_than_the_planner_allows_for(pixels):
    for width, stride in product([*range(1, 34), 56, 57, 150, 300], (1, 2, 3)):
        one = Product.dense((pixels, 3, 3, width), 8, stride, "float16", "NCHW")
        shape = one.shape_argument(pixels, 8)
        row, column = np.divmod(np.arange(one.pixels), one.rows.width)
        image, row_in_image = np.divmod(row, one.rows.height)
        starts = image * shape["x_image"] + row_in_image * shape["x_row"]
        places = row * int(shape["row_chunks"]["value"]) * 8 + column * one.rows.spacing
        for channel in range(3):
            chunks = (places + (starts + channel * shape["x_channel"]) % 8) // 8
            needed = chunks.reshape(-1, pixels)[:, -1] - places[::pixels] // 8 + 1
            assert needed.max() <= one.line_chunks(pixels), (width, stride)


def test_stationary_weights_serve_more_filter_tiles_than_there_are_units():
    x, weights = noise(2, 15, 17, 91, dtype="float16"), noise(500, 91, dtype="float16")
    assert_takes_pinned_tile(x, weights, device=False, **pinned("NHWC", "stationary", 1))


def test_a_work_group_may_run_longer_than_the_default_limit_on_a_large_call():
    x, weights = noise(1, 1, 64, 24_000, dtype="float16"), noise(32, 24_000, dtype="float16")
    result = di.conv1x1(x, weights, layout="NHWC", target="nvidia", backend="sim")
    np.testing.assert_allclose(result, x.astype(float) @ weights.T.astype(float), rtol=1e-3, atol=0.01)


def declared_bytes(launch):
    return next(int(option.partition("=")[2]) for option in launch.program.options if "LOCAL_BYTES" in option)


@pytest.mark.parametrize(("has_large_local", "granted"), [(False, 49_152), (True, 232_448)])
def test_tensor_core_builds_leave_room_for_the_address_that_the_driver_reserves(has_large_local, granted):
    """An array aligned to 1,024 bytes starts that far in. The kernel itself checks LOCAL_BYTES."""
    layers = product(("float16", "float32"), (64, 213, 2048), (7, 28, 57), (24, 256, 2048))
    for dtype, channels, side, filters in layers:
        for shape, layout in (((64, channels, side, side), "NCHW"), ((64, side, side, channels), "NHWC")):
            launch = launches(
                shape, filters, dtype, layout, target="nvidia", has_large_local=has_large_local
            )[-1]
            assert declared_bytes(launch) + 1024 <= granted


def test_refused_builds_give_way_to_the_next_kernel():
    refused, kernels = frozenset(), []
    while "conv1x1_panel" not in kernels:
        launch = launches((32, 256, 14, 14), 512, "float16", target="nvidia", refused=refused)[-1]
        assert (launch.kernel, launch.program.options) not in refused
        refused |= {(launch.kernel, launch.program.options)}
        kernels.append(launch.kernel)
    assert list(dict.fromkeys(kernels)) == ["conv1x1_mma", "conv1x1_tiled", "conv1x1_panel"]
