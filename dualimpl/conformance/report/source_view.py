"""The kernel's files as the page shows them: whole, with remarks under the lines that matter."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import PurePath

from dualimpl.conformance.explain.conclusions import Conclusions
from dualimpl.conformance.explain.flow import Flow
from dualimpl.conformance.explain.mismatch import Mismatch
from dualimpl.conformance.report.result import CheckResult
from dualimpl.findings import Position, element_name
from dualimpl.numba_sim.observe.traffic.result import LineProfile

_CONTEXT_LINES = 25
_MOST_FOLDED_LINES = 5000  # a longer stretch with no remark is left out
_COUNTS = "instructions", "sectors", "ideal_sectors", "bank_conflicts"
_SEVERITIES = "error", "warning", "note"


@dataclass(slots=True)
class Line:
    number: int
    text: str
    remarks: list[tuple[str, str]] = field(default_factory=list)  # with their severities
    traffic: LineProfile | None = None

    @property
    def severity(self) -> str:
        return min((severity for severity, _ in self.remarks), key=_SEVERITIES.index, default="")


@dataclass(frozen=True, slots=True)
class Stretch:
    """Neighbouring lines. Those far from any remark are folded."""

    first: int
    last: int
    lines: list[Line]
    folded: bool


def file_labels(paths: Collection[str]) -> dict[str, str]:
    """Each file's name, with as many folders as it takes to tell it from the others."""
    parts = {path: PurePath(path).parts for path in paths}

    def label(own: tuple[str, ...]) -> str:
        others = set(parts.values()) - {own}
        depths = (n for n in range(1, len(own)) if all(other[-n:] != own[-n:] for other in others))
        return str(PurePath(*own[-next(depths, len(own)) :]))

    return {path: label(own) for path, own in parts.items()}


def source_files(
    result: CheckResult, stores: Collection[Position], traffic: Collection[LineProfile]
) -> dict[str, list[Stretch]]:
    """By path, each file that has a remark, one of the `stores`, or a line with traffic."""
    noted: dict[str, dict[int, Line]] = defaultdict(dict)
    for position, severity, remark in [*_remarks(result), *((store, "", "") for store in stores)]:
        for place in position.stack():
            line = noted[place.file].setdefault(place.line, Line(place.line, place.text))
            entry = severity, remark if place is position else f"calls {position}"
            if remark and entry not in line.remarks:
                line.remarks.append(entry)
    for row in traffic:
        line = noted[row.file].setdefault(row.line, Line(row.line, row.code))
        line.traffic = _sum(line.traffic, row) if line.traffic else row
    return {path: _stretches(result.job.lines_of(path), lines) for path, lines in noted.items()}


def _sum(one: LineProfile, other: LineProfile) -> LineProfile:
    """Of a line that several launches ran."""
    counts = {name: getattr(one, name) + getattr(other, name) for name in _COUNTS}
    idle = one.idle_lanes * one.instructions + other.idle_lanes * other.instructions
    return replace(one, idle_lanes=idle / max(counts["instructions"], 1), **counts)


def _remarks(result: CheckResult) -> Iterator[tuple[Position, str, str]]:
    for difference in result.differences:
        first_of_store = {one.position: one for one in reversed(difference.mismatches)}
        for mismatch in reversed(first_of_store.values()):
            yield from _story(mismatch)
        if (first := difference.mismatches[0]).flow and first.is_computed and not difference.is_rounding:
            yield from _flow(first.flow)
    for finding in result.findings:
        yield finding.position, finding.severity, f"{finding.kind}: {finding.message.splitlines()[0]}"
        if finding.other_position:
            yield finding.other_position, finding.severity, f"the other side of the {finding.kind}"


def _story(mismatch: Mismatch) -> Iterator[tuple[Position, str, str]]:
    for suspect in mismatch.suspects:
        yield suspect.step.position, "error", suspect.remark
    if (source := mismatch.source) and source.position:
        yield (
            source.position,
            "warning" if mismatch.suspects else "error",
            f"reads {element_name(*source.element)}",
        )
    if detour := mismatch.detour:
        yield detour.position, "error", f"writes {element_name(*detour.element)} instead"
    if mismatch.position:
        yield mismatch.position, "warning", mismatch.headline()
    if mismatch.earlier:
        yield from _story(mismatch.earlier)


def _flow(flow: Flow) -> Iterator[tuple[Position, str, str]]:
    for step in flow.slice.steps:
        yield step.position, "note", "; ".join(step.details)
        yield from ((one.position, "error", one.text) for one in step.suspicions)
    for conclusion in Conclusions(flow):
        yield from ((position, "error", conclusion.text) for _, position in conclusion.places)


def _stretches(texts: list[str], noted: dict[int, Line]) -> list[Stretch]:
    """After `#line`, a file's text is not known, and only the noted lines are there."""
    lines = dict(noted)
    for number, text in enumerate(texts, 1):
        lines.setdefault(number, Line(number, text)).text = text
    near = {n for number in noted for n in range(number - _CONTEXT_LINES, number + _CONTEXT_LINES + 1)}
    stretches = []
    for is_near, group in groupby(sorted(lines), near.__contains__):
        numbers = list(group)
        shown = [lines[n] for n in numbers] if is_near or len(numbers) <= _MOST_FOLDED_LINES else []
        folded = not is_near and len(numbers) > _CONTEXT_LINES
        stretches.append(Stretch(numbers[0], numbers[-1], shown, folded))
    return stretches
