"""Locates a fault by experiment: tries small changes of the kernel, and keeps those that make it right."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, bits, differing
from dualimpl.conformance.explain.perturbing import Budget, Unanswered
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.findings import Position
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.observe.replays import Observed, has_global_atomics
from dualimpl.numba_sim.observe.slices.mutants import Mutant, Mutator, mutants_of

_MOST_MUTANTS = 1500
_SECONDS = 0.3
_STEP_LIMITS = [1 << bits for bits in range(12, 25, 2)]
_MOST_GROUPS = 16
_MOST_LINES = 3  # with more, none stands out
_FEWEST_VALUES = 2  # a single expected value may be met by chance


class Repair(NamedTuple):
    """A change that mended so many wrong elements, and spoiled no right one."""

    text: str
    position: Position
    mended: int


def find_repairs(
    job: Job, output: Operand, index: Index, writer: Index, lines: Collection[tuple[str, int]]
) -> list[Repair]:
    """At most one for each line. The changes in `lines` are tried first."""
    if output.expected is None or len(job.launches) > 1 or output.view.dtype.kind not in "iuf":
        return []
    repairs: dict[tuple[str, int], Repair] = {}
    with suppress(Unanswered):
        experiment = _Experiment(job, output, index, writer, lines)
        budget = Budget(_MOST_MUTANTS, _SECONDS)
        for number, mutant in enumerate(experiment.mutants, 1):
            position = experiment.position(mutant)
            if (position.file, position.line) not in repairs:
                budget.spend()
                if experiment.mends(number):
                    repairs[position.file, position.line] = Repair(
                        mutant.text, position, experiment.wrong_count
                    )
    return list(repairs.values()) if len(repairs) <= _MOST_LINES else []


class _Experiment:
    """A mutant must first mend one element in its own work-group, and then all in a sample of the groups."""

    def __init__(
        self, job: Job, output: Operand, index: Index, writer: Index, lines: Collection[tuple[str, int]]
    ) -> None:
        assert output.expected is not None
        self._output, self._index, self._memory = output, index, job.working_copy()
        self._expected = np.broadcast_to(output.expected, output.view.shape)
        observed = Observed(job.launches[0], self._memory, job.limits, job.variables)
        self._build, grid = observed.build, observed.grid
        own = [grid.number(writer) // grid.group_size]
        sample = sorted({*own, *np.linspace(0, grid.group_count - 1, _MOST_GROUPS, dtype=int).tolist()})
        if has_global_atomics(self._build):
            if len(sample) < grid.group_count:
                raise Unanswered
            own = sample

        def is_elsewhere(mutant: Mutant) -> bool:
            position = self.position(mutant)
            return (position.file, position.line) not in lines

        placed = [one for one in mutants_of(self._build.analysis) if self.position(one).column]
        self.mutants = tuple(sorted(placed, key=is_elsewhere)[:_MOST_MUTANTS])
        self._own, self._sample = own, sample
        self._observed, self._replays = observed, dict[int, Replay]()
        before = self._unchanged_output()
        self._was_wrong = self._wrong(before, ...)
        self._written = bits(before) != bits(output.over(job.memory))
        if len(sample) == grid.group_count:
            self._written = np.ones_like(self._was_wrong)
        tested = self._was_wrong & self._written
        self.wrong_count = int(tested.sum())
        if not tested[index] or len(np.unique(self._expected[tested])) < _FEWEST_VALUES:
            raise Unanswered

    def _unchanged_output(self) -> NDArray[Any]:
        """Also sets a step limit some way above what the kernel needs, since a mutant may never end."""
        for limit in _STEP_LIMITS:
            self._step_limit = limit
            if (values := self._run(self._sample, 0, ...)) is not None:
                self._step_limit *= 4
                return values
        raise Unanswered

    def position(self, mutant: Mutant) -> Position:
        return self._build.position(mutant.instruction.where)

    def mends(self, number: int) -> bool:
        element = tuple(slice(n, n + 1) for n in self._index)
        first = self._run(self._own, number, element)
        if first is None or self._wrong(first, element).any():
            return False
        whole = self._run(self._sample, number, ...)
        return whole is not None and not (self._wrong(whole, ...) & (self._written | ~self._was_wrong)).any()

    def _wrong(self, values: NDArray[Any], where: Any) -> NDArray[np.bool_]:
        return differing(values, self._expected[where], self._output.tolerance or Allowance.ANY_NAN)

    def _run(self, groups: list[int], number: int, where: Any) -> NDArray[Any] | None:
        """Part of the output, unless the run had a fault."""

        def choose(workspace: Workspace) -> None:
            workspace.state.payload_size = number

        if len(groups) not in self._replays:
            self._replays[len(groups)] = self._observed.replay(groups)
        replay = self._replays[len(groups)]
        replay.step_limit = self._step_limit
        replay.memory.back_up(everything=True)
        try:
            outcome = replay.run(choose, Mutator, self.mutants)
            if outcome.stop != abi.RUNNING or outcome.faults:
                return None
            return np.array(self._output.over(self._memory)[where])
        finally:
            replay.memory.rewind()
