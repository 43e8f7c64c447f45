"""The tuned 1x1 convolution's plan: one launch of the kernel and tile that suit the device and the shape."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from dualimpl.launch import Pointer
from dualimpl.ops import conv1x1_tiles as tiles
from dualimpl.ops.conv1x1_product import INDEX_LIMIT, Product
from dualimpl.ops.plan import Family, Hardware, Planner, ceil_div, round_up, transposed
from dualimpl.tensor import View

TYPE_MACROS = {"float32": "F32", "float16": "F16", "int8": "QS8", "int16": "QS16"}
PANEL_ROWS, PANEL_COLUMNS, PANEL_STRIP = 768, 64, 6
# With fewer channels, the split product's own error would exceed that of a float32 sum.
FEWEST_SPLIT_CHANNELS = 16

FAMILIES: tuple[Family, ...] = (Family("conv1x1_mma"), Family("conv1x1_tiled"), Family("conv1x1_panel"))


@dataclass(frozen=True, slots=True)
class Choice:
    """A build of a kernel, and the rows and columns of the output that each work-group takes."""

    kernel: str
    macros: Mapping[str, int]
    group_size: int
    rows: int
    columns: int


def plan(
    planner: Planner,
    x: Pointer,
    weights: Pointer,
    bias: Pointer | None,
    out: Pointer,
    *,
    stride: tuple[int, int],
    layout: str,
    position: int | None,
) -> None:
    if weights.view.shape[1] > INDEX_LIMIT:
        raise ValueError(f"conv1x1 takes at most {INDEX_LIMIT} channels, not {weights.view.shape[1]}")
    to_nhwc, from_nhwc = ((0, 2, 3, 1), (0, 3, 1, 2)) if layout == "NCHW" else (range(4), range(4))
    out_view = transposed(out.view, to_nhwc)
    # An output with one pixel to an image is the same in both layouts.
    nchw = layout == "NCHW" and out_view.shape[1:3] != (1, 1)
    x_view = _every(transposed(x.view, to_nhwc), stride)
    whole = Product(x_view, weights.view, bias.view if bias else None, out_view, nchw, position)
    for product in whole.pieces():
        written = replace(out, view=transposed(product.out, from_nhwc))
        launch(planner, product, choose(product, planner.hardware), (x, weights, bias, written))


def choose(product: Product, hardware: Hardware) -> Choice:
    dtype = product.x.dtype
    splits = dtype == np.float32 and product.channels >= FEWEST_SPLIT_CHANNELS
    if hardware.target == "nvidia" and (dtype == np.float16 or splits):
        if mma := tiles.fastest(tiles.mma_tiles(product), product, hardware):
            widths = {"X_BYTES": product.x_bytes, "WEIGHTS_BYTES": product.weights_bytes}
            widths = {name: width if width == 16 else dtype.itemsize for name, width in widths.items()}
            return _tile_choice("conv1x1_mma", mma, product.nchw, widths)
    if hardware.target != "cpu" and (plain := tiles.fastest(tiles.PLAIN_TILES, product, hardware)):
        return _tile_choice("conv1x1_tiled", plain, product.nchw, {})
    return _panel_choice(product, hardware)


def launch(planner: Planner, product: Product, choice: Choice, pointers: tuple[Pointer | None, ...]) -> None:
    down, across = ceil_div(product.rows, choice.rows), ceil_div(product.columns, choice.columns)
    shape = product.shape_argument(down if product.nchw else across, choice.rows)
    macros = {TYPE_MACROS[product.x.dtype.name]: True, "NCHW": product.nchw, **choice.macros}
    global_size = [down * across * choice.group_size]
    planner.launch(
        f"{choice.kernel}.cl", choice.kernel, macros, global_size, [choice.group_size], [*pointers, shape]
    )


def _tile_choice(kernel: str, tile: tiles.MmaTile | tiles.PlainTile, nchw: bool, widths: Mapping[str, int]) -> Choice:
    sizes = {name.upper(): size for name, size in asdict(tile).items()}
    return Choice(kernel, {**sizes, **widths}, tile.group_size, *tile.extents(nchw))


def _panel_choice(product: Product, hardware: Hardware) -> Choice:
    # Each work-item packs its columns anew, so the rows are cut only as finely as keeps every core busy.
    down = ceil_div(4 * hardware.compute_units, ceil_div(product.columns, PANEL_COLUMNS))
    down = max(ceil_div(product.rows, PANEL_ROWS), min(down, product.rows // 96))
    rows = round_up(ceil_div(product.rows, down), PANEL_STRIP)
    return Choice("conv1x1_panel", {"ROWS": PANEL_ROWS, "COLUMNS": PANEL_COLUMNS}, 1, rows, PANEL_COLUMNS)


def _every(view: View, stride: tuple[int, int]) -> View:
    """The pixels of an NHWC view that a stride takes."""
    steps = (1, *stride, 1)
    shape = tuple(ceil_div(extent, step) for extent, step in zip(view.shape, steps, strict=True))
    return replace(view, shape=shape, strides=tuple(a * b for a, b in zip(view.strides, steps, strict=True)))
