"""A small convolution for each tile that the tuned planner can choose, so that all can be replayed."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from dualimpl.ops.conv1x1.costs import GpuTile, all_rows
from dualimpl.ops.conv1x1.product import Product
from dualimpl.ops.conv1x1.tiles import TYPE_MACROS, MmaTile, PanelTile, Tile
from dualimpl.ops.conv1x1.tma import TmaTile
from dualimpl.ops.plan import Target

# (height, width, stride, channels), from the worst aligned to the best. None fills its last step.
_INPUTS = (
    (13, 14, 2, 91),
    (6, 28, 2, 91),
    (7, 7, 1, 91),
    (6, 14, 1, 90),
    (6, 12, 1, 88),
)


class Example(NamedTuple):
    """`shape` is (N, C, H, W) in either layout. `hardware` has fields of a Hardware."""

    shape: tuple[int, int, int, int]
    filters: int
    stride: int
    dtype: str
    layout: str
    target: Target
    hardware: dict[str, Any]


@cache
def examples() -> dict[Tile, Example]:
    found: dict[Tile, Example] = {
        row.tile: _example(row.tile, number) for number, row in enumerate(all_rows())
    }
    for dtype, layout in product(TYPE_MACROS, ("NCHW", "NHWC")):
        tile = PanelTile(dtype, layout, pixels=1, filters=1)
        found[tile] = Example((2, 91, 7, 7), 93, 1, dtype, layout, "cpu", {})
    return found


def _example(tile: GpuTile, row: int) -> Example:
    """The least aligned x that the tile can read. The last pixels and filters do not fill a tile."""
    if isinstance(tile, TmaTile):
        return _copy_engine_example(tile, row)
    filters = tile.filters + (8, 6, 5)[row % 3]  # which makes stores of 16, 4 and 2 bytes in NHWC
    shape, stride = next(
        (shape, stride)
        for shape, stride in _inputs(tile)
        if tile.can_read(Product.dense(shape, filters, stride, tile.dtype, tile.layout))
    )
    target: Target = "nvidia" if isinstance(tile, MmaTile) else "gpu"
    return Example(
        shape, filters, stride, tile.dtype, tile.layout, target, {"compute_units": 1, "pinned_row": row}
    )


def _copy_engine_example(tile: TmaTile, row: int) -> Example:
    """Two tiles of pixels by two of filters. Only with two compute units do the weights stay."""
    shape = (3, 152, 7, 7) if tile.moves == "small_planes" or tile.layout == "NHWC" else (3, 152, 7, 8)
    filters = tile.filters + (8, 48, 56)[row % 3]  # which makes both kinds of band in NHWC
    hardware = {"compute_units": 1 + row % 2, "pinned_row": row}
    return Example(shape, filters, 1, tile.dtype, tile.layout, "nvidia", hardware)


def _inputs(tile: GpuTile) -> Iterator[tuple[tuple[int, int, int, int], int]]:
    """Each has enough pixels that one of a work-group's pipelines goes on to a second tile."""
    pixels = tile.pixels * (tile.pipelines if isinstance(tile, MmaTile) else 1)
    for height, width, stride, channels in _INPUTS:
        yield (pixels * stride**2 // (height * width) + 1, channels, height, width), stride
