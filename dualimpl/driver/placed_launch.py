"""A Launch, with the storages that its buffers lie in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dualimpl.driver.regions import Rectangle
from dualimpl.driver.simulator import Executable
from dualimpl.driver.storage import Storage
from dualimpl.launch import Launch, Parameter, Pointer, Signature
from dualimpl.tensor import Bytes


class Extent(NamedTuple):
    """The part of a storage that is one of a Launch's buffers."""

    storage: Storage
    start: int
    end: int

    @property
    def address(self) -> int:
        """Where the host sees it."""
        return self.storage.block.address + self.start

    @property
    def size(self) -> int:
        return self.end - self.start

    def region(self) -> Rectangle:
        return Rectangle(self.start, self.size)

    def before_write(self) -> None:
        self.storage.snapshots.before_write(self.region())

    def defined(self) -> Bytes | None:
        states = self.storage.definedness.states()
        return None if states is None else states[self.start : self.end]


@dataclass(slots=True)
class PlacedLaunch:
    launch: Launch
    signature: Signature
    executable: Executable
    extents: list[Extent]
    holds_pointers: bool = False  # into SVM allocations

    def memory(self) -> list[Bytes]:
        return [storage.data[start:end] for storage, start, end in self.extents]

    def pointers(self) -> Iterator[tuple[Parameter, Pointer]]:
        for parameter, argument in zip(self.signature.parameters, self.launch.args, strict=True):
            if isinstance(argument, Pointer):
                yield parameter, argument

    def accesses(self) -> Iterator[tuple[str, Pointer, bool]]:
        """What the kernel may access: a parameter's name or none, its memory, and whether that is a write."""
        launch, parameters = self.launch, self.signature.parameters
        reached = (*launch.args, *launch.indirect)
        for place, writes in self.executable.accesses(launch):
            pointer = reached[place]
            if isinstance(pointer, Pointer) and not (writes and pointer.role == "input"):
                yield parameters[place].name if place < len(parameters) else "", pointer, writes
