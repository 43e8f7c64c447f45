"""The matrix's outcomes as a table, or as JSON."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dualimpl.conformance.cases.runner import CaseResult
from dualimpl.conformance.threeway import Bench

_MOST_EXPLAINED = 5
_STYLES = {"failed": "bold red", "passed": "green", "skipped": "yellow"}


def show(outcomes: Sequence[CaseResult], bench: Bench) -> None:
    failures = [outcome for outcome in outcomes if outcome.failure]
    for number, outcome in enumerate(failures):
        print(f"FAILED {outcome.case}" + f"\n\n{outcome.failure}\n" * (number < _MOST_EXPLAINED))

    rows: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for outcome in outcomes:
        rows[outcome.case.operator, outcome.case.variant].append(outcome)
    table = Table("operator", "variant", "targets", "sim", "cl", box=box.SIMPLE_HEAD, show_edge=False)
    for (operator, variant), members in rows.items():
        targets = " ".join(sorted({outcome.target for outcome in members}))
        table.add_row(operator, variant, targets, _cell(members, "sim"), _cell(members, "cl"))
    console = Console()
    console.print(table)
    print(f"\n{bench_as_text(bench)}")
    if failures:
        console.print(Text(f"{len(failures):,} of {len(outcomes):,} cases failed.", _STYLES["failed"]))
    else:
        backends = "the simulator and the device" if bench.device else "the simulator"
        console.print(
            Text(f"All {len(outcomes):,} cases equal the reference on {backends}.", _STYLES["passed"])
        )


def _cell(outcomes: Sequence[CaseResult], backend: str) -> Text:
    counts = Counter(outcome.verdicts[backend] for outcome in outcomes)
    return Text(", ").join(
        Text(f"{counts[word]} {word}", style) for word, style in _STYLES.items() if counts[word]
    )


def as_json(outcomes: Sequence[CaseResult], bench: Bench) -> dict[str, Any]:
    cases = [
        {
            "case": str(outcome.case),
            "operator": outcome.case.operator,
            "variant": outcome.case.variant,
            "target": outcome.target,
            "ok": not outcome.failure,
            **outcome.verdicts,
            **({"failure": outcome.failure, "report": outcome.report} if outcome.failure else {}),
        }
        for outcome in outcomes
    ]
    return {"ok": not any(outcome.failure for outcome in outcomes), **bench_as_json(bench), "cases": cases}


def bench_as_text(bench: Bench) -> str:
    return f"device: {bench.device.name}" if bench.device else f"cl was skipped: {bench.absence}"


def bench_as_json(bench: Bench) -> dict[str, Any]:
    return {
        "device": bench.device and bench.device.name,
        "skipped": {} if bench.device else {"cl": bench.absence},
    }
