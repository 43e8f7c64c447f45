"""A launch that is run again only if the bytes that it touched come to matter."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from dualimpl.driver.ordering import Moment
from dualimpl.driver.placed_launch import PlacedLaunch
from dualimpl.driver.process import Process
from dualimpl.driver.snapshots import Snapshot
from dualimpl.numba_sim.results import Touched


class Repeat:
    """It is made before the launch runs. If addresses depend on data, it keeps what the launch reads."""

    def __init__(self, process: Process, placed: PlacedLaunch, moment: Moment) -> None:
        self._process, self._placed = process, placed
        self._snapshots: dict[int, Snapshot] = {}
        if placed.executable.addresses_depend_on_data(placed.launch):
            work_items = math.prod(placed.launch.global_size)
            for _, pointer, writes in placed.accesses():
                if not writes:
                    extent = placed.extents[pointer.buffer]
                    snapshot = extent.storage.snapshots.take(extent.region(), moment, work_items)
                    self._snapshots[pointer.buffer] = snapshot

    @cached_property
    def identity(self) -> int:
        """Equal for launches that touch the same bytes."""
        launch = self._placed.launch
        arguments = (one.tobytes() if isinstance(one, np.generic) else one for one in launch.args)
        sizes = launch.global_size, launch.local_size, launch.global_offset
        return hash((self._placed.executable, launch.kernel, sizes, *arguments, *self._snapshots.values()))

    @cached_property
    def touched(self) -> Mapping[int, Touched]:
        """By buffer. It is empty if a snapshot is gone, since other data could give a false alarm."""
        launch, memory = self._placed.launch, self._placed.memory()
        for number, snapshot in self._snapshots.items():
            if snapshot.data is None:
                reason = "the data that chose its addresses was gone when a second queue needed them"
                self._process.reporter.send("count", "order_unchecked", launch.kernel, reason)
                return {}
            memory[number] = snapshot.data
        return self._process.simulator.repeat(launch, memory).touched
