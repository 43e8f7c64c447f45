"""A launch's first group, or its first two, with their work-items taking turns at every atomic.

Other schedules let a work-item run from one barrier to the next, so a test and a set in two atomics would
pass for a lock. Here each work-item is a sub-group of its own, and gives way as a spinning one does.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.replays import atomic_sites, narrowly_scoped
from dualimpl.numba_sim.compile import spinning
from dualimpl.numba_sim.compile.build import build_for
from dualimpl.numba_sim.compile.hooks import Instrumentation
from dualimpl.numba_sim.engine.replay import Replay

_TAKING_TURNS = Instrumentation(flattened=spinning.give_way_at_every_atomic)


def group_counts(replay: Replay) -> list[int]:
    """How many groups to try at once: one for the locks within it, and two for those between groups.

    A lock takes two atomics on one region. Sub-groups and scopes would lose their meaning.
    """
    regions, counts = (
        replay.build.regions,
        Counter(slot for one in atomic_sites(replay) for slot in one.slots),
    )
    locks = [regions[slot] for slot, count in counts.items() if count > 1 and regions[slot].decides_by_order]
    if not locks or narrowly_scoped(replay) or spinning.uses_sub_groups(replay.build.analysis.body):
        return []
    is_between_groups = replay.grid.group_count > 1 and any(lock.space != abi.LOCAL for lock in locks)
    return [1] * (replay.grid.group_size > 1) + [2] * is_between_groups


@contextmanager
def first_groups(replay: Replay, count: int) -> Iterator[Replay]:
    """They run from the memory that the launch began with, and leave that as it was."""
    replay.memory.rewind()
    grid = copy(replay.grid)
    grid.sub_group_size = 1
    other = replay.of_groups(
        list(range(count)),
        build_for(replay.launch, (_TAKING_TURNS, *replay.build.units), replay.limits),
        grid,
    )
    other.memory.back_up(everything=True)
    try:
        yield other
    finally:
        other.memory.rewind()
