"""The convolution that leaves its loads and stores to Hopper's copy engine."""

from itertools import product

import numpy as np
import pytest

import dualimpl as di
from dualimpl import ops
from dualimpl.ops.conv1x1.costs import all_rows
from dualimpl.ops.conv1x1.product import Product
from dualimpl.ops.conv1x1.tma import MOST_STAGES, TmaTile
from dualimpl.ops.conv1x1.tuned import choose

ROWS = {row.tile: number for number, row in enumerate(all_rows()) if isinstance(row.tile, TmaTile)}


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float16")


def among_nans(stored_shape, subscript):
    """A view of noise in a larger array, whose other elements would spoil any sum."""
    view = np.full(stored_shape, np.nan, "float16")[subscript]
    view[...] = noise(*view.shape)
    return view


def kernel_of(x, weights, layout, moves, compute_units=2):
    """The kernel that runs when a tile of 80 filters is asked for, once its result has been checked."""
    row = ROWS[TmaTile("float16", layout, 128, 80, moves)]
    hardware = {"compute_units": compute_units, "pinned_row": row}
    arrays = x, weights, noise(len(weights))
    report = di.check(di.conv1x1, *arrays, layout=layout, target="nvidia", hardware=hardware)
    assert report.ok, str(report)
    return report.job.launches[-1].kernel


@pytest.mark.parametrize(
    ("layout", "moves", "stored_shape", "subscript"),
    [
        ("NHWC", "aligned_rows", (3, 5, 9, 104), np.s_[..., 8:96]),
        ("NHWC", "aligned_rows", (1, 1, 290, 88), np.s_[:, :, ::2]),
        ("NCHW", "aligned_rows", (5, 178, 11, 8), np.s_[::2, 1:-1:2, 1:-1]),
        ("NCHW", "small_planes", (6, 104, 7, 7), np.s_[::-2, 8:96]),
    ],
)
def test_views_keep_their_neighbours_out_of_the_sums(layout, moves, stored_shape, subscript):
    x, weights = among_nans(stored_shape, subscript), among_nans((105, 104), np.s_[:-1, 8:96])
    assert kernel_of(x, weights, layout, moves) == "conv1x1_tma"


@pytest.mark.parametrize(
    ("layout", "moves", "stored_shape", "subscript"),
    [
        ("NHWC", "aligned_rows", (3, 5, 9, 104), np.s_[..., 4:92]),
        ("NHWC", "aligned_rows", (3, 5, 9, 88), np.s_[:, :, 1:]),
        ("NHWC", "aligned_rows", (1, 1, 90, 88), np.s_[:, :, ::-1]),
        ("NCHW", "aligned_rows", (2, 88, 9, 24), np.s_[..., 8:]),
        ("NCHW", "aligned_rows", (2, 88, 8, 8), np.s_[::-1]),
        ("NCHW", "aligned_rows", (2, 88, 6, 6), np.s_[:]),
        ("NCHW", "small_planes", (2, 92, 7, 7), np.s_[:, 4:]),
        ("NCHW", "small_planes", (2, 88, 8, 7), np.s_[:, :, 1:]),
        ("NCHW", "small_planes", (2, 88, 5, 13), np.s_[:]),
    ],
)
def test_what_the_engine_cannot_describe_goes_to_another_kernel(layout, moves, stored_shape, subscript):
    assert kernel_of(among_nans(stored_shape, subscript), noise(24, 88), layout, moves) == "conv1x1_mma"


@pytest.mark.parametrize("filters", [8, 16, 72, 80, 88, 168, 176])
def test_stores_end_with_the_tile_and_with_the_filters(filters):
    assert kernel_of(noise(1, 3, 23, 24), noise(filters, 24), "NHWC", "aligned_rows") == "conv1x1_tma"


@pytest.mark.parametrize("plane", [(1, 2), (3, 3), (6, 6), (7, 9), (8, 8)])
def test_small_planes_of_any_size(plane):
    assert kernel_of(noise(3, 72, *plane), noise(88, 72), "NCHW", "small_planes") == "conv1x1_tma"


def test_an_infinity_left_in_a_stage_does_not_reach_a_later_image():
    """A short last step lands on what a full step of another image has left behind."""
    x = noise(20, 136, 3, 3)
    x[:2] = np.inf
    weights = np.abs(noise(8, 136)) + np.float16(0.1)
    assert kernel_of(x, weights, "NCHW", "small_planes", compute_units=1) == "conv1x1_tma"


def test_rings_and_bands_fit_their_room():
    for tile, channels, filters in product(ROWS, range(8, 1200, 56), (8, 264, 272, 40_000)):
        layer = Product.dense((4, channels, 8, 8), filters, 1, "float16", tile.layout)
        shares = tile.shares(layer, 132)
        stages = shares.x_stages * tile.pixels + shares.weight_stages * tile.filters
        assert 128 * stages + 2 * shares.band_bytes <= tile.macros["ROOM_BYTES"]
        assert 3 <= shares.x_stages <= MOST_STAGES
        assert (1 if shares.is_stationary else 3) <= shares.weight_stages <= MOST_STAGES
        assert not shares.is_stationary or tile.groups(layer, 132) % -(-filters // tile.filters) == 0


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_large_layers_take_the_engine_only_where_the_driver_can_describe_arrays(layout):
    layer = Product.dense((200, 2048, 7, 7), 640, 1, "float16", layout)
    assert choose(layer, ops.Hardware("nvidia")).kernel == "conv1x1_tma"
    assert choose(layer, ops.Hardware("nvidia", has_tensor_maps=False)).kernel != "conv1x1_tma"


@pytest.mark.parametrize(("channels", "launches"), [(584, 2), (592, 1)])
def test_filters_that_straddle_sectors_are_padded_first(channels, launches):
    x, weights = noise(1, 8, 48, channels), noise(513, channels)[1:]
    report = di.check(di.conv1x1, x, weights, layout="NHWC", target="nvidia", hardware={"compute_units": 1})
    assert report.ok, str(report)
    assert len(report.job.launches) == launches
    assert report.job.launches[-1].kernel == "conv1x1_tma"
