"""Which of the candidate tiles are worth a build."""

from collections import Counter
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.operators.layers import MOBILENET_V2, RESNET_50
from benchmarks.operators.tuning.candidates import Case
from dualimpl.ops.conv1x1.costs import GpuTile, Method

# A build goes if the layers of its type take less than this much longer without it, overall and at worst.
LEAST_OVERALL, LEAST_AT_WORST = 1.03, 1.15
# Where builds compete, a slowdown is raised to this power, so that one bad layer outweighs many slight ones.
SLOWDOWN_POWER = 6
# It also counts this many times. Hopper's methods have the most kinds of layer, and of tile.
IMPORTANCE = {("wgmma", "float16"): 4, ("wgmma", "float32"): 2, ("portable", "float16"): 0.2}
NETWORK_IMPORTANCE = 3  # and a real network's layer as much as this many drawn ones

Calls = dict[tuple[Method, Case], dict[GpuTile, float]]
"""How long each layer takes with each tile that can make it."""


class Slowdown(NamedTuple):
    overall: float  # the geometric mean over the layers of one method and type
    at_worst: float

    @staticmethod
    def of(ratios: NDArray[np.float64] | list[float]) -> "Slowdown":
        return Slowdown(geometric_mean(ratios), max(ratios))


class Selection:
    """A set of builds. `slowdowns` has a row for each layer, with each tile's time over the fastest one's."""

    def __init__(self, calls: Calls) -> None:
        self.tiles = list(dict.fromkeys(tile for times in calls.values() for tile in times))
        times = np.array([[each.get(tile, np.inf) for tile in self.tiles] for each in calls.values()])
        self.slowdowns = times / times.min(axis=1, keepdims=True)
        groups = [(method, case.dtype) for method, case in calls]
        sizes = Counter(groups)
        self.shares = np.array([1 / sizes[group] for group in groups])
        self.weights = self.shares * [IMPORTANCE.get(group, 1) for group in groups]
        self.weights *= [
            NETWORK_IMPORTANCE if case.layer in RESNET_50 + MOBILENET_V2 else 1 for _, case in calls
        ]
        self.kept = set(range(len(self.tiles)))

    def _without(self, tile: int | None) -> NDArray[np.float64]:
        return self.slowdowns[:, sorted(self.kept - {tile})].min(axis=1)

    def worth(self, tile: int) -> Slowdown:
        """How much longer layers take without it. Where two methods share a build, their losses add up."""
        ratios = self._without(tile) / self._without(None)
        return Slowdown(np.prod(ratios**self.shares), ratios.max())

    def drop_one(self, most: int) -> bool:
        """Drop the build that is missed least, unless all are worth keeping and there are `most` or fewer."""
        worths = {tile: self.worth(tile) for tile in self.kept}
        slight = [
            t
            for t, worth in worths.items()
            if worth.overall < LEAST_OVERALL and worth.at_worst < LEAST_AT_WORST
        ]
        if not slight and len(self.kept) <= most:
            return False
        self.kept.remove(
            min(slight or self.kept, key=lambda tile: self.weights @ self._without(tile) ** SLOWDOWN_POWER)
        )
        return True

    def exchange_one(self) -> bool:
        """Replace a build by a candidate that serves the layers better, if there is one."""
        for tile in sorted(self.kept):
            costs = self.weights @ np.minimum(self._without(tile)[:, None], self.slowdowns) ** SLOWDOWN_POWER
            if costs.min() < costs[tile] * (1 - 1e-9):
                self.kept = self.kept - {tile} | {int(costs.argmin())}
                return True
        return False


def prune(calls: Calls, most: int) -> dict[GpuTile, Slowdown]:
    """The builds to keep, with what each is worth."""
    selection = Selection(calls)
    while selection.drop_one(most):
        pass
    while selection.exchange_one():
        pass
    return {selection.tiles[tile]: selection.worth(tile) for tile in sorted(selection.kept)}
