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

from dualimpl.conformance.explain.perturbing import Budget, Unanswered
from dualimpl.conformance.explain.trials import LoadSite, Response, Trials
from dualimpl.ranges import Element

MOST_CALLS = 256
_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Influence:
    """In each of `swaps`, the first element does for the kernel what the second does for the reference.

    The `alike` elements move the kernel's result `factor` times as far as the reference's.
    """

    unlike: list[LoadSite] = field(default_factory=list)
    alike: list[Element] = field(default_factory=list)
    swaps: list[tuple[Element, Element]] = field(default_factory=list)
    factor: float = 1


class _Tried(NamedTuple):
    of: LoadSite
    effect: Response

    @property
    def element(self) -> Element:
        return self.of.name, self.of.indices[0]


def compare_influence(trials: Trials, loads: Sequence[LoadSite]) -> Influence:
    """Nothing, unless some inputs are handled alike and others are not."""
    loads = [one for one in loads if trials.can_change(one.name)]
    clear = [one for one in _finest_effects(trials, loads) if one.effect.is_clear]
    unlike = [one for one in clear if not one.effect.is_near(one.effect.kernel, one.effect.reference)]
    swaps = _swaps(unlike)
    if not (swaps or _are_proportional(trials, unlike, loads)):
        return Influence()
    if not swaps and not (0 < len(unlike) < len(clear) and _stand_out(unlike, clear, loads)):
        return _behind_a_wrong_factor(unlike)
    alike = [(one.of.name, place) for one in clear if one not in unlike for place in one.of.indices]
    return Influence([one.of for one in unlike], alike, swaps)


def _are_proportional(trials: Trials, unlike: Sequence[_Tried], loads: Sequence[LoadSite]) -> bool:
    """Whether, for some input, half the step has half the effect on both results.

    Behind a clamp or a rounding it does not, and there even an input that is handled right moves them apart.
    """
    budget = Budget(MOST_CALLS, _SECONDS)
    with suppress(Unanswered):
        for tried in {one.of.name: one for one in unlike}.values():
            whole, half = tried.effect, _effect(trials, tried.of, _steps(trials, loads), 1, budget)
            is_apart = abs(whole.kernel - whole.reference) > 4 * whole.noise
            if is_apart and all(map(whole.is_near, half[:2], (whole.kernel / 2, whole.reference / 2))):
                return True
    return False


def _stand_out(unlike: Sequence[_Tried], clear: Sequence[_Tried], loads: Sequence[LoadSite]) -> bool:
    """Whether they are only a part of some input, or all come from one line while every other input is alike.

    Otherwise they prove little, since a right factor has a wrong effect if the other factor is wrong.
    """
    names = {one.of.name for one in unlike}
    if any(one.of.name in names for one in clear if one not in unlike):
        return True
    lines = {(one.of.position.file, one.of.position.line) for one in unlike}
    return len(lines) == 1 and {one.of.name for one in clear} == {one.name for one in loads}


def _behind_a_wrong_factor(unlike: Sequence[_Tried]) -> Influence:
    """If a product has one wrong factor, the effects of all others are off in the same proportion."""
    for first in {one.of.name: one for one in unlike if one.effect.reference}.values():
        factor = first.effect.kernel / first.effect.reference
        scaled = [
            one for one in unlike if one.effect.is_near(one.effect.kernel, factor * one.effect.reference)
        ]
        rest = [one for one in unlike if one not in scaled]
        scaled_names, other_names = ({one.of.name for one in part} for part in (scaled, rest))
        if len(scaled_names) > 1 and len(other_names) == 1 and scaled_names.isdisjoint(other_names):
            alike = [(one.of.name, place) for one in scaled for place in one.of.indices]
            return Influence([one.of for one in rest], alike, factor=factor)
    return Influence()


def _finest_effects(trials: Trials, loads: Sequence[LoadSite]) -> list[_Tried]:
    """Of single elements if there is time for all of them, or else of all that each load read."""
    choices = [loads]
    if sum(len(one.indices) for one in loads) <= MOST_CALLS:
        choices.insert(0, [one._replace(indices=[place]) for one in loads for place in one.indices])
    for sites in choices:
        with suppress(Unanswered):
            return list(_effects(trials, sites))
    return []


def _effects(trials: Trials, loads: Sequence[LoadSite]) -> Iterator[_Tried]:
    budget, steps = Budget(MOST_CALLS, _SECONDS), _steps(trials, loads)
    for one in loads:
        yield _Tried(one, _effect(trials, one, steps, 2, budget))


def _effect(
    trials: Trials, load: LoadSite, steps: Mapping[str, float], count: int, budget: Budget
) -> Response:
    """Of moving the elements by one step or by two."""
    # A difference of two elements would not notice equal steps.
    step = steps[load.name] * np.linspace(1, 0.25, len(load.indices))
    with np.errstate(all="ignore"):
        values = _moved(trials.values(load.name, load.indices), step, count)
    return trials.effect(load.name, load.indices, values, budget)


def _steps(trials: Trials, loads: Sequence[LoadSite]) -> Mapping[str, float]:
    """Single elements of an input all move by the same amount, so that their effects can be matched."""
    largest: dict[str, float] = {}
    for one in loads:
        magnitudes = np.abs(trials.values(one.name, one.indices).astype(np.float64))
        largest[one.name] = magnitudes.max(initial=largest.get(one.name, 0.0), where=np.isfinite(magnitudes))
    return {name: (magnitude or 1) / 4 for name, magnitude in largest.items()}


def _moved(values: NDArray[Any], step: NDArray[np.float64], count: int) -> NDArray[Any]:
    if values.dtype.kind == "f":
        return np.asarray(values + count * step)
    whole = np.maximum(step, 1).astype(values.dtype)
    has_room = values <= np.iinfo(values.dtype).max - 2 * whole
    return np.asarray(np.where(has_room, values + count * whole, values - count * whole))


def _swaps(unlike: Sequence[_Tried]) -> list[tuple[Element, Element]]:
    """Only for an input whose effects are all the reference's, in another order.

    Quantised weights repeat, so some effects have several partners. Those elements are not named.
    """
    swaps = []
    for name in dict.fromkeys(one.of.name for one in unlike):
        own = [one for one in unlike if one.of.name == name]
        partners = [
            [other for other in own if one.effect.is_near(one.effect.kernel, other.effect.reference)]
            for one in own
        ]
        if all(found and len(found[0].of.indices) == 1 for found in partners):
            pairs = zip(own, partners, strict=True)
            swaps += [(one.element, found[0].element) for one, found in pairs if len(found) == 1]
    return swaps
