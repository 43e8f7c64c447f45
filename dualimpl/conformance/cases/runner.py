"""Runs many cases. Nearly all of the time goes into builds, so cases that share one share a worker."""

import multiprocessing
import signal
import traceback
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any

from dualimpl.conformance.cases.case import Case
from dualimpl.conformance.threeway import Bench
from dualimpl.cores import usable_cores
from dualimpl.errors import BuildError

_MOST_WORKERS = 16
_DEVICE_BYTES_PER_WORKER = 1 << 30  # a process's context alone takes hundreds of megabytes of a GPU
_BATCHES_PER_WORKER = 4  # with fewer, starting the worker costs more than it saves


@dataclass(frozen=True, slots=True)
class CaseResult:
    """A case's result. `verdicts` has "passed", "failed" or "skipped" for sim and for cl."""

    case: Case
    target: str
    verdicts: dict[str, str]
    failure: str = ""
    report: dict[str, Any] | None = None  # of a failure, as JSON


def batches(cases: Sequence[Case], bench: Bench) -> list[list[Case]]:
    """The cases, grouped by what they build. Of those whose targets make no difference, one stays."""
    groups: dict[object, dict[object, Case]] = defaultdict(dict)
    for case in cases:
        launches = case.plan(bench).launches
        steps = tuple((launch.program, launch.global_size, launch.local_size) for launch in launches)
        builds = frozenset(launch.program for launch in launches)
        groups[builds].setdefault((case.operator, case.samples, repr(case.options), steps), case)
    # Convolutions build slowest, so they must not come last.
    return sorted(
        (list(group.values()) for group in groups.values()), key=lambda batch: batch[0].operator != "conv1x1"
    )


def run(work: Sequence[list[Case]], bench: Bench, jobs: int | None = None) -> Iterator[CaseResult]:
    """Each case's outcome, as it arrives."""
    jobs = jobs or _default_jobs(bench, len(work))
    if jobs == 1:
        yield from (outcome_of(case, bench) for batch in work for case in batch)
        return
    while work := (yield from _in_workers(work, bench, jobs)):
        # A worker died and took the pool with it. Batches start in order, so one of the first is to blame.
        for batch in work[:jobs]:
            if (yield from _in_workers([batch], bench, 1)):
                reason = "this case, or one with the same kernel, killed its worker process"
                yield from (_broken(case, bench, reason) for case in batch)
        work = work[jobs:]


def _in_workers(
    work: Sequence[list[Case]], bench: Bench, jobs: int
) -> Generator[CaseResult, None, list[list[Case]]]:
    """Yields outcomes, and returns the batches that a worker's death left unfinished."""
    # A forked child would inherit the driver's state without its threads.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        unfinished = {pool.submit(_run_batch, batch, bench.device is not None): batch for batch in work}
        for future in as_completed(unfinished):
            if not isinstance(future.exception(), BrokenProcessPool):
                del unfinished[future]
                yield from future.result()
        return list(unfinished.values())
    finally:
        pool.shutdown(cancel_futures=True)


def outcome_of(case: Case, bench: Bench) -> CaseResult:
    try:
        report, code = case.check(bench)
    except BuildError as error:
        return _broken(case, bench, str(error))
    except Exception:  # a fault of our own must not hide the other cases' results
        return _broken(case, bench, traceback.format_exc())
    failed = {backend for difference in report.differences for backend in difference.backends}
    failed |= {"sim" for finding in report.findings if finding.severity != "note"}
    failed |= {"sim"} if report.type_errors else set()
    failed |= {"cl"} if report.device_error else set()
    verdicts = {
        backend: "failed" if backend in failed else "passed" if backend in report.backends else "skipped"
        for backend in ("sim", "cl")
    }
    if not failed:
        return CaseResult(case, str(report.target), verdicts)
    return CaseResult(case, str(report.target), verdicts, f"{code}\n\n{report}", report.as_json())


def _broken(case: Case, bench: Bench, reason: str) -> CaseResult:
    """The device runs in a process of its own, and reports its own failures."""
    verdicts = {"sim": "failed", "cl": "skipped"}
    return CaseResult(case, case.hardware_on(bench).target, verdicts, reason)


def _run_batch(batch: list[Case], on_device: bool) -> list[CaseResult]:
    bench = Bench.find(on_device)
    return [outcome_of(case, bench) for case in batch]


def _default_jobs(bench: Bench, batch_count: int) -> int:
    cores = usable_cores()
    room = bench.memory_bytes // _DEVICE_BYTES_PER_WORKER if bench.device else cores
    return max(1, min(cores, room, _MOST_WORKERS, batch_count // _BATCHES_PER_WORKER))
