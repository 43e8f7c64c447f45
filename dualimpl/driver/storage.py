"""One allocation of device memory. Every command reaches it through here, so that each is checked alike."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dualimpl.driver.checks.definedness import Definedness
from dualimpl.driver.host import Host
from dualimpl.driver.ordering import History
from dualimpl.driver.regions import Footprint, Rectangle, moves
from dualimpl.driver.snapshots import Snapshots

if TYPE_CHECKING:
    from dualimpl.driver.commands import Command


@dataclass(eq=False, slots=True)
class MappedRegion:
    """A region that the host has mapped at `pointer`: the storage itself, or else a `copy` of its own."""

    pointer: int
    region: Rectangle
    writes: bool
    copy: Rectangle | None
    command: "Command | None" = None


class Storage:
    """A buffer shares its storage with its sub-buffers and the images made from it."""

    is_svm = False

    def __init__(self, host: Host, size: int, description: str) -> None:
        self.block = host.process.arena.allocate(host, size)
        self.data, self.description = self.block.data, description
        self.is_freed = False
        self.definedness = Definedness(size)
        self.history: History[Command] = History()
        self.snapshots = Snapshots(self.data, host.process.snapshot_copies)
        self.mappings: list[MappedRegion] = []

    def free(self, host: Host) -> None:
        self.snapshots.before_write(Rectangle(0, self.data.size))
        self.is_freed = True
        host.process.arena.free(host, self.block)

    def download(self, host: Host, region: Rectangle, destination: Rectangle) -> None:
        host.copy(moves(destination, region.moved(self.block.address)))

    def upload(self, host: Host, region: Rectangle, source: Rectangle) -> None:
        self.snapshots.before_write(region)
        host.copy(moves(region.moved(self.block.address), source))
        self.definedness.define(region)

    def copy(self, region: Rectangle, source: "Storage", origin: Rectangle) -> None:
        self.snapshots.before_write(region)
        target = region.of(self.data)
        target[...] = origin.of(source.data).reshape(target.shape)
        self.definedness.copy(region, source.definedness, origin)

    def fill(self, region: Rectangle, pattern: bytes) -> None:
        self.snapshots.before_write(region)
        region.of(self.data).view(f"V{len(pattern)}")[...] = pattern
        self.definedness.define(region)

    def access(
        self, host: Host, command: "Command", footprint: Footprint, writes: bool, name: str = ""
    ) -> None:
        """Check a command's access, and note it. `name` is the kernel parameter, if it has one."""
        for mapping in self.mappings:
            if (writes or mapping.writes) and (
                byte := footprint.first_shared_byte(Footprint(mapping.region))
            ) is not None:
                assert mapping.command
                purpose = "writing" if mapping.writes else "reading"
                message = (
                    f"{self._deed(command, writes, byte, name)}, which the host has mapped for {purpose}"
                )
                host.observed.append(
                    command.fault("mapped_access", message, ("mapped at", mapping.command.site))
                )
                break
        self.check_order(host, command, footprint, writes, name)

    def check_order(
        self, host: Host, command: "Command", footprint: Footprint, writes: bool, name: str = ""
    ) -> None:
        if conflict := self.history.conflict(command.moment, footprint, writes):
            other, wrote, byte = conflict
            place = "on another queue" if other.queue is not command.queue else "on this out-of-order queue"
            message = (
                f"{self._deed(command, writes, byte, name)}, which {other} {'writes' if wrote else 'reads'} "
                f"{place}\nno event, barrier or wait by the host puts one before the other"
            )
            host.observed.append(
                command.fault("unordered_commands", message, ("the other is at", other.site))
            )
        self.history.record(command.moment, command, footprint, writes)

    def check_read_back(self, host: Host, command: "Command", region: Rectangle) -> None:
        for state, stored in self.definedness.stored.items():
            if (byte := self.definedness.first(region, state)) is not None:
                read = f"the host reads it back from byte {byte:,} of {self.description}, at", command.site
                host.observed.append(replace(stored, places=(*stored.places, read)))

    def _deed(self, command: "Command", writes: bool, byte: int, name: str) -> str:
        subject = f"'{name}', {self.description}" if name else self.description
        return f"{command} {'writes' if writes else 'reads'} byte {byte:,} of {subject}"
