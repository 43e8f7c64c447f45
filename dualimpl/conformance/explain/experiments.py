"""Holds mutants of a kernel against the expected values.

A mutant must first mend one element, which takes microseconds to try. The few that do must then mend a
sample of the work-groups, with every check on.
"""

import math
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, Tolerance, bits, differing
from dualimpl.conformance.explain.perturbing import Budget, Unanswered, call_quietly
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.observe.mutation.changes import SAME, Change, Mutant, constant
from dualimpl.numba_sim.observe.mutation.edits import NONE, Edit, EditTable
from dualimpl.numba_sim.observe.mutation.hooks import HOOKS
from dualimpl.numba_sim.observe.mutation.mutants import Scope
from dualimpl.numba_sim.observe.mutation.outline import Site, outline_of
from dualimpl.numba_sim.observe.mutation.runs import MutantReplay, QuickReplay
from dualimpl.numba_sim.observe.replays import Observed, has_global_atomics
from dualimpl.numba_sim.observe.units import UNITS

_MOST_GROUPS = 16
_MOST_ITEMS_WITH_ATOMICS = 1 << 14
_FEWEST_STEPS, _MOST_STEPS = 1 << 14, 1 << 28
_FEWEST_ERRORS, _ENOUGH_ERRORS = 2, 8  # distinct ones; a few may be mended by chance
_LONG_RUN = 3e-5  # seconds; above it, optimised code is worth building
_MOST_SITES_TO_OPTIMISE = 400
_NEAR = 1e-3  # of a value that need only be within rounding; a sample then applies the true rule


class WrongElement(NamedTuple):
    job: Job
    output: Operand
    place: Index
    writer: Index
    inputs: Collection[str]  # that it is made from


class Experiment:
    """Raises Unanswered if mutants cannot show anything here, and once the runs or the seconds are used up.

    Without a change, the element is `actual`, and `last` has each slot's last value for its writer.
    """

    def __init__(self, wrong: WrongElement, runs: int, seconds: float) -> None:
        job, output = wrong.job, wrong.output
        if output.expected is None or len(job.launches) > 1 or output.view.dtype.kind not in "iuf":
            raise Unanswered
        observed = _hooked(job)
        self.grid, self.has_barriers = observed.grid, observed.build.has_barriers
        self.outline = outline = outline_of(observed.build)
        table = EditTable(outline.slot_count, observed.grid.group_size)
        self._samples = _samples(wrong, observed, table)
        self.wrong_count = self._samples[0].wrong_count
        self.distinct_errors = sum(one.distinct_errors for one in self._samples)
        if self.distinct_errors < _FEWEST_ERRORS:
            raise Unanswered

        self.element = element = OneElement(wrong, table, self._samples[0].step_limit)
        self.actual = element.value([Edit(slot, SAME, slot) for slot in range(outline.slot_count)])
        if element.is_right(self.actual):
            raise Unanswered
        self.last, self._has_run = table.values[element.item].tolist(), table.times.max(axis=0)
        names = (parameter.name for parameter in observed.build.declared.parameters)
        self.scope = Scope(outline, dict(zip(names, observed.launch.args, strict=True)), observed.grid)

        started = time.thread_time()
        element.value([])
        if time.thread_time() - started > _LONG_RUN and len(outline.sites) <= _MOST_SITES_TO_OPTIMISE:
            element.replay.prepare(optimised=True)
        self._budget = Budget(runs, seconds)

    def value(self, mutant: Mutant) -> float:
        self._budget.spend()
        return self.element.value(mutant.edits())

    def is_mended_by(self, mutant: Mutant) -> bool:
        if not self.element.is_right(self.value(mutant)):
            return False
        return all(sample.is_mended_by(mutant.edits()) for sample in self._samples)

    def matters(self, site: Site) -> bool:
        """Whether some other value there moves the element."""
        if not (site.position.column and self._has_run[site.slot]):
            return False
        numbers = 0, 1, 1000, -1000, self.last[site.slot] + 1
        values = (self.value(Change(site, SAME, constant(number))) for number in numbers)
        return any(str(value) != str(self.actual) for value in values)  # as text, NaN equals NaN


class OneElement:
    """Computes the element under a mutant, with as few work-items as it takes."""

    def __init__(self, wrong: WrongElement, table: EditTable, step_limit: int) -> None:
        job, output, self._place, writer, _ = wrong
        assert output.expected is not None
        observed = _hooked(job)
        build, grid = observed.build, observed.grid
        group, self.item = divmod(grid.number(writer), grid.group_size)
        groups = list(range(grid.group_count)) if has_global_atomics(build) else [group]
        self._only_item = NONE if build.has_barriers or has_global_atomics(build) else self.item
        self.replay = QuickReplay(observed, groups, table, step_limit)
        self.replay.prepare(optimised=False)
        self._values = output.over(observed.memory)
        self._first = self._values[self._place]
        self.expected = float(np.broadcast_to(output.expected, output.view.shape)[self._place])
        rule, self._allowed = output.tolerance, 0.0
        if isinstance(rule, Tolerance):
            absolute = np.broadcast_to(rule.absolute, output.view.shape)[self._place]
            self._allowed = float(absolute + rule.relative * abs(self.expected))
        elif rule is Allowance.ROUNDING:
            self._allowed = _NEAR * abs(self.expected)

    def value(self, edits: Sequence[Edit]) -> float:
        """NaN if the mutant does not end."""
        self._values[self._place] = self._first
        has_ended = self.replay.run_quickly(edits, self._only_item)
        return float(self._values[self._place]) if has_ended else math.nan

    def is_right(self, value: float) -> bool:
        return value == self.expected or abs(value - self.expected) <= self._allowed < math.inf


class Sample:
    """The elements that some work-groups write."""

    def __init__(
        self, job: Job, output: Operand, observed: Observed, groups: list[int], table: EditTable
    ) -> None:
        assert output.expected is not None
        self._values, self._first = output.over(observed.memory), output.over(job.memory)
        self._expected = np.broadcast_to(output.expected, output.view.shape)
        self._rule = output.tolerance or Allowance.ANY_NAN
        self._replay = MutantReplay(observed, groups, table, _FEWEST_STEPS)
        # Without barriers, each work-item has the limit to itself.
        counters = len(groups) * (1 if observed.build.has_barriers else observed.grid.group_size)
        before = self._unchanged_output(max(_MOST_STEPS // counters, _FEWEST_STEPS))
        is_whole = len(groups) == observed.grid.group_count
        self._written = np.asarray(bits(before) != bits(self._first)) | is_whole
        self._places = np.flatnonzero(self._written)
        self._wanted, actual = self._expected.flat[self._places], before.flat[self._places]
        wrong = differing(actual, self._wanted, self._rule)
        pairs = zip(bits(actual[wrong]).tolist(), self._wanted[wrong].tolist(), strict=True)
        self.wrong_count, self.distinct_errors = int(wrong.sum()), len(set(pairs))

    @property
    def step_limit(self) -> int:
        """Some way above what the kernel needs, since a mutant may never end."""
        return self._replay.step_limit

    def _unchanged_output(self, most_steps: int) -> NDArray[Any]:
        replay = self._replay
        while replay.step_limit <= most_steps:
            with replay.checked([]) as outcome:
                replay.step_limit *= 4
                if outcome.stop == abi.RUNNING:
                    return self._values.copy()
        raise Unanswered

    def is_mended_by(self, edits: Sequence[Edit]) -> bool:
        """Whether the mutant runs without a fault, and all that it or the kernel writes is then right."""
        with self._replay.checked(edits) as outcome:
            if outcome.stop != abi.RUNNING or outcome.faults:
                return False
            if differing(self._values.flat[self._places], self._wanted, self._rule).any():
                return False
            others = np.flatnonzero((bits(self._values) != bits(self._first)) & ~self._written)
            return not differing(self._values.flat[others], self._expected.flat[others], self._rule).any()


def _hooked(job: Job) -> Observed:
    """The launch with hooks for mutants, on memory of its own."""
    return Observed(job.launches[0], job.working_copy(), job.limits, job.variables, units=(HOOKS, *UNITS))


def _samples(wrong: WrongElement, observed: Observed, table: EditTable) -> list[Sample]:
    """One on the inputs as they are, and one on others if those leave room for chance."""
    job, output, grid = wrong.job, wrong.output, observed.grid
    own = grid.number(wrong.writer) // grid.group_size
    groups = sorted({own, *np.linspace(0, grid.group_count - 1, _MOST_GROUPS, dtype=int).tolist()})
    if has_global_atomics(observed.build):
        if grid.group_count * grid.group_size > _MOST_ITEMS_WITH_ATOMICS:
            raise Unanswered
        groups = list(range(grid.group_count))
    samples = [Sample(job, output, observed, groups, table)]
    arrays = (one.over(job.memory) for one in job.operands if one.name in wrong.inputs)
    if samples[0].distinct_errors < _ENOUGH_ERRORS or any(map(_is_uniform, arrays)):
        with suppress(Unanswered):
            job, output = _resampled(job, output, wrong.inputs)
            samples.append(Sample(job, output, _hooked(job), groups, table))
    return samples


def _is_uniform(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iuf" and array.size > 1 and bool(array.min() == array.max())


def _resampled(job: Job, output: Operand, names: Collection[str]) -> tuple[Job, Operand]:
    """The same job with the named inputs drawn anew from their own values, and what is expected then."""
    if not output.reference:
        raise Unanswered
    memory, generator = [buffer.copy() for buffer in job.memory], np.random.default_rng(0)
    arrays = {name: job.operand(name).over(memory) for name in output.reference.inputs}
    with np.errstate(all="ignore"):
        for name, array in arrays.items():
            if name in names and _is_uniform(array):  # drawing from its values would not change it
                array[...] = array * generator.random(array.shape)
            elif name in names:
                array[...] = array.flat[generator.integers(array.size, size=array.shape)]
        expected = call_quietly(output.reference.function, [array.copy() for array in arrays.values()])
        if expected.ndim and expected.shape != output.view.shape:
            raise Unanswered
        expected = expected if output.tolerance else expected.astype(output.view.dtype)
    return replace(job, memory=memory), replace(output, expected=expected)
