"""Computes one element again on changed inputs, with the kernel and with the reference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.explain.perturbing import Budget, Unanswered, call_quietly
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.findings import Position
from dualimpl.numba_sim.observe.replays import Observed, has_global_atomics

_ALIKE = 1e-3  # of an effect, beyond rounding


class LoadSite(NamedTuple):
    """Elements of one input that one load in the source read."""

    name: str
    indices: list[Index]
    position: Position


class Response(NamedTuple):
    """How far the element moved. `noise` is what rounding can explain."""

    kernel: float
    reference: float
    noise: float

    def is_near(self, one: float, other: float) -> bool:
        return abs(one - other) <= self.noise + _ALIKE * max(abs(one), abs(other))

    @property
    def is_clear(self) -> bool:
        return bool(max(abs(self.kernel), abs(self.reference)) > 4 * self.noise)


class Trials:
    """`actual` is the simulator's value. Raises Unanswered if a replay does not make it again."""

    def __init__(self, job: Job, output: Operand, index: Index, writer: Index | None, actual: Any) -> None:
        if not (output.reference and writer) or len(job.launches) > 1 or output.view.dtype.kind not in "iuf":
            raise Unanswered
        self._job, self._output, self._index, self._reference = job, output, index, output.reference
        self._memory = [buffer.copy() for buffer in job.memory]
        self._observed = Observed(job.launches[0], self._memory, job.limits_on_other_data(), job.variables)
        group = self._observed.grid.number(writer) // self._observed.grid.group_size
        self._groups = list(range(group + 1)) if has_global_atomics(self._observed.build) else [group]
        self._before = self._results()
        if self._before[0] != float(actual):
            raise Unanswered

    @property
    def error(self) -> float:
        """The kernel's result less the reference's, on the inputs as they are."""
        return self._before[0] - self._before[1]

    @property
    def has_barriers(self) -> bool:
        return self._observed.build.has_barriers

    def can_change(self, name: str) -> bool:
        return name in self._reference.inputs and self._job.operand(name).view.dtype.kind in "iuf"

    def values(self, name: str, indices: Sequence[Index]) -> NDArray[Any]:
        return np.asarray(self._job.operand(name).over(self._memory).flat[self._numbers(name, indices)])

    def effect(self, name: str, indices: Sequence[Index], values: NDArray[Any], budget: Budget) -> Response:
        """Of giving those elements these values. Where a result is not finite, no effect is clear."""
        budget.spend()
        array, where = self._job.operand(name).over(self._memory).flat, self._numbers(name, indices)
        original = array[where]
        try:
            with np.errstate(all="ignore"):
                array[where] = values
            before, after = self._before, self._results()
        finally:
            array[where] = original
        if not np.isfinite([*before, *after]).all():
            return Response(0, 0, 0)
        noise = _noise(self._output.view.dtype, max(map(abs, (*before, *after))))
        return Response(after[0] - before[0], after[1] - before[1], noise)

    def _numbers(self, name: str, indices: Sequence[Index]) -> NDArray[np.intp]:
        """The elements' places in C order."""
        axes = tuple(np.array(indices, np.intp).T)
        return np.atleast_1d(np.ravel_multi_index(axes, self._job.operand(name).view.shape))

    def _results(self) -> tuple[float, float]:
        output, index, memory = self._output, self._index, self._memory
        arrays = [self._job.operand(name).over(memory).copy() for name in self._reference.inputs]
        wanted = call_quietly(self._reference.function, arrays)
        if wanted.ndim and wanted.shape != output.view.shape:
            raise Unanswered
        replay = self._observed.replay(self._groups)
        replay.memory.back_up(everything=True)
        try:
            replay.run()
            return float(output.over(memory)[index]), float(wanted[index] if wanted.ndim else wanted)
        finally:
            replay.memory.rewind()


def _noise(dtype: np.dtype[Any], magnitude: float) -> float:
    """An integer result may be a quotient that was rounded."""
    if dtype.kind != "f":
        return 1
    return float(np.finfo(dtype).eps) * (4 if dtype == np.float16 else 64) * magnitude
