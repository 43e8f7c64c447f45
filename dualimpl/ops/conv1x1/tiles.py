"""The builds of the three convolution kernels: their sizes, what they can read, and what they need."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from dualimpl.launch import Argument
from dualimpl.ops.conv1x1.product import CHUNK, Product
from dualimpl.ops.plan import Family, Hardware, Planner
from dualimpl.tensor import ceil_div, round_up

TYPE_MACROS = {"float32": "F32", "float16": "F16", "int8": "QS8", "int16": "QS16"}

Schedule = Literal["single", "persistent", "stationary"]
"""A work-group makes one tile; or many; or many of the same filters, whose weights it loads once."""


@dataclass(frozen=True, slots=True)
class Tile:
    """One build of a kernel. It makes the output in tiles of `pixels` by `filters`."""

    kernel: ClassVar[str]
    dtype: str
    layout: str
    pixels: int
    filters: int

    @property
    def group_size(self) -> int:
        return 1

    @property
    def macros(self) -> dict[str, int]:
        return {TYPE_MACROS[self.dtype]: True, "NCHW": self.layout == "NCHW", **self._sizes()}

    @property
    def family(self) -> Family:
        sizes = (f"{name}={size}" for name, size in self._sizes().items())
        macros = (TYPE_MACROS[self.dtype], *sizes)
        if self.layout == "NCHW":
            return Family(self.kernel, (*macros, "NCHW"))
        return Family(self.kernel, macros, lacking=("NCHW",))

    def _sizes(self) -> dict[str, int]:
        return {"PIXELS": self.pixels, "FILTERS": self.filters}

    def fits(self, hardware: Hardware) -> bool:
        return self.group_size <= hardware.work_group_size

    def can_read(self, product: Product) -> bool:
        return True

    def count(self, product: Product) -> int:
        return ceil_div(product.pixels, self.pixels) * ceil_div(product.filters, self.filters)

    def groups(self, product: Product, compute_units: int) -> int:
        return self.count(product)

    def arguments(self, product: Product, planner: Planner) -> list[Argument]:
        """Those that follow the four arrays."""
        return [product.shape_argument(self.pixels, self.filters)]


@dataclass(frozen=True, slots=True)
class MmaTile(Tile):
    """The sizes that conv1x1_mma.cl describes."""

    kernel = "conv1x1_mma"
    depth: int
    warp_pixels: int
    schedule: Schedule
    pipelines: int
    stages: int
    weight_stages: int
    weight_parts: int
    band_filters: int
    x_bytes: int
    line_chunks: int

    @property
    def group_size(self) -> int:
        return self.pipelines * 32 * self.pixels // self.warp_pixels

    @property
    def local_bytes(self) -> int:
        """The kernel declares this many, and does not build unless its own count is the same."""
        itemsize, nchw = np.dtype(self.dtype).itemsize, self.layout == "NCHW"
        weights = self.weight_stages * self.weight_parts * self.filters * self.depth * itemsize
        x_stage = self.pixels * self.depth * itemsize
        if self.line_chunks:
            x_stage = (self.depth if nchw else self.pixels) * self.line_chunks * CHUNK * itemsize
        stages = weights + self.pipelines * self.stages * x_stage
        bands = self.pipelines * (self.band_filters if nchw else self.pixels) * self._band_pitch * itemsize
        biases = self.pipelines * self.filters * 4
        return (max(stages, bands) if self.schedule == "single" else stages + bands) + biases

    @property
    def _band_pitch(self) -> int:
        if self.layout == "NHWC":
            return self.band_filters + 8
        return self.pixels + 16 // np.dtype(self.dtype).itemsize

    def _sizes(self) -> dict[str, int]:
        return {
            **Tile._sizes(self),
            "DEPTH": self.depth,
            "WARP_PIXELS": self.warp_pixels,
            "PERSISTENT": int(self.schedule != "single"),
            "STATIONARY": int(self.schedule == "stationary"),
            "PIPELINES": self.pipelines,
            "STAGES": self.stages,
            "WEIGHT_STAGES": self.weight_stages,
            "WEIGHT_PARTS": self.weight_parts,
            "BAND_FILTERS": self.band_filters,
            "BAND_PITCH": self._band_pitch,
            "X_BYTES": self.x_bytes,
            "LINE_CHUNKS": self.line_chunks,
            "LOCAL_BYTES": self.local_bytes,
        }

    def fits(self, hardware: Hardware) -> bool:
        return Tile.fits(self, hardware) and self.local_bytes <= hardware.declared_bytes

    def can_read(self, product: Product) -> bool:
        if self.schedule == "stationary" and product.channels > self.weight_stages * self.depth:
            return False
        if not self.line_chunks:
            return product.x_bytes >= self.x_bytes
        if product.nchw:
            return product.line_chunks(self.pixels) <= self.line_chunks
        return product.has_dense_channels

    def groups(self, product: Product, compute_units: int) -> int:
        if self.schedule == "single":
            return self.count(product)
        if self.schedule == "persistent":
            return min(self.count(product), compute_units)
        # With a multiple of the filters' tiles, every tile of a group has the same filters.
        filter_tiles = ceil_div(product.filters, self.filters)
        return min(self.count(product), max(compute_units // filter_tiles, 1) * filter_tiles)


@dataclass(frozen=True, slots=True)
class PlainTile(Tile):
    """The sizes that conv1x1_tiled.cl describes."""

    kernel = "conv1x1_tiled"
    depth: int
    item_rows: int
    item_columns: int
    slices: int

    @property
    def group_size(self) -> int:
        return self.slices * self.pixels * self.filters // (self.item_rows * self.item_columns)

    @property
    def local_bytes(self) -> int:
        return self.depth * (self.pixels + 4 + self.filters + 4) * 4

    def _sizes(self) -> dict[str, int]:
        sizes = {"DEPTH": self.depth, "ITEM_ROWS": self.item_rows, "ITEM_COLUMNS": self.item_columns}
        return {**Tile._sizes(self), **sizes, "SLICES": self.slices}

    def fits(self, hardware: Hardware) -> bool:
        return Tile.fits(self, hardware) and self.local_bytes <= hardware.local_bytes


PANEL_COLUMNS = 64
PANEL_STRIP = 6  # rows whose sums fit in a CPU's vector registers
PANEL_MOST_ROWS = 128 * PANEL_STRIP
_PANEL_FEWEST_ROWS = 16 * PANEL_STRIP  # With fewer, packing the columns takes too much of the time.
_PANELS_FOR_EACH_CORE = 4  # so that the cores finish at about the same time


@dataclass(frozen=True, slots=True)
class PanelTile(Tile):
    """A tile of conv1x1_panel.cl. Its number of rows is an argument, so all share a build."""

    kernel = "conv1x1_panel"

    @staticmethod
    def of(product: Product, cores: int) -> "PanelTile":
        """Each work-item packs its columns anew, so rows are cut only as finely as keeps all cores busy."""
        rows, columns = (
            (product.filters, product.pixels) if product.nchw else (product.pixels, product.filters)
        )
        wanted = ceil_div(_PANELS_FOR_EACH_CORE * cores, ceil_div(columns, PANEL_COLUMNS))
        parts = max(ceil_div(rows, PANEL_MOST_ROWS), min(wanted, rows // _PANEL_FEWEST_ROWS))
        own_rows = round_up(ceil_div(rows, parts), PANEL_STRIP)
        sizes = (PANEL_COLUMNS, own_rows) if product.nchw else (own_rows, PANEL_COLUMNS)
        return PanelTile(product.x.dtype.name, product.layout, *sizes)

    def _sizes(self) -> dict[str, int]:
        return {"COLUMNS": PANEL_COLUMNS, "STRIP": PANEL_STRIP, "MOST_ROWS": PANEL_MOST_ROWS}
