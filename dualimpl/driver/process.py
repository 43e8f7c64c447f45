"""All that a worker knows of its host process."""

import bisect
import threading
from typing import TYPE_CHECKING, NamedTuple

from dualimpl.driver.arena import Arena, ArenaBlock
from dualimpl.driver.constants import DEVICE_TYPES
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Handles
from dualimpl.driver.python_host import PythonHost
from dualimpl.driver.reporter import Reporter
from dualimpl.driver.simulator import Simulator
from dualimpl.driver.snapshots import SnapshotCopies

if TYPE_CHECKING:
    from dualimpl.driver.api.svm import Allocation


class Greeting(NamedTuple):
    """What the shim says of itself: addresses in the host, and the number there of the shared file."""

    dlsym: int
    memmove: int
    dispatch: int
    platform: int
    devices: int  # an array of three handles
    shared_file: int


class Process:
    """A call holds `lock`, except while it waits for `progress`: for another thread to set a user event."""

    def __init__(
        self, id_: int, greeting: Greeting, shared_file: int, simulator: Simulator, reporter: Reporter
    ) -> None:
        self.id, self.simulator, self.reporter, self.device = id_, simulator, reporter, simulator.device
        self.platform_handle = greeting.platform
        self.device_types = {greeting.devices + 8 * place: kind for place, kind in enumerate(DEVICE_TYPES)}
        self.dispatch = greeting.dispatch
        self.symbols = {"dlsym": greeting.dlsym, "memmove": greeting.memmove}
        self.arena, self.handles = Arena(shared_file, greeting.shared_file), Handles(greeting.dispatch)
        self.lock = threading.RLock()
        self.progress = threading.Condition(self.lock)
        self.spare_scratch: list[ArenaBlock] = []  # of threads that have ended
        self.python: PythonHost | None = None
        self.concurrency = 0  # more than 1 if its queues allow commands to overlap
        self.snapshot_copies = SnapshotCopies()
        self.is_exiting = False
        self.svm: list[Allocation] = []  # by address

    def add_svm(self, allocation: "Allocation") -> None:
        bisect.insort(self.svm, allocation, key=_address)

    def svm_at(self, pointer: int) -> "Allocation | None":
        place = bisect.bisect_right(self.svm, pointer, key=_address)
        found = self.svm[place - 1] if place else None
        return found if found and pointer < _address(found) + found.data.size else None

    def free_svm(self, host: Host, pointer: int) -> None:
        if (allocation := self.svm_at(pointer)) and _address(allocation) == pointer:
            self.svm.remove(allocation)
            allocation.free(host)


def _address(allocation: "Allocation") -> int:
    return allocation.block.address
