"""The tiles of conv1x1_tma.cl, and how a launch shares out its local memory."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from dualimpl.launch import Argument
from dualimpl.ops.conv1x1.product import CHUNK, Product
from dualimpl.ops.conv1x1.tiles import Tile
from dualimpl.ops.copy.divisor import reciprocal
from dualimpl.ops.plan import HOPPER_DECLARED_BYTES, Hardware, Planner
from dualimpl.tensor import View, ceil_div, round_up

# A build makes tiles with any of these numbers of filters.
TILE_FILTERS = range(64, 257, 16)
# These mirror the kernel.
BOX_PIXELS, DEPTH, MOST_STAGES, MAP_BYTES = 64, 64, 16, 128
_LINE_BYTES = 2 * DEPTH
_SIGNALS_BYTES = 2 * MOST_STAGES * 2 * 8
# With fewer on their way, memory would not be kept busy.
_FEWEST_X_STAGES = 3


class Shares(NamedTuple):
    """Of local memory. The names are those of the kernel's `Shape`."""

    band_pitch: int
    band_bytes: int
    x_stages: int
    weight_stages: int
    is_stationary: bool


@dataclass(frozen=True, slots=True)
class TmaTile(Tile):
    """`moves` names the header that moves x and the output. Tiles that differ in `filters` share a build."""

    kernel = "conv1x1_tma"
    depth = DEPTH
    moves: Literal["aligned_rows", "small_planes"]

    @property
    def _warp_groups(self) -> int:
        return self.pixels // BOX_PIXELS

    @property
    def group_size(self) -> int:
        return 128 * self._warp_groups + 2 * 32  # and two warps that load

    @property
    def _room_bytes(self) -> int:
        """What the biases and the signals leave."""
        return HOPPER_DECLARED_BYTES - 2 * self._warp_groups * TILE_FILTERS[-1] - _SIGNALS_BYTES

    def _sizes(self) -> dict[str, int]:
        return {
            "PIXELS": self.pixels,
            "FEWEST_FILTERS": TILE_FILTERS[0],
            "FILTERS": TILE_FILTERS[-1],
            "SMALL_PLANES": int(self.moves == "small_planes"),
            "ROOM_BYTES": self._room_bytes,
            "LOCAL_BYTES": HOPPER_DECLARED_BYTES,
        }

    def fits(self, hardware: Hardware) -> bool:
        has_room = hardware.declared_bytes >= HOPPER_DECLARED_BYTES
        return Tile.fits(self, hardware) and has_room and hardware.has_tensor_maps

    def can_read(self, product: Product) -> bool:
        if product.weights_bytes < 16 or product.weights.strides[0] <= 0 or product.filters % CHUNK:
            return False
        if self.moves == "aligned_rows":
            return product.has_aligned_rows
        return product.plane <= BOX_PIXELS and product.has_aligned_images

    def count(self, product: Product) -> int:
        images, plane = (product.images, product.plane) if product.nchw else (1, product.pixels)
        boxes = images * ceil_div(plane, BOX_PIXELS)
        return ceil_div(boxes, self._warp_groups) * ceil_div(product.filters, self.filters)

    def shares(self, product: Product, compute_units: int) -> Shares:
        """The weights stay if they leave x enough room. Otherwise both rings are about as long."""
        pitch, band_filters = self._band(product)
        band_bytes = 2 * BOX_PIXELS * band_filters
        room = self._room_bytes - self._warp_groups * band_bytes
        x_stage, weight_stage = self.pixels * _LINE_BYTES, self.filters * _LINE_BYTES
        steps = ceil_div(product.channels, DEPTH)
        most_steps = min((room - _FEWEST_X_STAGES * x_stage) // weight_stage, MOST_STAGES)
        is_stationary = steps <= most_steps and product.filters <= compute_units * self.filters
        weight_stages = steps if is_stationary else room // (x_stage + weight_stage)
        x_stages = (room - weight_stages * weight_stage) // x_stage
        return Shares(pitch, band_bytes, x_stages, weight_stages, is_stationary)

    def _band(self, product: Product) -> tuple[int, int]:
        """The filters in a line of a band in NHWC, and those that a band has room for."""
        if product.nchw:
            return 0, self.filters
        # Where pixels do not start on 32-byte sectors, long lines leave fewer sectors half written.
        if product.filters % 16:
            return self.filters + CHUNK, self.filters + CHUNK
        return 64, round_up(self.filters, 64)

    def groups(self, product: Product, compute_units: int) -> int:
        if self.shares(product, compute_units).is_stationary:
            # With a multiple of the filters' tiles, every tile of a group has the same filters.
            compute_units -= compute_units % ceil_div(product.filters, self.filters)
        return min(self.count(product), compute_units)

    def arguments(self, product: Product, planner: Planner) -> list[Argument]:
        compute_units = planner.hardware.compute_units
        shape = product.shape_argument(
            self.pixels,
            self.filters,
            tiles=self.count(product),
            plane_boxes=reciprocal(ceil_div(product.plane, BOX_PIXELS)),
            images=product.images,
            tile_filters=self.filters,
            **self.shares(product, compute_units)._asdict(),
        )
        # Each warp group describes the output, and each loading warp its input.
        maps = self.groups(product, compute_units) * (self._warp_groups + 2)
        descriptions = planner.scratch(View.dense(np.dtype(np.uint8), (maps, MAP_BYTES)))
        return [shape, replace(descriptions, role="inout")]
