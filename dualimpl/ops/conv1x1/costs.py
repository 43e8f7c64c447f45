"""Which GPU tiles there are, and a model of how long each takes.

A tile's time is a sum of counts, each times a cost in nanoseconds. The tiles and their costs are the rows of
the CSV files beside this one, which `python -m benchmarks.operators.tuning` measures, fits and writes.
"""

import csv
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dualimpl.ops.conv1x1.product import CHANNEL, CHUNK, SECTOR_BYTES, Product
from dualimpl.ops.conv1x1.tiles import MmaTile, PlainTile
from dualimpl.ops.conv1x1.tma import TmaTile
from dualimpl.tensor import ceil_div

GpuTile = MmaTile | TmaTile | PlainTile
Method = Literal["wgmma", "mma.sync", "portable"]
"""How products are made: on Hopper's tensor cores, on other cards', or in plain OpenCL C."""

# About what the host takes for a call. Faster tiles tie, so that small layers share a build.
CALL_NANOSECONDS = 10_000


class Terms(NamedTuple):
    """What the busiest compute unit does in one launch, or else what each of these costs."""

    launch: float
    first_step: float  # a step of its first tile, whose latency nothing hides
    tile: float
    step: float
    x_copy: float  # in each step, the loads of x beyond one for each 16 bytes
    weights_copy: float  # likewise
    store: float  # in each tile, the stores beyond one for each 16 bytes
    kilobyte_read: float  # of x
    kilobyte_written: float
    shared_sector: float  # a sector of the output that two tiles each write a part of
    streamed_kilobyte: float  # read or written while the copy engine also loads weights for every tile
    ring_wait: float  # a step, over the square of how many more of x the copy engine keeps on their way


class Row(NamedTuple):
    method: Method
    tile: GpuTile
    costs: Terms

    def nanoseconds(self, product: Product, compute_units: int) -> float:
        terms = count_terms(self.tile, product, compute_units)
        return sum(count * cost for count, cost in zip(terms, self.costs, strict=True))


def count_terms(tile: GpuTile, product: Product, compute_units: int) -> Terms:
    groups = tile.groups(product, compute_units)
    tiles = ceil_div(tile.count(product), min(groups, compute_units))
    steps = ceil_div(product.channels, tile.depth)
    is_stationary = isinstance(tile, MmaTile) and tile.schedule == "stationary"
    kilobytes = product.pixels * product.x.dtype.itemsize / 1000 / compute_units  # of one channel or filter
    terms = Terms(
        launch=1,
        first_step=steps,
        tile=tiles,
        step=tiles * steps,
        x_copy=tiles * steps * _further_x_copies(tile, product),
        weights_copy=(1 if is_stationary else tiles) * steps * (16 / product.weights_bytes - 1),
        store=tiles * (16 / product.out_bytes - 1),
        kilobyte_read=kilobytes * product.channels,
        kilobyte_written=kilobytes * product.filters,
        shared_sector=_shared_sectors(tile, product) / compute_units,
        streamed_kilobyte=0,
        ring_wait=0,
    )
    return _with_copy_engine(terms, tile, product, compute_units) if isinstance(tile, TmaTile) else terms


def _with_copy_engine(terms: Terms, tile: TmaTile, product: Product, compute_units: int) -> Terms:
    """The engine has no narrow copies, but is slow on rows that do not start on sectors."""
    shares = tile.shares(product, compute_units)
    streams = not shares.is_stationary
    is_x_slow = not product.nchw and 2 * product.rows.spacing % SECTOR_BYTES != 0
    return terms._replace(
        x_copy=terms.step * is_x_slow,
        weights_copy=terms.step * (streams and product.weights.strides[0] % SECTOR_BYTES != 0),
        store=0,
        shared_sector=terms.shared_sector * (tile.moves == "aligned_rows"),
        streamed_kilobyte=(terms.kilobyte_read + terms.kilobyte_written) * streams,
        ring_wait=terms.step / (shares.x_stages - 1) ** 2,
    )


def _further_x_copies(tile: GpuTile, product: Product) -> float:
    if isinstance(tile, MmaTile) and tile.line_chunks and product.nchw:
        return product.line_chunks(tile.pixels) * CHUNK / tile.pixels - 1
    return 16 / product.x_bytes - 1


def _shared_sectors(tile: GpuTile, product: Product) -> float:
    """Where the output's rows do not start on sectors, there is about one wherever two tiles meet."""
    if product.nchw:
        row_bytes, meetings = product.out.strides[CHANNEL], product.filters * product.pixels / tile.pixels
    else:
        row_bytes = product.filters * product.out.dtype.itemsize
        meetings = product.pixels * (ceil_div(product.filters, tile.filters) - 1)
    return meetings if row_bytes % SECTOR_BYTES else 0


def table_of(kind: type[GpuTile]) -> Path:
    return Path(__file__).with_name(f"{kind.kernel}.csv")


@cache
def all_rows() -> tuple[Row, ...]:
    return (*_read(MmaTile), *_read(TmaTile), *_read(PlainTile))


@cache
def rows_for(method: Method, dtype: str, layout: str) -> tuple[Row, ...]:
    """The one that suits small layers comes first."""
    return tuple(
        row for row in all_rows() if (row.method, row.tile.dtype, row.tile.layout) == (method, dtype, layout)
    )


def _read(kind: type[GpuTile]) -> Iterator[Row]:
    with table_of(kind).open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            cells: dict[str, Any] = {
                name: int(text) if text.isdigit() else text for name, text in line.items()
            }
            tile = kind(*(cells[field.name] for field in fields(kind)))
            yield Row(cells["method"], tile, Terms(*(float(cells[f"per_{term}"]) for term in Terms._fields)))
