"""`dualimpl check --fuzz`: random calls of the operators, and the smallest that fails."""

from collections.abc import Callable, Sequence

from dualimpl.conformance.cases.case import Case
from dualimpl.conformance.cases.draws import Dice, draw
from dualimpl.conformance.shrink import Search, load_hypothesis, smallest
from dualimpl.conformance.threeway import Bench


def fuzz_operators(
    operators: Sequence[str],
    variants: Sequence[str],
    targets: Sequence[str],
    bench: Bench,
    examples: int,
    seed: int,
    on_case: Callable[[], None] = lambda: None,
) -> Search:
    load_hypothesis()
    from hypothesis import strategies

    @strategies.composite
    def cases(choose: strategies.DrawFn) -> Case:
        return draw(
            Dice(lambda low, high: choose(strategies.integers(low, high))), operators, variants, targets
        )

    searching = bench

    def fails(case: Case) -> bool:
        nonlocal searching
        report, _ = case.check(searching, explained=False)
        on_case()
        if any("sim" in difference.backends for difference in report.differences) or report.errors:
            searching = Bench.find(False)  # the simulator sees it too, so shrinking needs no device builds
        return not report.ok

    tried, case = smallest(cases(), fails, examples, seed)
    if case is None:
        return Search(tried)
    report, code = case.check(bench)
    if report.ok:  # the device's limits lead to another plan
        report, code = case.check(searching)
    return Search(tried, {"case": case}, code, report)
