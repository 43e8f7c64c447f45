"""The GPU convolution kernels' tile sizes, and the model of their running time that chooses among them."""

from dataclasses import dataclass

from dualimpl.ops.conv1x1_product import Product
from dualimpl.ops.plan import Hardware, ceil_div


@dataclass(frozen=True, slots=True)
class MmaTile:
    """The sizes that conv1x1_mma.cl describes."""

    pixels: int
    filters: int
    depth: int
    team_pixels: int
    stages: int
    slices: int = 1

    @property
    def group_size(self) -> int:
        return 128 * self.pixels // self.team_pixels * self.slices

    def extents(self, nchw: bool) -> tuple[int, int]:
        return (self.filters, self.pixels) if nchw else (self.pixels, self.filters)

    def local_bytes(self, itemsize: int) -> int:
        return self.stages * (self.pixels + self.filters * itemsize // 2) * self.depth * itemsize


@dataclass(frozen=True, slots=True)
class PlainTile:
    """The sizes that conv1x1_tiled.cl describes."""

    rows: int
    columns: int
    item_rows: int
    item_columns: int

    @property
    def group_size(self) -> int:
        return (self.rows // self.item_rows) * (self.columns // self.item_columns)

    def extents(self, nchw: bool) -> tuple[int, int]:
        return self.rows, self.columns

    def local_bytes(self, itemsize: int) -> int:
        return (self.rows + self.columns + 8) * 16 * 4


def mma_tiles(product: Product) -> list[MmaTile]:
    return [MmaTile(128, 64, 64 // product.x.dtype.itemsize, 64, 3)]


PLAIN_TILES = [PlainTile(64, 64, 8, 4)]


def fastest(tiles, product: Product, hardware: Hardware):
    itemsize = product.x.dtype.itemsize
    fitting = [
        tile
        for tile in tiles
        if tile.group_size <= hardware.work_group_size and tile.local_bytes(itemsize) <= hardware.local_bytes
    ]
    return min(fitting, key=lambda tile: ceil_div(product.rows, tile.extents(product.nchw)[0]), default=None)
