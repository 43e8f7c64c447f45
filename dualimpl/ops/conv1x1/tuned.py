"""The tuned 1x1 convolution's plan: one launch of the kernel and tile that suit the device and the shape."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product as every_combination

from dualimpl.launch import Pointer
from dualimpl.ops.conv1x1 import resident as conv1x1_resident
from dualimpl.ops.conv1x1.product import CHANNEL, COLUMN, INDEX_LIMIT, Product
from dualimpl.ops.conv1x1.resident import TEAM_PIXELS, ResidentTile, reading_of
from dualimpl.ops.conv1x1.tiles import MMA_TILES, PLAIN_TILES, MmaTile, PlainTile, Problem
from dualimpl.ops.copy import densify
from dualimpl.ops.plan import Family, Hardware, Planner, transposed
from dualimpl.tensor import View, ceil_div, round_up

TYPE_MACROS = {"float32": "F32", "float16": "F16", "int8": "QS8", "int16": "QS16"}
# With fewer channels, the split product's own error could exceed that of a float32 sum.
FEWEST_SPLIT_CHANNELS = 16
# Reading this many channels across the grain of an array costs more than copying the array first.
FEWEST_TURNED_CHANNELS = 16
# Nanoseconds that the host takes for a call. Faster tiles tie, so that small shapes share a build.
CALL_TIME = 8000
# Nanoseconds for a launch that copies x, and for each byte of it.
COPY_START, COPY_PER_BYTE = 7000, 1e-3
PANEL_ROWS, PANEL_COLUMNS, PANEL_STRIP = 768, 64, 6

Tile = ResidentTile | MmaTile | PlainTile


@dataclass(frozen=True, slots=True)
class Build:
    """A kernel with its sizes, the pixels and filters of its tiles, and its modelled time.

    Each tile has a work-group of its own, unless there are only so many `groups_for_each_filter`.
    """

    kernel: str
    sizes: dict[str, int]
    group_size: int
    pixels: int
    filters: int
    time: float = 0
    groups_for_each_filter: int | None = None

    @staticmethod
    def of_tile(tile: Tile, widths: tuple[int, int] = (0, 0)) -> "Build":
        if isinstance(tile, ResidentTile):
            return Build("conv1x1_resident", tile.macros, tile.group_size, tile.pixels, tile.filters)
        sizes = {name.upper(): size for name, size in asdict(tile).items()}
        if isinstance(tile, MmaTile):
            sizes["X_BYTES"], sizes["WEIGHTS_BYTES"] = 16 if tile.x_loose else widths[0], widths[1]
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
    x_view = every(_reordered(x.view, layout, "NHWC"), stride)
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
    dtype, problem = product.x.dtype.name, _problem(product)
    suits_mma = dtype == "float16" or (dtype == "float32" and product.channels >= FEWEST_SPLIT_CHANNELS)
    builds: list[Build] = []
    if hardware.target == "nvidia" and suits_mma:
        builds += _mma_builds(MMA_TILES[dtype, product.nchw], problem, hardware)
        if dtype == "float16":
            builds += _resident_builds(problem, product.nchw, hardware)
    if hardware.target != "cpu" and not builds:
        builds += _timed(PLAIN_TILES[dtype], problem, hardware)
    if not builds:
        return Build.of_panel(_panel_rows(product, hardware), product.nchw)
    return min(builds, key=lambda build: max(build.time, CALL_TIME))


def _problem(product: Product) -> Problem:
    sizes = product.pixels, product.channels, product.filters, product.x.dtype.itemsize
    widths = product.x_bytes, product.weights_bytes, product.out_bytes
    spaced = product.spaced_pixels(TEAM_PIXELS if product.nchw else 1)
    may_be_loose = product.has_whole_lines and spaced <= min(2 * product.pixels, INDEX_LIMIT)
    return Problem(*sizes, *widths, product.x_is_sparse, spaced if may_be_loose else 0)


def _timed(tiles: Sequence[Tile], problem: Problem, hardware: Hardware) -> Iterator[Build]:
    """The tiles that fit the problem and the device."""
    for tile in tiles:
        if tile.group_size <= hardware.work_group_size and tile.fits(problem, hardware):
            build = Build.of_tile(tile, (problem.x_bytes, problem.weights_bytes))
            groups = (
                tile.groups_for_each_filter(problem, hardware) if isinstance(tile, ResidentTile) else None
            )
            yield replace(build, time=tile.time(problem, hardware), groups_for_each_filter=groups)


def _mma_builds(
    built: dict[tuple[int, int], tuple[MmaTile, ...]], problem: Problem, hardware: Hardware
) -> Iterator[Build]:
    x, weights = next((x, w) for x, w in built if x <= problem.x_bytes and w <= problem.weights_bytes)
    return _timed(built[x, weights], problem._replace(x_bytes=x, weights_bytes=weights), hardware)


def _resident_builds(problem: Problem, nchw: bool, hardware: Hardware) -> Iterator[Build]:
    if (reading := reading_of(problem, nchw)) == "loose":
        problem = problem._replace(pixels=problem.loose_pixels)
    return _timed(conv1x1_resident.TILES.get((reading, nchw), ()), problem, hardware)


def launch(planner: Planner, product: Product, build: Build, pointers: tuple[Pointer | None, ...]) -> None:
    filter_tiles = ceil_div(product.filters, build.filters)
    spacing = build.pixels if product.nchw and build.sizes.get("X_LOOSE") else 1
    pixel_tiles = ceil_div(product.spaced_pixels(spacing), build.pixels)
    groups = filter_tiles * (build.groups_for_each_filter or pixel_tiles)
    shape = product.shape_argument(filter_tiles, build.filters if product.nchw else build.pixels, spacing)
    macros = {TYPE_MACROS[product.x.dtype.name]: True, "NCHW": product.nchw, **build.sizes}
    sizes = [groups * build.group_size], [build.group_size]
    planner.launch(f"conv1x1/{build.kernel}.cl", build.kernel, macros, *sizes, [*pointers, shape])


def _better_order(product: Product, hardware: Hardware) -> str | None:
    """The order of axes into which it pays to copy x first, if there is one."""
    if product.channels < FEWEST_TURNED_CHANNELS:
        return None
    if not product.nchw:
        return "NHWC" if _is_turned(product.x, CHANNEL, COLUMN) else None
    if _is_turned(product.x, COLUMN, CHANNEL):
        return "CNHW"
    # Tensor cores outrun loads of single elements, which every tile of filters repeats. With the channels
    # outermost, the pixels of all images form one aligned run.
    if hardware.target != "nvidia" or product.position is not None or product.x_bytes >= 8:
        return None
    stored = View.dense(product.x.dtype, _reordered(product.x, "NHWC", "CNHW").shape)
    packed = _reordered(stored, "CNHW", "NHWC")
    copying = COPY_START + COPY_PER_BYTE * packed.size * packed.dtype.itemsize
    saved = choose(product, hardware).time - choose(replace(product, x=packed), hardware).time
    return "CNHW" if saved > copying else None


def _panel_rows(product: Product, hardware: Hardware) -> int:
    """Each work-item packs its columns anew, so the rows are cut only as finely as keeps every core busy."""
    rows, columns = (product.filters, product.pixels) if product.nchw else (product.pixels, product.filters)
    wanted = ceil_div(4 * hardware.compute_units, ceil_div(columns, PANEL_COLUMNS))
    parts = max(ceil_div(rows, PANEL_ROWS), min(wanted, rows // (16 * PANEL_STRIP)))
    return round_up(ceil_div(rows, parts), PANEL_STRIP)


def _reordered(view: View, axes: str, order: str) -> View:
    return transposed(view, [axes.index(axis) for axis in order])


def every(view: View, stride: tuple[int, int]) -> View:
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
        for (_, is_nchw), resident in conv1x1_resident.TILES.items():
            builds += map(Build.of_tile, resident if dtype == "float16" and is_nchw == nchw else ())
        yield from (build.family(dtype, nchw) for build in builds)


FAMILIES = tuple(_families())
