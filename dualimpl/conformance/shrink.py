"""Draws cases until a check fails, then reduces that case to the smallest that still fails."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any

from dualimpl import cache
from dualimpl.conformance.report import Report, Verdict

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


@dataclass(frozen=True, repr=False)
class Search(Verdict):
    """How a search ended. After a failure, `snippet` reproduces `report`, the smallest case's."""

    tried: int
    arguments: dict[str, Any] | None = None
    snippet: str = ""
    report: Report | None = None

    @property
    def ok(self) -> bool:
        return self.report is None

    def __str__(self) -> str:
        if self.ok:
            return f"all {self.tried:,} cases passed"
        return f"The smallest failing case, after {self.tried:,} tries:\n\n{self.snippet}\n\n{self.report}"

    __repr__ = __str__


def fuzz(case: Callable[..., Report], /, *, examples: int = 100, seed: int = 0, **choices: Any) -> Search:
    """Call `case`, which returns a check's report, with keyword arguments drawn from `choices`.

    A choice is a Hypothesis strategy, or a range or list that shrinks towards its first item.
    """
    load_hypothesis()
    from hypothesis import strategies

    def fails(arguments: dict[str, Any]) -> bool:
        report = case(**arguments)
        if not isinstance(report, Report):
            raise TypeError(f"the case must return the report of a check, not {type(report).__name__}")
        if not report.ok:
            failures[:] = [report]  # Hypothesis runs the smallest case last
        return not report.ok

    failures: list[Report] = []
    drawn = {
        name: choice if isinstance(choice, strategies.SearchStrategy) else strategies.sampled_from(choice)
        for name, choice in choices.items()
    }
    cases = strategies.tuples(*drawn.values()).map(lambda values: dict(zip(drawn, values, strict=True)))
    tried, found = smallest(cases, fails, examples, seed)
    if found is None:
        return Search(tried)
    listed = ", ".join(f"{name}={value!r}" for name, value in found.items())
    return Search(tried, found, f"{getattr(case, '__name__', 'case')}({listed})", failures[0])


def load_hypothesis() -> None:
    """Unless the caller uses Hypothesis too, its files go to our cache and not to the working folder."""
    if "hypothesis" not in sys.modules:
        from hypothesis.configuration import set_hypothesis_home_dir

        set_hypothesis_home_dir(cache.directory() / "hypothesis")


def smallest(
    cases: "SearchStrategy[Any]", fails: Callable[[Any], bool], examples: int, seed: int
) -> tuple[int, Any]:
    """How many cases were tried, and the smallest that fails or None."""
    from hypothesis import Phase, find, settings
    from hypothesis.errors import NoSuchExample

    tried = 0

    def counted(case: Any) -> bool:
        nonlocal tried
        failed = fails(case)
        tried += 1
        return failed

    plain = settings(
        max_examples=examples, database=None, deadline=None, phases=[Phase.generate, Phase.shrink]
    )
    try:
        found = find(cases, counted, settings=plain, random=Random(seed))
    except NoSuchExample:
        found = None
    return tried, found
