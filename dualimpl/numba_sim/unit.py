"""What a check is made of, and the faults that it records."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dualimpl.findings import Finding, element_name, work_item_name
from dualimpl.images import pixel_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.hooks import Instrumentation
from dualimpl.numba_sim.engine.access import AccessRule
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scheduler import BarrierRule

VERBS = {abi.LOAD: "reads", abi.STORE: "writes", abi.ATOMIC: "updates"}
RACE_VERBS = VERBS | {abi.ATOMIC: "atomically updates"}

_WORDINGS: list[tuple[str, Callable[["Fault"], Finding]]] = []


def fault_code(kind: str, wording: Callable[["Fault"], Finding]) -> int:
    """A number to report a fault by. `wording` turns its record into a finding of that kind."""
    assert len(_WORDINGS) < abi.FAULT_CODES
    _WORDINGS.append((kind, wording))
    return len(_WORDINGS) - 1


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@dataclass(frozen=True, eq=False)
class Fault:
    """The first occurrence of one fault at one site, and the names of the things it involves."""

    replay: Replay
    record: Any  # abi.FaultRecord

    @property
    def kind(self) -> str:
        return _WORDINGS[int(self.record.code)][0]

    def described(self) -> Finding:
        return _WORDINGS[int(self.record.code)][1](self)

    @property
    def site(self) -> Any:
        """The instruction, of the class that the check reports at."""
        return self.replay.build.sites[self.record.site]

    @property
    def item(self) -> int:
        """The work-item's number in the grid."""
        return int(self.record.group * self.replay.grid.group_size + self.record.item)

    @property
    def who(self) -> str:
        return work_item_name(self.replay.grid.global_id(self.item))

    @property
    def element(self) -> str:
        slot, offset, memory = self.record.slot, self.record.offset, self.replay.memory
        view, (name, index) = memory.view(slot), memory.locate(slot, offset)
        beyond = offset - view.offset_of(index) - view.dtype.itemsize
        element = element_name(name, index)
        if (pointer := memory.pointers.get(slot)) and pointer.image:
            element += f" ({pixel_name(pointer.image, index)})"
        if not view.shape and not 0 <= offset < memory.sizes[slot]:
            return f"(&{name})[{offset // view.dtype.itemsize}]"
        return element if beyond < 0 else f"the gap after {element}"

    def access(self, target: str = "") -> str:
        """For a fault from `report_access`: "work-item (3) reads 4 bytes at x[3]"."""
        size = counted(self.record.a % (1 << 64), "byte")
        return f"{self.who} {VERBS[self.site.kind]} {size} {target or f'at {self.element}'}"

    def finding(self, message: str, **details: Any) -> Finding:
        record, replay = self.record, self.replay
        if record.slot:
            argument, index = replay.memory.locate(record.slot, record.offset)
            details = {"argument": argument, "index": index, "byte_offset": record.offset} | details
        position, global_id = replay.build.site_position(record.site), replay.grid.global_id(self.item)
        return Finding(self.kind, message, position, global_id, count=record.count, **details)


@dataclass
class Inquiry:
    """A finished run's findings, for the checks to confirm, drop or add to."""

    replay: Replay
    outcome: Outcome
    wanted: Callable[[Finding], bool]  # False if the user has switched it off
    findings: dict[Fault, Finding] = field(default_factory=dict)
    more_findings: list[Finding] = field(default_factory=list)  # those that no fault stands for
    deferred: dict[int, Finding] = field(default_factory=dict)  # as in Run

    def faults(self, *codes: int) -> list[Fault]:
        return [fault for fault in self.findings if fault.record.code in codes]


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(Instrumentation):
    """Besides these, it has the hooks of Instrumentation. Its wording comes with each `fault_code`."""

    kind: str
    """Its main row in `findings.KINDS`."""

    rule: AccessRule | None = None
    """Judges an access that optimised code has not passed. Without `inline`, it sees those alone."""

    barrier_rule: BarrierRule | None = None
    """Judges a work-group once all its work-items have stopped."""

    investigate: Callable[[Inquiry], None] | None = None
    """Is called after every run, and may run the launch again to learn more."""
