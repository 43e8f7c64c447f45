"""How a wrong element was computed: its slice, held against the reference.

The slice is the steps that made the value and no others. Each part is worked out when it is first asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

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
from dualimpl.findings import Position, element_name
from dualimpl.ranges import Element, box_text, elements_text

if TYPE_CHECKING:
    from dualimpl.conformance.explain.ranking import RankedLine
    from dualimpl.conformance.explain.repairs import Repair
    from dualimpl.conformance.explain.samples import WrongElement
    from dualimpl.numba_sim.observe.slices.result import Elements, Slice

_MOST_PLACES = 2  # in the source, for one remark
_MOST_REPAIRS = 3
_LARGE = 100  # an input's value, enough to get past a clamp
_MOST_LISTED = 1 << 15  # elements, to be sorted by the line that loads them

_Found = TypeVar("_Found")


class Conclusion(NamedTuple):
    """A conclusion, and the lines of the source that it points at, each with its part."""

    text: str
    places: Sequence[tuple[str, Position]] = ()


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
        return find_asymmetry(trials, self._loads(self.slice.loads)) if trials else None

    @cached_property
    def influence(self) -> Influence:
        if self.asymmetry or not self._last_trials:
            return Influence()
        return compare_influence(self._last_trials, self._loads(self.slice.sources))

    @cached_property
    def mixed_up(self) -> list[LoadSite]:
        trials = self._last_trials
        return find_mixed_up(trials, self._loads(self.slice.sources)) if trials else []

    @cached_property
    def repairs(self) -> list["Repair"]:
        from dualimpl.conformance.explain.repairs import find_repairs  # slow to import

        found = self.dependence
        steering_first = bool(found.missing or found.extra or found.undecided)
        return self._from_mutants(partial(find_repairs, steering_first=steering_first))

    @cached_property
    def ranked_lines(self) -> list["RankedLine"]:
        """Only where nothing firmer points at a line."""
        from dualimpl.conformance.explain.ranking import rank_lines  # slow to import

        if self._is_mended or self._is_only_rounded or self.dependence.extra or self.slice.suspicions:
            return []
        avoiding = [one.position for one in self.repairs]  # their mutants would match the errors in full
        return self._from_mutants(partial(rank_lines, left_out=avoiding))

    @property
    def _is_mended(self) -> bool:
        return any(not one.doubt for one in self.repairs)

    def _from_mutants(self, search: Callable[["WrongElement"], list[_Found]]) -> list[_Found]:
        from dualimpl.conformance.explain.samples import WrongElement

        if not (self.writer and self.slice.steps):
            return []
        inputs = {part.name for part in self.slice.sources or self.slice.steering}
        output = replace(self.output, tolerance=self._rounding or self.output.tolerance)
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
        expected = np.broadcast_to(np.asarray(self.output.expected), self.output.view.shape)[self.index]
        return not differing(np.asarray(self.simulated), np.asarray(expected), rule)

    @property
    def _rounding(self) -> Tolerance | None:
        """For mutants, in place of a comparison of bits, which even the right kernel seldom passes."""
        is_kept = isinstance(self.output.tolerance, Tolerance) or self._is_only_rounded
        return None if is_kept else self._rounding_rule

    def conclusions(self) -> Iterator[Conclusion]:
        """The firmest first."""
        if self._is_mended:
            yield from self._repaired()
        element, found = element_name(self.output.name, self.index), self.dependence
        if found.missing or found.undecided:
            yield from self._left_out(element)
        elif not found.agreed and (dropped := self._dropped()):
            yield Conclusion(
                f"its work-group read {self._text(_elements_of(dropped))}, which never reached an output",
                self._places("that got as far as", dropped),
            )
        if found.extra:
            loads = _among(self._loads(self.slice.sources), found.extra)
            text = f"the kernel used {self._text(found.extra)}, which the reference does not"
            yield from self._misread(Conclusion(text, self._reads(loads)))
        if self.ranked_lines:
            yield from self._ranked()
        if self.repairs and not self._is_mended:
            yield from self._repaired()
        if self.asymmetry:
            yield self._asymmetric(self.asymmetry)
        elif self.influence.swaps:
            yield from self._misread(self._swapped())
        elif self.influence.unlike:
            yield self._unlike()
        elif loads := self.mixed_up:
            listed = self._text(_elements_of(loads))
            yield Conclusion(f"the kernel may mix up {listed}: it is right when they are all equal")
        yield from self._too_narrow()

    def _ranked(self) -> Iterator[Conclusion]:
        places = [(f"{one.text} at", one.position) for one in self.ranked_lines]
        yield Conclusion(
            "these lines are only suspected: changes there move the output in step with its errors", places
        )
        yield from _made_elsewhere([at for one in self.ranked_lines for at in one.definitions], places)

    def _misread(self, conclusion: Conclusion) -> Iterator[Conclusion]:
        """With what goes into the addresses of its loads, unless a change has located the fault."""
        from dualimpl.conformance.explain.definitions import of_address  # slow to import

        yield conclusion
        if not self._is_mended:
            places = [place for _, load in conclusion.places for place in of_address(self.job, load)]
            yield from _made_elsewhere(places, conclusion.places, "the address is made from other lines")

    def _too_narrow(self) -> Iterator[Conclusion]:
        from dualimpl.conformance.explain.definitions import of_target  # slow to import

        for at in [one.position for one in self.slice.suspicions if one.kind == "narrowing"][:1]:
            text = f"a value does not fit its variable at {at}"
            yield from _made_elsewhere(of_target(self.job, at), [("", at)], text)

    def _repaired(self) -> Iterator[Conclusion]:
        count, shown = self.repairs[0].mended, self.repairs[:_MOST_REPAIRS]
        mended = "the wrong element" if count == 1 else f"all {count:,} wrong elements that were tried"
        text = f"{shown[0].means} makes {mended} right"
        if self._rounding:
            text += ", to within rounding"
        if others := self.repairs[len(shown) :]:
            text += f", also at {', '.join(str(one.position) for one in others)}"
        places = [(f"{'or ' * bool(n)}{one.text} at", one.position) for n, one in enumerate(shown)]
        yield Conclusion(text, places)
        if doubt := shown[0].doubt:
            text = f"but {'the first change' if shown[1:] else 'that'} may only avoid the fault"
            if doubt.position:
                yield Conclusion(text, [(doubt.text, doubt.position)])
            else:
                yield Conclusion(f"{text}: {doubt.text}")
        else:
            yield from _made_elsewhere([at for one in shown for at in one.definitions], places)

    def _left_out(self, element: str) -> Iterator[Conclusion]:
        found = self.dependence
        places = self._places(
            "that was read, and got as far as", _among(self._loads(self.slice.dropped), found.missing)
        )
        boxes = ", ".join(box_text(name, box, self._shapes[name]) for name, box in found.undecided)
        if not found.missing:
            yield Conclusion(f"the reference uses elements in {boxes} that never reached {element}")
            return
        yield Conclusion(
            f"the reference uses {self._text(found.missing)}, which never reached {element}", places
        )
        if boxes:
            yield Conclusion(f"more may be left out in {boxes}, which there was no time to try one by one")

    def _asymmetric(self, found: Asymmetry) -> Conclusion:
        first, second = (element_name(found.name, index) for index in found.exchanged)
        places = []
        for part, other, name in zip(found.parts, found.parts[::-1], (second, first), strict=True):
            read, unread = (self._text([(found.name, at) for at in one.indices]) for one in (part, other))
            for line in list(part.lines - other.lines)[:_MOST_PLACES]:
                if other.lines[line]:
                    places.append((f"it read {read} more often than {name} at", line))
                else:
                    places.append((f"{read}, but not {unread}, reached it through the read at", line))
        text = f"exchanging {first} and {second} changes the kernel's result, but not the reference's"
        # Where work-items merge their results, what a line read may have been lost long after it.
        return Conclusion(text, [] if self._trials and self._trials.has_barriers else places)

    def _swapped(self) -> Conclusion:
        used, wanted = min(self.influence.swaps, key=self._size_of_input)
        text = f"the kernel uses {element_name(*used)} where the reference uses {element_name(*wanted)}"
        return Conclusion(text, self._places("it read that at", _among(self.influence.unlike, [used])))

    def _unlike(self) -> Conclusion:
        unlike = self.influence.unlike
        if (factor := self.influence.factor) != 1:
            scaled, odd = self._text(self.influence.alike), self._text(_elements_of(unlike))
            text = (
                f"a change of {scaled} moves the kernel's result {factor:.4g} times as far as the "
                f"reference's\nso a factor is wrong, and {odd} goes into it"
            )
            return Conclusion(text, self._places("it read that at", unlike))
        # An input that is unlike throughout may only be multiplied by the faulty part of another.
        mixed = {name for name, _ in self.influence.alike}
        unlike = [one for one in unlike if one.name in mixed] or unlike
        apart = self._text(_elements_of(unlike))
        text = (
            f"a change of {apart} moves the kernel's result and the reference's apart\n"
            f"a change of {self._text(self.influence.alike)} moves both alike"
        )
        # A line stands out only if the same input is handled alike on another.
        shared = {str(one.position) for one in _among(self._loads(self.slice.sources), self.influence.alike)}
        if apart_only := [one for one in unlike if one.name in mixed and str(one.position) not in shared]:
            return Conclusion(text, self._places("it read the former at", apart_only))
        return Conclusion(f"{text}\nso the fault is in the use of the former, or in what multiplies that")

    def _reads(self, loads: Sequence[LoadSite]) -> list[tuple[str, Position]]:
        """The lines that load the elements. If there are several, each names its inputs."""
        places = self._places("it read that at", loads)
        if len(places) == 1:
            return places
        names = (dict.fromkeys(one.name for one in loads if str(one.position) == str(at)) for _, at in places)
        return [(f"it read {' and '.join(own)} at", at) for own, (_, at) in zip(names, places, strict=True)]

    def _size_of_input(self, swap: tuple[Element, Element]) -> int:
        """Either factor of a product could be the misplaced one. The smaller input is easier to check."""
        return self.job.operand(swap[0][0]).view.size

    def _dropped(self) -> list[LoadSite]:
        """Other inputs than those that the element is made from say nothing about it."""
        used = {part.buffer for part in self.slice.sources}
        return self._loads([part for part in self.slice.dropped if part.buffer in used])

    def _loads(self, parts: Sequence["Elements"]) -> list[LoadSite]:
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

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {operand.name: operand.view.shape for operand in self.job.operands}

    def _text(self, listed: Sequence[Element]) -> str:
        return elements_text(listed, self._shapes)

    @staticmethod
    def _places(words: str, loads: Sequence[LoadSite]) -> list[tuple[str, Position]]:
        lines = {(one.position.file, one.position.line): one.position for one in loads}
        return [(words, position) for position in list(lines.values())[:_MOST_PLACES]]


def _made_elsewhere(
    definitions: Sequence[tuple[str, Position]],
    named: Sequence[tuple[str, Position]],
    text: str = "the fault may lie where a value is made",
) -> Iterator[Conclusion]:
    """The first definitions on other lines than those that are named already."""
    by_line: dict[str, tuple[str, Position]] = {}
    for place in definitions:
        if all(str(place[1]) != str(at) for _, at in named):
            by_line.setdefault(str(place[1]), place)
    if by_line:
        yield Conclusion(text, list(by_line.values())[:_MOST_PLACES])


def _elements_of(loads: Sequence[LoadSite]) -> list[Element]:
    return [(one.name, index) for one in loads for index in one.indices]


def _among(loads: Sequence[LoadSite], listed: Sequence[Element]) -> list[LoadSite]:
    chosen = set(listed)
    return [one for one in loads if not chosen.isdisjoint(_elements_of([one]))]
