"""What a run has found, over all of its processes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from dualimpl.findings import Finding, Position


@dataclass(slots=True)
class Entry:
    """A fault where it first occurred. `count` is how many launches or calls had it."""

    finding: Finding
    kernel: str | None
    site: Position  # in the host program
    text: str
    count: int = 1

    @property
    def key(self) -> object:
        """Equal for repeats of one fault. The line's text tells apart the programs that share a name."""
        finding = self.finding
        refusal = finding.message.partition(":")[0] if finding.kind == "api_error" else ""
        return (
            finding.kind,
            self.kernel,
            finding.file,
            finding.line,
            finding.column,
            finding.position.text,
            refusal,
        )

    @property
    def title(self) -> str:
        position = self.finding.position
        kernel = f" in {self.kernel}" if self.kernel else ""
        return f"{self.finding.kind}{kernel} at {position if position.line else position.file}"

    def as_json(self) -> dict[str, Any]:
        finding = self.finding
        return {
            "kind": finding.kind,
            "severity": finding.severity,
            "message": finding.message,
            "kernel": self.kernel,
            "file": finding.file,
            "line": finding.line,
            "column": finding.column,
            "global_id": finding.global_id and [int(id_) for id_ in finding.global_id],
            "argument": finding.argument,
            "index": finding.index and [int(place) for place in finding.index],
            "host_file": self.site.file,
            "host_line": self.site.line or None,
            "count": self.count,
            "text": self.text,
        }


@dataclass
class LaunchTally:
    """Launches, counted by what and where they are. Each subject keeps the first reason that it was given."""

    counts: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)

    def add(self, subject: str, reason: str) -> None:
        self.counts[subject] += 1
        self.reasons.setdefault(subject, reason)

    def lines(self, heading: str) -> list[str]:
        rows = [f"  {count:,} x {subject}: {self.reasons[subject]}" for subject, count in self.counts.items()]
        return [heading.format(_launches(self.counts.total())), *rows] if rows else []

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {"subject": subject, "reason": self.reasons[subject], "count": count}
            for subject, count in self.counts.items()
        ]


@dataclass
class Summary:
    checked: int = 0
    faulty: int = 0
    compared: int = 0
    entries: dict[object, Entry] = field(default_factory=dict)
    unchecked: LaunchTally = field(default_factory=LaunchTally)  # These ran on the device alone.
    not_run: LaunchTally = field(default_factory=LaunchTally)
    order_unchecked: LaunchTally = field(default_factory=LaunchTally)
    not_compared: LaunchTally = field(default_factory=LaunchTally)
    differing: LaunchTally = field(default_factory=LaunchTally)
    suppressed: LaunchTally = field(default_factory=LaunchTally)
    remarks: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # of dualimpl itself
    stopped: int = 0  # processes that an error ended

    @property
    def errors(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.finding.severity == "error"]

    @property
    def is_complete(self) -> bool:
        """Whether something was checked, and nothing was lost."""
        return bool(self.checked) and not self.not_run.counts and not self.failures

    def __str__(self) -> str:
        """Errors are only listed, since they were shown when they occurred."""
        lines = []
        for entry in self.entries.values():
            if entry.finding.severity != "error":
                lines.append(entry.text + (f"\n  this happened {entry.count:,} times" * (entry.count > 1)))
        lines += [
            *self.remarks,
            *self.failures,
            f"dualimpl checked {_launches(self.checked)}: {self._verdict()}",
        ]
        lines += [f"  {entry.count:,} x {entry.title}" for entry in self.errors]
        if agreed := self.compared - self.differing.counts.total():
            lines.append(f"the device agreed with the simulator, within rounding, on {_launches(agreed)}")
        lines += self.differing.lines("the device and the simulator differed on {}:")
        lines += self.not_compared.lines("the device could not run {}:")
        lines += self.unchecked.lines("dualimpl could not check {}, which ran on the device alone:")
        lines += self.not_run.lines("dualimpl could not check {}:")
        lines += self.order_unchecked.lines("dualimpl could not check {} against commands on other queues:")
        lines += self.suppressed.lines("dualimpl let known harmless faults pass in {}:")
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.is_complete and not self.errors,
            "checked": self.checked,
            "with_errors": self.faulty,
            "compared": self.compared,
            "findings": [entry.as_json() for entry in self.entries.values()],
            "differing": self.differing.as_json(),
            "not_compared": self.not_compared.as_json(),
            "unchecked": self.unchecked.as_json() + self.not_run.as_json() + self.order_unchecked.as_json(),
            "suppressed": self.suppressed.as_json(),
            "failures": self.failures,
        }

    def _verdict(self) -> str:
        if self.faulty:
            return f"{self.faulty:,} with errors"
        if self.errors:
            return "errors in the host's calls"
        if not self.checked:
            return "nothing is known about this program's kernels"
        return "no errors" if self.is_complete else "the check is incomplete"


def _launches(count: int) -> str:
    return f"{count:,} kernel launch{'' if count == 1 else 'es'}"
