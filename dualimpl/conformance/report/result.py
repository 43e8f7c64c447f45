"""The result of a check, and how it reads as text and as JSON."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

from numpy.typing import NDArray

from dualimpl.conformance.comparison import Comparison
from dualimpl.conformance.explain.mismatch import Mismatch
from dualimpl.conformance.job import Job
from dualimpl.conformance.report.plain import fields_of, finding_as_json
from dualimpl.findings import Finding

_ALSO_SHOWN = 3


@dataclass(frozen=True, slots=True)
class Difference:
    """An output on which `backends` give the same wrong elements. `mismatches` has the first of them."""

    argument: str
    backends: tuple[str, ...]
    against: str
    count: int
    size: int
    mismatches: list[Mismatch]
    is_rounding: bool = False
    patterns: Callable[[], Iterable[str]] = field(default=tuple, repr=False, compare=False)

    def headline(self) -> str:
        against = "the reference" if self.against == "reference" else "the simulator's"
        verb = "differs" if self.count == 1 else "differ"
        return (
            f"{self.count:,} of {self.size:,} elements {verb} from {against} on {' and '.join(self.backends)}"
        )

    def details(self) -> str:
        first, *others = (mismatch for mismatch in self.mismatches if mismatch.backend == self.backends[0])
        lines = [
            *(self.patterns() if not self.is_rounding and first.is_computed else ()),
            first.text(with_flow=not self.is_rounding),
            *(f"also {mismatch.headline()}" for mismatch in others[:_ALSO_SHOWN]),
        ]
        return "\n".join(lines)


class Verdict(ABC):
    """Passes or fails, and explains itself as text."""

    @property
    @abstractmethod
    def ok(self) -> bool: ...

    def __bool__(self) -> bool:
        return self.ok

    def assert_ok(self) -> None:
        """Fail a test with the whole explanation."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult(Verdict):
    """What the back ends made of the same launches. `skipped` says why each absent one did not run."""

    job: Job
    findings: list[Finding]
    differences: list[Difference]
    outputs: Mapping[str, Mapping[str, NDArray[Any]]]  # by back end, then by argument
    skipped: Mapping[str, str]
    verdict: str = ""
    device: str | None = None
    device_error: str = ""
    target: str | None = None
    remarks: list[str] = field(default_factory=list)
    printed: str = ""  # by the kernel, on the simulator
    device_printed: str = ""
    comparisons: list[Comparison] = field(default_factory=list)
    type_errors: list[str] = field(default_factory=list)
    replayable: bool = True

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def ok(self) -> bool:
        return not (self.errors or self.differences or self.type_errors or self.device_error)

    @property
    def backends(self) -> list[str]:
        """Those that ran."""
        return list(self.outputs)

    @property
    def mismatches(self) -> list[Mismatch]:
        return [mismatch for difference in self.differences for mismatch in difference.mismatches]

    def headline(self) -> str:
        if self.type_errors:
            return "; ".join(self.type_errors)
        if len(self.differences) == 1:
            return self.differences[0].headline()
        if self.differences:
            return "; ".join(f"in {one.argument}, {one.headline()}" for one in self.differences)
        if errors := len(self.errors):
            return f"the simulator found {errors} error{'s' * (errors > 1)}"
        if self.device_error:
            return "the device failed"
        if not self.comparisons:
            return "no fault found (no values were compared)"
        return f"ok ({self._agreements()})"

    def _agreements(self) -> str:
        """Who agrees with whom: once if that holds for all outputs, and otherwise for each."""
        outputs: dict[str, list[str]] = {}
        for name in self.outputs["sim"]:
            backends = [backend for backend, arrays in self.outputs.items() if name in arrays]
            claim = f"{_listed(backends)} agree" if len(backends) > 1 else "not compared"
            claim += "" if "reference" in backends else ", with no expected value"
            outputs.setdefault(claim, []).append(name)
        if len(outputs) == 1:
            return next(iter(outputs))
        return "; ".join(f"{_listed(names)}: {claim}" for claim, names in outputs.items())

    def measurements(self) -> list[str]:
        """For each comparison of floats, its rule and its largest errors. Equal lines are given once."""
        backends: dict[tuple[str, str, str], list[str]] = {}
        for one in self.comparisons:
            if one.errors:
                key = one.argument, one.against, f"{one.rule_text()}: {one.errors}"
                backends.setdefault(key, []).append(one.backend)
        return [
            f"{argument} on {_listed(names)} against {against}, {result}"
            for (argument, against, result), names in backends.items()
        ]

    def circumstances(self) -> list[str]:
        """What ran where, and what did not run."""
        launches = dict.fromkeys(
            f"{launch.kernel}: global size {launch.global_size}, local size {launch.local_size}"
            for launch in self.job.launches
        )
        return [
            *self.measurements(),
            *launches,
            *([f"target: {self.target}"] if self.target else []),
            *([f"device: {self.device}"] if self.device else []),
            *self.remarks,
            *(f"{backend} was skipped: {reason}" for backend, reason in self.skipped.items()),
        ]

    def __str__(self) -> str:
        lines = [f"{self.job.title}: {self.headline()}"]
        for difference in self.differences:
            if len(self.differences) > 1:
                lines.append(f"{difference.argument} on {_listed(difference.backends)}:")
            lines.append(indent(difference.details(), "  "))
        lines += [*map(str, self.findings), self.device_error, self.verdict]
        return "\n".join([*filter(None, lines), *(indent(line, "  ") for line in self.circumstances())])

    __repr__ = __str__

    def as_json(self) -> dict[str, Any]:
        """The report as data that `json.dumps` takes."""
        return {
            "title": self.job.title,
            "ok": self.ok,
            "backends": self.backends,
            "skipped": dict(self.skipped),
            "device": self.device,
            "target": self.target,
            "launches": [
                fields_of(launch, "kernel", "global_size", "local_size") for launch in self.job.launches
            ],
            "findings": [finding_as_json(finding) for finding in self.findings],
            "differences": [
                fields_of(difference, "argument", "backends", "against", "count", "size")
                | {"first": fields_of(difference.mismatches[0], "index", "sources", "missing", "extra")}
                for difference in self.differences
            ],
            "comparisons": [
                fields_of(one, "argument", "backend", "against")
                | {"rule": one.rule_text(), "errors": one.errors and fields_of(one.errors, *_ERROR_FIELDS)}
                for one in self.comparisons
            ],
            "type_errors": self.type_errors,
            "device_error": self.device_error,
            "mismatches": [fields_of(mismatch, *_MISMATCH_FIELDS) for mismatch in self.mismatches],
            "printed": self.printed,
            "device_printed": self.device_printed,
            "text": str(self),
        }


_ERROR_FIELDS = "absolute", "relative", "ulps", "not_finite"
_MISMATCH_FIELDS = (
    "backend",
    "argument",
    "index",
    "expected",
    "actual",
    "global_id",
    "line",
    "reads",
    "expected_at",
)


def _listed(words: Sequence[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
