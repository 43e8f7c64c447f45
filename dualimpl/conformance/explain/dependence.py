"""Compares the inputs that a kernel used for one element with those that the reference uses.

The reference is a black box, so inputs are changed in groups (perturbing.py). Slabs that make no difference
are cut off each axis by bisection. What is left is walked through in groups that grow while they make no
difference, and shrink to one element where they do. Calls are few, so only what a call has shown is claimed.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, differing
from dualimpl.conformance.explain.perturbing import (
    DOWN,
    UP,
    Budget,
    Mask,
    Perturber,
    Unanswered,
    call_quietly,
)
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.ranges import Box, Element

MOST_CALLS = 512
_LAST_CALLS = 12  # for each input, to confirm that some of it is not used
_SECONDS = 0.25
_FIRST_SECONDS = 5  # for the few calls that say whether anything is missing

Matters = Callable[[Mask], bool]


@dataclass(frozen=True, slots=True)
class Dependence:
    """If the calls ran out, `undecided` encloses other elements, left out, that may matter."""

    missing: list[Element] = field(default_factory=list)
    extra: list[Element] = field(default_factory=list)
    undecided: list[tuple[str, Box]] = field(default_factory=list)
    agreed: list[str] = field(default_factory=list)  # inputs of which the reference needs no other element

    def forget_missing(self, name: str) -> None:
        self.missing[:] = [one for one in self.missing if one[0] != name]
        self.undecided[:] = [one for one in self.undecided if one[0] != name]


def compare_inputs(
    job: Job, output: Operand, index: Index, sources: Mapping[str, Mask], steering: Mapping[str, Mask]
) -> Dependence:
    """By input: `sources` flowed into the element, and `steering` only decided branches and addresses."""
    found = Dependence()
    perturbers = _perturbers(job, output, index)
    searches: list[Callable[[Budget, Dependence], None]] = []
    first = Budget(MOST_CALLS - 2 - _LAST_CALLS * len(perturbers), _FIRST_SECONDS)
    for name, perturber in perturbers.items():
        nothing = np.zeros(job.operand(name).view.shape, bool)
        used = sources.get(name, nothing) | steering.get(name, nothing)
        with suppress(Unanswered):
            way = next(
                (way for way in (UP, DOWN) if not used.all() and perturber.uses(~used, [way], first)), None
            )
            if way is None:
                found.agreed.append(name)
            else:
                searches.append(partial(_find_missing, name, perturber, way, used))
    # Where nothing is missing, the search mostly confirms one used element after another.
    seconds = _SECONDS if searches else _SECONDS / 2
    searches += [
        partial(_find_extra, name, perturbers[name], sources[name]) for name in perturbers if name in sources
    ]
    budget = Budget(first.calls, seconds)
    for done, search in enumerate(searches):
        search(budget.share(len(searches) - done), found)
    return found


def _perturbers(job: Job, output: Operand, index: Index) -> dict[str, Perturber]:
    """One for each input, or none unless the reference gives the same element twice."""
    if (reference := output.reference) is None:
        return {}
    arrays = [job.operand(name).over(job.memory) for name in reference.inputs]

    def element(result: NDArray[Any]) -> NDArray[Any]:
        if result.ndim and result.shape != output.view.shape:
            raise Unanswered
        return np.array(result[index] if result.ndim else result, ndmin=1)

    try:
        before, again = (
            element(call_quietly(reference.function, list(map(np.copy, arrays)))) for _ in range(2)
        )
    except Unanswered:
        return {}
    if differing(again, before, Allowance.ANY_NAN).any():
        return {}
    return {
        name: Perturber(reference.function, arrays, number, element, before)
        for number, name in enumerate(reference.inputs)
        if arrays[number].size
    }


def _find_missing(
    name: str, perturber: Perturber, way: int, used: Mask, budget: Budget, found: Dependence
) -> None:
    """Search by the way that is known to show something, and then by the other if it shows more."""
    missing, candidates = np.zeros_like(used), np.array(~used)
    try:
        _search(candidates, missing, used, lambda group: perturber.uses(group, [way], budget))
        rest, other_way = np.array(~used & ~missing), [UP + DOWN - way]
        if rest.any() and perturber.uses(rest, other_way, budget):
            candidates = rest
            _search(
                candidates, missing, used | missing, lambda group: perturber.uses(group, other_way, budget)
            )
    except Unanswered:
        if candidates.any():
            found.undecided.append((name, _bounds(candidates)))
    found.missing.extend(_elements(name, missing))


def _find_extra(name: str, perturber: Perturber, sources: Mask, budget: Budget, found: Dependence) -> None:
    """Search on the inputs as they are, and then put all that this cleared to the stricter test."""
    cleared = _cleared(sources, lambda group: perturber.uses(group, [UP, DOWN], budget))
    with suppress(Unanswered):
        if cleared.any() and not perturber.ignores(cleared, Budget(_LAST_CALLS, _FIRST_SECONDS)):
            cleared = _cleared(cleared, lambda group: not perturber.ignores(group, budget))
        found.extra.extend(_elements(name, cleared))


def _cleared(candidates: Mask, matters: Matters) -> Mask:
    """Those that are shown to make no difference before the calls run out."""
    undecided, needed = np.array(candidates), np.zeros_like(candidates)
    with suppress(Unanswered):
        _search(undecided, needed, None, matters)
    return np.asarray(candidates & ~undecided & ~needed)


def _search(candidates: Mask, hits: Mask, likely_near: Mask | None, matters: Matters) -> None:
    """Clear `candidates` as they are decided, and set in `hits` those that matter."""
    guess = _bounds(likely_near) if likely_near is not None and likely_near.any() else None
    for axis in range(candidates.ndim):
        _trim(candidates, axis, guess[axis] if guess else None, matters)
    places, size = np.flatnonzero(candidates), 1
    while len(places):
        group = np.zeros_like(candidates)
        group.flat[places[:size]] = True
        size = min(size, len(places))
        is_hit = matters(group)
        if is_hit and size > 1:
            size //= 2
            continue
        hits.flat[places[:size]], candidates.flat[places[:size]] = is_hit, False
        places, size = places[size:], 1 if is_hit else 2 * size


def _trim(candidates: Mask, axis: int, guess: range | None, matters: Matters) -> None:
    """Clear the slabs at both ends of an axis that make no difference."""
    slabs = np.moveaxis(candidates, axis, 0)  # a view

    def occupied() -> NDArray[np.intp]:
        return np.flatnonzero(slabs.reshape(len(slabs), -1).any(axis=1))

    def needed(coordinates: NDArray[np.intp]) -> bool:
        chosen = np.zeros(len(slabs), bool)
        chosen[coordinates] = True
        if matters(candidates & chosen.reshape(-1, *[1] * (candidates.ndim - axis - 1))):
            return True
        slabs[coordinates] = False
        return False

    if guess:
        coordinates = occupied()
        outside = coordinates[(coordinates < guess.start) | (coordinates >= guess.stop)]
        if 0 < len(outside) < len(coordinates):
            needed(outside)
    for direction in (1, -1):
        coordinates = occupied()[::direction]
        if len(coordinates) > 1 and not needed(coordinates[:1]):
            cleared, enough = 1, len(coordinates)
            while enough - cleared > 1:
                middle = (cleared + enough) // 2
                cleared, enough = (
                    (cleared, middle) if needed(coordinates[cleared:middle]) else (middle, enough)
                )


def _bounds(mask: Mask) -> Box:
    others = [tuple(other for other in range(mask.ndim) if other != axis) for axis in range(mask.ndim)]
    along = [np.flatnonzero(mask.any(axis=axes)) for axes in others]
    return tuple(range(coordinates[0], coordinates[-1] + 1) for coordinates in along)


def _elements(name: str, mask: Mask) -> list[Element]:
    return [(name, tuple(index)) for index in np.argwhere(mask).tolist()]
