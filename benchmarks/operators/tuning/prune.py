"""Which of the candidate builds are worth keeping."""

from collections import Counter
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.operators.layers import MOBILENET_V2, RESNET_50
from benchmarks.operators.tuning.candidates import Case
from dualimpl.ops.conv1x1.costs import Method
from dualimpl.ops.plan import Family

# A build goes if the layers of its type take less than this much longer without it, overall and at worst.
LEAST_OVERALL, LEAST_AT_WORST = 1.03, 1.15
# Where builds compete, a slowdown is raised to this power, so that one bad layer outweighs many slight ones.
SLOWDOWN_POWER = 6
# It also counts this many times. Hopper's methods have the most kinds of layer, and of tile.
IMPORTANCE = {("wgmma", "float16"): 4, ("wgmma", "float32"): 2, ("portable", "float16"): 0.2}
NETWORK_IMPORTANCE = 3  # and a real network's layer as much as this many drawn ones

Calls = dict[tuple[Method, Case], dict[Family, float]]
"""How long each layer takes with each build that can make it."""


class Slowdown(NamedTuple):
    overall: float  # the geometric mean over the layers of one method and type
    at_worst: float

    @staticmethod
    def of(ratios: NDArray[np.float64] | list[float]) -> "Slowdown":
        return Slowdown(geometric_mean(ratios), max(ratios))


class Selection:
    """A set of builds. `slowdowns` has a row for each layer, with each one's time over the fastest."""

    def __init__(self, calls: Calls) -> None:
        self.builds = list(dict.fromkeys(build for times in calls.values() for build in times))
        times = np.array([[each.get(build, np.inf) for build in self.builds] for each in calls.values()])
        self.slowdowns = times / times.min(axis=1, keepdims=True)
        groups = [(method, case.dtype) for method, case in calls]
        sizes = Counter(groups)
        self.shares = np.array([1 / sizes[group] for group in groups])
        self.weights = self.shares * [IMPORTANCE.get(group, 1) for group in groups]
        self.weights *= [
            NETWORK_IMPORTANCE if case.layer in RESNET_50 + MOBILENET_V2 else 1 for _, case in calls
        ]
        self.kept = set(range(len(self.builds)))

    def _without(self, build: int | None) -> NDArray[np.float64]:
        return self.slowdowns[:, sorted(self.kept - {build})].min(axis=1)

    def worth(self, build: int) -> Slowdown:
        """How much longer layers take without it. Where two methods share a build, their losses add up."""
        ratios = self._without(build) / self._without(None)
        return Slowdown(np.prod(ratios**self.shares), ratios.max())

    def drop_one(self, most: int) -> bool:
        """Drop the build that is missed least, unless all are worth keeping and there are `most` or fewer."""
        worths = {build: self.worth(build) for build in self.kept}
        slight = [
            t
            for t, worth in worths.items()
            if worth.overall < LEAST_OVERALL and worth.at_worst < LEAST_AT_WORST
        ]
        if not slight and len(self.kept) <= most:
            return False
        self.kept.remove(
            min(slight or self.kept, key=lambda build: self.weights @ self._without(build) ** SLOWDOWN_POWER)
        )
        return True

    def exchange_one(self) -> bool:
        """Replace a build by a candidate that serves the layers better, if there is one."""
        for build in sorted(self.kept):
            costs = self.weights @ np.minimum(self._without(build)[:, None], self.slowdowns) ** SLOWDOWN_POWER
            if costs.min() < costs[build] * (1 - 1e-9):
                self.kept = self.kept - {build} | {int(costs.argmin())}
                return True
        return False


def prune(calls: Calls, most: int) -> dict[Family, Slowdown]:
    """The builds to keep, with what each is worth."""
    selection = Selection(calls)
    while selection.drop_one(most):
        pass
    while selection.exchange_one():
        pass
    return {selection.builds[build]: selection.worth(build) for build in sorted(selection.kept)}
