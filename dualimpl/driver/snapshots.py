"""What a buffer held when a launch read it, for as long as that launch may have to be run again.

A snapshot is a view of its storage at first. It becomes a copy only if the storage changes while the host
does not yet know that the launch is complete.
"""

from collections import deque
from dataclasses import dataclass

from dualimpl.driver.ordering import CommandOrder, Moment
from dualimpl.driver.regions import Rectangle
from dualimpl.tensor import Bytes

# A program with one queue never needs the copies, so they must cost little beside the launch itself.
_BYTES_PER_LAUNCH, _BYTES_PER_WORK_ITEM = 1 << 18, 64
_MOST_KEPT_BYTES = 1 << 26


@dataclass(eq=False, slots=True)
class Snapshot:
    """`data` is None once it is given up. `moment` is that of the last launch that read it."""

    data: Bytes | None
    moment: Moment
    is_worth_a_copy: bool = False


class SnapshotCopies:
    """Those of one process. The oldest are given up first."""

    def __init__(self) -> None:
        self._kept: deque[tuple[Snapshot, int]] = deque()
        self._nbytes = 0

    def detach(self, snapshot: Snapshot) -> None:
        data, snapshot.data = snapshot.data, None
        if data is None or not snapshot.is_worth_a_copy or snapshot.moment.is_known:
            return
        while self._kept and (
            self._kept[0][0].moment.is_known or self._nbytes + data.size > _MOST_KEPT_BYTES
        ):
            oldest, nbytes = self._kept.popleft()
            oldest.data = None
            self._nbytes -= nbytes
        snapshot.data = data.copy()
        self._kept.append((snapshot, data.size))
        self._nbytes += data.size


class Snapshots:
    """Those that are still views of one storage. Launches that read the same contents share one."""

    def __init__(self, data: Bytes, copies: SnapshotCopies) -> None:
        self._data, self._copies = data, copies
        self._views: dict[tuple[Rectangle, CommandOrder], Snapshot] = {}

    def take(self, region: Rectangle, moment: Moment, work_items: int) -> Snapshot:
        key = region, moment.timeline
        if not (snapshot := self._views.get(key)):
            snapshot = self._views[key] = Snapshot(self._data[region.start : region.end], moment)
        snapshot.moment = moment
        affordable = min(_BYTES_PER_LAUNCH + _BYTES_PER_WORK_ITEM * work_items, _MOST_KEPT_BYTES)
        snapshot.is_worth_a_copy |= region.size <= affordable
        return snapshot

    def before_write(self, region: Rectangle) -> None:
        for key in [key for key in self._views if key[0].may_overlap(region)]:
            self._copies.detach(self._views.pop(key))
