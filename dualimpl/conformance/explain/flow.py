"""How a wrong element was computed: its slice, held against the reference.

The slice is the steps that made the value and no others. Each part is worked out when it is first asked for.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Tolerance, differing, rounding_tolerance
from dualimpl.conformance.explain import elements
from dualimpl.conformance.explain.dependence import Dependence, compare_inputs
from dualimpl.conformance.explain.influence import Influence, compare_influence
from dualimpl.conformance.explain.perturbing import Budget, Mask, Unanswered
from dualimpl.conformance.explain.symmetry import Asymmetry, find_asymmetry, find_mixed_up
from dualimpl.conformance.explain.trials import LoadSite, Response, Trials
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.errors import BuildError
from dualimpl.ranges import Element

if TYPE_CHECKING:
    from dualimpl.conformance.explain.ranking import RankedLine
    from dualimpl.conformance.explain.repairs import Repair
    from dualimpl.conformance.explain.samples import WrongElement
    from dualimpl.numba_sim.observe.slices.result import Elements, Slice, Suspicion

_LARGE = 100  # an input's value, enough to get past a clamp
_MOST_LISTED = 1 << 15  # elements, to be sorted by the line that loads them
_LASTING = "non_finite", "nan", "non_finite_input"
_WRAPPING = "narrowing", "overflow"
_LEAST_WRAP = 256

_Found = TypeVar("_Found")


@dataclass(frozen=True, eq=False)
class Flow:
    """`writer` is the work-item that stored `simulated` last, if that is known."""

    job: Job
    output: Operand
    index: Index
    simulated: Any
    writer: Index | None

    @cached_property
    def slice(self) -> "Slice":
        from dualimpl.numba_sim.observe.slices import slice_of  # slow to import
        from dualimpl.numba_sim.observe.slices.result import Slice

        job, output = self.job, self.output
        try:
            return slice_of(
                job.launches,
                job.memory,
                output.pointer,
                output.view.offset_of(self.index),
                global_id=self.writer if len(job.launches) == 1 else None,
                names={operand.pointer.buffer: operand.name for operand in reversed(job.operands)},
                limits=job.limits,
                variables=job.variables,
            )
        except BuildError:  # the build that records a slice is larger, and may pass a limit
            return Slice([], [], [], [], complete=False)

    @cached_property
    def sources(self) -> list[Element]:
        return [pair for part in self.slice.sources for pair in part.pairs()]

    @cached_property
    def dependence(self) -> Dependence:
        if not (self.output.reference and self.slice.complete):
            return Dependence()
        masks = (self._masks(parts) for parts in (self.slice.sources, self.slice.steering))
        found = compare_inputs(self.job, self.output, self.index, *masks)
        for name in {part.name for part in self.slice.steering}:
            if self._could_steer(name, [index for other, index in found.missing if other == name]):
                found.forget_missing(name)
        for name in {name for name, _ in found.extra}:
            if self._has_no_effect(name, [index for other, index in found.extra if other == name]):
                found.extra[:] = [one for one in found.extra if one[0] != name]
        return found

    @cached_property
    def _trials(self) -> Trials | None:
        try:
            return Trials(self.job, self.output, self.index, self.writer, self.simulated)
        except Unanswered:
            return None

    def _effect(self, name: str, indices: list[Index], values: NDArray[Any]) -> Response:
        """Of giving those elements these values. It is not clear if that cannot be tried."""
        with suppress(Unanswered):
            if indices and self._trials and self._trials.can_change(name):
                return self._trials.effect(name, indices, values, Budget(1, 1))
        return Response(0, 0, 0)

    def _has_no_effect(self, name: str, indices: list[Index]) -> bool:
        """Whether the kernel ignores these elements too, as it does a weight that meets zero padding."""
        drawn = np.random.default_rng(0).uniform(1, _LARGE, len(indices))
        effects = (self._effect(name, indices, sign * drawn) for sign in (1, -1))
        return all(one.noise and not one.kernel for one in effects)

    def _could_steer(self, name: str, indices: list[Index]) -> bool:
        """Whether other values would bring these elements in. A histogram uses those of other bins so."""
        contents = self.job.operand(name).over(self.job.memory)
        drawn = contents.flat[np.random.default_rng(0).integers(contents.size, size=len(indices))]
        return self._effect(name, indices, drawn).kernel != 0

    @cached_property
    def _last_trials(self) -> Trials | None:
        """Those on the use of the inputs, which are made only where nothing else explains the element."""
        found = self.dependence
        is_explained = found.missing or found.extra or found.undecided or self.slice.suspicions
        return None if is_explained or self.repairs or not found.agreed else self._trials

    @cached_property
    def asymmetry(self) -> Asymmetry | None:
        trials = self._last_trials
        return find_asymmetry(trials, self.loads(self.slice.loads)) if trials else None

    @cached_property
    def influence(self) -> Influence:
        if self.asymmetry or not self._last_trials:
            return Influence()
        return compare_influence(self._last_trials, self.loads(self.slice.sources))

    @cached_property
    def mixed_up(self) -> list[LoadSite]:
        trials = self._last_trials
        return find_mixed_up(trials, self.loads(self.slice.sources)) if trials else []

    @cached_property
    def repairs(self) -> list["Repair"]:
        from dualimpl.conformance.explain.repairs import find_repairs  # slow to import

        found = self.dependence
        steering_first = bool(found.missing or found.extra or found.undecided)
        repairs = self._from_mutants(partial(find_repairs, steering_first=steering_first))
        marked = {str(one.position) for one in self.slice.suspicions}
        there = [one for one in repairs if str(one.position) in marked]
        # A bound on another line only keeps values away from the suspicious step.
        return there + [one for one in repairs if one not in there and not (there and one.is_bound)]

    @property
    def cause(self) -> "Suspicion | None":
        """The first suspicious step that explains the error.

        Its NaN or infinity lasts, a bound mends the kernel, or the element is off by what a wrap takes away.
        """
        kinds = [*_LASTING, *_WRAPPING * self._is_off_by_wraps]
        is_bounded = any(one.is_bound for one in self.repairs[:1])
        return next((one for one in self.slice.suspicions if is_bounded or one.kind in kinds), None)

    @property
    def _is_off_by_wraps(self) -> bool:
        if not {np.asarray(self.output.expected).dtype.kind, self.output.view.dtype.kind} <= set("iuf"):
            return False
        error = self._expected.item() - self.simulated.item()
        return bool(error and error % _LEAST_WRAP == 0)

    @property
    def _expected(self) -> Any:
        return np.broadcast_to(np.asarray(self.output.expected), self.output.view.shape)[self.index]

    @cached_property
    def ranked_lines(self) -> list["RankedLine"]:
        """Only where nothing firmer points at a line."""
        from dualimpl.conformance.explain.ranking import rank_lines  # slow to import

        if self.is_mended or self._is_only_rounded or self.dependence.extra or self.slice.suspicions:
            return []
        avoiding = [one.position for one in self.repairs]  # their mutants would match the errors in full
        return self._from_mutants(partial(rank_lines, left_out=avoiding))

    @property
    def has_barriers(self) -> bool:
        return bool(self._trials and self._trials.has_barriers)

    @property
    def is_mended(self) -> bool:
        return any(not one.doubt for one in self.repairs)

    def _from_mutants(self, search: Callable[["WrongElement"], list[_Found]]) -> list[_Found]:
        from dualimpl.conformance.explain.samples import WrongElement

        if not (self.writer and self.slice.steps):
            return []
        inputs = {part.name for part in self.slice.sources or self.slice.steering}
        output = replace(self.output, tolerance=self.rounding or self.output.tolerance)
        try:
            return search(
                WrongElement(self.job, output, self.index, self.writer, inputs, not self.slice.sources)
            )
        except (Unanswered, BuildError):  # the build that holds the mutants may pass a limit
            return []

    @cached_property
    def _rounding_rule(self) -> Tolerance | None:
        output, view = self.output, self.output.view
        if output.expected is None or view.dtype.kind != "f":
            return None
        return rounding_tolerance(np.broadcast_to(output.expected, view.shape), view.dtype)

    @cached_property
    def _is_only_rounded(self) -> bool:
        if not (rule := self._rounding_rule):
            return False
        return not differing(np.asarray(self.simulated), np.asarray(self._expected), rule)

    @property
    def rounding(self) -> Tolerance | None:
        """For mutants, in place of a comparison of bits, which even the right kernel seldom passes."""
        is_kept = isinstance(self.output.tolerance, Tolerance) or self._is_only_rounded
        return None if is_kept else self._rounding_rule

    def loads(self, parts: Sequence["Elements"]) -> list[LoadSite]:
        loads = []
        for part in parts:
            if len(part.offsets) <= _MOST_LISTED and part.view == self.job.operand(part.name).view:
                indices = part.indices()
                for site in dict.fromkeys(part.site.tolist()):
                    own = list(filter(part.view.contains, map(tuple, indices[part.site == site].tolist())))
                    loads += [LoadSite(part.name, own, part.positions[site])] if own else []
        return loads

    def _masks(self, parts: Sequence["Elements"]) -> dict[str, Mask]:
        """By operand, since several may share a buffer."""
        masks: dict[str, Mask] = {}
        for part in parts:
            sizes = np.full(len(part.offsets), part.view.dtype.itemsize)
            for operand in self.job.operands:
                if operand.pointer.buffer == part.buffer:
                    flat = elements.flat_index(operand, elements.split(operand, part.offsets, sizes)[1])
                    mask = masks.setdefault(operand.name, np.zeros(operand.view.shape, bool))
                    mask.flat[flat[flat >= 0]] = True
        return masks
