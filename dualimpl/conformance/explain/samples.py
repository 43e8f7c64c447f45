"""Many elements that a mutant must get right, on the inputs as they are and on others."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, Tolerance, bits, differing, rounding_tolerance
from dualimpl.conformance.explain.perturbing import Unanswered, call_quietly
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import build_for
from dualimpl.numba_sim.observe.mutation.edits import Edit, EditTable
from dualimpl.numba_sim.observe.mutation.hooks import HOOKS
from dualimpl.numba_sim.observe.mutation.outline import Outline, outline_of
from dualimpl.numba_sim.observe.mutation.runs import MutantReplay
from dualimpl.numba_sim.observe.replays import Observed, has_global_atomics
from dualimpl.numba_sim.observe.units import UNITS

_MOST_GROUPS = 16
_FEW_ELEMENTS = 1 << 17
_MOST_ITEMS_WITH_ATOMICS = 1 << 14
_MOST_INSTRUCTIONS = 4000  # a longer kernel takes seconds to build with hooks
_FEWEST_STEPS, _MOST_STEPS = 1 << 14, 1 << 28
_ENOUGH_ERRORS = 8  # distinct ones, for chance to be ruled out
_MAGNIFICATION = 128  # enough for `exp` of ordinary inputs to overflow
_ROUGHLY = 0.01
_LEAST_FACTOR = 0.25

_OfArray = Callable[[NDArray[Any]], Any]


class WrongElement(NamedTuple):
    job: Job
    output: Operand
    place: Index
    writer: Index
    inputs: Collection[str]  # that it is made from, or else that it depends on
    is_chosen: bool = False  # they only decide which value it gets, as in an argmax

    def seconds(self, for_large_launch: float) -> float:
        """A small launch has more, since its slice and its reference take next to none."""
        is_small = sum(one.view.size for one in self.job.operands) < _FEW_ELEMENTS
        return for_large_launch * (3 if is_small else 1)


class Work(NamedTuple):
    """How many values passed through slots in a run, and through which."""

    amount: int
    reached: NDArray[np.bool_]


class Sample:
    """The elements that some work-groups write. With `finite_only`, those that are finite as things are.

    What is right in the `bystanders`, which are other outputs, must stay right.
    """

    def __init__(
        self,
        job: Job,
        output: Operand,
        observed: Observed,
        groups: list[int],
        table: EditTable,
        *,
        finite_only: bool = False,
        bystanders: Sequence[Operand] = (),
    ) -> None:
        assert output.expected is not None
        self._values, self._first = output.over(observed.memory), output.over(job.memory)
        self._expected = np.broadcast_to(output.expected, output.view.shape)
        self._rule = output.tolerance or Allowance.ANY_NAN
        self._memory, self._bystanders = observed.memory, bystanders
        self.groups, self._replay = groups, MutantReplay(observed, groups, table, _FEWEST_STEPS)
        # Without barriers, each work-item has the limit to itself.
        counters = len(groups) * (1 if observed.build.has_barriers else observed.grid.group_size)
        before = self._unchanged_output(max(_MOST_STEPS // counters, _FEWEST_STEPS))
        is_whole = len(groups) == observed.grid.group_count
        self._written = np.asarray(bits(before) != bits(self._first)) | is_whole
        counts = np.isfinite(before) & np.isfinite(self._expected) if finite_only else True
        self._places = np.flatnonzero(self._written & counts)
        self._wrong = wrong = self._places[self._are_wrong(before, self._places)]
        pairs = zip(bits(before.flat[wrong]).tolist(), self._expected.flat[wrong].tolist(), strict=True)
        self.wrong_count, self.distinct_errors = wrong.size, len(set(pairs))

    @property
    def step_limit(self) -> int:
        """Some way above what the kernel needs, since a mutant may never end."""
        return self._replay.step_limit

    def _are_wrong(self, values: NDArray[Any], places: NDArray[np.intp]) -> NDArray[np.bool_]:
        rule = self._rule
        if isinstance(rule, Tolerance) and np.ndim(rule.absolute):
            rule = replace(rule, absolute=np.broadcast_to(rule.absolute, values.shape).flat[places])
        return differing(values.flat[places], self._expected.flat[places], rule)

    def _wrong_in_bystanders(self) -> Iterator[NDArray[np.bool_]]:
        for one in self._bystanders:
            expected = np.broadcast_to(np.asarray(one.expected), one.view.shape)
            yield differing(one.over(self._memory), expected, one.tolerance or Allowance.ANY_NAN)

    def _unchanged_output(self, most_steps: int) -> NDArray[Any]:
        replay = self._replay
        while replay.step_limit <= most_steps:
            with replay.checked([]) as outcome:
                replay.step_limit *= 4
                if outcome.stop == abi.RUNNING:
                    self.has_faults = bool(outcome.faults)
                    self._wrong_elsewhere = list(self._wrong_in_bystanders())
                    return self._values.copy()
        raise Unanswered

    def work(self, edits: Sequence[Edit]) -> Work:
        table = self._replay.table
        table.times[:] = 0
        with self._replay.checked(table.watching_all(edits)):
            return Work(table.clock, np.asarray(table.times.any(axis=0)))

    def is_mended_by_some(self, mutants: Iterable[Sequence[Edit]]) -> bool:
        """Whether each element is right under at least one of the mutants, or is right already."""
        wrong = self._wrong
        for edits in mutants:
            with self._replay.checked(edits) as outcome:
                if outcome.stop == abi.RUNNING and not outcome.faults:
                    wrong = wrong[self._are_wrong(self._values, wrong)]
            if not wrong.size:
                return True
        return False

    def stays_finite(self, edits: Sequence[Edit]) -> bool:
        with self._replay.checked(edits):
            return bool(np.isfinite(self._values.flat[self._places]).all())

    def is_mended_by(self, edits: Sequence[Edit]) -> bool:
        """Whether the mutant runs without a fault, and all that it or the kernel writes is then right."""
        with self._replay.checked(edits) as outcome:
            if outcome.stop != abi.RUNNING or outcome.faults:
                return False
            if self._are_wrong(self._values, self._places).any():
                return False
            elsewhere = zip(self._wrong_in_bystanders(), self._wrong_elsewhere, strict=True)
            if any((now & ~before).any() for now, before in elsewhere):
                return False
            others = np.flatnonzero((bits(self._values) != bits(self._first)) & ~self._written)
            return not self._are_wrong(self._values, others).any()


def hooked(job: Job) -> Observed:
    """The launch with hooks for mutants, on memory of its own."""
    launch = job.launches[0]
    if build_for(launch, UNITS, job.limits).layout.instructions > _MOST_INSTRUCTIONS:
        raise Unanswered
    observed = Observed(launch, job.working_copy(), job.limits, job.variables, units=(HOOKS, *UNITS))
    observed.build.seconds_to_optimise = math.inf  # hooks make LLVM far slower than the estimate says
    return observed


def samples_for(wrong: WrongElement, observed: Observed, table: EditTable) -> list[Sample]:
    """The first is on the inputs as they are. Others are added where a mutant could pass that by luck."""
    job, output, grid = wrong.job, wrong.output, observed.grid
    own = grid.number(wrong.writer) // grid.group_size
    groups = sorted({own, *np.linspace(0, grid.group_count - 1, _MOST_GROUPS, dtype=int).tolist()})
    needs_all = has_global_atomics(observed.build)
    if needs_all:
        if grid.group_count * grid.group_size > _MOST_ITEMS_WITH_ATOMICS:
            raise Unanswered
        groups = list(range(grid.group_count))
    bystanders = [one for one in job.operands if one.expected is not None and one.name != output.name]
    try:
        samples = [Sample(job, output, observed, groups, table, bystanders=bystanders)]
    except Unanswered:
        if needs_all or len(groups) == 1:
            raise
        groups = [own]  # the groups run too long for more
        samples = [Sample(job, output, observed, groups, table, bystanders=bystanders)]
    arrays = (one.over(job.memory) for one in job.operands if one.name in wrong.inputs)
    if samples[0].distinct_errors < _ENOUGH_ERRORS or any(map(_is_uniform, arrays)):
        with suppress(Unanswered):
            job, output = on_new_draw(wrong, 0)
            samples.append(Sample(job, output, hooked(job), groups, table))
    if output.view.dtype.kind == "f" and has_exp_and_max(outline_of(observed.build)):
        with suppress(Unanswered):
            job, output = _on_other_inputs(wrong, _magnified, _in_double)
            output = replace(output, tolerance=_rough_tolerance(np.asarray(output.expected)))
            samples.append(Sample(job, output, hooked(job), groups, table, finite_only=True))
    return samples


def on_new_draw(wrong: WrongElement, seed: int) -> tuple[Job, Operand]:
    """A shuffle makes no ties, which a right kernel may settle otherwise than the reference."""
    generator = np.random.default_rng(seed)
    return _on_other_inputs(wrong, partial(_shuffled if wrong.is_chosen else _drawn_anew, generator))


def on_other_floats(wrong: WrongElement, groups: list[int], table: EditTable) -> Sample:
    """Integers stay as they are, since they may be offsets or lengths that must fit together."""
    floats = [name for name in wrong.inputs if wrong.job.operand(name).view.dtype.kind == "f"]
    job, output = _on_other_inputs(wrong._replace(inputs=floats), partial(_shrunk, np.random.default_rng(0)))
    if output.view.dtype.kind == "f":
        output = replace(output, tolerance=_with_rounding(output))
    return Sample(job, output, hooked(job), groups, table, finite_only=True)


def on_large_inputs(wrong: WrongElement, groups: list[int], table: EditTable) -> Sample:
    """For a softmax. It needs no reference, since it only shows which elements stay finite."""
    job = _with_inputs(wrong.job, wrong.inputs, _magnified)
    return Sample(job, wrong.output, hooked(job), groups, table, finite_only=True)


def _shrunk(generator: np.random.Generator, array: NDArray[Any]) -> Any:
    """Each element keeps its sign and does not grow, so the kernel is likely to take it."""
    return array * generator.uniform(_LEAST_FACTOR, 1, array.shape)


def _with_rounding(output: Operand) -> Tolerance:
    """The user's rule may be met only on the user's inputs, which may be whole numbers."""
    own = output.tolerance if isinstance(output.tolerance, Tolerance) else Tolerance()
    rounding = rounding_tolerance(np.asarray(output.expected), output.view.dtype)
    return Tolerance(own.relative + rounding.relative, own.absolute + rounding.absolute)


def _is_uniform(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iuf" and array.size > 1 and bool(array.min() == array.max())


def _shuffled(generator: np.random.Generator, array: NDArray[Any]) -> Any:
    return generator.permutation(array.ravel()).reshape(array.shape)


def _drawn_anew(generator: np.random.Generator, array: NDArray[Any]) -> Any:
    """From its own values, which the kernel is sure to take, unless there is only one."""
    if _is_uniform(array):
        return array * generator.random(array.shape)
    return array.flat[generator.integers(array.size, size=array.shape)]


def has_exp_and_max(outline: Outline) -> bool:
    """A softmax may subtract any number in place of its maximum, until the inputs are large.

    So on ordinary inputs, a mutant that does away with the maximum hides every fault in handling it.
    """
    return outline.has_exp and any(site.is_maximum for site in outline.sites)


def _magnified(array: NDArray[Any]) -> Any:
    return array * _MAGNIFICATION if array.dtype.kind == "f" else array


def _in_double(array: NDArray[Any]) -> NDArray[Any]:
    """A copy on which even a reference that subtracts no maximum does not overflow."""
    return array.astype(np.float64 if array.dtype.kind == "f" else array.dtype)


def _rough_tolerance(expected: NDArray[Any]) -> Tolerance:
    largest = np.abs(expected).max(initial=0, where=np.isfinite(expected))
    return Tolerance(relative=_ROUGHLY, absolute=_ROUGHLY * float(largest))


def _on_other_inputs(
    wrong: WrongElement, changed: _OfArray, for_reference: _OfArray = np.copy
) -> tuple[Job, Operand]:
    """The job with the element's inputs changed, and the output with what is expected then."""
    job, output = wrong.job, wrong.output
    if not output.reference:
        raise Unanswered
    job = _with_inputs(job, [name for name in output.reference.inputs if name in wrong.inputs], changed)
    with np.errstate(all="ignore"):
        arrays = [for_reference(job.operand(name).over(job.memory)) for name in output.reference.inputs]
        expected = call_quietly(output.reference.function, arrays)
        if expected.ndim and expected.shape != output.view.shape:
            raise Unanswered
        if not isinstance(output.tolerance, Tolerance):  # bits are compared
            expected = expected.astype(output.view.dtype)
    return job, replace(output, expected=expected)


@np.errstate(all="ignore")
def _with_inputs(job: Job, names: Iterable[str], changed: _OfArray) -> Job:
    memory = [buffer.copy() for buffer in job.memory]
    for name in names:
        array = job.operand(name).over(memory)
        array[...] = changed(array)
    if all(map(np.array_equal, memory, job.memory)):  # the same errors must not count twice
        raise Unanswered
    return replace(job, memory=memory)
