"""Tries mutants of a kernel against the expected values: quickly on one element, or fully on many."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, Tolerance, bits, differing
from dualimpl.conformance.explain.perturbing import Unanswered, call_quietly
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.observe.mutation.edits import NONE, Edit, EditTable
from dualimpl.numba_sim.observe.mutation.hooks import HOOKS
from dualimpl.numba_sim.observe.mutation.runs import MutantReplay, QuickReplay
from dualimpl.numba_sim.observe.replays import Observed, has_global_atomics
from dualimpl.numba_sim.observe.units import UNITS

_FEWEST_STEPS, _MOST_STEPS = 1 << 14, 1 << 28


def hooked(job: Job) -> Observed:
    """The launch with hooks for mutants, on memory of its own."""
    return Observed(job.launches[0], job.working_copy(), job.limits, job.variables, units=(HOOKS, *UNITS))


class Sample:
    """The elements that some work-groups write. `wrong` are those that the kernel as it is gets wrong."""

    def __init__(self, job: Job, output: Operand, groups: list[int], table: EditTable) -> None:
        assert output.expected is not None
        observed = hooked(job)
        self._values, self._rule = output.over(observed.memory), output.tolerance or Allowance.ANY_NAN
        self._expected, self._first = (
            np.broadcast_to(output.expected, output.view.shape),
            output.over(job.memory),
        )
        self._replay = MutantReplay(observed, groups, table, _FEWEST_STEPS)
        # Without barriers, each work-item has the limit to itself.
        counters = len(groups) * (1 if observed.build.has_barriers else observed.grid.group_size)
        before = self._unchanged_output(max(_MOST_STEPS // counters, _FEWEST_STEPS))
        is_whole = len(groups) == observed.grid.group_count
        self._written = np.asarray(bits(before) != bits(self._first)) | is_whole
        self._places = np.flatnonzero(self._written)
        self._wanted, actual = self._expected.flat[self._places], before.flat[self._places]
        wrong = differing(actual, self._wanted, self._rule)
        self.wrong = self._places[wrong]
        pairs = zip(bits(actual[wrong]).tolist(), self._wanted[wrong].tolist(), strict=True)
        self.distinct_errors = len(set(pairs))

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


def is_uniform(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iuf" and array.size > 1 and bool(array.min() == array.max())


def resampled(job: Job, output: Operand, names: Collection[str]) -> tuple[Job, Operand]:
    """The same job with the named inputs drawn anew from their own values, and what is expected then."""
    if not output.reference:
        raise Unanswered
    memory, generator = [buffer.copy() for buffer in job.memory], np.random.default_rng(0)
    arrays = {name: job.operand(name).over(memory) for name in output.reference.inputs}
    for name, array in arrays.items():
        if name in names and is_uniform(array):  # drawing from its values would not change it
            array[...] = array * generator.random(array.shape)
        elif name in names:
            array[...] = array.flat[generator.integers(array.size, size=array.shape)]
    expected = call_quietly(output.reference.function, [array.copy() for array in arrays.values()])
    if expected.ndim and expected.shape != output.view.shape:
        raise Unanswered
    if not output.tolerance:
        with np.errstate(all="ignore"):
            expected = expected.astype(output.view.dtype)
    return replace(job, memory=memory), replace(output, expected=expected)


class OneElement:
    """Computes one element under a mutant, with as few work-items as it takes."""

    def __init__(
        self, job: Job, output: Operand, index: Index, writer: Index, table: EditTable, step_limit: int
    ) -> None:
        assert output.expected is not None
        observed = hooked(job)
        build, grid = observed.build, observed.grid
        group, self.item = divmod(grid.number(writer), grid.group_size)
        groups = list(range(grid.group_count)) if has_global_atomics(build) else [group]
        self._only_item = NONE if build.has_barriers or has_global_atomics(build) else self.item
        self.replay = QuickReplay(observed, groups, table, step_limit)
        self.replay.prepare(optimised=False)
        self._values, self._index = output.over(observed.memory), index
        self._first = self._values[index]
        self.expected = float(np.broadcast_to(output.expected, output.view.shape)[index])
        rule, self._allowed = output.tolerance, 0.0
        if isinstance(rule, Tolerance):
            absolute = np.broadcast_to(rule.absolute, output.view.shape)[index]
            self._allowed = float(absolute + rule.relative * abs(self.expected))
        elif rule is Allowance.ROUNDING:
            self._allowed = 1e-3 * abs(self.expected)

    def value(self, edits: Sequence[Edit]) -> float:
        """NaN if the mutant does not end."""
        self._values[self._index] = self._first
        return (
            float(self._values[self._index]) if self.replay.run_quickly(edits, self._only_item) else math.nan
        )

    def is_right(self, value: float) -> bool:
        return value == self.expected or abs(value - self.expected) <= self._allowed < math.inf
