"""A report as one HTML page. The page draws from packed arrays, so a million elements stay quick."""

import zlib
from base64 import b64encode
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape
from numpy.typing import NDArray

from dualimpl.conformance.atlas import MOST_ELEMENTS, Atlas, survey
from dualimpl.conformance.compare import bits
from dualimpl.conformance.job import Operand
from dualimpl.conformance.report import Report
from dualimpl.findings import Position, element_name

_LABELLED_ELEMENTS = 1 << 16  # a larger input is drawn without its values
_CONTEXT_LINES = 8
_WHOLE_FILE_LINES = 50


@dataclass(frozen=True, slots=True)
class _Line:
    number: int
    text: str
    marks: list[tuple[str, str]]  # severity and remark
    after_gap: bool

    @property
    def severity(self) -> str:
        severities = [severity for severity, _ in self.marks]
        return next((severity for severity in ("error", "warning", "note") if severity in severities), "")


def render(report: Report) -> str:
    atlas = survey(report)
    return (
        _templates()
        .get_template("report.html")
        .render(report=report, sources=_sources(report), data=_data(report, atlas), omissions=atlas.omissions)
    )


def embed(page: str) -> str:
    """The page in a frame, so that its styles and script stay out of a notebook's."""
    style = "width: 100%; height: 46rem; border: 0; resize: vertical"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'


@cache
def _templates() -> Environment:
    loader = PackageLoader("dualimpl.conformance")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def _data(report: Report, atlas: Atlas) -> dict[str, Any]:
    operands = list(report.job.operands)
    return {
        "launches": [
            {
                "size": launch.global_size,
                "local": launch.local_size,
                "offset": launch.global_offset,
                "first": first,
            }
            for launch, first in zip(report.job.launches, atlas.first_items, strict=False)
        ],
        "sites": [str(position) for position in atlas.sites],
        "operands": [_geometry(report, operand) for operand in operands],
        "reads": {name: _pack(column) for name, column in atlas.reads.items()},
        "allReads": atlas.all_reads,
        "mostElements": MOST_ELEMENTS,
        "outputs": [
            {
                "operand": operands.index(chart.operand),
                "status": _pack(chart.status),
                "writer": _pack(chart.writer),
                "site": _pack(chart.site),
                "values": {
                    backend: _pack_values(arrays[chart.operand.name].reshape(-1)[: len(chart.status)])
                    for backend, arrays in report.outputs.items()
                    if chart.operand.name in arrays
                },
                "wanted": [
                    (mismatch.index, *mismatch.expected_at)
                    for mismatch in report.mismatches
                    if mismatch.argument == chart.operand.name and mismatch.expected_at
                ],
            }
            for chart in atlas.charts
            if len(chart.status)
        ],
    }


def _geometry(report: Report, operand: Operand) -> dict[str, Any]:
    view = operand.view
    labelled = view.size <= _LABELLED_ELEMENTS and operand.pointer.role != "output"
    values = _pack_values(operand.over(report.job.memory).reshape(-1)) if labelled else None
    return {"name": operand.name, "shape": view.shape, "dtype": str(view.dtype), "values": values}


def _pack(array: NDArray[Any]) -> dict[str, str]:
    """Indices grow by even steps, so their differences compress far better than they do."""
    steps = np.diff(array.astype(np.int32, copy=False), prepend=np.int32(0))
    return {"type": "steps", "data": _squeeze(steps)}


def _pack_values(array: NDArray[Any]) -> dict[str, str | int]:
    plain = array.dtype.kind in "biuf" and array.dtype.itemsize <= 8
    kind = array.dtype.name.replace("bool", "uint8").replace("float16", "float32") if plain else "bytes"
    data = array.astype(kind) if plain else bits(array)
    return {"type": kind, "size": array.dtype.itemsize, "data": _squeeze(data)}


def _squeeze(array: NDArray[Any]) -> str:
    return b64encode(zlib.compress(array.tobytes(), 1)).decode()


def _sources(report: Report) -> dict[str, list[_Line]]:
    """Each file that has a marked line: all of it if it is short, and otherwise those lines in context."""
    marks: dict[str, dict[int, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    known: dict[str, dict[int, str]] = defaultdict(dict)

    def mark(position: Position, severity: str, remark: str) -> None:
        for place in position.stack():
            known[place.file][place.line] = place.text
            here = marks[place.file][place.line]
            if (entry := (severity, remark if place is position else f"calls {position}")) not in here:
                here.append(entry)

    for difference in report.differences:
        first = difference.mismatches[0]
        for suspect in first.suspects:
            mark(suspect.step.position, "error", suspect.remark)
        if first.source and first.source.position:
            mark(
                first.source.position,
                "warning" if first.suspects else "error",
                f"reads {element_name(*first.source.element)}",
            )
        if first.detour:
            mark(first.detour.position, "error", f"writes {element_name(*first.detour.element)} instead")
        if first.position:
            mark(first.position, "warning", first.headline())
    for finding in report.findings:
        mark(finding.position, finding.severity, f"{finding.kind}: {finding.message.splitlines()[0]}")
        if finding.other_position:
            mark(finding.other_position, finding.severity, f"the other side of the {finding.kind}")

    texts = {
        launch.program.source for launch in report.job.launches if isinstance(launch.program.source, str)
    }
    return {PurePath(file).name: _excerpt(_lines_of(file, known[file], texts), marks[file]) for file in marks}


def _lines_of(file: str, known: dict[int, str], texts: set[str]) -> dict[int, str]:
    """A file's lines, or only those that were reported if it has changed or `#line` renamed it."""
    candidates = [text.encode(errors="replace") for text in texts]
    if Path(file).is_file():
        candidates.insert(0, Path(file).read_bytes())
    for content in candidates:
        lines = {n: line.decode("utf-8-sig", "replace") for n, line in enumerate(content.splitlines(), 1)}
        if any(known.values()) and all(lines.get(number, "") == text for number, text in known.items()):
            return lines
    return known


def _excerpt(lines: dict[int, str], marks: dict[int, list[tuple[str, str]]]) -> list[_Line]:
    reach = len(lines) if len(lines) <= _WHOLE_FILE_LINES else _CONTEXT_LINES
    shown = {n for marked in marks for n in range(marked - reach, marked + reach + 1)} & set(lines)
    return [_Line(n, lines[n], marks.get(n, []), n > 1 and n - 1 not in shown) for n in sorted(shown)]
