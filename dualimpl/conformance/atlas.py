"""Who wrote every element of a report's outputs, and what each work-item read: the data behind the page."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance import elements
from dualimpl.conformance.compare import differing
from dualimpl.conformance.elements import Integers
from dualimpl.conformance.job import Operand, Stage
from dualimpl.conformance.report import Report
from dualimpl.findings import Position
from dualimpl.numba_sim.results import AccessLog

RIGHT, WRONG, UNWRITTEN, TWICE, UNCOMPARED, UNTOUCHED, AGREED = range(7)
MOST_ELEMENTS = 1 << 22  # drawn of each output
MOST_LOADS = 1 << 21
_NOBODY = -1


@dataclass(slots=True)
class Chart:
    """An output's elements in C order. Work-items are numbered x first, on through all launches."""

    operand: Operand
    status: NDArray[np.int32]
    writer: NDArray[np.int32]
    site: NDArray[np.int32]


@dataclass(slots=True)
class Atlas:
    """`reads` has a row for each load, sorted by work-item; element -1 is outside the array."""

    charts: list[Chart]
    first_items: list[int] = field(default_factory=list)
    sites: dict[Position, int] = field(default_factory=dict)
    reads: dict[str, Integers] = field(default_factory=dict)
    all_reads: bool = False
    omissions: list[str] = field(default_factory=list)


def survey(report: Report) -> Atlas:
    job = report.job
    atlas = Atlas([_blank_chart(report, out) for out in job.operands if out.name in report.outputs["sim"]])
    if any(chart.operand.view.size > MOST_ELEMENTS for chart in atlas.charts):
        atlas.omissions.append(f"Only the first {MOST_ELEMENTS:,} elements of an output are drawn.")
    items = [math.prod(launch.global_size) for launch in job.launches]
    if sum(items) >= 1 << 31 or any(finding.kind == "step_limit" for finding in report.findings):
        atlas.omissions.append("The launch is too long to replay, so writers and reads are not shown.")
        return atlas

    loads: list[Integers] = []
    complete = True
    for stage in job.stages():
        first = sum(items[: len(atlas.first_items)])
        atlas.first_items.append(first)
        for chart in atlas.charts:
            complete &= _draw_stores(atlas, chart, stage, first)
        if (room := MOST_LOADS - sum(rows.shape[1] for rows in loads)) > 0:
            log = stage.record(stores=False, capacity=room)
            loads.append(_loads(stage, log, first))
    rows = np.concatenate(loads, axis=1) if loads else np.zeros((4, 0), np.int64)
    rows = rows[:, np.argsort(rows[0], kind="stable")]
    atlas.reads = dict(zip(("item", "operand", "element", "count"), rows, strict=True))
    atlas.all_reads = rows.shape[1] < MOST_LOADS
    if not atlas.all_reads:
        atlas.omissions.append(f"Only the first {MOST_LOADS:,} loads are shown.")

    if not complete:
        atlas.omissions.append("There were too many stores to log, so some writers are not shown.")
        return atlas
    for chart in atlas.charts:
        unwritten = chart.writer == _NOBODY
        if chart.operand.pointer.role == "output":
            chart.status[unwritten] = UNWRITTEN
        else:
            chart.status[unwritten & (chart.status != WRONG)] = UNTOUCHED
    return atlas


def _blank_chart(report: Report, output: Operand) -> Chart:
    comparisons = [comparison for comparison in report.comparisons if comparison.argument == output.name]
    passed = UNCOMPARED if not comparisons else RIGHT if comparisons[0].against == "reference" else AGREED
    status = np.full(min(output.view.size, MOST_ELEMENTS), passed, np.int32)
    for one in comparisons:
        status[differing(one.actual, one.expected, one.rule).reshape(-1)[: len(status)]] = WRONG
    return Chart(output, status, np.full_like(status, _NOBODY), np.zeros_like(status))


def _draw_stores(atlas: Atlas, chart: Chart, stage: Stage, first_item: int) -> bool:
    operand = chart.operand
    if not (slots := stage.slots_of(operand)):
        return True
    log = stage.record(arguments=slots, loads=False, capacity=2 * MOST_ELEMENTS)
    access, offsets = elements.split(operand, log.byte_offset, log.nbytes)
    flat = elements.flat_index(operand, offsets)
    drawn = (flat >= 0) & (flat < len(chart.status))
    access, flat = access[drawn], flat[drawn]
    writers = stage.item_numbers(log.global_id)[access] + first_item
    sites = np.array([atlas.sites.setdefault(position, len(atlas.sites)) for position in log.positions], int)
    chart.writer[flat], chart.site[flat] = writers, sites[log.site[access]]  # the last store wins

    size = operand.view.dtype.itemsize
    overwritten = np.bincount(flat, np.minimum(log.nbytes[access], size), len(chart.status)) > size
    shared = flat[(writers != chart.writer[flat]) & overwritten[flat]]
    chart.status[shared[chart.status[shared] != WRONG]] = TWICE
    return log.complete


def _loads(stage: Stage, log: AccessLog, first_item: int) -> Integers:
    """Rows of work-item, operand, first element and element count."""
    rows = np.full((4, len(log.argument)), -1, np.int64)
    rows[0] = stage.item_numbers(log.global_id) + first_item
    for slot in np.flatnonzero(np.bincount(log.argument)).tolist():
        if operand := stage.job.operand_at(stage.launch, slot):
            own = log.argument == slot
            rows[1, own] = stage.job.operands.index(operand)
            rows[2, own] = elements.flat_index(operand, log.byte_offset[own])
            rows[3, own] = -(-log.nbytes[own] // operand.view.dtype.itemsize)
    return rows
