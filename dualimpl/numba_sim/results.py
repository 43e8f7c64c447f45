"""What the simulator hands back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Finding, Position, element_name, work_item_name

_MOST_SHOWN = 32


class Touched(NamedTuple):
    """The bytes of a buffer that a launch touched, as a first byte and an end in each row."""

    read: NDArray[np.int64]
    written: NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Run:
    """A finished simulation. `output` is what the kernel printed."""

    findings: list[Finding]
    output: str = ""
    kinds_met: frozenset[str] = field(default=frozenset(), repr=False)  # whether switched off or not
    deferred: Mapping[int, Finding] = field(default_factory=dict, repr=False)
    """For a buffer in which the launch stored undefined values, the finding if the host reads them back."""
    touched: Mapping[int, Touched] = field(default_factory=dict, repr=False)
    first_contents: Callable[[], Any] | None = field(default=None, repr=False, compare=False)
    """After an error, also a deferred one: copies the first memory and maps, until they change."""
    filters_linearly: bool = field(default=False, repr=False)  # devices do that with less precision

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


@dataclass(frozen=True, slots=True, eq=False)
class AccessLog:
    """Accesses to pointer arguments in the order they ran, as columns of equal length."""

    global_id: NDArray[np.int64]  # one row for each access, one column for each dimension
    argument: NDArray[np.int64]  # the place in Launch.args
    byte_offset: NDArray[np.int64]  # from the buffer's first byte; may lie outside it
    nbytes: NDArray[np.int64]
    is_store: NDArray[np.bool_]  # an atomic counts as a store
    site: NDArray[np.int64]  # the place in `positions`
    positions: list[Position]
    complete: bool  # False if the log filled up first


@dataclass(frozen=True, slots=True)
class Step:
    """One thing that a work-item did: "assign", "load", "store", "atomic" or "barrier".

    `name` is a variable (`sum`, `in_index[3]`, `out.ptr`) or, with `index`, an argument or `__local` array.
    """

    action: str
    position: Position
    name: str
    index: tuple[int, ...] | None
    value: Any
    remark: str = ""
    member: str = ""  # the part of an element, as in `.position.x`

    def __str__(self) -> str:
        if self.action == "barrier":
            return f"barrier({self.value})"
        verb = "" if self.action == "assign" else f"{self.action} "
        value = "" if self.value is None else f" = {value_text(self.value)}"
        remark = f"  ({self.remark})" if self.remark else ""
        return f"{verb}{element_name(self.name, self.index)}{self.member}{value}{remark}"


@dataclass(frozen=True, slots=True)
class Trace:
    """One work-item's steps."""

    kernel: str
    global_id: tuple[int, ...]
    steps: list[Step]
    complete: bool = True  # False if it took more steps than a trace holds

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __str__(self) -> str:
        lines = [f"{self.kernel}, {work_item_name(self.global_id)}"]
        for stack, steps in groupby(
            self.steps, lambda step: [(p.file, p.line) for p in step.position.stack()]
        ):
            first, *others = steps
            indent = "  " * len(stack)
            lines.append(f"{indent}{first.position}  {first.position.code}")
            lines += [f"{indent}    {step}" for step in (first, *others)]
        return "\n".join(
            lines
            if self.complete
            else [*lines, "  ... and more: narrow the trace to some variables or lines"]
        )


def value_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f".{name} = {value_text(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list | np.ndarray):
        return f"({', '.join(map(value_text, value[:_MOST_SHOWN]))}{', ...' * (len(value) > _MOST_SHOWN)})"
    return f"bytes {value.hex(' ')}" if isinstance(value, bytes) else str(value)
