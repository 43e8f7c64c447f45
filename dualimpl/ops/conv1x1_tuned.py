"""The tuned 1x1 convolution's plan: one launch of the kernel and tile that suit the device and the shape."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product as every_combination

from dualimpl.launch import Pointer
from dualimpl.ops.conv1x1_product import CHANNEL, COLUMN, INDEX_LIMIT, Product
from dualimpl.ops.conv1x1_tiles import MMA_TILES, PLAIN_TILES, MmaTile, Problem, Tile, fastest
from dualimpl.ops.copy import densify
from dualimpl.ops.plan import Family, Hardware, Planner, transposed
from dualimpl.tensor import View, ceil_div, round_up

TYPE_MACROS = {"float32": "F32", "float16": "F16", "int8": "QS8", "int16": "QS16"}
# With fewer channels, the split product's own error could exceed that of a float32 sum.
FEWEST_SPLIT_CHANNELS = 16
# Reading this many channels across the grain of an array costs more than copying the array first.
FEWEST_TURNED_CHANNELS = 16
# A copy of x takes as long as gathering it for this many filters, and a launch as this many bytes x filters.
COPY_COST_IN_FILTERS, LAUNCH_COST = 512, 4e9
PANEL_ROWS, PANEL_COLUMNS, PANEL_STRIP = 768, 64, 6


@dataclass(frozen=True, slots=True)
class Build:
    """A kernel with its sizes, and the pixels and filters that each work-group takes."""

    kernel: str
    sizes: dict[str, int]
    group_size: int
    pixels: int
    filters: int

    @staticmethod
    def of_tile(tile: Tile, widths: tuple[int, int] = (0, 0)) -> "Build":
        sizes = {name.upper(): size for name, size in asdict(tile).items()}
        if isinstance(tile, MmaTile):
            sizes["X_BYTES"], sizes["WEIGHTS_BYTES"] = widths
        kernel = "conv1x1_mma" if isinstance(tile, MmaTile) else "conv1x1_tiled"
        return Build(kernel, sizes, tile.group_size, tile.pixels, tile.filters)

    @staticmethod
    def of_panel(rows: int, nchw: bool) -> "Build":
        pixels, filters = (PANEL_COLUMNS, rows) if nchw else (rows, PANEL_COLUMNS)
        return Build("conv1x1_panel", {"COLUMNS": PANEL_COLUMNS}, 1, pixels, filters)

    def family(self, dtype: str, nchw: bool) -> Family:
        macros = (TYPE_MACROS[dtype], *(f"{name}={size}" for name, size in self.sizes.items()))
        return Family(self.kernel, (*macros, "NCHW")) if nchw else Family(self.kernel, macros, ("NCHW",))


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
    channels = weights.view.shape[1]
    if channels > INDEX_LIMIT:
        raise ValueError(f"conv1x1 takes at most {INDEX_LIMIT:,} channels, not {channels:,}")
    x_view = _every(_reordered(x.view, layout, "NHWC"), stride)
    out_view = _reordered(out.view, layout, "NHWC")
    # An output with one pixel to an image is the same in both layouts.
    nchw = layout == "NCHW" and out_view.shape[1:3] != (1, 1)
    if channels >= FEWEST_TURNED_CHANNELS and _is_turned(weights.view, 1, 0):
        weights = densify(planner, weights)
    whole = Product(x_view, weights.view, bias.view if bias else None, out_view, nchw, position)
    if order := _better_order(whole, planner.hardware):
        x = densify(planner, x, _reordered(x_view, "NHWC", order))
        whole = replace(whole, x=_reordered(x.view, order, "NHWC"))
    for product in whole.pieces():
        written = replace(out, view=_reordered(product.out, "NHWC", layout))
        launch(planner, product, choose(product, planner.hardware), (x, weights, bias, written))


def choose(product: Product, hardware: Hardware) -> Build:
    dtype = product.x.dtype
    problem = Problem(product.pixels, product.channels, product.filters, dtype.itemsize, 0, 0)
    suits_mma = dtype.name == "float16" or (
        dtype.name == "float32" and product.channels >= FEWEST_SPLIT_CHANNELS
    )
    if hardware.target == "nvidia" and suits_mma:
        built = MMA_TILES[dtype.name, product.nchw]
        x_bytes, weights_bytes = next(
            (x, weights) for x, weights in built if x <= product.x_bytes and weights <= product.weights_bytes
        )
        problem = problem._replace(x_bytes=x_bytes, weights_bytes=weights_bytes)
        if tile := fastest(built[x_bytes, weights_bytes], problem, hardware):
            return Build.of_tile(tile, (x_bytes, weights_bytes))
    if hardware.target != "cpu" and (tile := fastest(PLAIN_TILES[dtype.name], problem, hardware)):
        return Build.of_tile(tile)
    return Build.of_panel(_panel_rows(product, hardware), product.nchw)


def launch(planner: Planner, product: Product, build: Build, pointers: tuple[Pointer | None, ...]) -> None:
    filter_tiles = ceil_div(product.filters, build.filters)
    items = filter_tiles * ceil_div(product.pixels, build.pixels) * build.group_size
    shape = product.shape_argument(filter_tiles, build.filters if product.nchw else build.pixels)
    macros = {TYPE_MACROS[product.x.dtype.name]: True, "NCHW": product.nchw, **build.sizes}
    planner.launch(
        f"{build.kernel}.cl", build.kernel, macros, [items], [build.group_size], [*pointers, shape]
    )


def _better_order(product: Product, hardware: Hardware) -> str | None:
    """The order of axes into which it pays to copy x first, if there is one."""
    if product.channels < FEWEST_TURNED_CHANNELS:
        return None
    if not product.nchw:
        return "NHWC" if _is_turned(product.x, CHANNEL, COLUMN) else None
    # Tensor cores outrun loads of single elements, which every tile of filters repeats. With the channels
    # outermost, the pixels of all images form one aligned run.
    x_size = product.x.size * product.x.dtype.itemsize
    is_gathered = hardware.target == "nvidia" and product.position is None and product.x_bytes < 8
    pays = x_size * (product.filters - COPY_COST_IN_FILTERS) > LAUNCH_COST
    if (is_gathered and pays and product.pixels % 4 == 0) or _is_turned(product.x, COLUMN, CHANNEL):
        return "CNHW"
    return None


def _panel_rows(product: Product, hardware: Hardware) -> int:
    """Each work-item packs its columns anew, so the rows are cut only as finely as keeps every core busy."""
    rows, columns = (product.filters, product.pixels) if product.nchw else (product.pixels, product.filters)
    wanted = ceil_div(4 * hardware.compute_units, ceil_div(columns, PANEL_COLUMNS))
    parts = max(ceil_div(rows, PANEL_ROWS), min(wanted, rows // (16 * PANEL_STRIP)))
    return round_up(ceil_div(rows, parts), PANEL_STRIP)


def _reordered(view: View, axes: str, order: str) -> View:
    return transposed(view, [axes.index(axis) for axis in order])


def _every(view: View, stride: tuple[int, int]) -> View:
    """The pixels of an NHWC view that a stride takes."""
    steps = (1, *stride, 1)
    shape = tuple(ceil_div(extent, step) for extent, step in zip(view.shape, steps, strict=True))
    return replace(view, shape=shape, strides=tuple(a * b for a, b in zip(view.strides, steps, strict=True)))


def _is_turned(view: View, inner: int, outer: int) -> bool:
    """Whether neighbours lie closer along `outer` than along `inner`, which the kernels follow."""
    return min(view.shape[inner], view.shape[outer]) > 1 and 0 < abs(view.strides[outer]) < abs(
        view.strides[inner]
    )


def _families() -> Iterator[Family]:
    for dtype, nchw in every_combination(TYPE_MACROS, (False, True)):
        builds = [Build.of_panel(PANEL_ROWS, nchw), *map(Build.of_tile, PLAIN_TILES[dtype])]
        for widths, tiles in MMA_TILES.get((dtype, nchw), {}).items():
            builds += [Build.of_tile(tile, widths) for tile in tiles]
        yield from (build.family(dtype, nchw) for build in builds)


FAMILIES = tuple(_families())
