"""The tuned 1x1 convolution's plan: one launch of the kernel and tile that suit the device and the shape."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product as every_combination
from typing import NamedTuple

import numpy as np

from dualimpl.launch import Pointer
from dualimpl.ops.conv1x1.costs import CALL_NANOSECONDS, GpuTile, Method, all_rows, rows_for
from dualimpl.ops.conv1x1.product import CHANNEL, CHUNK, COLUMN, INDEX_LIMIT, Product, reordered, strided
from dualimpl.ops.conv1x1.tiles import TYPE_MACROS, PanelTile, Tile
from dualimpl.ops.conv1x1.tma import TmaTile
from dualimpl.ops.copy import densify, scatter
from dualimpl.ops.plan import Family, Hardware, Planner, as_input
from dualimpl.tensor import View

# With fewer channels, the error of float32 on tensor cores could exceed that of a plain float32 sum.
FEWEST_SPLIT_CHANNELS = 16
# Reading this many channels across the grain of an array costs more than copying the array first.
FEWEST_TRANSPOSED_CHANNELS = 16
# With fewer channels, weights are better kept in local memory than padded and read again for each tile.
FEWEST_PADDED_CHANNELS = 512
# How much longer such layers take without padding: 0.1 to 0.45 of their time, as measured on an H200.
PADDING_GAIN = 0.2
# What a launch that copies an input adds, and each byte that it reads or writes. The tuner prints both.
PACKING_NANOSECONDS, PACKING_NANOSECONDS_PER_BYTE = 4900, 0.29e-3


class Choice(NamedTuple):
    tile: Tile
    nanoseconds: float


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
    x_view = strided(reordered(x.view, layout, "NHWC"), stride)
    out_view = reordered(out.view, layout, "NHWC")
    # An output with one pixel to an image is the same in both layouts.
    nchw = layout == "NCHW" and out_view.shape[1:3] != (1, 1)
    if channels >= FEWEST_TRANSPOSED_CHANNELS and _is_transposed(weights.view, 1, 0):
        weights = densify(planner, weights)
    whole = Product(x_view, weights.view, bias.view if bias else None, out_view, nchw, position)
    if order := _packing_order(whole, planner.hardware):
        x = densify(planner, x, reordered(x_view, "NHWC", order))
        whole = replace(whole, x=reordered(x.view, order, "NHWC"))
    if _pays_to_pad_weights(whole, planner.hardware):
        whole = whole.with_padded_weights()
        weights = _padded(planner, weights, whole.weights)
    for product in whole.pieces():
        written = replace(out, view=reordered(product.out, "NHWC", layout))
        launch(planner, product, choose(product, planner.hardware), (x, weights, bias, written))


def launch(planner: Planner, product: Product, tile: Tile, pointers: tuple[Pointer | None, ...]) -> None:
    groups = tile.groups(product, planner.hardware.compute_units)
    sizes = [groups * tile.group_size], [tile.group_size]
    arguments = [*pointers, *tile.arguments(product, planner)]
    planner.launch(f"conv1x1/{tile.kernel}.cl", tile.kernel, tile.macros, *sizes, arguments)


def choose(product: Product, hardware: Hardware) -> Tile:
    """The fastest tile of the first method that has one. Any device can run the CPU's kernel."""
    if pinned := _pinned(product, hardware):
        return pinned
    for method in _methods(product, hardware):
        if choice := _fastest(method, product, hardware):
            return choice.tile
    return PanelTile.of(product, hardware.compute_units)


def _methods(product: Product, hardware: Hardware) -> list[Method]:
    if hardware.target == "cpu":
        return []
    dtype = product.x.dtype.name
    suits_tensor_cores = dtype == "float16" or (
        dtype == "float32" and product.channels >= FEWEST_SPLIT_CHANNELS
    )
    if hardware.target != "nvidia" or not suits_tensor_cores:
        return ["portable"]
    return ["wgmma", "mma.sync", "portable"] if hardware.has_large_local else ["mma.sync", "portable"]


def _fastest(method: Method, product: Product, hardware: Hardware) -> Choice | None:
    choices = (
        Choice(row.tile, row.nanoseconds(product, hardware.compute_units))
        for row in rows_for(method, product.x.dtype.name, product.layout)
        if _is_usable(row.tile, product, hardware)
    )
    return min(choices, key=lambda choice: max(choice.nanoseconds, CALL_NANOSECONDS), default=None)


def _pinned(product: Product, hardware: Hardware) -> GpuTile | None:
    if hardware.pinned_row is None:
        return None
    tile = all_rows()[hardware.pinned_row].tile
    is_suited = (tile.dtype, tile.layout) == (product.x.dtype.name, product.layout)
    return tile if is_suited and _is_usable(tile, product, hardware) else None


def _is_usable(tile: GpuTile, product: Product, hardware: Hardware) -> bool:
    is_refused = bool(hardware.refused) and hardware.refuses(tile.kernel, tile.macros)
    return tile.can_read(product) and tile.fits(hardware) and not is_refused


def _packing_order(product: Product, hardware: Hardware) -> str | None:
    """The order of axes to copy x into first, if the kernels then read it so much faster."""
    inner, outer = (COLUMN, CHANNEL) if product.nchw else (CHANNEL, COLUMN)
    if product.channels >= FEWEST_TRANSPOSED_CHANNELS and _is_transposed(product.x, inner, outer):
        return product.packed_orders[0]
    # The cost of packing was measured only where x is not aligned.
    if _pinned(product, hardware) or product.x_bytes == 16:
        return None
    for method in _methods(product, hardware):
        if method == "portable":
            break
        times: dict[str | None, float] = {}
        if in_place := _fastest(method, product, hardware):
            times[None] = in_place.nanoseconds
        for order in product.packed_orders:
            if packed := _fastest(method, product.packed(order), hardware):
                times[order] = packed.nanoseconds + packing_nanoseconds(product.packing_bytes)
        if times:
            return min(times, key=times.__getitem__)
    return None


def _pays_to_pad_weights(product: Product, hardware: Hardware) -> bool:
    """Hopper's copy engine takes about twice as long over a filter that does not start on a sector."""
    if not product.can_pad_weights or product.channels < FEWEST_PADDED_CHANNELS or _pinned(product, hardware):
        return False
    if "wgmma" not in _methods(product, hardware):
        return False
    padded = _fastest("wgmma", product.with_padded_weights(), hardware)
    if not padded or not isinstance(padded.tile, TmaTile):
        return False
    copying = packing_nanoseconds(2 * product.weights.size * product.weights.dtype.itemsize)
    stay = padded.tile.shares(product, hardware.compute_units).is_stationary
    return not stay and PADDING_GAIN * padded.nanoseconds > copying


def _padded(planner: Planner, weights: Pointer, view: View) -> Pointer:
    def in_chunks(halves: View) -> View:
        filters, channels = halves.shape
        return View(np.dtype("V16"), (filters, channels // CHUNK), (halves.strides[0], 16), halves.offset)

    scratch = planner.scratch(in_chunks(view))
    scatter(planner, replace(weights, view=in_chunks(weights.view)), scratch)
    return as_input(replace(scratch, view=view))


def packing_nanoseconds(nbytes: int) -> float:
    return PACKING_NANOSECONDS + PACKING_NANOSECONDS_PER_BYTE * nbytes


def _is_transposed(view: View, inner: int, outer: int) -> bool:
    """Whether neighbours lie closer along `outer` than along `inner`, which the kernels follow."""
    has_both = min(view.shape[inner], view.shape[outer]) > 1
    return has_both and 0 < abs(view.strides[outer]) < abs(view.strides[inner])


def families() -> Iterator[Family]:
    """Every build that the planner can choose."""
    for dtype, layout in every_combination(TYPE_MACROS, ("NCHW", "NHWC")):
        yield PanelTile(dtype, layout, pixels=1, filters=1).family
    yield from dict.fromkeys(row.tile.family for row in all_rows())
