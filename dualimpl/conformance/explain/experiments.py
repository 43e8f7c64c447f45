"""Holds mutants of a kernel against the expected values.

A mutant must first mend one element, which takes microseconds to try. The few that do must then mend a
sample of the work-groups, with every check on.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from dualimpl.conformance.compare import Allowance, Tolerance
from dualimpl.conformance.explain.perturbing import Budget, Unanswered
from dualimpl.conformance.explain.samples import (
    Sample,
    Work,
    WrongElement,
    has_exp_and_max,
    hooked,
    on_large_inputs,
    on_other_floats,
    samples_for,
)
from dualimpl.frontend.ir.instruction import Store
from dualimpl.numba_sim.observe.mutation.changes import Change, Mutant, constant
from dualimpl.numba_sim.observe.mutation.edits import ALL_ITEMS, Edit, EditTable, Items
from dualimpl.numba_sim.observe.mutation.formulas import SAME
from dualimpl.numba_sim.observe.mutation.mutants import Scope
from dualimpl.numba_sim.observe.mutation.omissions import Omissions
from dualimpl.numba_sim.observe.mutation.outline import Site, outline_of
from dualimpl.numba_sim.observe.mutation.runs import QuickReplay
from dualimpl.numba_sim.observe.replays import has_global_atomics

_FEWEST_ERRORS = 2  # distinct ones; a single one may be mended by chance
_LONG_RUN = 3e-5  # seconds; above it, optimised code is worth building
_MOST_SITES_TO_OPTIMISE = 400
_FIRST_PART = 0.2  # of the seconds
_NEAR = 1e-3  # of a value that need only be within rounding; a sample then applies the true rule


class Experiment:
    """Raises Unanswered if mutants cannot show anything here, and once the runs or the seconds are used up.

    Without a change, the element is `actual`, and `last` has each slot's last value for its writer. `work`
    counts the values that pass through hooks meanwhile.
    """

    def __init__(self, wrong: WrongElement, runs: int, seconds: float) -> None:
        job, output = wrong.job, wrong.output
        if output.expected is None or len(job.launches) > 1 or output.view.dtype.kind not in "iuf":
            raise Unanswered
        observed = hooked(job)
        self.grid, self.has_barriers = observed.grid, observed.build.has_barriers
        self.outline = outline = outline_of(observed.build)
        table = EditTable(outline.slot_count, observed.grid.group_size)
        self._wrong, self._table = wrong, table
        self._samples = samples_for(wrong, observed, table)
        first = self._samples[0]
        # Most mutants that mend one element by chance fail in any other group, which is quicker to run.
        can_screen = len(first.groups) > 2 and not has_global_atomics(observed.build)
        self._screens = [Sample(job, output, observed, first.groups[-1:], table)] if can_screen else []
        self.groups, self.wrong_count, self.has_faults = first.groups, first.wrong_count, first.has_faults
        self.distinct_errors = sum(one.distinct_errors for one in self._samples)
        if self.distinct_errors < _FEWEST_ERRORS:
            raise Unanswered

        self.element = element = OneElement(wrong, table, self._samples[0].step_limit)
        self.actual = element.value(table.watching_all())
        self.work = table.clock
        if element.is_right(self.actual):
            raise Unanswered
        self.last, self._has_run = table.values[element.item].tolist(), table.times.max(axis=0)
        names = (parameter.name for parameter in observed.build.declared.parameters)
        self.scope = Scope(outline, dict(zip(names, observed.launch.args, strict=True)), observed.grid)
        self.omissions = Omissions(outline, self.scope, observed)

        self.can_optimise = len(outline.sites) <= _MOST_SITES_TO_OPTIMISE
        started = time.thread_time()
        element.value([])
        is_slow = time.thread_time() - started > _LONG_RUN
        # Most faults are found early, so optimised code is built only after a first part of the time.
        self._will_optimise = is_slow and self.can_optimise
        self._seconds_once_optimised = seconds * (1 - _FIRST_PART)
        self._budget = Budget(runs, seconds * (_FIRST_PART if self._will_optimise else 1))

    def allow(self, runs: int, seconds: float) -> None:
        """Start a new budget, on the code that there is."""
        self._budget, self._will_optimise = Budget(runs, seconds), False

    def value(self, mutant: Mutant) -> float:
        if self._will_optimise and self._budget.is_spent:
            self.element.replay.prepare(optimised=True)
            self.allow(self._budget.calls, self._seconds_once_optimised)
        self._budget.spend()
        return self.element.value(mutant.edits())

    def is_mended_by(self, mutant: Mutant) -> bool:
        if not self.element.is_right(self.value(mutant)):
            return False
        return all(sample.is_mended_by(mutant.edits()) for sample in (*self._screens, *self._samples))

    def may_hide_maximum(self, site: Site) -> bool:
        """Whether it goes into a softmax's maximum, while no reference can show what large inputs need."""
        if self._wrong.output.reference or not (self.outline.has_exp and math.isfinite(self.actual)):
            return False
        maxima = [one for one in self.outline.sites if one.is_maximum]
        variables = {part.reads for one in maxima for part in one.parts} | {one.assigns for one in maxima}
        is_start = site.literal is not None and site.assigns in variables - {None}
        return is_start or any(site is one or site in one.parts for one in maxima)

    def fails_on_other_inputs(self, mutant: Mutant) -> bool:
        return bool(self._other_sample and not self._other_sample.is_mended_by(mutant.edits()))

    def overflows_on_large_inputs(self, mutant: Mutant) -> bool:
        return bool(self._large_sample and not self._large_sample.stays_finite(mutant.edits()))

    @cached_property
    def _other_sample(self) -> Sample | None:
        return self._sample(on_other_floats)

    @cached_property
    def _large_sample(self) -> Sample | None:
        return self._sample(on_large_inputs) if has_exp_and_max(self.outline) else None

    def _sample(self, make: Callable[[WrongElement, list[int], EditTable], Sample]) -> Sample | None:
        try:
            return make(self._wrong, self.groups, self._table)
        except Unanswered:
            return None

    def is_mended_by_some(self, mutants: Sequence[Mutant]) -> bool:
        """Each element may take another of them."""

        def listed() -> Iterable[list[Edit]]:
            for mutant in mutants:
                self._budget.spend()
                yield mutant.edits()

        return all(sample.is_mended_by_some(listed()) for sample in self._samples)

    def effect_of(self, mutant: Mutant) -> tuple[float, list[Site]]:
        """How many times the kernel's work it does, and the assignments that it never makes any more."""
        before, after = self._own_work, self._samples[0].work(mutant.edits())
        lost = before.reached & ~after.reached
        skipped = [site for site in self.outline.sites if isinstance(site.user, Store) and lost[site.slot]]
        return after.amount / before.amount, skipped

    @cached_property
    def _own_work(self) -> Work:
        return self._samples[0].work([])

    def has_run(self, site: Site) -> bool:
        return bool(site.position.column and self._has_run[site.slot])

    def matters(self, site: Site) -> bool:
        """Whether some other value there moves the element."""
        if not self.has_run(site):
            return False
        numbers = 0, 1, 1000, -1000, self.last[site.slot] + 1
        return any(self.moves_element(Change(site, SAME, constant(number))) for number in numbers)

    def moves_element(self, mutant: Mutant) -> bool:
        return str(self.value(mutant)) != str(self.actual)  # as text, NaN equals NaN


def is_right_as_it_is(wrong: WrongElement) -> bool:
    """For a job whose source was edited: whether it passes the tests that a mutant must pass."""
    observed = hooked(wrong.job)
    table = EditTable(outline_of(observed.build).slot_count, observed.grid.group_size)
    samples = samples_for(wrong, observed, table)
    element = OneElement(wrong, table, samples[0].step_limit)
    return element.is_right(element.value([])) and all(sample.is_mended_by([]) for sample in samples)


class OneElement:
    """Computes the element under a mutant, with as few work-items as it takes."""

    def __init__(self, wrong: WrongElement, table: EditTable, step_limit: int) -> None:
        job, output, self._place, writer = wrong.job, wrong.output, wrong.place, wrong.writer
        assert output.expected is not None
        observed = hooked(job)
        build, grid = observed.build, observed.grid
        group, self.item = divmod(grid.number(writer), grid.group_size)
        self._groups = list(range(grid.group_count)) if has_global_atomics(build) else [group]
        is_alone = not (build.has_barriers or has_global_atomics(build))
        self._items = Items(self.item, grid.group_size) if is_alone else ALL_ITEMS
        self.replay = QuickReplay(observed, self._groups, table, step_limit)
        self.replay.prepare(optimised=False)
        self._values = output.over(observed.memory)
        self._first = self._values[self._place]
        self.expected = float(np.broadcast_to(output.expected, output.view.shape)[self._place])
        rule, self.allowed = output.tolerance, 0.0
        if isinstance(rule, Tolerance):
            absolute = np.broadcast_to(rule.absolute, output.view.shape)[self._place]
            self.allowed = float(absolute + rule.relative * abs(self.expected))
        elif rule is Allowance.ROUNDING:
            self.allowed = _NEAR * abs(self.expected)

    def widened(self, times: int, groups: list[int]) -> tuple[list[int], Items]:
        """Some of these groups, and items in them, that are the element's and so many times as many."""
        if times < self._items.step:
            step = self._items.step // times | 1  # an even one might keep to one column
            return self._groups, Items(self.item % step, step)
        more = [one for one in groups if one not in self._groups][: times // self._items.step - 1]
        return sorted(self._groups + more), ALL_ITEMS

    def value(self, edits: Sequence[Edit]) -> float:
        """NaN if the mutant does not end."""
        self._values[self._place] = self._first
        has_ended = self.replay.run_quickly(edits, self._items)
        return float(self._values[self._place]) if has_ended else math.nan

    def is_right(self, value: float) -> bool:
        return value == self.expected or abs(value - self.expected) <= self.allowed < math.inf
