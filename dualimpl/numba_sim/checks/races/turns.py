"""A launch's first group, with its work-items taking turns at every atomic.

Other schedules let a work-item run from one barrier to the next, so a test and a set in two atomics would
pass for a lock. Here each work-item is a sub-group of its own, and gives way as a spinning one does.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from dualimpl.numba_sim.checks.races.replays import atomic_sites, narrowly_scoped
from dualimpl.numba_sim.compile import spinning
from dualimpl.numba_sim.compile.build import build_for
from dualimpl.numba_sim.compile.hooks import Instrumentation
from dualimpl.numba_sim.engine.replay import Replay

_TAKING_TURNS = Instrumentation(flattened=spinning.give_way_at_every_atomic)


def may_matter(replay: Replay) -> bool:
    """It takes two atomics on one region. Sub-groups and scopes would lose their meaning."""
    counts = Counter(slot for site in atomic_sites(replay) for slot in site.slots)
    return (
        replay.grid.group_size > 1
        and any(count > 1 and replay.build.regions[slot].decides_by_order for slot, count in counts.items())
        and not (narrowly_scoped(replay) or spinning.uses_sub_groups(replay.build.analysis.body))
    )


@contextmanager
def first_group(replay: Replay) -> Iterator[Replay]:
    """It runs from the memory that the launch began with, and leaves that as it was."""
    replay.memory.rewind()
    grid = copy(replay.grid)
    grid.sub_group_size = 1
    other = replay.of_groups(
        [0], build_for(replay.launch, (_TAKING_TURNS, *replay.build.units), replay.limits), grid
    )
    other.memory.back_up(everything=True)
    try:
        yield other
    finally:
        other.memory.rewind()
