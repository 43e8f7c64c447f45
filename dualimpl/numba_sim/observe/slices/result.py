"""A slice as plain data, and as text."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Position, work_item_name
from dualimpl.ranges import Element, indices_text
from dualimpl.tensor import View

_MOST_STEPS_SHOWN = 14


@dataclass(frozen=True, slots=True, eq=False)
class Elements:
    """Elements of one buffer, in the order of their byte offsets. They may lie in its view's padding."""

    name: str
    buffer: int
    view: View
    offsets: NDArray[np.int64]
    site: NDArray[np.int64]  # for each element, a place in `positions`
    positions: list[Position] = field(repr=False)

    def indices(self) -> NDArray[np.int64]:
        """A NumPy coordinate in each row."""
        return indices_in(self.view, self.offsets)

    def pairs(self) -> list[Element]:
        return [(self.name, tuple(index)) for index in self.indices().tolist()]

    def __str__(self) -> str:
        return indices_text(self.name, self.indices(), self.view.shape)


def indices_in(view: View, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    axes: Any = view.coordinate(offsets)
    return np.array(axes, np.int64).reshape(len(view.shape), len(offsets)).T


@dataclass(frozen=True, slots=True)
class Suspicion:
    """The first time that a step did something that is seldom meant. Its `kind` is one of these:

    non_finite        it made a NaN or an infinity from finite values, and that reached the element
    nan               likewise, a NaN from infinities
    absorbed          it made one from finite values, which became finite again, as in `x / INFINITY`
    non_finite_input  it read such a value from an input
    narrowing         a value did not fit the type that it was converted to
    overflow          an integer `+`, `-` or `*` wrapped around
    masked_shift      a shift's count was negative, or not below the number of bits
    unbeaten_start    a running maximum or minimum began at 0, and none of its values got past that
    """

    kind: str
    text: str
    position: Position
    global_id: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class SliceStep:
    """All that one line of the source did for the element. `details` are its reads, then its results."""

    kernel: str
    position: Position
    count: int
    global_ids: tuple[tuple[int, ...], tuple[int, ...]]  # of the first and the last work-item
    item_count: int
    details: list[str]
    suspicions: list[Suspicion]

    def lines(self, name_items: bool = True) -> list[str]:
        first, last = (work_item_name(one).removeprefix("work-item ") for one in self.global_ids)
        remarks = [f"{self.count:,} times"] if self.count > 1 else []
        if self.item_count > 1:
            remarks.append(f"{self.item_count:,} work-items, {first} to {last}")
        elif name_items:
            remarks.append(f"work-item {first}")
        if caller := self.position.caller:
            remarks.append(f"called from {caller}")
        heading = f"{self.position}  {self.position.code}" + f"  [{'; '.join(remarks)}]" * bool(remarks)
        warnings = [f"  ! {one.text}" for one in self.suspicions]
        return [heading, *(f"    {detail}" for detail in self.details), *warnings]


@dataclass(frozen=True, slots=True)
class Slice:
    """The steps that made a value, in the order in which each first ran, and the inputs that they used.

    sources   their values flowed in. A position is a load.
    steering  they only went into an address on the way, or into a condition of the work-items that took part.
    dropped   those work-items loaded them, and they reached neither a store to global memory nor a condition.
              A position is the last assignment that the value got to, or else its load.
    complete  False if the work-groups did more than a replay can record, so that some of it is missing.
    loads     for each load in the source, all that it read for the value, as often as it did.

    `steered_before` is `steering` without the conditions after the value was stored, which matter only if
    they keep another store from replacing it.
    """

    steps: list[SliceStep]
    sources: list[Elements]
    steering: list[Elements]
    dropped: list[Elements]
    complete: bool
    loads: list[Elements] = field(default_factory=list)
    steered_before: list[Elements] = field(default_factory=list)

    @property
    def suspicions(self) -> list[Suspicion]:
        return [one for step in self.steps for one in step.suspicions]

    def shown_steps(self) -> list[SliceStep | None]:
        """A screenful: the suspicious steps, the first and the last. None stands for those left out."""
        steps, half = self.steps, _MOST_STEPS_SHOWN // 2
        shown: list[SliceStep | None] = []
        for place, step in enumerate(steps):
            if step.suspicions or not half <= place < len(steps) - half or len(steps) <= 2 * half + 2:
                shown.append(step)
            elif shown[-1]:
                shown.append(None)
        return shown

    def step_lines(self) -> list[str]:
        name_items = len({step.global_ids for step in self.steps}) > 1
        name_kernels = len({step.kernel for step in self.steps}) > 1
        lines, kernel = [], ""
        for step in self.shown_steps():
            if step and name_kernels and step.kernel != kernel:
                kernel = step.kernel
                lines.append(f"in {kernel}:")
            lines += step.lines(name_items) if step else ["..."]
        return lines if self.complete else [*lines, "(the launch does too much to follow all of it)"]

    def __str__(self) -> str:
        lines = [*self.step_lines(), f"made from {', '.join(map(str, self.sources)) or 'no input'}"]
        if used := ", ".join(map(str, self.steered_before)):
            lines.append(f"before it was stored, addresses or conditions also used {used}")
        return "\n".join(lines)
