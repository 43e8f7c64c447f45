"""The tiles that are tried, and the layers that they are tried on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from benchmarks.operators import layers
from dualimpl.ops.conv1x1.costs import GpuTile, Method
from dualimpl.ops.conv1x1.product import CHUNK, Product
from dualimpl.ops.conv1x1.tiles import MmaTile, PlainTile, Schedule
from dualimpl.ops.conv1x1.tma import TILE_FILTERS, TmaTile
from dualimpl.ops.plan import Hardware

SEED = 1  # Benchmark with any other.
MOST_STAGES, MOST_STATIONARY_STEPS = 8, 32


class Case(NamedTuple):
    """`is_packed` stands for the launch that follows a copy of x."""

    dtype: str
    layout: str
    layer: layers.Layer
    is_packed: bool = False

    @property
    def product(self) -> Product:
        batch, channels, side, filters, stride = self.layer
        dense = Product.dense((batch, channels, side, side), filters, stride, self.dtype, self.layout)
        return dense.packed(dense.packed_orders[0]) if self.is_packed else dense


def cases(method: Method, dtype: str, layout: str) -> list[Case]:
    """Fewer and smaller layers stand for the slower methods."""
    is_fast = dtype == "float16" and method != "portable"
    chosen = layers.everyday(SEED, drawn=20 if is_fast else 14)
    # Networks' layers again at other batches, and with more channels than any everyday layer that is odd.
    chosen += [layer._replace(batch=layer.batch // 4) for layer in layers.RESNET_50[1::2]]
    chosen += [layers.Layer(24, 777, 17, 150), layers.Layer(12, 1002, 14, 602), layers.Layer(64, 3, 112, 32)]
    if is_fast:
        chosen += [layer._replace(batch=4 * layer.batch) for layer in layers.RESNET_50 + layers.MOBILENET_V2]
    large = layers.large(SEED, each=(24 if method == "wgmma" else 8) if is_fast else 3)
    chosen += [
        layer if is_fast else layer._replace(batch=-(-layer.batch // 4))
        for _, own, layer in large
        if own == layout
    ]
    found = [Case(dtype, layout, layer) for layer in chosen]
    if method != "portable" and layout == "NCHW":
        found += [case._replace(is_packed=True) for case in found if case.product.x_bytes < 8]
    return found


class Sizes(NamedTuple):
    """An MmaTile without what depends on how x is read. If `stages` is 0, there are as many as fit."""

    schedule: Schedule
    pixels: int
    filters: int
    depth: int
    stages: int = 0
    warp_pixels: int = 16
    pipelines: int = 1
    bands: int = 1
    weight_parts: int = 1


HALF_SIZES = [
    Sizes("single", 64, 64, 32, stages=3),
    Sizes("single", 64, 64, 64, stages=2),
    Sizes("single", 64, 32, 64, stages=3),
    Sizes("single", 64, 128, 32, stages=3),
    Sizes("single", 128, 32, 32, stages=2, warp_pixels=32),
    Sizes("single", 128, 64, 32, stages=3, warp_pixels=32),
    Sizes("single", 128, 96, 32, stages=3, warp_pixels=32),
    Sizes("single", 128, 128, 32, stages=2, warp_pixels=32),
]
HOPPER_HALF_SIZES = [
    Sizes("single", 64, 128, 64, stages=3),
    Sizes("persistent", 64, 32, 64),
    Sizes("persistent", 128, 128, 64),
    Sizes("persistent", 64, 128, 64),
    Sizes("persistent", 128, 192, 64, bands=2),
    Sizes("persistent", 128, 256, 64, bands=2),
    Sizes("persistent", 192, 192, 64, bands=3),
    Sizes("stationary", 64, 32, 64, stages=4, pipelines=4),
    Sizes("stationary", 64, 64, 64, stages=3, pipelines=4),
    Sizes("stationary", 64, 96, 64, stages=3, pipelines=3),
    Sizes("stationary", 64, 128, 32, stages=3, pipelines=2),
    Sizes("stationary", 64, 128, 64, stages=3, pipelines=3, bands=2),
    Sizes("stationary", 64, 128, 64, stages=3, pipelines=2),
    Sizes("stationary", 64, 160, 64, stages=3, pipelines=2),
    Sizes("stationary", 64, 192, 64, stages=3, pipelines=2, bands=2),
    Sizes("stationary", 64, 256, 64, stages=3, pipelines=2, bands=2),
    Sizes("stationary", 64, 256, 32, stages=3, pipelines=2, bands=4),
]
FLOAT_SIZES = [
    Sizes("single", 32, 32, 32, stages=4),
    Sizes("single", 64, 32, 32, stages=3),
    Sizes("single", 64, 64, 16, stages=3, warp_pixels=32),
    Sizes("single", 64, 64, 32, stages=2, warp_pixels=32),
    Sizes("single", 128, 32, 16, stages=4, warp_pixels=32),
    Sizes("single", 128, 48, 16, stages=3, warp_pixels=32),
    Sizes("single", 128, 64, 16, stages=2, warp_pixels=32),
]
HOPPER_FLOAT_SIZES = [
    Sizes("single", 64, 32, 32, stages=2, weight_parts=2),
    Sizes("single", 64, 32, 32, stages=3, weight_parts=2),
    Sizes("single", 64, 64, 32, stages=2, weight_parts=2),
    Sizes("single", 128, 32, 16, stages=3, warp_pixels=32, weight_parts=2),
    Sizes("single", 128, 64, 16, stages=2, warp_pixels=32, weight_parts=2),
    Sizes("single", 128, 64, 16, stages=3, warp_pixels=32, weight_parts=2),
    Sizes("single", 128, 64, 32, stages=3, weight_parts=2),
    Sizes("single", 128, 128, 32, stages=3, weight_parts=2),
]
# (pixels, filters, depth, item rows, item columns, slices)
FIXED_POINT_SIZES = [(64, 32, 16, 4, 4, 1), (64, 64, 16, 8, 4, 1)]
PLAIN_SIZES = [*FIXED_POINT_SIZES, (128, 64, 16, 8, 8, 1), (64, 32, 64, 8, 4, 4)]
MORE_PLAIN_SIZES = [
    (128, 32, 16, 8, 4, 1),
    (128, 128, 16, 8, 8, 1),
    (64, 128, 16, 8, 8, 1),
    (64, 64, 32, 8, 4, 1),
]


def tiles(method: Method, dtype: str, layout: str) -> list[GpuTile]:
    if method == "portable":
        plain = {"float32": PLAIN_SIZES + MORE_PLAIN_SIZES, "float16": PLAIN_SIZES}.get(
            dtype, FIXED_POINT_SIZES
        )
        return [PlainTile(dtype, layout, *sizes) for sizes in plain]
    common = {"float16": HALF_SIZES, "float32": FLOAT_SIZES}.get(dtype, [])
    hopper = {"float16": HOPPER_HALF_SIZES, "float32": HOPPER_FLOAT_SIZES}.get(dtype, [])
    hardware = Hardware("nvidia", has_large_local=method == "wgmma")
    every = (common + hopper) if method == "wgmma" else common
    found: list[GpuTile] = [tile for sizes in every for tile in mma_tiles(sizes, dtype, layout, hardware)]
    if (method, dtype) == ("wgmma", "float16"):
        found += [TmaTile(dtype, layout, 128, filters, "aligned_rows") for filters in TILE_FILTERS]
        if layout == "NCHW":
            found += [TmaTile(dtype, layout, 128, filters, "small_planes") for filters in TILE_FILTERS]
    return found


def mma_tiles(sizes: Sizes, dtype: str, layout: str, hardware: Hardware) -> Iterator[MmaTile]:
    """For each way to read x, the tile with the most stages that fits, if any does."""
    for x_bytes, line_chunks in _ways_to_read(sizes, dtype, layout):
        tile = MmaTile(
            *(dtype, layout, sizes.pixels, sizes.filters, sizes.depth, sizes.warp_pixels, sizes.schedule),
            *(sizes.pipelines, 0, 0, sizes.weight_parts, sizes.filters // sizes.bands, x_bytes, line_chunks),
        )
        if sizes.schedule == "stationary":
            counts = product((sizes.stages, 2), range(MOST_STATIONARY_STEPS, 128 // sizes.depth - 1, -1))
        else:
            # A spare stage of weights lets a persistent tile's products run on into the next step.
            spare = int(sizes.schedule == "persistent")
            counts = ((n, n + spare) for n in range(sizes.stages or MOST_STAGES, 1, -1))
        deepest_first = (replace(tile, stages=n, weight_stages=weights) for n, weights in counts)
        if fitting := next((tile for tile in deepest_first if tile.fits(hardware)), None):
            yield fitting


def _ways_to_read(sizes: Sizes, dtype: str, layout: str) -> list[tuple[int, int]]:
    """Pairs of `x_bytes` and `line_chunks`. An odd number of chunks spreads the lines over the banks."""
    if dtype == "float32":
        return [(16, 0), (4, 0)]
    if layout == "NHWC":
        return [(16, 0), (16, sizes.depth // CHUNK + 1)]
    # Lines long enough for planes of 7 x 7, and for a stride of 2 on planes of 28 x 28 and of 14 x 14.
    planes = [(7, 1), (28, 2), (14, 2)] if sizes.pixels == 64 else [(7, 1), (28, 2)]
    hardest = [Case(dtype, layout, layers.Layer(64, 8, side, 8, stride)).product for side, stride in planes]
    return [(8, 0), *((16, int(each.line_chunks(sizes.pixels)) | 1) for each in hardest)]
