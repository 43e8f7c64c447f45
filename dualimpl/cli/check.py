"""`dualimpl check`"""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from dualimpl import ops
from dualimpl.cli import check_table
from dualimpl.cli.status import CLEAN, FAULTS
from dualimpl.cli.values import literal, load
from dualimpl.conformance import check
from dualimpl.conformance.cases import matrix, runner
from dualimpl.conformance.cases.fuzzing import fuzz_operators
from dualimpl.conformance.threeway import Bench
from dualimpl.coverage import collecting


def main(options: Namespace) -> int:
    for name in options.operators:
        if name not in ops.OPERATORS:
            raise ValueError(f"{name!r} is not an operator; those are {', '.join(ops.OPERATORS)}")
    if options.set and not options.input:
        raise ValueError("--set goes with --input")
    run = _own_input if options.input else _fuzz if options.fuzz else _matrix
    with collecting(options.coverage) if options.coverage else nullcontext() as coverage:
        passed = run(options)
    if coverage and not options.json:
        print(coverage)
    return CLEAN if passed else FAULTS


def _own_input(options: Namespace) -> bool:
    if len(options.operators) != 1:
        raise ValueError("--input needs exactly one operator")
    arguments = {name: literal(text) for name, text in options.set}
    arguments |= {name: value for name in ("variant", "target") if (value := getattr(options, name))}
    report = check(
        ops.OPERATORS[options.operators[0]], load(options.input), device=options.device, **arguments
    )
    print(json.dumps(report.as_json()) if options.json else report)
    if options.html:
        report.save(options.html)
    return report.ok


def _fuzz(options: Namespace) -> bool:
    bench = Bench.find(options.device)
    operators = options.operators or list(ops.OPERATORS)
    variants = [options.variant] if options.variant else matrix.VARIANTS
    targets = [options.target] if options.target else ops.TARGETS
    with _progress("fuzzing", options.fuzz) as advance:
        search = fuzz_operators(operators, variants, targets, bench, options.fuzz, options.seed, advance)
    if options.json:
        report = None if search.report is None else search.report.as_json()
        result = {"ok": search.ok, "tried": search.tried, "seed": options.seed, "snippet": search.snippet}
        print(json.dumps(result | check_table.bench_as_json(bench) | {"report": report}))
    else:
        print(search)
        if search.ok:
            print(check_table.bench_as_text(bench))
    if options.html and search.report is not None:
        search.report.save(options.html)
    return search.ok


def _matrix(options: Namespace) -> bool:
    bench = Bench.find(options.device)
    cases = matrix.full(bench) if options.full else matrix.quick()
    cases = matrix.select(cases, options.operators or list(ops.OPERATORS), options.variant, options.target)
    if not cases:
        raise ValueError("no case fits these options" + "; try --full" * (not options.full))
    work = runner.batches(cases, bench)
    outcomes = []
    with _progress("checking", sum(map(len, work))) as advance:
        for outcome in runner.run(work, bench, options.jobs):
            outcomes.append(outcome)
            advance()
    outcomes.sort(key=lambda outcome: (list(ops.OPERATORS).index(outcome.case.operator), str(outcome.case)))
    failures = [outcome for outcome in outcomes if outcome.failure]
    if options.json:
        print(json.dumps(check_table.as_json(outcomes, bench)))
    else:
        check_table.show(outcomes, bench)
    # A case that killed its worker must not run again here.
    if options.html and (
        shown := [outcome for outcome in failures if outcome.report] if failures else outcomes
    ):
        shown[0].case.check(bench)[0].save(options.html)
    return not failures


@contextmanager
def _progress(activity: str, total: int) -> Iterator[Any]:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(activity, total=total)
        yield lambda: progress.advance(task)
