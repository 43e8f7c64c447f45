"""The tiles of the convolution whose weights stay in local memory, and a model of their running time."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from dualimpl.ops.conv1x1.tiles import Problem, overlapped
from dualimpl.ops.plan import HOPPER_DECLARED_BYTES, Hardware
from dualimpl.tensor import ceil_div

DEPTH = 64
TEAM_PIXELS = 64
_LARGEST_BAND = 20_000  # bytes, as in conv1x1_mma_store.h

Reading = Literal["whole", "halved", "loose", "gathered"]
"""How x is read: in aligned pieces of 16 or 8 bytes, in the chunks that cover each line, or half by half."""


class _Costs(NamedTuple):
    """Nanoseconds for a work-group to start, for which a tile occupies its unit, and for which it waits."""

    start: float
    per_weight_load: float
    per_product: float
    per_output: float
    per_store: float
    wait_per_step: float
    wait_for_own_reading: float  # as a share of the unit's time for it
    wait_per_output: float
    wait_per_store: float
    # For each element of x, by its Reading.
    whole: float
    halved: float
    loose: float
    gathered: float


_COSTS = _Costs(5210, 0.046, 0.169e-3, 0.025, 0.054, 375, 0.67, 0.11, 0.057, 0.0147, 0.0366, 0.0577, 0.0779)


@dataclass(frozen=True, slots=True)
class ResidentTile:
    """The sizes that conv1x1_resident.cl describes."""

    reading: Reading
    filters: int
    crews: int
    stages: int
    pixels: int = 64
    # Gathered halves need what the weights leave of the L1 cache.
    most_steps: int = 32

    @property
    def group_size(self) -> int:
        return 128 * self.pixels // TEAM_PIXELS * self.crews

    @property
    def steps(self) -> int:
        """As many as Hopper has room for."""
        room = HOPPER_DECLARED_BYTES - self._bytes_besides_weights
        return min(room // (2 * self.filters * DEPTH), self.most_steps)

    @property
    def _bytes_besides_weights(self) -> int:
        stage = 2 * self.pixels * DEPTH + (16 * DEPTH if self.reading == "loose" else 0)
        band = 2 * (self.pixels * self.filters + 8 * max(self.pixels, self.filters))
        return self.crews * (self.stages * stage + band // (1 + (band > _LARGEST_BAND))) + 4 * self.filters

    @property
    def macros(self) -> dict[str, int]:
        sizes = {"PIXELS": self.pixels, "FILTERS": self.filters, "DEPTH": DEPTH, "TEAM_PIXELS": TEAM_PIXELS}
        sizes |= {"STAGES": self.stages, "CREWS": self.crews, "STEPS": self.steps}
        x_bytes = {"halved": 8, "gathered": 2}.get(self.reading, 16)
        return sizes | {"X_BYTES": x_bytes, "X_LOOSE": int(self.reading == "loose")}

    def fits(self, problem: Problem, hardware: Hardware) -> bool:
        local_bytes = self._bytes_besides_weights + 2 * self.steps * self.filters * DEPTH
        return problem.channels <= self.steps * DEPTH and local_bytes <= hardware.declared_bytes

    def groups_for_each_filter(self, problem: Problem, hardware: Hardware) -> int:
        """As many as keep to one group for each compute unit."""
        most = max(hardware.compute_units // ceil_div(problem.filters, self.filters), 1)
        return min(ceil_div(problem.pixels, self.pixels), most)

    def time(self, problem: Problem, hardware: Hardware) -> float:
        costs, steps = _COSTS, ceil_div(problem.channels, DEPTH)
        tiles = ceil_div(problem.pixels, self.pixels * self.groups_for_each_filter(problem, hardware))
        products = self.pixels * self.filters * DEPTH
        outputs = self.pixels * problem.filters / ceil_div(problem.filters, self.filters)
        stores = outputs * 2 / problem.out_bytes
        reading = getattr(costs, self.reading) * self.pixels * DEPTH
        step_wait = costs.wait_per_step / (self.stages - 1) + costs.wait_for_own_reading * reading
        work = (
            steps * (costs.per_product * products + reading)
            + costs.per_output * outputs
            + costs.per_store * stores
        )
        wait = (
            steps * step_wait
            + costs.wait_per_output * self.filters * TEAM_PIXELS
            + costs.wait_per_store * stores
        )
        weight_loads = steps * DEPTH * self.filters * 2 / problem.weights_bytes
        waves = ceil_div(problem.filters, self.filters * hardware.compute_units)
        return costs.start + waves * (
            costs.per_weight_load * weight_loads
            + overlapped(tiles * work, ceil_div(tiles, self.crews) * wait, problem, hardware)
        )


def reading_of(problem: Problem, nchw: bool) -> Reading:
    if problem.x_bytes == 16:
        return "whole"
    if problem.x_bytes == 8 and nchw:
        return "halved"
    return "loose" if problem.loose_pixels else "gathered"


def _tiles(reading: Reading, *sizes: tuple[int, ...]) -> tuple[ResidentTile, ...]:
    return tuple(ResidentTile(reading, *each) for each in sizes)


_NARROW = (32, 4, 4), (64, 4, 3), (96, 3, 3), (128, 3, 3)
_WHOLE = _tiles("whole", *_NARROW, (160, 3, 2))

TILES: dict[tuple[Reading, bool], tuple[ResidentTile, ...]] = {
    ("whole", False): _WHOLE,
    ("loose", False): _tiles("loose", *_NARROW, (160, 3, 2), (160, 2, 3), (192, 2, 3)),
    ("whole", True): _WHOLE,
    ("halved", True): _tiles("halved", (32, 4, 4), (96, 3, 3), (128, 2, 2, 128), (256, 2, 3)),
    ("loose", True): _tiles("loose", *_NARROW, (160, 2, 3), (192, 2, 3)),
    ("gathered", True): _tiles("gathered", (32, 4, 2, 64, 8), (96, 3, 2, 64, 7), (128, 3, 2, 64, 5)),
}
"""By how x is read, and `nchw`."""
