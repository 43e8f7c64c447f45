"""A wrong element and its story, as data and as the lines of a report."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualimpl.conformance.explain.conclusions import Conclusions
from dualimpl.conformance.explain.flow import Flow
from dualimpl.conformance.job import Index
from dualimpl.findings import Position, element_name, work_item_name
from dualimpl.numba_sim.results import Step
from dualimpl.ranges import Element, elements_text

MOST_READS = 4096  # of one work-item; the latest are kept


@dataclass(frozen=True, slots=True)
class Source:
    """Where the value in a wrong element came from. `position` is the load, if its writer made it."""

    element: Element
    position: Position | None = None
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Suspect:
    """An assignment whose value is the wrong part of an address, and the value that would be right."""

    step: Step
    wanted: int
    action: str  # "load" or "store"

    @property
    def remark(self) -> str:
        effect = "read the expected value" if self.action == "load" else "put this value where it belongs"
        return f"{self.step}, where {self.wanted} would {effect}"

    def __str__(self) -> str:
        return f"{self.step.position}: {self.remark}"


@dataclass(frozen=True, slots=True)
class Detour:
    """The work-item that loaded the value of an unwritten element, and its store."""

    global_id: Index
    position: Position
    element: Element


@dataclass(frozen=True, slots=True)
class Mismatch:
    """One wrong element. The writer and its reads come from the simulator, also for a device's mismatch."""

    backend: str
    argument: str
    index: Index
    expected: Any
    actual: Any
    written: bool | None = None  # None: not known
    global_id: Index | None = None
    position: Position | None = None
    reads: list[Element] = field(default_factory=list, repr=False)
    reads_complete: bool = True
    source: Source | None = None
    expected_at: Element | None = None  # the nearest place in an input that holds the expected value
    expected_places: int = 0
    suspects: list[Suspect] = field(default_factory=list)
    detour: Detour | None = None
    earlier: "Mismatch | None" = None  # the story of `source`, if an earlier launch left it in scratch

    flow: Flow | None = field(default=None, repr=False, compare=False)

    @property
    def line(self) -> int | None:
        return self.position.line if self.position else None

    @property
    def sources(self) -> list[Element]:
        """The input elements whose values flowed into this one."""
        return self.flow.sources if self.flow else []

    @property
    def missing(self) -> list[Element]:
        """Those that only the reference function uses, as far as a bounded number of calls showed."""
        return self.flow.dependence.missing if self.flow else []

    @property
    def extra(self) -> list[Element]:
        """Those that only the kernel uses, likewise."""
        return self.flow.dependence.extra if self.flow else []

    @property
    def is_computed(self) -> bool:
        """Whether it takes a slice to explain the value: it is not simply another one than was wanted."""
        is_misplaced = self.source and self.expected_places == 1
        return bool(self.flow and self.written and not is_misplaced and self.flow.slice.steps)

    def headline(self) -> str:
        actual = "was never written" if self.written is False else f"is {self.actual!s}"
        return f"{element_name(self.argument, self.index)} {actual}, expected {self._expected_as_shown()!s}"

    def _expected_as_shown(self) -> Any:
        """With no more digits than the output's type has, unless it takes those to see the difference."""
        if not (isinstance(self.actual, np.floating) and isinstance(self.expected, np.floating)):
            return self.expected
        with np.errstate(all="ignore"):
            rounded = self.expected.astype(self.actual.dtype)
        return rounded if np.isfinite(rounded) and rounded != self.actual else self.expected

    def __str__(self) -> str:
        return self.text()

    def text(self, *, with_flow: bool = True) -> str:
        lines, has_flow = [self.headline()], with_flow and self.is_computed
        if self.position and self.global_id:
            store = f"{work_item_name(self.global_id)} at {self.position}"
            skipped = f"the store by {store} runs out of the buffer, so it was skipped"
            lines += [f"written by {store}" if self.written else skipped, *_code(self.position)]
        lines += self._reading(lists_reads=not has_flow)
        if detour := self.detour:
            went_to = element_name(*detour.element)
            lines.append(
                f"{work_item_name(detour.global_id)} read that, but wrote {went_to} at {detour.position}"
            )
            lines += _code(detour.position)
        for suspect in self.suspects:
            lines += [str(suspect), *_code(suspect.step.position)]
        if self.earlier:
            lines.append(str(self.earlier))
        if has_flow:
            lines += self.flow_lines()
        return "\n".join(lines)

    def flow_lines(self) -> list[str]:
        """What holding the slice against the reference showed, and then the slice."""
        assert self.flow
        lines = []
        for conclusion in Conclusions(self.flow):
            lines += conclusion.text.splitlines()
            for words, position in conclusion.places:
                lines += [f"  {words} {position}", *(f"  {line}" for line in _code(position))]
        steps = str(self.flow.slice).splitlines()
        return [*lines, "the simulator's steps to that value:", *(f"  {line}" for line in steps)]

    def _reading(self, lists_reads: bool) -> list[str]:
        source, rows, load_code = self.source, [], []
        if source and source.position:
            remark = f" ({source.remark})" if source.remark else ""
            elsewhere = str(source.position.stack()[-1]) != str(self.position and self.position.stack()[-1])
            where = f" at {source.position.stack()[-1]}" if elsewhere else ""
            rows.append(("it read", f"{element_name(*source.element)}{remark}{where}"))
            load_code = _code(source.position.stack()[-1]) if elsewhere else []
        elif self.position and self.written and lists_reads:
            label = "it read" if self.reads_complete else "it read, last of all,"
            rows.append((label, elements_text(self.reads) or "no argument"))
        if source and not source.position:
            rows.append((f"the value {self.actual!s} is at", element_name(*source.element)))
        if self.expected_at:
            others = f" and {self.expected_places - 1:,} more" if self.expected_places > 1 else ""
            rows.append((f"the value {self.expected!s} is at", element_name(*self.expected_at) + others))
        width = max((len(label) for label, _ in rows), default=0)
        lines = [f"  {label:{width}} {text}" for label, text in rows]
        return [*lines[:1], *load_code, *lines[1:]]


def _code(position: Position) -> list[str]:
    here, *callers = position.stack()
    lines = [f"  | {here.code}"] if here.code else []
    return lines + [f"  called from {call}: {call.code}" for call in callers]
