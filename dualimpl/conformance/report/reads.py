"""What each work-item read, for the page. If not all fits, the writers of faulty elements come first.

Reads are kept as runs: `count` elements of one operand, `stride` apart. A row or a column is one run.
"""

from dataclasses import dataclass

import numpy as np

from dualimpl.conformance.explain import elements
from dualimpl.conformance.explain.elements import Integers
from dualimpl.conformance.job import Job, Stage
from dualimpl.numba_sim.results import AccessLog

COLUMNS = "item", "operand", "element", "count", "stride"
OUTSIDE = -1  # as an element: it is none of the operand's

_LOG_CAPACITY = 1 << 21
_MOST_LOADS = 1 << 24
_MOST_RUNS = 1 << 21
_MOST_ITEMS = 1 << 16  # of those that are logged by name


@dataclass(frozen=True, slots=True)
class Reads:
    """`runs` has a row for each of COLUMNS, sorted by work-item. Each has all its reads, or none."""

    runs: Integers
    complete: bool


def log_reads(job: Job, urgent_items: Integers) -> Reads:
    """`urgent_items` are sorted, and numbered on through all launches."""
    parts, complete = [np.zeros((len(COLUMNS), 0), np.int64)], True
    for stage in job.stages():
        log = stage.record(stores=False, capacity=_LOG_CAPACITY)
        parts.append(_runs(stage, log))
        if not log.complete:
            complete = False
            items = urgent_items[~np.isin(urgent_items, parts[-1][0], kind="table")] - stage.first_item
            parts += _runs_of(stage, items[(items >= 0) & (items < stage.item_count)][:_MOST_ITEMS])
    runs = np.concatenate(parts, axis=1)
    return Reads(runs[:, np.argsort(runs[0], kind="stable")], complete)


def _runs_of(stage: Stage, items: Integers) -> list[Integers]:
    """Log those work-items in batches, each as large as the last one shows will fit."""
    parts: list[Integers] = []
    batch, loads, runs = 16, 0, 0
    while len(items) and loads < _MOST_LOADS and runs < _MOST_RUNS:
        log = stage.record(stores=False, capacity=_LOG_CAPACITY, global_ids=stage.global_ids(items[:batch]))
        loads += len(log.site)
        if log.complete:
            parts.append(_runs(stage, log))
            runs += parts[-1].shape[1]
            items, batch = items[batch:], max(1, batch * _LOG_CAPACITY // 2 // max(len(log.site), 1))
        elif batch > 1:
            batch = max(1, batch // 4)
        else:
            break
    return parts


def _runs(stage: Stage, log: AccessLog) -> Integers:
    items = stage.item_numbers(log.global_id) + stage.first_item
    whole = np.ones(len(items), bool)
    if not log.complete and len(items):  # the log ended in the middle of a work-group
        groups = (log.global_id - (stage.launch.global_offset or 0)) // np.array(stage.launch.local_size)
        whole = (groups != groups[-1]).any(axis=1)
    parts = [np.zeros((len(COLUMNS), 0), np.int64)]
    for slot in np.flatnonzero(np.bincount(log.argument)).tolist():
        if operand := stage.job.operand_at(stage.launch, slot):
            rows = np.flatnonzero((log.argument == slot) & whole)
            access, offsets = elements.split(operand, log.byte_offset[rows], log.nbytes[rows])
            number = stage.job.operands.index(operand)
            parts.append(as_runs(items[rows[access]], number, elements.flat_index(operand, offsets)))
    return np.concatenate(parts, axis=1)


def as_runs(items: Integers, operand: int, flat: Integers) -> Integers:
    """Each work-item's elements once, in order, with evenly spaced ones joined."""
    if not len(items):
        return np.zeros((len(COLUMNS), 0), np.int64)
    width = int(flat.max()) + 2
    keys = np.sort(items * width + flat + 1)
    items, flat = np.divmod(keys[np.diff(keys, prepend=-1) > 0], width)
    flat -= 1
    gaps = np.diff(flat, prepend=0)
    is_first = np.diff(items, prepend=-1) > 0
    is_first[1:] |= flat[:-1] == OUTSIDE
    # A run ends where the gap changes. The element after a run's first one sets its stride.
    changes = ~is_first
    changes[1:] &= (gaps[1:] != gaps[:-1]) & ~is_first[:-1]
    position = np.arange(len(changes))
    in_a_row = position - np.maximum.accumulate(np.where(changes, 0, position))
    starts = np.flatnonzero(is_first | (in_a_row % 2 == 1))
    counts = np.diff(starts, append=len(flat))
    strides = np.where(counts > 1, gaps[np.minimum(starts + 1, len(gaps) - 1)], 1)
    return np.stack([items[starts], np.full(len(starts), operand), flat[starts], counts, strides])
