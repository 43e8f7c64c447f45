"""Finds the inputs that the kernel and the reference both use, but in different ways.

An input is moved by a small amount, and both compute the element again. Where both results move alike, the
input is handled right. If only some inputs are not, the fault lies on their way to the element.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.explain.perturbing import Budget, Unanswered, call_quietly
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.findings import Position
from dualimpl.numba_sim.observe.replays import Observed
from dualimpl.ranges import Element

MOST_CALLS = 64
_SECONDS = 0.2
_ALIKE = 1e-3  # of an effect, beyond rounding


class LoadSite(NamedTuple):
    """Elements of one input that one load in the source read."""

    name: str
    indices: list[Index]
    position: Position


@dataclass(frozen=True, slots=True)
class Influence:
    """In each of `swaps`, the first element does for the kernel what the second does for the reference."""

    unlike: list[LoadSite] = field(default_factory=list)
    alike: list[Element] = field(default_factory=list)
    swaps: list[tuple[Element, Element]] = field(default_factory=list)


class _Effect(NamedTuple):
    """How far the element moved. `noise` is what rounding can explain."""

    of: LoadSite
    kernel: float
    reference: float
    noise: float

    def is_near(self, one: float, other: float) -> bool:
        return abs(one - other) <= self.noise + _ALIKE * max(abs(one), abs(other))

    @property
    def is_clear(self) -> bool:
        return bool(max(abs(self.kernel), abs(self.reference)) > 4 * self.noise)


def compare_influence(
    job: Job, output: Operand, index: Index, writer: Index, actual: Any, loads: Sequence[LoadSite]
) -> Influence:
    """Nothing, unless some inputs are handled alike and others are not. `actual` is the simulator's value."""
    reference = output.reference
    if reference is None or len(job.launches) > 1 or output.view.dtype.kind not in "iuf":
        return Influence()
    loads = [
        one
        for one in loads
        if one.name in reference.inputs and job.operand(one.name).view.dtype.kind in "iuf"
    ]
    if sum(len(one.indices) for one in loads) < MOST_CALLS:
        loads = [one._replace(indices=[place]) for one in loads for place in one.indices]
    effects: list[_Effect] = []
    with suppress(Unanswered):
        effects = list(_effects(job, output, index, writer, actual, loads))
    clear = [one for one in effects if one.is_clear]
    unlike = [one for one in clear if not one.is_near(one.kernel, one.reference)]
    if not 0 < len(unlike) < len(clear) or not _stand_out(unlike, clear, loads):
        return Influence()
    alike = [(one.of.name, place) for one in clear if one not in unlike for place in one.of.indices]
    return Influence([one.of for one in unlike], alike, _swaps(unlike))


def _stand_out(unlike: Sequence[_Effect], clear: Sequence[_Effect], loads: Sequence[LoadSite]) -> bool:
    """Whether they are only a part of some input, or all come from one line while every other input is alike.

    Otherwise they prove little, since a right factor has a wrong effect if the other factor is wrong.
    """
    names = {one.of.name for one in unlike}
    if any(one.of.name in names for one in clear if one not in unlike):
        return True
    lines = {(one.of.position.file, one.of.position.line) for one in unlike}
    return len(lines) == 1 and {one.of.name for one in clear} == {one.name for one in loads}


def _effects(
    job: Job, output: Operand, index: Index, writer: Index, actual: Any, loads: Sequence[LoadSite]
) -> Iterator[_Effect]:
    reference, budget = output.reference, Budget(MOST_CALLS, _SECONDS)
    assert reference
    memory = [buffer.copy() for buffer in job.memory]
    observed = Observed(job.launches[0], memory, job.limits_on_other_data())
    group = observed.grid.number(writer) // observed.grid.group_size

    def results() -> tuple[float, float]:
        budget.spend()
        wanted = call_quietly(
            reference.function, [job.operand(name).over(memory).copy() for name in reference.inputs]
        )
        if wanted.ndim and wanted.shape != output.view.shape:
            raise Unanswered
        replay = observed.replay([group])
        replay.memory.back_up(everything=True)
        try:
            replay.run()
            return float(output.over(memory)[index]), float(wanted[index] if wanted.ndim else wanted)
        finally:
            replay.memory.rewind()

    before = results()
    if before[0] != float(actual):  # other work-groups have a part in it
        return
    steps = _steps(job, loads)
    for one in loads:
        array, where = job.operand(one.name).over(memory).flat, _numbers(job, one)
        original = array[where]
        with np.errstate(all="ignore"):
            # A difference of two elements would not notice equal steps.
            array[where] = _moved(original, steps[one.name] * np.linspace(1, 0.25, len(one.indices)))
        after = results()
        array[where] = original
        if np.isfinite([*before, *after]).all():
            noise = _noise(output.view.dtype, max(map(abs, (*before, *after))))
            yield _Effect(one, after[0] - before[0], after[1] - before[1], noise)


def _numbers(job: Job, site: LoadSite) -> NDArray[np.intp]:
    """The elements' places in C order."""
    axes = tuple(np.array(site.indices, np.intp).T)
    return np.atleast_1d(np.ravel_multi_index(axes, job.operand(site.name).view.shape))


def _steps(job: Job, loads: Sequence[LoadSite]) -> Mapping[str, float]:
    """Single elements of an input all move by the same amount, so that their effects can be matched."""
    largest: dict[str, float] = {}
    for one in loads:
        values = job.operand(one.name).over(job.memory).flat[_numbers(job, one)]
        magnitudes = np.abs(values.astype(np.float64))
        largest[one.name] = magnitudes.max(initial=largest.get(one.name, 0.0), where=np.isfinite(magnitudes))
    return {name: (magnitude or 1) / 2 for name, magnitude in largest.items()}


def _moved(values: NDArray[Any], step: NDArray[np.float64]) -> NDArray[Any]:
    if values.dtype.kind == "f":
        return np.asarray(values + step)
    whole = np.maximum(step, 1).astype(values.dtype)
    has_room = values <= np.iinfo(values.dtype).max - whole
    return np.asarray(np.where(has_room, values + whole, values - whole))


def _noise(dtype: np.dtype[Any], magnitude: float) -> float:
    """An integer result may be a quotient that was rounded."""
    return (
        float(np.finfo(dtype).eps) * (4 if dtype == np.float16 else 64) * magnitude
        if dtype.kind == "f"
        else 1
    )


def _swaps(unlike: Sequence[_Effect]) -> list[tuple[Element, Element]]:
    """Only for an input whose effects are all the reference's, in another order."""
    swaps = []
    for name in dict.fromkeys(one.of.name for one in unlike):
        own = [one for one in unlike if one.of.name == name]
        partners = [[other for other in own if one.is_near(one.kernel, other.reference)] for one in own]
        if all(len(found) == 1 and len(found[0].of.indices) == 1 for found in partners):
            pairs = zip(own, partners, strict=True)
            swaps += [((name, one.of.indices[0]), (name, found[0].of.indices[0])) for one, found in pairs]
    return swaps
