"""Puts into words what was found out about a computed value."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dualimpl.conformance.explain.flow import Flow
from dualimpl.conformance.explain.symmetry import Asymmetry
from dualimpl.conformance.explain.trials import LoadSite
from dualimpl.findings import Position, element_name
from dualimpl.ranges import Element, box_text, elements_text

if TYPE_CHECKING:
    from dualimpl.numba_sim.observe.slices.result import Suspicion

_MOST_PLACES = 2  # in the source, for one remark
_MOST_REPAIRS = 3


class Conclusion(NamedTuple):
    """A conclusion, and the lines of the source that it points at, each with its part."""

    text: str
    places: Sequence[tuple[str, Position]] = ()


class Conclusions:
    """The firmest come first."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._shapes = {operand.name: operand.view.shape for operand in flow.job.operands}

    def __iter__(self) -> Iterator[Conclusion]:
        cause = self._flow.cause
        if cause:
            yield from self._suspicious(cause)
        if self._flow.is_mended:
            yield from self._repaired()
        element, found = element_name(self._flow.output.name, self._flow.index), self._flow.dependence
        if found.missing or found.undecided:
            yield from self._left_out(element)
        elif not found.agreed and (dropped := self._dropped()):
            yield Conclusion(
                f"its work-group read {self._text(_elements_of(dropped))}, which never reached an output",
                self._places("that got as far as", dropped),
            )
        if found.extra:
            loads = _among(self._flow.loads(self._flow.slice.sources), found.extra)
            text = f"the kernel used {self._text(found.extra)}, which the reference does not"
            yield from self._misread(Conclusion(text, self._reads(loads)))
        if not cause and (marked := self._flow.slice.suspicions):
            yield from self._too_narrow() if self._flow.is_mended else self._suspicious(marked[0])
        if self._flow.asymmetry:
            yield self._asymmetric(self._flow.asymmetry)
        elif self._flow.influence.swaps:
            yield from self._misread(self._swapped())
        elif self._flow.influence.unlike:
            yield self._unlike()
        elif loads := self._flow.mixed_up:
            listed = self._text(_elements_of(loads))
            yield Conclusion(f"the kernel may mix up {listed}: it is right when they are all equal")
        if self._flow.ranked_lines:
            yield from self._ranked()
        if self._flow.repairs and not self._flow.is_mended:
            yield from self._repaired()

    def _ranked(self) -> Iterator[Conclusion]:
        places = [(f"{one.text} at", one.position) for one in self._flow.ranked_lines]
        text = "these lines are only guesses, and may be right: changes there move the output like its errors"
        yield Conclusion(text, places)
        yield from _made_elsewhere([at for one in self._flow.ranked_lines for at in one.definitions], places)

    def _misread(self, conclusion: Conclusion) -> Iterator[Conclusion]:
        """With what goes into the addresses of its loads, unless a change has located the fault."""
        from dualimpl.conformance.explain.definitions import of_address  # slow to import

        yield conclusion
        if not self._flow.is_mended:
            found = [of_address(self._flow.job, load) for _, load in conclusion.places]
            lines, macros = (
                [at for one in found for at in one.lines],
                [at for one in found for at in one.macros],
            )
            yield from _made_elsewhere(lines, conclusion.places, "the address is made from other lines")
            yield from _made_elsewhere(macros, conclusion.places, "a macro computes part of the address")

    def _suspicious(self, step: "Suspicion") -> Iterator[Conclusion]:
        yield Conclusion(step.text, [("in the suspicious step at", step.position)])
        yield from self._too_narrow()

    def _too_narrow(self) -> Iterator[Conclusion]:
        from dualimpl.conformance.explain.definitions import of_target  # slow to import

        for one in [one for one in self._flow.slice.suspicions if one.kind == "narrowing"][:1]:
            text = f"a value does not fit its variable at {one.position}"
            yield from _made_elsewhere(of_target(self._flow.job, one.position), [("", one.position)], text)

    def _repaired(self) -> Iterator[Conclusion]:
        count, shown = self._flow.repairs[0].mended, self._flow.repairs[:_MOST_REPAIRS]
        mended = "the wrong element" if count == 1 else f"all {count:,} wrong elements that were tried"
        text = f"{shown[0].means} makes {mended} right"
        if self._flow.rounding:
            text += ", to within rounding"
        if others := self._flow.repairs[len(shown) :]:
            text += f", also at {', '.join(str(one.position) for one in others)}"
        places = [(f"{'or ' * bool(n)}{one.text} at", one.position) for n, one in enumerate(shown)]
        yield Conclusion(text, places)
        if doubt := shown[0].doubt:
            text = f"but {'the first change' if shown[1:] else 'that'} may only avoid the fault"
            if doubt.position:
                yield Conclusion(text, [(doubt.text, doubt.position)])
            else:
                yield Conclusion(f"{text}: {doubt.text}")
        elif not self._flow.cause:
            yield from _made_elsewhere([at for one in shown for at in one.definitions], places)

    def _left_out(self, element: str) -> Iterator[Conclusion]:
        found = self._flow.dependence
        places = self._places(
            "that was read, and got as far as",
            _among(self._flow.loads(self._flow.slice.dropped), found.missing),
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
        return Conclusion(text, [] if self._flow.has_barriers else places)

    def _swapped(self) -> Conclusion:
        used, wanted = min(self._flow.influence.swaps, key=self._size_of_input)
        text = f"the kernel uses {element_name(*used)} where the reference uses {element_name(*wanted)}"
        return Conclusion(text, self._places("it read that at", _among(self._flow.influence.unlike, [used])))

    def _unlike(self) -> Conclusion:
        unlike = self._flow.influence.unlike
        if (factor := self._flow.influence.factor) != 1:
            scaled, odd = self._text(self._flow.influence.alike), self._text(_elements_of(unlike))
            text = (
                f"a change of {scaled} moves the kernel's result {factor:.4g} times as far as the "
                f"reference's\nso a factor is wrong, and {odd} goes into it"
            )
            return Conclusion(text, self._places("it read that at", unlike))
        # An input that is unlike throughout may only be multiplied by the faulty part of another.
        mixed = {name for name, _ in self._flow.influence.alike}
        unlike = [one for one in unlike if one.name in mixed] or unlike
        apart = self._text(_elements_of(unlike))
        text = (
            f"a change of {apart} moves the kernel's result and the reference's apart\n"
            f"a change of {self._text(self._flow.influence.alike)} moves both alike"
        )
        # A line stands out only if the same input is handled alike on another.
        shared = {
            str(one.position)
            for one in _among(self._flow.loads(self._flow.slice.sources), self._flow.influence.alike)
        }
        if apart_only := [one for one in unlike if one.name in mixed and str(one.position) not in shared]:
            return Conclusion(
                text, self._places(f"it read {self._text(_elements_of(apart_only))} at", apart_only)
            )
        return Conclusion(f"{text}\nso check how the kernel uses {apart}, and what it multiplies that by")

    def _reads(self, loads: Sequence[LoadSite]) -> list[tuple[str, Position]]:
        """The lines that load the elements. If there are several, each names its inputs."""
        places = self._places("it read that at", loads)
        if len(places) == 1:
            return places
        names = (dict.fromkeys(one.name for one in loads if str(one.position) == str(at)) for _, at in places)
        return [(f"it read {' and '.join(own)} at", at) for own, (_, at) in zip(names, places, strict=True)]

    def _size_of_input(self, swap: tuple[Element, Element]) -> int:
        """Either factor of a product could be the misplaced one. The smaller input is easier to check."""
        return self._flow.job.operand(swap[0][0]).view.size

    def _dropped(self) -> list[LoadSite]:
        """Other inputs than those that the element is made from say nothing about it."""
        used = {part.buffer for part in self._flow.slice.sources}
        return self._flow.loads([part for part in self._flow.slice.dropped if part.buffer in used])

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
