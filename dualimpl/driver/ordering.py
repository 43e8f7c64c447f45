"""`unordered_commands`: two commands on the same bytes, one of them writing, with nothing to order them.

Commands run one at a time here, but a device may overlap them. So order is tracked with vector clocks. A
timeline is a chain of commands, each of which follows the one before: an in-order queue is one. A command's
clock gives, for each timeline, the last command on it that it follows. A command also follows every command
that the host knew to be complete, by waiting for it or by asking.
"""

from collections.abc import Iterable
from typing import Generic, TypeVar

from dualimpl.driver.regions import Footprint

T = TypeVar("T")


class CommandOrder:
    __slots__ = ("known", "length")

    def __init__(self) -> None:
        self.length = 0
        self.known = 0  # how many of its commands the host knows to be complete


class Moment:
    """A command's place in the order. Without a `timeline`, it extends one that it can or starts its own."""

    __slots__ = ("clock", "number", "timeline")

    def __init__(self, after: Iterable["Moment"], timeline: CommandOrder | None) -> None:
        self.clock: dict[CommandOrder, int] = {}
        for moment in after:
            for line, number in moment.clock.items():
                if number > line.known and number > self.clock.get(line, 0):
                    self.clock[line] = number
        if not timeline:
            timeline = next(
                (line for line, number in self.clock.items() if number == line.length), CommandOrder()
            )
        timeline.length += 1
        self.timeline: CommandOrder = timeline
        self.number = self.clock[timeline] = timeline.length

    @property
    def is_known(self) -> bool:
        """Whether the host knows that this command is complete."""
        return self.number <= self.timeline.known

    def tell_host(self) -> None:
        """The host has learnt that this command is complete."""
        for line, number in self.clock.items():
            line.known = max(line.known, number)


class History(Generic[T]):
    """The accesses to one allocation that may still be running, each with the command that made it."""

    def __init__(self) -> None:
        self._reads: dict[CommandOrder, dict[object, tuple[int, T, Footprint]]] = {}
        self._writes: dict[CommandOrder, dict[object, tuple[int, T, Footprint]]] = {}

    def record(self, moment: Moment, command: T, footprint: Footprint, writes: bool) -> None:
        accesses = (self._writes if writes else self._reads).setdefault(moment.timeline, {})
        if accesses and next(reversed(accesses.values()))[0] <= moment.timeline.known:
            accesses.clear()
        key = footprint.key() if accesses else None  # A host that waits for each command needs no keys.
        accesses.pop(key, None)  # keeps them in the order of their numbers
        accesses[key] = moment.number, command, footprint

    def conflict(self, moment: Moment, footprint: Footprint, writes: bool) -> tuple[T, bool, int] | None:
        """An earlier command that is not ordered before this access, whether it wrote, and the first byte."""
        for history in (self._writes, self._reads) if writes else (self._writes,):
            for line in [line for line in history if line is not moment.timeline]:
                if line.known == line.length:
                    del history[line]
                    continue
                ordered = max(line.known, moment.clock.get(line, 0))
                for number, command, other in reversed(history[line].values()):
                    if number <= ordered:
                        break
                    if (byte := footprint.first_shared_byte(other)) is not None:
                        return command, history is self._writes, byte
        return None
