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
    indirect_pointers: tuple[int, ...]  # into the SVM allocations that the host has said the kernel reaches
    holds_pointers: bool = False  # in its SVM allocations

    def memory(self) -> list[Bytes]:
        return [storage.data[start:end] for storage, start, end in self.extents]

    def pointers(self) -> Iterator[tuple[Parameter, Pointer]]:
        for parameter, argument in zip(self.signature.parameters, self.launch.args, strict=True):
            if isinstance(argument, Pointer):
                yield parameter, argument

    def accesses(self) -> Iterator[tuple[Parameter, Pointer, bool]]:
        """The arguments that the kernel may access, each with whether that is a write."""
        for place, writes in self.executable.accesses(self.launch):
            pointer = self.launch.args[place]
            if isinstance(pointer, Pointer) and not (writes and pointer.role == "input"):
                yield self.signature.parameters[place], pointer, writes
