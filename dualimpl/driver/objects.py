"""What a handle stands for, and how long it lives."""

from collections import deque
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host

if TYPE_CHECKING:
    from dualimpl.driver.call_sites import CallSite

_CELLS_AT_ONCE = 4096
_QUARANTINE = 1 << 18  # A handle is reused only after this many others, so a stale one is refused.

AnyObject = TypeVar("AnyObject", bound="Object")


class Refused(Exception):
    """Ends a call with an error code.

    Without a `reason` it is no `api_error`. `handle` is returned all the same.
    """

    def __init__(self, status: Status, reason: str, handle: int = 0) -> None:
        self.status, self.reason, self.handle = status, reason, handle


def require(condition: object, status: Status, reason: str) -> None:
    if not condition:
        raise Refused(status, reason)


class Object:
    """It lives while the host has `references` to it, or other objects have `holds` on it."""

    noun: ClassVar[str]
    invalid: ClassVar[Status]  # the answer to a handle that is not one of these

    def __init__(self, host: Host, *held: "Object") -> None:
        self.references, self.holds, self._held = 1, 0, held
        self.site: CallSite = host.site
        self.destructors: list[tuple[int, int]] = []  # the host's callbacks, with their data
        self.handle = host.process.handles.add(host, self)
        for other in held:
            other.holds += 1

    def release(self, host: Host) -> None:
        require(self.references, self.invalid, f"the {self.noun} was released too often")
        self.references -= 1
        self._end_if_unused(host)

    def drop_hold(self, host: Host) -> None:
        self.holds -= 1
        self._end_if_unused(host)

    def on_end(self, host: Host) -> None:
        """Give back whatever the object has taken."""

    def _end_if_unused(self, host: Host) -> None:
        if self.references or self.holds:
            return
        host.process.handles.remove(self.handle)
        self.on_end(host)
        host.callbacks += [(function, self.handle, data) for function, data in reversed(self.destructors)]
        for other in self._held:
            other.drop_hold(host)


class Handles:
    """A handle is the address of a shared cell, which points at the dispatch table for the loader's sake."""

    def __init__(self, dispatch: int) -> None:
        self.objects: dict[int, Object] = {}
        self._dispatch = dispatch
        self._fresh: list[int] = []
        self._released: deque[int] = deque()

    def add(self, host: Host, new: Object) -> int:
        if len(self._released) > _QUARANTINE:
            self._fresh.append(self._released.popleft())
        if not self._fresh:
            block = host.process.arena.allocate(host, 8 * _CELLS_AT_ONCE)
            block.data.view(np.uint64)[:] = self._dispatch
            self._fresh = list(range(block.address, block.address + block.data.size, 8))
        handle = self._fresh.pop()
        self.objects[handle] = new
        return handle

    def remove(self, handle: int) -> None:
        del self.objects[handle]
        self._released.append(handle)

    def find(self, handle: int, kind: type[AnyObject], status: Status | None = None) -> AnyObject:
        found = self.objects.get(handle)
        if isinstance(found, kind):
            return found
        problem = f"is a {found.noun}" if found else "was released or never made" if handle else "is null"
        raise Refused(status or kind.invalid, f"the {kind.noun} that it was given {problem}")


class Context(Object):
    noun, invalid = "context", Status.INVALID_CONTEXT

    def __init__(self, host: Host, device: int, properties: tuple[int, ...]) -> None:
        super().__init__(host)
        self.device, self.properties = device, properties
