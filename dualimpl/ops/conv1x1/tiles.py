"""The tiles of the GPU convolution kernels, and the models of running time that choose among them.

The models count the work of the busiest compute unit. Their constants are least-squares fits to timings
of every tile on some 170 shapes on an H200.
"""

from dataclasses import dataclass, replace
from math import hypot
from typing import NamedTuple

from dualimpl.ops.plan import Hardware
from dualimpl.tensor import ceil_div


class Problem(NamedTuple):
    """What a tile's time depends on. The `_bytes` are the widths of loads and stores."""

    pixels: int
    channels: int
    filters: int
    itemsize: int
    x_bytes: int
    weights_bytes: int
    out_bytes: int
    x_is_sparse: bool
    # With the gaps that conv1x1_mma_loose.h leaves between images, or 0 if it cannot read x.
    loose_pixels: int


class _Costs(NamedTuple):
    """Nanoseconds for which a work-group occupies its compute unit, then for which it only waits."""

    per_product: float
    per_copy: float  # one warp's load instruction
    per_byte: float
    per_warp_step: float
    per_output: float
    wait_per_group: float
    wait_per_step: float
    wait_per_copy: float
    wait_per_product: float
    # Only float16 has another kernel to be compared with.
    per_store: float = 0
    start: float = 0
    per_gap: float = 0
    wait_per_gap: float = 0


_COSTS = {
    2: _Costs(0.038e-3, 0.75, 3.6e-3, 13, 0.032, 970, 232, 5.2, 0.29e-3, 0.084, 5130, 0.010, 0.043),
    4: _Costs(1.05e-3, 2.48, 7.5e-3, 5.2, 0.079, 1720, 433, 2.1, 1.87e-3),
}
# Reads that straddle cache lines take as long as aligned ones of this many bytes would.
_LOOSE_BYTES, _HALVED_BYTES = 3, 5
_UNIT_BANDWIDTH = 31  # bytes of memory traffic in a nanosecond, for each compute unit
_REGISTERS = 1 << 16
_LOCAL_BLOCKS = 4  # A compute unit has this many times the local memory that one work-group may use.


def overlapped(work: float, wait: float, problem: Problem, hardware: Hardware) -> float:
    """A unit's work, its waiting and the memory's own time overlap, but not perfectly."""
    traffic = problem.pixels * (problem.channels + problem.filters) * problem.itemsize
    return float((hypot(work, wait) ** 4 + (traffic / _UNIT_BANDWIDTH / hardware.compute_units) ** 4) ** 0.25)


@dataclass(frozen=True, slots=True)
class MmaTile:
    """The sizes that conv1x1_mma.cl describes."""

    pixels: int
    filters: int
    depth: int
    team_pixels: int
    stages: int
    slices: int = 1
    x_loose: int = 0

    @property
    def group_size(self) -> int:
        return 128 * self.pixels // self.team_pixels * self.slices

    def local_bytes(self, itemsize: int) -> int:
        lines = self.pixels + 8 * self.x_loose + self.filters * itemsize // 2
        return self.stages * lines * self.depth * itemsize

    def fits(self, problem: Problem, hardware: Hardware) -> bool:
        can_read = problem.loose_pixels > 0 or not self.x_loose
        return can_read and self.local_bytes(problem.itemsize) <= hardware.declared_bytes

    def time(self, problem: Problem, hardware: Hardware) -> float:
        if self.x_loose:
            problem = problem._replace(pixels=problem.loose_pixels, x_bytes=_LOOSE_BYTES)
        elif problem.x_bytes == 8:
            problem = problem._replace(x_bytes=_HALVED_BYTES)
        costs, itemsize = _COSTS[problem.itemsize], problem.itemsize
        groups, steps = _groups_per_unit(self, problem, hardware), ceil_div(problem.channels, self.depth)
        outputs, depth_bytes = self.pixels * self.filters, self.depth * itemsize
        loads = depth_bytes * (self.pixels / problem.x_bytes + self.filters / problem.weights_bytes)
        gaps = self.pixels * self.depth * problem.x_is_sparse
        step_work = (
            costs.per_product * outputs * self.depth
            + costs.per_copy * loads / 32
            + costs.per_byte * (self.pixels + self.filters) * depth_bytes
            + costs.per_gap * gaps
            + costs.per_warp_step * self.group_size / 32
        )
        through_registers = min(problem.x_bytes, problem.weights_bytes) == 2
        step_wait = (
            costs.wait_per_step / (1 if through_registers else self.stages - 1)
            + costs.wait_per_copy * loads / self.group_size
            + costs.wait_per_gap * gaps
            + costs.wait_per_product * outputs * self.depth
        )
        sums = self.filters / 2 * (self.team_pixels / 64 + (itemsize == 4))
        registers = 48 + sums + loads / self.group_size * (1.5 if through_registers else 1)
        unit_bytes = max(_LOCAL_BLOCKS * hardware.local_bytes, hardware.declared_bytes)
        at_once = min(
            unit_bytes // self.local_bytes(itemsize), max(int(_REGISTERS / registers / self.group_size), 1)
        )
        storing = outputs * (costs.per_output + costs.per_store * itemsize / problem.out_bytes)
        work = groups * (storing + steps * step_work)
        wait = ceil_div(groups, at_once) * (costs.wait_per_group + steps * step_wait)
        return costs.start + overlapped(work, wait, problem, hardware)


@dataclass(frozen=True, slots=True)
class PlainTile:
    """The sizes that conv1x1_tiled.cl describes."""

    pixels: int
    filters: int
    item_rows: int
    item_columns: int

    @property
    def group_size(self) -> int:
        return self.pixels * self.filters // (self.item_rows * self.item_columns)

    def fits(self, problem: Problem, hardware: Hardware) -> bool:
        return (self.pixels + self.filters + 8) * 16 * 4 <= hardware.local_bytes

    def time(self, problem: Problem, hardware: Hardware) -> float:
        """A load from local memory costs about three products, and latency as much as 70 more work-items."""
        item = self.item_rows * self.item_columns + 3 * (self.item_rows + self.item_columns)
        return item * (_groups_per_unit(self, problem, hardware) * self.group_size + 70)


def _groups_per_unit(tile: MmaTile | PlainTile, problem: Problem, hardware: Hardware) -> int:
    groups = ceil_div(problem.pixels, tile.pixels) * ceil_div(problem.filters, tile.filters)
    return ceil_div(groups, hardware.compute_units)


_NARROW = MmaTile(128, 32, 32, 128, 2)
_SHALLOW = MmaTile(64, 64, 32, 64, 3)
_DEEP = MmaTile(64, 64, 64, 64, 3)
_WIDE = MmaTile(64, 128, 64, 64, 2)
_SLICED = MmaTile(64, 32, 64, 64, 4, slices=2)
_SQUARE = MmaTile(128, 128, 32, 64, 3)
_LONG = MmaTile(64, 32, 64, 64, 8)
_LARGE = MmaTile(64, 128, 64, 64, 3)
_HALF_LOOSE = (replace(_LONG, x_loose=1), replace(_LARGE, x_loose=1))
_HALF_WHOLE = (_DEEP, _NARROW, _SHALLOW, _WIDE, _LONG, _LARGE)
_HALF_GATHERED = (_SHALLOW, _WIDE, _SLICED)
_HALF_RAGGED = (_SHALLOW, _SQUARE, _SLICED)
_HALF_ODD = (_NARROW, MmaTile(128, 96, 32, 64, 3), _WIDE, _SLICED)
_FLOAT_SMALL = (MmaTile(128, 32, 16, 128, 3), MmaTile(64, 32, 32, 64, 3))
_FLOAT_WHOLE = (*_FLOAT_SMALL, MmaTile(128, 64, 16, 128, 3), MmaTile(64, 64, 32, 64, 2))
_FLOAT_RAGGED = (*_FLOAT_SMALL, MmaTile(128, 64, 16, 64, 3))

MMA_TILES: dict[tuple[str, bool], dict[tuple[int, int], tuple[MmaTile, ...]]] = {
    ("float16", False): {(16, 16): _HALF_WHOLE, (4, 4): _HALF_RAGGED, (2, 2): _HALF_ODD},
    ("float16", True): {
        (16, 16): _HALF_WHOLE,
        (8, 16): (_NARROW, _SQUARE, _LONG, MmaTile(128, 128, 64, 64, 3)),
        (2, 16): (*_HALF_GATHERED, *_HALF_LOOSE, MmaTile(128, 256, 64, 64, 4)),
        (16, 2): _HALF_RAGGED,
        (2, 4): _HALF_GATHERED,
        (2, 2): _HALF_ODD,
    },
    ("float32", False): {(16, 16): _FLOAT_WHOLE, (4, 4): _FLOAT_RAGGED},
    ("float32", True): {
        (16, 16): _FLOAT_WHOLE,
        (4, 16): _FLOAT_WHOLE,
        (16, 4): _FLOAT_RAGGED,
        (4, 4): _FLOAT_RAGGED,
    },
}
"""By type and `nchw`: the load widths of (x, weights) that are built, fastest first, with their tiles."""

_PLAIN_SMALL = PlainTile(64, 32, 4, 4)
_PLAIN_FLOAT = (_PLAIN_SMALL, PlainTile(128, 32, 8, 4), PlainTile(128, 64, 8, 8))
_PLAIN_FIXED = (_PLAIN_SMALL, PlainTile(64, 64, 8, 4))
PLAIN_TILES = {"float32": _PLAIN_FLOAT, "float16": _PLAIN_FLOAT, "int8": _PLAIN_FIXED, "int16": _PLAIN_FIXED}
